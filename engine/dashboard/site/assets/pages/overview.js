import { refresh } from "../actions.js";
import { get } from "../api.js";
import { concerns, intakeProblem } from "../attention.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { age, bytes, compact, number, span } from "../format.js";
import { badge, card, choice, facts, heading, href, linkButton } from "../parts.js";
import { notice, prose, table, time, timeAgo } from "../parts.js";
import { stateOf } from "./handlers.js";

/** @import { Pulse, Rejection, Status } from "../../../api.js" */

/** @type {[number, string][]} */
const RANGES = [
  [1, "1 min"],
  [5, "5 min"],
  [15, "15 min"],
  [60, "1 h"],
];

let minutes = 5;

/** @type {import("../main.js").Page} */
export function overview() {
  const charts = [
    chart("Throughput", "per second", compact, [
      { name: "Received", tone: "accent", value: (it) => it.received / it.seconds },
      { name: "Finished", tone: "good", value: (it) => it.finished / it.seconds },
      { name: "Failed", tone: "bad", value: (it) => it.failed / it.seconds },
    ]),
    chart("Latency", "arrival to commit", span, [
      { name: "Median", tone: "accent", value: (it) => it.median_ms },
      { name: "99th percentile", tone: "warn", value: (it) => it.p99_ms },
    ]),
    chart("Backlog", "deliveries", compact, [
      { name: "Waiting", tone: "busy", value: (it) => it.pending },
    ]),
  ];
  const [top, bottom] = [h("div", "stack"), h("div", "stack")];
  const choose = (/** @type {number} */ range) => {
    minutes = range;
    refresh();
  };
  return {
    title: "Overview",
    root: h(
      "div",
      "stack",
      top,
      h(
        "div",
        "charts",
        charts.map(({ root }) => root),
      ),
      bottom,
    ),
    async update(status) {
      const [pulse, rejections] = await Promise.all([
        get("pulse", { minutes: `${minutes}` }),
        get("rejections"),
      ]);
      const lead = ["Started ", timeAgo(status.started_at), ". All times are UTC."];
      const range = choice("Time range", RANGES, minutes, choose);
      fill(
        top,
        heading("Overview", lead, range),
        attention(status, rejections),
        tiles(status, pulse),
      );
      for (const { update } of charts) update(pulse, minutes);
      const split = h("div", "split", handlers(status), system(status));
      fill(bottom, split, status.nodes.length > 0 && nodes(status));
    },
  };
}

/** @param {Status} status @param {Rejection[]} rejections */
function attention(status, rejections) {
  const notices = concerns(status, rejections).map(({ tone, title, detail, link }) =>
    notice(tone, prose(title), prose(detail), link && linkButton(...link)),
  );
  const [{ name = "SOURCE" } = {}] = status.sources;
  const calm = status.events
    ? notice("good", "Nothing needs attention", "Intake is accepting, and no handler is held up.")
    : notice(
        "good",
        "Ready for the first event",
        prose(`Point a provider at this engine, or try \`hookmoor send ${name} payload.json\`.`),
      );
  return h(
    "section",
    { class: "card notices", "aria-label": "What needs attention" },
    notices.length ? notices : calm,
  );
}

/** @param {Status} status @param {Pulse} pulse */
function tiles({ events, pending, dead, oldest_pending, file_bytes, nodes }, { points }) {
  const received = points.reduce((sum, point) => sum + point.received, 0);
  /** @type {[string, number, string, string][]} */
  const all = [
    [
      "Received",
      received,
      `in the last ${span(minutes * 60_000)}`,
      href("events", { since: `${minutes}m` }),
    ],
    [
      "Waiting",
      pending,
      oldest_pending ? `the oldest for ${span(Math.max(0, age(oldest_pending)))}` : "all caught up",
      href("events", { state: "pending" }),
    ],
    ["Dead", dead, dead ? "kept until you decide" : "none to review", href("dead")],
    [
      "Stored",
      events,
      `${bytes(file_bytes)} ${nodes.length ? "in Postgres" : "on disk"}`,
      href("events"),
    ],
  ];
  const links = all.map(([name, value, note, to]) =>
    h(
      "a",
      { class: "card tile", href: to },
      h("span", "", name),
      h("strong", "", number(value)),
      h("small", "", note),
    ),
  );
  return h("div", "tiles", links);
}

/** @param {Status} status */
function handlers({ handlers }) {
  const list = table(handlers, [
    ["Handler", ({ name }) => h("a", { href: href("events", { handler: name }) }, name), "lead"],
    ["State", (it) => badge(stateOf(it))],
    ["Source", (it) => it.source, "muted optional"],
    ["Waiting", (it) => number(it.pending), "figure"],
    ["Dead", (it) => number(it.dead), "figure"],
  ]);
  const none = h("p", "inset muted", "No handler is configured, so events are only stored.");
  return card(
    "Handlers",
    handlers.length ? list : none,
    h("a", { href: href("handlers") }, "Manage"),
  );
}

/** @param {Status} status */
function nodes({ nodes }) {
  const roles = { both: "Receives and processes", receive: "Receives", process: "Processes" };
  const list = table(nodes, [
    ["Node", (it) => [it.name, it.this && h("small", "muted", " this one")], "lead"],
    ["State", (it) => badge(!it.alive ? "lost" : it.leads ? "leading" : "up")],
    ["Role", (it) => roles[it.role], "muted"],
    ["Config", (it) => [h("code", "", it.config), it.config_differs && [" ", badge("differs")]]],
    ["Version", (it) => it.version, "muted optional"],
    ["Started", (it) => timeAgo(it.started_at), "muted optional"],
  ]);
  return card("Nodes", list);
}

/** @param {Status} status */
function system(status) {
  const { databases, disk_free_bytes, records_since } = status;
  /** @type {[string, Node][]} */
  const reach = databases.map(({ name, up, down_since }) => [
    databases.length > 1 ? `Database “${name}”` : "Database",
    badge(up ? "up" : down_since ? "down" : "connecting"),
  ]);
  return card(
    "System",
    facts([
      ["Intake", badge(intakeProblem(status) ? "refusing" : "accepting")],
      ...reach,
      ["Disk free", disk_free_bytes !== null && bytes(disk_free_bytes)],
      ["Records since", records_since && time(records_since)],
    ]),
  );
}
