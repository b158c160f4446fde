// Chromium, pointed at the engine that tests/on_call/dashboard.rs has set up.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

const PATIENCE_MILLIS = 90_000;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** The first line that a command prints under --json. @param {string[]} args */
export function hookmoor(...args) {
  const printed = execFileSync(process.env.HOOKMOOR ?? "", [...args, "--json"], {
    encoding: "utf8",
  });
  return JSON.parse(printed.split("\n")[0]);
}

/**
 * Follows a link in a new browser. It fails if a page throws, breaks its policy or asks another host.
 * @param {string} url @param {(page: Page) => Promise<void>} use @param {BrowserContextOptions} [options]
 */
export async function visit(url, use, options) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE_MILLIS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (!message.text().startsWith("Failed to load resource")) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  try {
    await page.goto(url);
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await context.close();
  }
}

/** Waits until a page shows some text. @param {Page} page @param {string | RegExp} text */
export const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** @param {Page} page @param {string} hash @param {string | RegExp} text */
export async function go(page, hash, text) {
  await page.evaluate((hash) => (location.hash = hash), hash);
  await see(page, text);
}

/** @param {Page | import("playwright-core").Locator} within @param {string} name */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** What axe finds wrong, contrast included, and whether the page scrolls sideways. @param {Page} page */
export async function barriers(page) {
  await page.evaluate(`void (window.axe || (() => { ${axe.source} })())`);
  return page.evaluate(async () => {
    const { violations } = await window.axe.run({ preload: false });
    const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    return document.documentElement.scrollWidth > innerWidth ? [...found, "too wide"] : found;
  });
}
