// JSON whose numbers keep every digit.

import { Decimal } from "./decimal.ts";

/** Makes any value JSON for Postgres. An object or an array is JSON without it. */
export class Json<T = unknown> {
  constructor(readonly value: T) {}
}

/** A number that a float might change, or text in a string that looks like one. */
const RISKY_NUMBER = /((?:^|[:,[])\s*)(-?\d+[.eE][\d.eE+-]+|-?\d{16}[\d.eE+-]*)/g;
const ESCAPE = /\\./g;
const INTEGER = /^-?\d+$/;

/** As `JSON.parse`, but with a `bigint` for an integer past 2^53, and a `Decimal` for a fraction. */
export function parseJson(text: string): unknown {
  const exact: (bigint | Decimal)[] = [];
  let [scanned, quotes] = [0, 0];
  // Each gives way to its index and a half, which no other number can then be mistaken for.
  const marked = text.replace(RISKY_NUMBER, (match, lead: string, digits: string, at: number) => {
    quotes += text.slice(scanned, at).replace(ESCAPE, "").split('"').length - 1;
    scanned = at;
    if (quotes % 2 === 1) return match;
    const isInteger = INTEGER.test(digits);
    if (isInteger && Number.isSafeInteger(Number(digits))) return match;
    return `${lead}${exact.push(isInteger ? BigInt(digits) : new Decimal(digits)) - 1}.5`;
  });
  const parsed: unknown = JSON.parse(marked);
  return exact.length === 0 ? parsed : restore(parsed, exact);
}

function restore(value: unknown, exact: (bigint | Decimal)[]): unknown {
  if (typeof value === "number") return Number.isInteger(value) ? value : exact[value - 0.5];
  if (typeof value === "object" && value !== null) {
    const members = value as Record<string, unknown>;
    for (const key of Object.keys(members)) {
      const member = members[key];
      if (member && typeof member !== "string") members[key] = restore(member, exact);
    }
  }
  return value;
}

/** As `JSON.stringify`, but a `bigint` or a `Decimal` is written as a number. */
export function stringifyJson(value: unknown): string {
  if (typeof value === "bigint" || value instanceof Decimal) return value.toString();
  if (value instanceof Json) return stringifyJson(value.value);
  if (Array.isArray(value)) return `[${Array.from(value, stringifyJson).join(",")}]`;
  if (value instanceof Map || value instanceof Set || value instanceof Promise) {
    throw new TypeError(`a ${value.constructor.name} is not JSON; convert it first`);
  }
  if (typeof value !== "object" || value === null || hasOwnForm(value)) {
    return JSON.stringify(value ?? null);
  }
  const members = Object.entries(value)
    .filter(([, member]) => member !== undefined && typeof member !== "function")
    .map(([key, member]) => `${JSON.stringify(key)}:${stringifyJson(member)}`);
  return `{${members.join(",")}}`;
}

function hasOwnForm(value: { toJSON?: unknown }): boolean {
  return typeof value.toJSON === "function";
}
