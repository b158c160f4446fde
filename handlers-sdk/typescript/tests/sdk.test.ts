import assert from "node:assert/strict";
import { test } from "node:test";

import { Decimal, Reject, type Transaction, handler, parseJson, stringifyJson, t } from "hookmoor";
import { run } from "hookmoor/testing";

await test("JSON comes back digit for digit", () => {
  for (const json of [
    '{"id":9007199254740993,"price":19.90,"text":"1.5 \\" 2e3","list":[1e400,-0.0,null]}',
    '{"__proto__":1.50}',
    String.raw`{"a:1.5":"\\","b":[0.5,"\",2.5",",1.2.3",1234567890123456.7,1E+2]}`,
    "12345678901234567890",
  ]) {
    assert.equal(stringifyJson(parseJson(json)), json);
  }
  assert.deepEqual(parseJson("[9007199254740991,\n 9007199254740992]"), [2 ** 53 - 1, 2n ** 53n]);
});

await test("decimal arithmetic is exact", () => {
  assert.equal(new Decimal("0.1").plus("0.2").text, "0.3");
  assert.equal(new Decimal("12345678901234567.89").minus("1e17").text, "-87654321098765432.11");
  assert.equal(new Decimal("-0.05").times("1.5").text, "-0.075");
  assert.deepEqual([new Decimal("1.50").compare(1.5), new Decimal(9).compare("10")], [0, -1]);
  assert.equal(new Decimal("19.900").toUnits(2), 1990n);
  assert.throws(() => new Decimal("0.001").toUnits(2), RangeError);
  assert.throws(() => Number(new Decimal(1)), TypeError);
});

await test("a time may be Unix seconds, ISO 8601 or as Postgres prints it", () => {
  const times = [1893553445, "2030-01-02T04:04:05+01:00", "2030-01-02 03:04:05+00"].map(t.date);
  assert.deepEqual(new Set(times.map(Number)), new Set([1893553445000]));
  assert.throws(() => t.date(null), /is not an ISO 8601 or Unix time/);
});

await test("a mismatch names its place", async () => {
  const payload = t.object({ items: t.array(t.object({ id: t.number })) });
  const subject = handler({ payload, handle: () => undefined });
  await assert.rejects(run(subject, '{"items": [{"id": 1}, {"id": 9007199254740993}]}'), {
    constructor: Reject,
    message: /`items\[1\].id` is too large for a number; use t.bigint/,
  });
});

await test("a transaction is of no use once its event has ended", async () => {
  let kept: Transaction | undefined;
  const subject = handler({ handle: (_, tx) => void (kept ??= tx).execute("late") });
  await run(subject, "{}");
  await assert.rejects(run(subject, "{}"), /has ended/);
});

await test("the fake answers each statement in turn", async () => {
  const subject = handler({
    handle(_, tx) {
      const [order] = tx.query("first", [], t.object({ total: t.decimal }));
      tx.execute("third", [tx.execute("second"), order?.total.toUnits(2) ?? null]);
    },
  });
  const { statements } = await run(subject, "{}", { answers: [[{ total: "1.25" }], []] });
  assert.deepEqual(statements[2], { sql: "third", params: [0, 125n] });
});
