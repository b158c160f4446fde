import { act, dismiss, retry } from "../actions.js";
import { Refusal, get, mayAct, post } from "../api.js";
import { describeGap } from "../attention.js";
import { fill, h } from "../dom.js";
import { count, moment, sentence } from "../format.js";
import { badge, button, card, empty, facts, href, prose, time, toneOf } from "../parts.js";
import { body } from "./body.js";
import { refusals } from "./rejections.js";
import { timeline } from "./timeline.js";

/** @import { Answer, StoredEvent } from "../../../api.js" */

/** @type {import("../main.js").Page} */
export function event({ id = "" }) {
  const root = h("div", "stack");
  const rest = h("div", "stack");
  /** @type {ReturnType<typeof story>[]} */
  let stories = [];
  let shown = "";
  return {
    title: id,
    root,
    async update() {
      const answer = await get("answer", { id });
      // A body is fetched once, unless the event comes to have another or none.
      const bodies = answer.events.map(({ request, gone_at }) => `${request} ${gone_at}`).join();
      if (bodies !== shown || !root.firstChild) {
        [shown, stories] = [bodies, answer.events.map(story)];
        root.replaceChildren(h("h1", "id", id), ...stories.map((it) => it.root), rest);
      }
      answer.events.forEach((found, index) => stories[index]?.update(found));
      fill(
        rest,
        !answer.events.length && absence(answer),
        answer.refusals.length > 0 &&
          card("Refused requests that claimed this id", refusals(answer.refusals)),
      );
    },
  };
}

/** @param {StoredEvent} first */
function story(first) {
  const [top, side] = [h("div"), h("div", "stack")];
  return {
    root: h(
      "article",
      "stack",
      top,
      h("div", "halves", side, h("div", "stack", body(first), headers(first))),
    ),
    /** @param {StoredEvent} found */
    update(found) {
      fill(top, verdict(found.answer, sentence(found.summary), mayAct() && remedies(found)));
      fill(side, card("Timeline", timeline(found)), card("Details", details(found)));
    },
  };
}

/** @param {string} answer @param {string} text @param {import("../dom.js").Content} [actions] */
const verdict = (answer, text, actions) =>
  h(
    "div",
    `card verdict ${toneOf(answer)}`,
    badge(answer),
    h("p", "", prose(text)),
    h("div", "actions", actions),
  );

/** @param {StoredEvent} found */
function remedies({ id, source, state, deliveries, gone_at }) {
  const among = (/** @type {string} */ wanted) =>
    deliveries.filter((it) => it.state === wanted).length;
  const [dead, ended] = [among("dead"), among("dead") + among("dismissed")];
  const release = async () => {
    const { released } = await post("release", { id, source });
    if (!released)
      throw new Refusal(409, "it still fails its schema; fix that and run `hookmoor reload`");
    return "released it";
  };
  return [
    dead > 0 && button("Dismiss", () => dismiss({ id, source }, dead)),
    ended > 0 && !gone_at && button("Retry", () => retry({ id, source }, ended), "primary"),
    state === "quarantined" && button("Release", () => act(release), "primary"),
  ];
}

/** @param {StoredEvent} found */
function details({ source, type, ordering_key, received_at, duplicates }) {
  /** @param {string} name @param {string} value */
  const others = (name, value) => h("a", { href: href("events", { [name]: value }) }, value);
  return facts([
    ["Source", others("source", source)],
    ["Type", others("type", type)],
    [
      "Ordering key",
      ordering_key && (mayAct() ? others("ordering_key", ordering_key) : ordering_key),
    ],
    ["Received", time(received_at)],
    ["Resent", duplicates ? count(duplicates, "time") : "never"],
  ]);
}

/** @param {StoredEvent} found */
const headers = ({ headers }) =>
  headers &&
  card(
    "Headers",
    facts(
      headers.map(([name, value]) => [name, value || " "]),
      "headers",
    ),
  );

/** @param {Answer} answer */
function absence({ answer, refusals: [last], records_since, not_listening }) {
  if (last) {
    const why = `It was not stored. A request that claimed this id got ${last.status}: ${last.detail}`;
    return verdict(answer, why);
  }
  const reach = records_since
    ? `Records go back to ${moment(records_since)} UTC.`
    : "The inbox is empty.";
  const advice =
    "Check the id against the provider’s own log. To get the event now, have the provider resend it, or run `hookmoor sweep`.";
  const gaps = not_listening.slice(0, 5).map((gap) => h("li", "", describeGap(gap)));
  return [
    verdict(answer, `No stored event has this id, and no recent refusal claimed it. ${reach}`),
    h("div", "card", empty("search", "Was it sent?", advice)),
    gaps.length > 0 && card("When the engine was not listening", h("ul", "inset lines", gaps)),
  ];
}
