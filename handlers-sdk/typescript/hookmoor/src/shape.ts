// Shapes check parsed JSON, or a row, and give it a type.

import { Decimal } from "./decimal.ts";
import { Json } from "./json.ts";

/** Returns its argument as a `T`, or throws. */
// Were it a bare function, TypeScript would infer a handler's payload too late to type `handle`.
export type Shape<T> = ((value: unknown) => T) & { readonly gives?: T };
export type Infer<S> = S extends (value: unknown) => infer T ? T : never;

/** Names the place and the type, and never the value, which may be private. */
export class Mismatch extends TypeError {
  constructor(
    readonly problem: string,
    readonly place = "",
  ) {
    super(place ? `\`${place.replace(/^\./, "")}\` ${problem}` : `it ${problem}`);
  }
}

function expected(what: string, value: unknown): never {
  throw new Mismatch(value === undefined ? "is missing" : `is not ${what}`);
}

function at<T>(step: string, shape: Shape<T>, value: unknown): T {
  try {
    return shape(value);
  } catch (error) {
    throw error instanceof Mismatch ? new Mismatch(error.problem, step + error.place) : error;
  }
}

function members(value: unknown): Record<string, unknown> {
  const isObject = typeof value === "object" && value !== null;
  if (!isObject || Array.isArray(value) || value instanceof Decimal) expected("an object", value);
  return value as Record<string, unknown>;
}

/** The shapes. They ignore members that they do not name. */
export const t = {
  string: (value: unknown): string =>
    typeof value === "string" ? value : expected("a string", value),

  boolean: (value: unknown): boolean =>
    typeof value === "boolean" ? value : expected("a boolean", value),

  /** A float. An integer that it cannot hold exactly does not fit. */
  number: (value: unknown): number => {
    if (typeof value === "bigint") throw new Mismatch("is too large for a number; use t.bigint");
    if (value instanceof Decimal) return value.toNumber();
    return typeof value === "number" ? value : expected("a number", value);
  },

  bigint: (value: unknown): bigint => {
    if (typeof value === "bigint") return value;
    return Number.isSafeInteger(value) ? BigInt(value as number) : expected("an integer", value);
  },

  /** From a number, or from a string such as "19.90". */
  decimal: (value: unknown): Decimal => {
    if (value instanceof Decimal) return value;
    try {
      if (typeof value !== "object") return new Decimal(value as string);
    } catch {
      // It is reported below.
    }
    return expected("a decimal", value);
  },

  /** From Unix seconds, or from text such as "2030-01-02T03:04:05Z". */
  date: (value: unknown): Date => {
    const seconds = value instanceof Decimal ? value.toNumber() : value;
    // Postgres writes a space for the T, and a zone in whole hours.
    const text = typeof value === "string" ? value.replace(/ (.*[+-]\d\d)$/, "T$1:00") : "";
    const date = new Date(typeof seconds === "number" ? seconds * 1000 : text);
    return Number.isNaN(date.getTime()) ? expected("an ISO 8601 or Unix time", value) : date;
  },

  /** Any JSON, ready for a `json` or `jsonb` column. */
  json: (value: unknown): Json => (value === undefined ? expected("JSON", value) : new Json(value)),

  unknown: (value: unknown): unknown => value,

  oneOf<const T extends readonly (string | number | boolean)[]>(...choices: T): Shape<T[number]> {
    const what = `one of ${JSON.stringify(choices)}`;
    return (value) => choices.find((choice) => choice === value) ?? expected(what, value);
  },

  /** Gives null for a member that is null or missing. */
  optional<T>(shape: Shape<T>): Shape<T | null> {
    return (value) => (value === undefined || value === null ? null : shape(value));
  },

  array<T>(item: Shape<T>): Shape<T[]> {
    return (value) =>
      Array.isArray(value)
        ? value.map((one, index) => at(`[${index}]`, item, one))
        : expected("an array", value);
  },

  /** An object with any keys. */
  record<T>(item: Shape<T>): Shape<Record<string, T>> {
    return (value) =>
      Object.fromEntries(
        Object.entries(members(value)).map(([key, one]) => [key, at(`.${key}`, item, one)]),
      );
  },

  object<S extends Record<string, Shape<unknown>>>(
    shapes: S,
  ): Shape<{ [K in keyof S]: Infer<S[K]> }> {
    const fields = Object.entries(shapes).map(([key, shape]) => ({ key, step: `.${key}`, shape }));
    return (value) => {
      const given = members(value);
      const found: Record<string, unknown> = {};
      for (const { key, step, shape } of fields) found[key] = at(step, shape, given[key]);
      return found as { [K in keyof S]: Infer<S[K]> };
    };
  },
};
