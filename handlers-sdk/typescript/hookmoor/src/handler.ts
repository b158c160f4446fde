import type { Event } from "./event.ts";
import { host } from "./host.ts";
import type { Shape } from "./shape.ts";
import { Transaction } from "./transaction.ts";

export interface Handler<P = unknown> {
  /** What every event must fit. Leave it out if event types differ, and use `event.parse`. */
  payload?: Shape<P>;
  /** Runs before the module or its settings go live. An error from it refuses them. */
  check?(): void | Promise<void>;
  /** Returning commits the writes. Throwing `Skip`, `Reject` or anything else commits none. */
  handle(event: Event<P>, tx: Transaction): void | Promise<void>;
}

/** An instance serves many events, so a stray callback must not write in a later one's name. */
export async function runHandler<P>(handler: Handler<P>, event: Event<P>): Promise<void> {
  let ended = false;
  const tx = new Transaction(() => {
    if (ended) throw new Error("this transaction's event has ended; await all that uses it");
    return host();
  });
  try {
    // Returning a `Skip` is an easy slip, and must not commit.
    const ending = await (handler.handle(event, tx) as unknown);
    if (ending instanceof Error) throw ending;
  } finally {
    ended = true;
  }
}

/** Makes a handler, for `src/handler.ts` to export as its default. */
export function handler<P = unknown>(definition: Handler<P>): Handler<P> {
  return definition;
}
