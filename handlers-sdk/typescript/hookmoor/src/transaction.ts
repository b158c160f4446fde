import type { Columns, Host, Param, Row } from "./host.ts";
import type { Shape } from "./shape.ts";

/**
 * What to do with a stored row of the same key. Under `unlessOlder` it stays if it is greater in
 * those columns, compared in order.
 */
export type Conflict = "keep" | "replace" | { unlessOlder: string[] };

/** Postgres, inside the transaction that the engine commits with the event's ledger row. */
export class Transaction {
  constructor(private readonly host: () => Host) {}

  /** Writes a row. This is the fast way, since the engine merges many into one statement. */
  upsert(table: string, key: Columns, values: Columns = {}, conflict: Conflict = "replace"): void {
    this.host().upsert(table, key, values, conflict);
  }

  /** Runs one data statement now, and returns how many rows it changed. */
  execute(sql: string, params: readonly Param[] = []): number {
    return this.host().execute(sql, params);
  }

  /** Runs one data statement now. Without a shape, numeric, uuid and time columns are strings. */
  query(sql: string, params?: readonly Param[]): Row[];
  query<T>(sql: string, params: readonly Param[], row: Shape<T>): T[];
  query(sql: string, params: readonly Param[] = [], row?: Shape<unknown>): unknown[] {
    const rows = this.host().query(sql, params);
    return row ? rows.map((one) => row(one)) : rows;
  }
}
