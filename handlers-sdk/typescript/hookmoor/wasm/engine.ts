// The real host: from JavaScript's values to the contract's, and back.

import { attribute, headers, rawBody, settings } from "hookmoor:handler/context@1.0.0";
import * as db from "hookmoor:handler/db@1.0.0";

import { Decimal } from "../src/decimal.ts";
import { SqlError } from "../src/errors.ts";
import type { Columns, Host, Param } from "../src/host.ts";
import { parseJson, stringifyJson } from "../src/json.ts";

export const engine: Host = {
  rawBody: () => bytesOf(rawBody()),
  headers,
  attribute,
  settings,

  upsert(table, key, values, conflict) {
    const rule: db.OnConflict =
      typeof conflict === "string"
        ? { tag: conflict }
        : { tag: "replace-unless-older", val: conflict.unlessOlder };
    db.upsert(table, columns(key), columns(values), rule);
  },

  execute: (sql, params) => Number(run(db.execute, sql, params)),

  query(sql, params) {
    const { columns, values } = run(db.query, sql, params);
    return values.map((row) =>
      Object.fromEntries(row.map((value, index) => [columns[index] ?? "", read(value)])),
    );
  },
};

function run<T>(
  call: (sql: string, params: db.Value[]) => T,
  sql: string,
  params: readonly Param[],
): T {
  const values = params.map((param, index) => write(param, `$${index + 1}`));
  try {
    return call(sql, values);
  } catch (error) {
    const { payload } = error as { payload?: db.SqlError };
    throw payload ? new SqlError(payload.code, payload.message, payload.constraint) : error;
  }
}

function columns(row: Columns): db.Column[] {
  return Object.keys(row).map((name) => ({ name, value: write(row[name], name) }));
}

function write(value: Param | undefined, name: string): db.Value {
  switch (typeof value) {
    case "string":
      return { tag: "text", val: value };
    case "boolean":
      return { tag: "boolean", val: value };
    case "number":
      return Number.isSafeInteger(value)
        ? { tag: "integer", val: BigInt(value) }
        : { tag: "real", val: value };
    case "bigint":
      return BigInt.asIntN(64, value) === value
        ? { tag: "integer", val: value }
        : { tag: "text", val: value.toString() };
    case "object":
      if (value === null) return { tag: "null" };
      if (value instanceof Date) return { tag: "text", val: value.toISOString() };
      if (value instanceof Decimal) return { tag: "text", val: value.text };
      if (ArrayBuffer.isView(value)) return { tag: "bytes", val: bytesOf(value) };
      if (value instanceof ArrayBuffer) return { tag: "bytes", val: new Uint8Array(value) };
      return { tag: "json", val: stringifyJson(value) };
    default:
      // A payload that has changed shape should not quietly fill a column with NULL.
      throw new TypeError(`\`${name}\` is ${typeof value}; pass null to write NULL`);
  }
}

/** The bindings live in another realm, so their own arrays fail `instanceof Uint8Array`. */
function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

function read(value: db.Value): unknown {
  switch (value.tag) {
    case "null":
      return null;
    case "integer":
      return Number.isSafeInteger(Number(value.val)) ? Number(value.val) : value.val;
    case "bytes":
      return bytesOf(value.val);
    case "json":
      return parseJson(value.val);
    default:
      return value.val;
  }
}
