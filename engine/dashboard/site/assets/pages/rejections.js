import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { badge, choice, empty, eventLink, heading, href, prose, table, time } from "../parts.js";

/** @import { Rejection } from "../../../api.js" */

const MOST_SHOWN = 200;
/** No source can have this name. */
const NO_SOURCE = "?";

/** @type {import("../main.js").Page} */
export function rejections({ source = "" }) {
  const root = h("div", "stack");
  return {
    title: "Rejections",
    root,
    async update() {
      const all = await get("rejections");
      const of = (/** @type {Rejection} */ it) => it.source ?? NO_SOURCE;
      const shown = all.filter((it) => !source || of(it) === source).slice(0, MOST_SHOWN);
      /** @type {[string, string][]} */
      const sources = [...new Set(["", source, ...all.map(of)])]
        .sort()
        .map((name) => [name, name === NO_SOURCE ? "No source" : name || "All"]);
      const choose = (/** @type {string} */ source) => {
        location.hash = href("rejections", source ? { source } : {});
      };
      const lead = "The latest requests that were refused, and why. The sender is never told.";
      const none = empty(
        "shield",
        "Nothing has been refused",
        "Since the engine started, that is. A wrong secret, a stale timestamp or a mistyped path would show here, with its remedy.",
      );
      fill(
        root,
        heading(
          "Rejections",
          lead,
          sources.length > 1 && choice("Source", sources, source, choose),
        ),
        h("div", "card", shown.length ? refusals(shown) : none),
      );
    },
  };
}

/** @param {Rejection[]} rows */
export const refusals = (rows) =>
  table(rows, [
    ["Answer", (it) => badge(`${it.status} ${it.reason}`, it.status >= 500 ? "bad" : "warn")],
    ["To", (it) => it.source ?? it.path, "path"],
    ["Why", (it) => prose(sentence(it.detail)), "wide"],
    ["Claimed id", ({ ids: [id] }) => id && eventLink(id), "claim"],
    ["From", (it) => it.peer, "muted"],
    ["At", (it) => time(it.at), "muted end"],
  ]);
