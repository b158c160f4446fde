import { h } from "../dom.js";
import { count, span } from "../format.js";
import { href, prose } from "../parts.js";

/** @import { Attempt, Delivery, StoredEvent } from "../../../api.js" */
/** @typedef {{ at: string | null, tone: string, text: string, note?: import("../dom.js").Content, detail?: string | null }} Entry */

/** @type {Record<Attempt["outcome"], [tone: string, text: string]>} */
const OUTCOMES = {
  done: ["good", "applied it"],
  already_applied: ["good", "had already applied it"],
  skipped: ["plain", "skipped it"],
  failed: ["bad", "failed"],
  rejected: ["bad", "rejected it"],
};

/** What has happened, in order, and then where each delivery stands. @param {StoredEvent} found */
export function timeline(found) {
  const past = [...history(found)].sort((a, b) => Date.parse(a.at ?? "") - Date.parse(b.at ?? ""));
  const items = [...past, ...found.deliveries.flatMap(standing)].map(
    ({ at, tone, text, note, detail }) =>
      h(
        "li",
        tone,
        h(
          "p",
          "",
          h("span", "", prose(text)),
          at && h("time", { datetime: at, title: at }, clock(at, found)),
        ),
        note && h("small", "muted", note),
        detail && h("pre", "", detail),
      ),
  );
  return h("ol", "timeline", items);
}

/** With its date, unless that is the event's own. @param {string} at @param {StoredEvent} found */
const clock = (at, { received_at }) =>
  at.slice(at.startsWith(received_at.slice(0, 10)) ? 11 : 0, 23).replace("T", " ");

/** @param {StoredEvent} found @returns {Generator<Entry>} */
function* history(found) {
  const { received_at: at, state, reason, duplicates, last_duplicate_at, gone_at } = found;
  const how = found.swept ? "Fetched by a sweep of" : "Verified and stored from";
  yield { at, tone: "accent", text: `${how} \`${found.source}\`` };
  if (reason)
    yield {
      at,
      tone: "warn",
      text: state === "filtered" ? "Filtered" : "Quarantined",
      detail: reason,
    };
  for (const { handler, attempts } of found.deliveries) {
    for (const { at, number, outcome, version, micros, detail } of attempts) {
      const [tone, text] = OUTCOMES[outcome];
      const note = `Attempt ${number} · version ${version.slice(0, 8)} · ${span(micros / 1_000)}`;
      yield { at, tone, text: `\`${handler}\` ${text}`, note, detail };
    }
  }
  for (const { received_at } of found.clashes) {
    yield {
      at: received_at,
      tone: "warn",
      text: "A copy with other content came",
      note: "The first copy stands",
    };
  }
  if (last_duplicate_at) {
    const note =
      state === "dead" ? "A resend does not revive a dead delivery" : "Nothing ran again";
    yield {
      at: last_duplicate_at,
      tone: "plain",
      text: `Resent ${count(duplicates, "time")}`,
      note,
    };
  }
  if (gone_at) {
    yield {
      at: gone_at,
      tone: "plain",
      text: found.answer === "erased" ? "Erased" : "Its body expired",
    };
  }
}

/** @param {Delivery} delivery @returns {Entry[]} */
function standing({ handler, state, cause, waiting_for, next_attempt_at: at }) {
  if (state === "pending") {
    const text = `\`${handler}\` ${at ? "tries next" : "has it queued"}`;
    const note = waiting_for.length > 0 && prose(`Waiting for ${waiting_for.join(", and for ")}`);
    return [{ at, tone: "busy ahead", text, note }];
  }
  if (!cause) return [];
  const note = h("a", { href: href("events", { cause, state }) }, "Others with this cause");
  const tone = state === "dead" ? "bad ahead" : "plain ahead";
  return [
    { at: null, tone, text: `${state === "dead" ? "Dead" : "Dismissed"} for \`${handler}\``, note },
  ];
}
