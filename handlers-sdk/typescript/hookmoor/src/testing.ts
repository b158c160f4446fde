// Runs a handler in a unit test, with no engine and no Postgres.

import { Event } from "./event.ts";
import { type Handler, runHandler } from "./handler.ts";
import { type Columns, type Param, type Row, connect } from "./host.ts";
import { stringifyJson } from "./json.ts";

export interface Surroundings {
  /** The event's type, if it is not the JSON's own. */
  type?: string;
  settings?: object;
  headers?: Record<string, string>;
  /** The rows of each statement in turn. After those, a query finds none and `execute` one. */
  answers?: Row[][];
}

/** What the handler asked of the database. */
export interface Writes {
  upserts: { table: string; row: Columns }[];
  statements: { sql: string; params: readonly Param[] }[];
}

/** Throws what the handler throws. The event's id and type are the JSON's own. */
export async function run<P>(
  handler: Handler<P>,
  json: string,
  { type, settings = {}, headers = {}, answers = [] }: Surroundings = {},
): Promise<Writes> {
  const writes: Writes = { upserts: [], statements: [] };
  const bytes = (text: string): Uint8Array => new TextEncoder().encode(text);
  const answer = (sql: string, params: readonly Param[]): Row[] | undefined =>
    answers[writes.statements.push({ sql, params }) - 1];
  const attributes = new Map([
    ["attempt", "1"],
    ["replay", "false"],
    ["idempotency-key", "test"],
  ]);
  const own = (JSON.parse(json) ?? {}) as { id?: string | number; type?: string };

  connect({
    rawBody: () => bytes(json),
    headers: () => Object.entries(headers).map(([name, text]) => [name.toLowerCase(), bytes(text)]),
    attribute: (name) => attributes.get(name),
    settings: () => stringifyJson(settings),
    upsert: (table, key, values) => writes.upserts.push({ table, row: { ...key, ...values } }),
    execute: (sql, params) => answer(sql, params)?.length ?? 1,
    query: (sql, params) => answer(sql, params) ?? [],
  });
  try {
    await handler.check?.();
    const [id, kind] = [String(own.id ?? "test"), type ?? own.type ?? ""];
    await runHandler(handler, new Event("test", id, kind, json, handler.payload));
    return writes;
  } finally {
    connect(undefined);
  }
}
