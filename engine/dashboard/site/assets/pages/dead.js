import { dismiss, retry } from "../actions.js";
import { get, mayAct } from "../api.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { button, empty, eventLink, heading, href, linkButton, timeAgo } from "../parts.js";

/** @import { Cause } from "../../../api.js" */

/** @type {import("../main.js").Page} */
export function dead() {
  const root = h("div", "stack");
  return {
    title: "Dead letters",
    root,
    async update({ dead }) {
      const { causes, more } = await get("dead");
      const all =
        mayAct() && dead > 0 && button("Retry all", () => retry({ all: true }, dead), "primary");
      const none = empty(
        "good",
        "No dead letters",
        "A delivery that runs out of attempts, or that its handler rejects, waits here until you retry or dismiss it.",
        linkButton("See dismissed events", href("events", { state: "dismissed" })),
      );
      fill(
        root,
        heading(
          "Dead letters",
          "Deliveries that gave up, by cause. A retry can never apply one twice.",
          all,
        ),
        causes.length ? h("ul", "card causes", causes.map(group)) : h("div", "card", none),
        more > 0 && h("p", "muted", `And ${count(more, "smaller cause")}.`),
      );
    },
  };
}

/** @param {Cause} group */
function group({ cause, handler, count, reason, first_at, last_at, example }) {
  const which = { all: true, cause };
  return h(
    "li",
    "",
    h("strong", "amount", number(count)),
    h(
      "div",
      "",
      h("p", "reason", reason || "No reason was given"),
      h(
        "p",
        "meta muted",
        h("span", "", "Handler ", h("code", "", handler)),
        h("span", "", "Oldest ", timeAgo(first_at)),
        h("span", "", "Newest ", timeAgo(last_at)),
        eventLink(example),
      ),
    ),
    h(
      "div",
      "actions",
      linkButton("View", href("events", { cause })),
      mayAct() && [
        button("Dismiss", () => dismiss(which, count, `${handler}: ${reason}`)),
        button("Retry", () => retry(which, count, `${handler}: ${reason}`)),
      ],
    ),
  );
}
