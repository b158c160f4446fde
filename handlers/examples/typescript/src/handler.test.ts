import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { run } from "hookmoor/testing";

import handler from "./handler.ts";

await test("a payment becomes a row", async () => {
  const { upserts } = await run(handler, readFileSync("fixtures/payment.json", "utf8"));
  assert.equal(upserts[0]?.table, "payment_events");
  assert.equal(upserts[0].row.amount_cents, 4900n);
});
