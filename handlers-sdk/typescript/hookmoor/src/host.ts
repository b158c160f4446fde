// What the SDK needs of the engine. wasm/engine.ts has the real one, and testing.ts a fake.

import type { Conflict } from "./transaction.ts";

/** A `Decimal`, `Date` or `Uint8Array` keeps its meaning. Any other object or array is JSON. */
export type Param = null | boolean | number | bigint | string | object;
export type Columns = Readonly<Record<string, Param>>;
export type Row = Record<string, unknown>;

export interface Host {
  rawBody(): Uint8Array;
  headers(): [string, Uint8Array][];
  attribute(name: string): string | undefined;
  settings(): string;
  upsert(table: string, key: Columns, values: Columns, conflict: Conflict): void;
  execute(sql: string, params: readonly Param[]): number;
  query(sql: string, params: readonly Param[]): Row[];
}

let current: Host | undefined;

export function connect(host: Host | undefined): void {
  current = host;
}

export function host(): Host {
  if (current) return current;
  throw new Error(
    "there is no engine yet, since top-level code runs at build time; " +
      "move this call into the handler or its check",
  );
}
