// The pieces that pages are made of.

import { h } from "./dom.js";
import { ago, label, moment } from "./format.js";
import { icon } from "./icons.js";

/** @import { Content } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "bad" | "warn" | "busy" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  applied: "good",
  done: "good",
  running: "good",
  live: "good",
  up: "good",
  leading: "good",
  accepting: "good",
  dead: "bad",
  refused: "bad",
  down: "bad",
  lost: "bad",
  refusing: "bad",
  pending: "busy",
  waiting: "busy",
  connecting: "busy",
  quarantined: "warn",
  paused: "warn",
  held_up: "warn",
  removed: "warn",
  differs: "warn",
};

/** @param {string} word */
export const toneOf = (word) => TONES[word] ?? "plain";

/** @param {string} word */
export const badge = (word, tone = toneOf(word)) => h("span", `badge ${tone}`, label(word));

/** @param {string} page @param {Record<string, string>} [query] */
export const href = (page, query = {}) =>
  `#/${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");

/** @param {string} id */
export const eventLink = (id) => h("a", { class: "id", href: href("event", { id }) }, id);

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: ago(at) }, moment(at));

/** @param {string} at */
export const timeAgo = (at) => h("time", { datetime: at, title: `${moment(at)} UTC` }, ago(at));

/** The engine's sentences, in which backticks mark names and commands. @param {string} text */
export const prose = (text) =>
  text
    .replace(/(\d{4}-\d\d-\d\d)T([\d:]{8})\.\d{3}Z/g, "$1 $2 UTC")
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? h("code", "", part) : part));

/** @param {string} text @param {() => unknown} onclick */
export const button = (text, onclick, kind = "") =>
  h("button", { type: "button", class: `button ${kind}`, onclick }, text);

/** @param {string} text @param {string} to */
export const linkButton = (text, to) => h("a", { class: "button", href: to }, text);

/** @param {string} title @param {Content} lead @param {Content[]} actions */
export const heading = (title, lead, ...actions) =>
  h(
    "header",
    "heading",
    h("div", "", h("h1", "", title), h("p", "muted", lead)),
    h("div", "actions", ...actions),
  );

/** @param {Content} title @param {Content} content @param {Content[]} actions */
export const card = (title, content, ...actions) =>
  h(
    "section",
    "card",
    h("header", "", h("h2", "", title), h("div", "actions", ...actions)),
    content,
  );

/** @param {IconName} picture @param {string} title @param {string} advice @param {Content[]} more */
export const empty = (picture, title, advice, ...more) =>
  h("div", "empty", icon(picture), h("h2", "", title), h("p", "muted", prose(advice)), ...more);

/** @param {"good" | "bad" | "warn"} tone @param {Content} title @param {Content} [detail] @param {Content} [action] */
export const notice = (tone, title, detail, action) =>
  h(
    "div",
    `notice ${tone}`,
    icon(tone),
    h("div", "", h("strong", "", title), detail && h("p", "muted", detail)),
    action,
  );

/** @param {[string, Content][]} pairs Those with no value are left out. */
export const facts = (pairs, kind = "") =>
  h(
    "dl",
    `facts ${kind}`,
    pairs.map(([name, value]) => !!value && h("div", "", h("dt", "", name), h("dd", "", value))),
  );

/**
 * On a phone each row stacks, and a figure takes its column's name along.
 * @template Row
 * @param {Row[]} rows
 * @param {[name: string, cell: (row: Row) => Content, kind?: string][]} columns
 */
export function table(rows, columns, layout = "") {
  const head = columns.map(([name, , kind]) => h("th", { scope: "col", class: kind }, name));
  const line = (/** @type {Row} */ row) =>
    columns.map(([name, cell, kind]) => h("td", { class: kind, "data-name": name }, cell(row)));
  const body = rows.map((row) => h("tr", "", line(row)));
  return h("table", layout, h("thead", "", h("tr", "", head)), h("tbody", "", body));
}

/**
 * @template {string | number} Value
 * @param {string} name @param {[Value, string][]} options @param {Value} chosen
 * @param {(value: Value) => void} choose
 */
export const choice = (name, options, chosen, choose) =>
  h(
    "div",
    { class: "choice", role: "group", "aria-label": name },
    options.map(([value, text]) => {
      const pressed = String(value === chosen);
      return h(
        "button",
        { type: "button", "aria-pressed": pressed, onclick: () => choose(value) },
        text,
      );
    }),
  );

/** @param {string} name @param {HTMLElement} control */
export const field = (name, control) => h("label", "field", h("span", "", name), control);
