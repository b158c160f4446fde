// The overview of a node that only processes, beside one that receives with another config.

import assert from "node:assert/strict";
import { test } from "node:test";

import { barriers, hookmoor, see, visit } from "./browser.js";

test("the overview shows every node, and flags the one whose config differs", () =>
  visit(hookmoor("dashboard").url, async (page) => {
    await see(page, "The config of the node front differs");
    await see(page, /^Accepting$/);
    const rows = await page
      .locator(".card", { hasText: "Role" })
      .locator("tbody tr")
      .allInnerTexts();
    assert.equal(rows.length, 2);
    assert.match(rows[0], /^back this one\s+Leading\s+Processes/);
    assert.match(rows[1], /^front\s+Up\s+Receives\s+\w+ Differs/);
    assert.deepEqual(await barriers(page), []);
  }));
