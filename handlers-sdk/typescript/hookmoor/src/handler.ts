import type { Event } from "./event.ts";
import type { Shape } from "./shape.ts";
import type { Transaction } from "./transaction.ts";

export interface Handler<P = unknown> {
  /** What every event must fit. Leave it out if event types differ, and use `event.parse`. */
  payload?: Shape<P>;
  /** Runs before the module or its settings go live. An error from it refuses them. */
  check?(): void | Promise<void>;
  /** Returning commits the writes. Throwing `Skip`, `Reject` or anything else commits none. */
  handle(event: Event<P>, tx: Transaction): void | Promise<void>;
}

/** Makes a handler, for `src/handler.ts` to export as its default. */
export function handler<P = unknown>(definition: Handler<P>): Handler<P> {
  return definition;
}
