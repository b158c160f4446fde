// What the module exports. The build runs the top-level code, and takes a snapshot after it.

import { log } from "hookmoor:handler/context@1.0.0";

import { Reject, Retry, Skip } from "../src/errors.ts";
import { Event } from "../src/event.ts";
import { type Handler, runHandler } from "../src/handler.ts";
import { connect } from "../src/host.ts";
import { stringifyJson } from "../src/json.ts";
import { engine } from "./engine.ts";
import { explain } from "./trace.ts";

const LONGEST_DELAY = 2 ** 32 - 1;

type Outcome =
  | { tag: "done" }
  | { tag: "skip" | "reject"; val: string }
  | { tag: "retry"; val: { reason: string; afterSeconds?: number | undefined } };

interface Exports {
  check(): Promise<void>;
  handle(event: { source: string; id: string; kind: string; json?: string }): Promise<Outcome>;
}

export function exportsOf(handler: Handler | undefined): Exports {
  if (typeof handler?.handle !== "function") {
    throw new TypeError("src/handler.ts must have `export default handler({ handle… })`");
  }
  keepLevels();
  return {
    async check() {
      connect(engine);
      try {
        await handler.check?.();
      } catch (error) {
        const meant = error instanceof Retry || error instanceof Reject;
        throw Object.assign(new Error(), { payload: meant ? error.message : explain(error) });
      }
    },

    async handle({ source, id, kind, json }) {
      connect(engine);
      try {
        await runHandler(handler, new Event(source, id, kind, json, handler.payload));
        return { tag: "done" };
      } catch (error) {
        return outcomeOf(error);
      }
    },
  };
}

/** The runtime has only two streams, and knows nothing of the handler's own files and lines. */
function keepLevels(): void {
  for (const level of ["debug", "warn", "error"] as const) {
    console[level] = (...parts: unknown[]) => {
      log(level, parts.map(describe).join(" "));
    };
  }
}

function describe(part: unknown): string {
  if (part instanceof Error) return explain(part);
  try {
    if (typeof part === "object") return stringifyJson(part);
  } catch {
    // Logging must not fail an event.
  }
  return String(part);
}

function outcomeOf(error: unknown): Outcome {
  if (error instanceof Skip) return { tag: "skip", val: error.message };
  if (error instanceof Reject) return { tag: "reject", val: error.message };
  if (!(error instanceof Retry)) return { tag: "retry", val: { reason: explain(error) } };
  const after = error.afterSeconds;
  const afterSeconds = after && Math.min(Math.max(Math.ceil(after), 0), LONGEST_DELAY);
  return { tag: "retry", val: { reason: error.message, afterSeconds } };
}
