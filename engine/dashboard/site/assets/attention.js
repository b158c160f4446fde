// What needs a person, the worst first.

import { age, ago, bytes, count, label, moment, sentence, span } from "./format.js";
import { href } from "./parts.js";

/** @import { Gap, Rejection, Status } from "../../api.js" */
/** @typedef {{ tone: "bad" | "warn", title: string, detail: string, link?: [string, string] }} Concern */

const MINUTE = 60_000;
const OLD_BACKLOG = 5 * MINUTE;
const RECENT_REFUSAL = 15 * MINUTE;
const RECENT_GAP = 24 * 60 * MINUTE;
/** A planned restart that is shorter is routine. */
const LONG_STOP = MINUTE;
/** In multiples of the reserve. */
const LOW_DISK = 4;

/** @param {Status} status @param {Rejection[]} rejections */
export function concerns(status, rejections) {
  const all = [
    ...ofEngine(status),
    ...ofNodes(status),
    ...ofHandlers(status),
    ...ofIntake(status, rejections),
  ];
  return all.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/** A node that only processes speaks for those that receive. @param {Status} status */
export function intakeProblem({ intake_problem, nodes }) {
  if (!nodes.some((node) => node.this && node.role === "process")) return intake_problem;
  const received = nodes.some((node) => node.alive && node.role !== "process");
  return received ? null : "no node that receives is running";
}

/** @param {Gap} gap */
export function describeGap(gap) {
  const cause = { stopped: "a stop", crashed: "a crash", unknown: "a restore or an upgrade" };
  return `${moment(gap.from)} to ${moment(gap.to)} UTC (${span(lengthOf(gap))}), after ${cause[gap.cause]}`;
}

/** @param {Gap} gap */
const lengthOf = ({ from, to }) => Date.parse(to) - Date.parse(from);

/** @param {Status} status @returns {Generator<Concern>} */
function* ofEngine(status) {
  const { disk_free_bytes: free, disk_reserve_bytes: reserve, databases } = status;
  const problem = intakeProblem(status);
  if (problem) {
    yield { tone: "bad", title: "Intake is not accepting", detail: sentence(problem) };
  } else if (free !== null && reserve !== null && free < LOW_DISK * reserve) {
    const detail = `Intake stops at ${bytes(reserve)}. Free some space, or shorten retention.`;
    yield { tone: "warn", title: `Only ${bytes(free)} of disk is free`, detail };
  }
  for (const { name, down_since, reason } of databases) {
    if (!down_since) continue;
    const detail = `Events are still stored, and run when it is back. It said: ${reason}`;
    yield { tone: "bad", title: `The database \`${name}\` went down ${ago(down_since)}`, detail };
  }
}

/** @param {Status} status @returns {Generator<Concern>} */
function* ofNodes({ nodes }) {
  for (const { name, alive, seen_at, config_differs } of nodes) {
    if (!alive) {
      const detail = `It was last seen ${ago(seen_at)}, and the other nodes have taken its work.`;
      yield { tone: "warn", title: `The node \`${name}\` is lost`, detail };
    } else if (config_differs) {
      const detail =
        "Give it the same config and secrets as the others, and run `hookmoor reload` there.";
      yield { tone: "warn", title: `The config of the node \`${name}\` differs`, detail };
    }
  }
}

/** @param {Status} status @returns {Generator<Concern>} */
function* ofHandlers({ dead, handlers }) {
  if (dead) {
    const shares = handlers.filter((it) => it.dead).map((it) => `${it.dead} for \`${it.name}\``);
    const detail = `${shares.join(", ")}. Nothing is lost: fix the cause, then retry.`;
    yield {
      tone: "bad",
      title: count(dead, "dead letter"),
      detail,
      link: ["Review", href("dead")],
    };
  }
  for (const { name, pending, oldest_pending: oldest, waiting_for, refused, paused } of handlers) {
    /** @type {[string, string]} */
    const link = ["Open", href("handlers")];
    // An outage has a line of its own.
    const causes = waiting_for.filter((cause) => !cause.startsWith("the database"));
    const waiting = count(pending, "delivery", "deliveries");
    if (refused) {
      yield { tone: "warn", title: `A change to \`${name}\` was refused`, detail: refused, link };
    }
    if (paused || (pending && causes.length)) {
      const detail = `${waiting} waiting for ${causes.join(", and for ")}`;
      yield {
        tone: "warn",
        title: `\`${name}\` is ${paused ? "paused" : "held up"}`,
        detail,
        link,
      };
    } else if (oldest && age(oldest) > OLD_BACKLOG && !waiting_for.length) {
      const detail = `${waiting} waiting, the oldest from ${ago(oldest)}`;
      const list = href("events", { handler: name, state: "pending" });
      yield { tone: "warn", title: `\`${name}\` is behind`, detail, link: ["Review", list] };
    }
  }
}

/** @param {Status} status @param {Rejection[]} rejections @returns {Generator<Concern>} */
function* ofIntake({ sources, quarantined, not_listening }, rejections) {
  for (const { name } of sources) {
    const last = rejections.find(({ source, at }) => source === name && age(at) < RECENT_REFUSAL);
    if (!last) continue;
    const title = `A request to \`${name}\` was refused ${ago(last.at)}`;
    const detail = `${label(last.reason)}: ${last.detail}`;
    yield { tone: "warn", title, detail, link: ["Review", href("rejections", { source: name })] };
  }
  if (quarantined) {
    const title = `${count(quarantined, "event")} in quarantine`;
    const detail = "Fix the schema and run `hookmoor reload`, then `hookmoor release --all`.";
    yield {
      tone: "warn",
      title,
      detail,
      link: ["Review", href("events", { state: "quarantined" })],
    };
  }
  const gap = not_listening.find((it) => it.cause === "crashed" || lengthOf(it) > LONG_STOP);
  if (gap && age(gap.to) < RECENT_GAP) {
    const detail = `From ${describeGap(gap)}. \`hookmoor sweep\` fetches what was missed.`;
    yield { tone: "warn", title: "The engine was not listening", detail };
  }
}
