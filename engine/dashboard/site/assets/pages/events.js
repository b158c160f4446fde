import { refresh } from "../actions.js";
import { explain, get, search } from "../api.js";
import { fill, h } from "../dom.js";
import { compact, count, moment, sentence } from "../format.js";
import {
  badge,
  button,
  choice,
  empty,
  eventLink,
  heading,
  notice,
  prose,
  table,
  time,
} from "../parts.js";
import { filters } from "./filters.js";

/** @import { Found, StoredEvent } from "../../../api.js" */

const PAGE = 50;

/** @type {import("../main.js").Page} */
export function events(query, left) {
  const [top, form, list] = [h("div"), h("div"), h("div")];
  const foot = h("div", { class: "foot", role: "status" });
  const readsBodies = Boolean(query.containing || query.where);
  /** @type {StoredEvent[]} */
  let found = [];
  let [live, running] = [false, new AbortController()];

  /** Looks for another page, after those already found. */
  async function run() {
    running.abort();
    running = new AbortController();
    const signal = AbortSignal.any([left, running.signal]);
    const [wanted, last] = [found.length + PAGE, found.at(-1)];
    const stop = () => {
      running.abort();
      fill(foot, h("span", "muted", `Stopped, with ${count(found.length, "event")} found`));
    };
    try {
      let total = 0;
      for await (const step of search(
        { ...query, ...(last && { before: `${last.seq}` }) },
        signal,
      )) {
        if (signal.aborted) return;
        total ||= step.left;
        if (step.events.length) show([...found, ...step.events]);
        if (readsBodies) fill(foot, progress(step, total), button("Cancel", stop));
      }
      conclude(found.length === wanted);
    } catch (error) {
      if (!signal.aborted) fill(foot, notice("bad", prose(sentence(explain(error)))));
    }
  }

  /** @param {StoredEvent[]} all */
  function show(all) {
    found = all;
    fill(list, found.length > 0 && rows(found));
  }

  /** @param {boolean} more */
  function conclude(more) {
    const tally = h("span", "muted", count(found.length, "event"));
    const older = button("Show older", () => (setLive(false), run()));
    fill(foot, found.length ? [tally, more && older] : nothing(query));
  }

  /** @param {boolean} wanted */
  function setLive(wanted) {
    live = wanted;
    const mode = choice(
      "Updates",
      [
        [0, "Still"],
        [1, "Live"],
      ],
      Number(live),
      (on) => {
        setLive(Boolean(on));
        refresh();
      },
    );
    fill(
      top,
      heading("Events", "Everything that was authentic, newest first.", !readsBodies && mode),
    );
  }

  setLive(false);
  void run();
  return {
    title: "Events",
    root: h(
      "div",
      "stack",
      top,
      form,
      h("section", { class: "card", "aria-label": "Results" }, list, foot),
    ),
    async update(status) {
      if (!form.firstChild) form.append(filters(query, status, () => (show([]), run())));
      if (!live) return;
      show(await get("events", query));
      conclude(found.length === PAGE);
    },
  };
}

/** @param {StoredEvent[]} found */
const rows = (found) =>
  table(found, [
    ["Id", (it) => eventLink(it.id), "lead"],
    [
      "State",
      (it) => [badge(it.state), it.gone_at && badge(it.answer), it.swept && badge("swept")],
    ],
    ["Type", (it) => it.type, "wide"],
    ["Source", (it) => it.source, "muted"],
    ["Received", (it) => time(it.received_at), "muted end"],
  ]);

/** @param {Found} step @param {number} total */
const progress = ({ left, reached }, total) => [
  h("progress", { max: total || 1, value: total - left, "aria-label": "Progress" }),
  h(
    "span",
    { class: "muted", "aria-hidden": "true" },
    reached && `Back to ${moment(reached)}, `,
    `${compact(left)} to go`,
  ),
];

/** @param {Record<string, string>} query */
const nothing = (query) =>
  Object.keys(query).length
    ? empty(
        "search",
        "No event matches",
        "Try fewer filters. A type takes `*` for any text, and a body is searched in the same case. A request that was refused is under Rejections.",
      )
    : empty(
        "list",
        "No events yet",
        "Point a provider at this engine, or try `hookmoor send SOURCE payload.json`.",
      );
