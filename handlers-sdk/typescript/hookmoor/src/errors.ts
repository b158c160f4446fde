// The ways for a handler to end, other than by returning. None of them lets a write commit.

/** The event needs nothing. */
export class Skip extends Error {
  override name = "Skip";
}

/** The event goes to the dead letters at once. */
export class Reject extends Error {
  override name = "Reject";
}

/** Tries again, on the handler's schedule or after a delay. So does any other error. */
export class Retry extends Error {
  override name = "Retry";
  readonly afterSeconds: number | undefined;

  constructor(reason: string, options: ErrorOptions & { afterSeconds?: number } = {}) {
    super(reason, options);
    this.afterSeconds = options.afterSeconds;
  }
}

/** A failed statement. The attempt is over: all later calls fail, and nothing commits. */
export class SqlError extends Error {
  override name = "SqlError";

  constructor(
    /** The SQLSTATE. */
    readonly code: string,
    message: string,
    readonly constraint?: string,
  ) {
    super(`${message} (SQLSTATE ${code})`);
  }
}
