// An operator's way through the dashboard. The tests run in order, and the later ones change things.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { barriers, go, hookmoor, press, see, visit } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
const PAGES = {
  "#/": "4 dead letters",
  "#/events": "evt_odd",
  "#/event?id=evt_odd": "12345678901234567.89",
  "#/event?id=evt_none": "No record",
  "#/dead": "no order …",
  "#/rejections": "401 wrong signature",
  "#/handlers": "From the config",
};

const { url } = hookmoor("dashboard");

test("a token signs in, is not kept, and a wrong one is told so", () =>
  visit(new URL(url).origin, async (page) => {
    const token = readFileSync("data/admin-token", "utf8");
    await page.getByLabel("Token").fill("wrong");
    await press(page, "Sign in");
    await see(page, "not one of this engine’s tokens");
    assert.deepEqual(await barriers(page), []);
    await page.getByLabel("Token").fill(token);
    await press(page, "Sign in");
    await see(page, "4 dead letters");
    assert.ok(!(await page.evaluate(() => JSON.stringify(localStorage))).includes(token));

    await page.reload();
    await press(page, "Sign out");
    await page.reload();
    await see(page, "hookmoor dashboard");
  }));

test("every page is accessible in light on a desktop, and in dark on a phone", async () => {
  for (const options of [{ colorScheme: "light" }, { colorScheme: "dark", ...PHONE }]) {
    const inspect = async (page) => {
      await see(page, "Overview");
      for (const [hash, text] of Object.entries(PAGES)) {
        await go(page, hash, text);
        assert.deepEqual(await barriers(page), [], hash);
      }
      const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      const before = await colour();
      await press(page, "Switch between light and dark");
      assert.notEqual(await colour(), before);
    };
    await visit(url, inspect, options);
  }
});

test("the keyboard alone finds an event, whose payload stays exact text", () =>
  visit(url, async (page) => {
    await see(page, "4 dead letters");
    assert.ok(!page.url().includes("pass="));
    await page.keyboard.type("/ evt_odd\n");
    await see(page, "820982911946154509");
    for (const part of [".payload", ".timeline", ".headers"]) {
      assert.ok((await page.locator(part).innerText()).includes(MARKUP), part);
    }
    assert.equal(await page.locator("main img").count(), 0);

    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await see(page, "Dismiss 1 dead letter?");
    await page.keyboard.press("Enter");
    await see(page, "Dismissed for guest");
    await page.keyboard.type("/evt_forged\n");
    await see(page, "It was not stored");
  }));

test("a search filters, pages, explains a bad time and reads bodies", () =>
  visit(url, async (page) => {
    await page.getByRole("link", { name: "Events", exact: true }).click();
    await press(page, "Show older");
    await see(page, "64 events");
    await page.getByLabel("Since").fill("last week");
    await press(page, "Search");
    await see(page, "is not a time");
    await page.getByRole("link", { name: "Clear" }).click();
    await see(page, "50 events");
    await page.getByLabel("Body contains").fill("no order 2");
    await press(page, "Search");
    await see(page, /^1 event$/);
    assert.equal(await page.locator("tbody a").innerText(), "evt_order_2");
    await go(page, "#/events?type=none", "No event matches");
  }));

test("a read-only link shows no body, no error and nothing to press", () =>
  visit(hookmoor("dashboard", "--read-only").url, async (page) => {
    await see(page, "Read-only");
    await go(page, "#/event?id=evt_order_1", "does not show bodies");
    await go(page, "#/dead", "(hidden)");
    assert.equal(await page.locator("main button").count(), 0);
    await go(page, "#/handlers", "From the config");
    assert.equal(await page.locator("main button").count(), 0);
  }));

test("a handler is paused, rolled back and resumed, and a cause is retried", () =>
  visit(url, async (page) => {
    const { previous } = hookmoor("handler", "list");
    await page.getByRole("link", { name: "Manage" }).click();
    await press(page, "Pause");
    await press(page, "Roll back");
    await press(page.getByRole("dialog"), "Roll back");
    await see(page, "Rolled back to");
    assert.equal(hookmoor("handler", "list").version, previous);

    await go(page, "#/dead", "no order …");
    await press(page, "Retry");
    await page.getByLabel("Rate").fill("fast");
    await press(page.getByRole("dialog"), "Retry");
    await see(page, "is not a rate");
    await page.getByLabel("Rate").fill("100/s");
    await press(page.getByRole("dialog"), "Retry");
    await see(page, "No dead letters");

    await go(page, "#/", "guest is paused");
    await page
      .locator(".chart", { hasText: "Backlog" })
      .locator("dd", { hasText: /^3$/ })
      .waitFor();
    await go(page, "#/handlers", "Resume");
    await press(page, "Resume");
    await go(page, "#/events?state=pending", "Events");
    await press(page, "Live");
    await see(page, "No event matches");
  }));
