// The event being handled, and the handler's settings.

import { Reject, Retry } from "./errors.ts";
import { host } from "./host.ts";
import { parseJson } from "./json.ts";
import { Mismatch, type Shape } from "./shape.ts";

/** One event, with its JSON read as `P`. An event whose JSON does not fit is rejected. */
export class Event<P = unknown> {
  #payload: P | undefined;

  constructor(
    /** The source's name in `hookmoor.toml`. */
    readonly source: string,
    /** The provider's id, or a hash of the content where it gives none. */
    readonly id: string,
    /** Such as `payment_intent.succeeded` or `pull_request.closed`. */
    readonly type: string,
    /** The JSON text, unless the body is not JSON. */
    readonly json: string | undefined,
    shape?: Shape<P>,
  ) {
    if (shape) this.#payload = this.parse(shape);
  }

  /** With no shape, it is what `parseJson` gives. */
  get payload(): P {
    if (this.#payload === undefined && this.json !== undefined) {
      this.#payload = parseJson(this.json) as P;
    }
    return this.#payload as P;
  }

  /** Reads the JSON as `shape`. A mismatch rejects the event, since no retry would mend it. */
  parse<T>(shape: Shape<T>): T {
    if (this.json === undefined) throw new Reject("the body is not JSON; read it with `rawBody()`");
    try {
      return shape(parseJson(this.json));
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      throw new Reject(`the payload does not fit the handler's type: ${error.message}`);
    }
  }

  /** The whole request body as it arrived. */
  rawBody(): Uint8Array {
    return host().rawBody();
  }

  /** The first header of that name. Credentials are never stored, so they give undefined. */
  header(name: string): string | undefined {
    const headers = host().headers();
    const found = headers.find(([other]) => other === name.toLowerCase());
    return found && new TextDecoder().decode(found[1]);
  }

  /** provider, handler, attempt, received-at, occurred-at, replay or idempotency-key. */
  attribute(name: string): string | undefined {
    return host().attribute(name);
  }
}

/** The handler's `settings` table from `hookmoor.toml`. */
export function settings<T>(shape: Shape<T>): T {
  try {
    return shape(parseJson(host().settings()));
  } catch (error) {
    throw error instanceof Mismatch ? new Retry(`bad \`settings\`: ${error.message}`) : error;
  }
}
