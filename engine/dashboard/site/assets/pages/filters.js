// The search form. The address holds its values, so that a search can be shared.

import { mayAct } from "../api.js";
import { h } from "../dom.js";
import { label } from "../format.js";
import { field, href, linkButton } from "../parts.js";

/** @import { Status } from "../../../api.js" */

const STATES = [
  "pending",
  "done",
  "dead",
  "skipped",
  "dismissed",
  "quarantined",
  "filtered",
  "unrouted",
];

/** @param {Record<string, string>} query @param {Status} status @param {() => void} again */
export function filters(query, status, again) {
  /** @param {string} name @param {string} placeholder */
  const text = (name, placeholder) =>
    h("input", {
      name,
      placeholder,
      value: query[name],
      spellcheck: "false",
      autocapitalize: "off",
    });
  /** @param {string} name @param {string[]} values */
  const select = (name, values, describe = (/** @type {string} */ value) => value) => {
    const options = [...new Set(["", ...values, query[name] ?? ""])].map((value) =>
      h("option", { value, selected: value === query[name] }, value ? describe(value) : "Any"),
    );
    return h("select", { name }, options);
  };
  const names = (/** @type {{ name: string }[]} */ all) => all.map(({ name }) => name);

  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    const wanted = href("events", Object.fromEntries(given.filter(([, value]) => value)));
    if (location.hash === wanted) again();
    else location.hash = wanted;
  };
  const rare = ["handler", "until", "cause", "ordering_key", "where"];
  const form = h(
    "form",
    { class: "card filters", "aria-label": "Filters", onsubmit },
    h(
      "div",
      "fields",
      field("Source", select("source", names(status.sources))),
      field("State", select("state", STATES, label)),
      field("Type", text("type", "invoice.*")),
      field("Since", text("since", "2h, or 2027-01-02 15:04")),
      mayAct() && field("Body contains", text("containing", "cus_123")),
    ),
    h(
      "details",
      { open: rare.some((name) => query[name]) },
      h("summary", "", "More filters"),
      h(
        "div",
        "fields",
        field("Handler", select("handler", names(status.handlers))),
        field("Cause of death", text("cause", "3fa85f6457b2")),
        mayAct() && field("Ordering key", text("ordering_key", "sub_123")),
        field("Until", text("until", "1h, or 2027-01-03")),
        mayAct() && field("JSON field", text("where", "/account=acct_1")),
      ),
    ),
    h(
      "div",
      "actions",
      Object.keys(query).length > 0 && linkButton("Clear", href("events")),
      h("button", "button primary", "Search"),
    ),
  );
  return form;
}
