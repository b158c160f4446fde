import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { run } from "hookmoor/testing";

import handler from "./handler.ts";

await test("a payment is done", async ({ mock }) => {
  const log = mock.method(console, "log");
  const { upserts } = await run(handler, readFileSync("fixtures/payment.json", "utf8"));
  assert.deepEqual(log.mock.calls[0]?.arguments, ["got", "payment_intent.succeeded"]);
  assert.deepEqual(upserts, []);
});
