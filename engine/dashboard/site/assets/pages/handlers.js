import { act, ask } from "../actions.js";
import { get, mayAct, post } from "../api.js";
import { fill, h } from "../dom.js";
import { number, sentence } from "../format.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  href,
  notice,
  prose,
  table,
  time,
  timeAgo,
} from "../parts.js";

/** @import { Handler, HandlerStatus } from "../../../api.js" */

const VERSIONS_SHOWN = 6;
const ORIGINS = { config: "From the config", command: "Deployed", rollback: "Rolled back to" };

/** @type {import("../main.js").Page} */
export function handlers() {
  const root = h("div", "stack");
  return {
    title: "Handlers",
    root,
    async update(status) {
      const histories = await get("handlers");
      const cards = status.handlers.map((it) =>
        handler(
          it,
          histories.find(({ name }) => name === it.name),
        ),
      );
      const none = empty(
        "box",
        "No handlers yet",
        "Events are stored all the same. Start one with `hookmoor handler new`, add it to `hookmoor.toml`, and run `hookmoor reload`.",
      );
      const lead = "A pause or a rollback takes effect at once, and survives a restart.";
      fill(root, heading("Handlers", lead), cards.length ? cards : h("div", "card", none));
    },
  };
}

/** @param {HandlerStatus} handler */
export function stateOf({ source, paused, waiting_for }) {
  if (!source) return "removed";
  return paused ? "paused" : waiting_for.length ? "held_up" : "running";
}

/** @param {HandlerStatus} status @param {Handler | undefined} history */
function handler(status, history) {
  const { name, source, paused, pending, dead, oldest_pending, waiting_for, refused } = status;
  /** @param {string} state @param {number} amount */
  const listed = (state, amount) =>
    h("a", { href: href("events", { handler: name, state }) }, number(amount));
  const toggle = async () => {
    await post(route(name, paused ? "resume" : "pause"));
    return `\`${name}\` is ${paused ? "running" : "paused"}`;
  };
  const previous = history?.previous;
  return card(
    [name, badge(stateOf(status))],
    [
      facts(
        [
          ["Source", source],
          ["Waiting", listed("pending", pending)],
          ["Oldest waiting", oldest_pending ? timeAgo(oldest_pending) : "none"],
          ["Dead", listed("dead", dead)],
        ],
        "across",
      ),
      ...waiting_for.map((cause) => notice("warn", prose(`Waiting for ${cause}`))),
      refused && notice("warn", "Its last change was refused", prose(sentence(refused))),
      history && versions(status, history),
    ],
    mayAct() &&
      source &&
      button(paused ? "Resume" : "Pause", () => act(toggle), paused ? "primary" : ""),
    mayAct() && previous && button("Roll back", () => rollBack(name, previous)),
  );
}

/** @param {HandlerStatus} status @param {Handler} history */
function versions({ name, version: live }, { versions }) {
  /** @param {Handler["versions"][number]} it */
  const action = (it) => {
    if (it.version === live) return it === versions[0] && badge("live");
    return mayAct() && button("Make live", () => rollBack(name, it.version), "small");
  };
  return table(
    versions.slice(0, VERSIONS_SHOWN),
    [
      ["Version", (it) => h("span", "id", it.version), "lead"],
      ["Change", (it) => ORIGINS[it.origin], "muted"],
      ["At", (it) => time(it.at), "muted"],
      ["State", action, "end"],
    ],
    "even",
  );
}

/** @param {string} name @param {string} to */
function rollBack(name, to) {
  const text = `Version \`${to}\` goes live, with today’s settings. What is running finishes on the old one, and nothing is undone.`;
  ask({ title: `Roll ${name} back?`, text, verb: "Roll back" }, async () => {
    await post(route(name, "rollback"), { to });
    return `\`${name}\` is on version \`${to}\``;
  });
}

/** @param {string} name @param {string} action */
const route = (name, action) => `handlers/${encodeURIComponent(name)}/${action}`;
