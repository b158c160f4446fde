// JSON whose numbers keep every digit.

import { Decimal } from "./decimal.ts";

/** Makes any value JSON for Postgres. An object or an array is JSON without it. */
export class Json<T = unknown> {
  constructor(readonly value: T) {}
}

const MAY_BE_INEXACT = /(?:^|[:,[])\s*-?(?:\d+[.eE]|\d{16})/;
const STRING_OR_NUMBER = /("[^"\\]*(?:\\.[^"\\]*)*")|([-\d][\d.eE+-]*)/g;
const INTEGER = /^-?\d+$/;

/** As `JSON.parse`, but with a `bigint` for an integer past 2^53, and a `Decimal` for a fraction. */
export function parseJson(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  if (!MAY_BE_INEXACT.test(text)) return parsed;
  const quoted = text.replace(STRING_OR_NUMBER, (token, string?: string) => string ?? `"${token}"`);
  return restore(parsed, JSON.parse(quoted));
}

/** `written` is the same tree, with each number as its text. */
function restore(value: unknown, written: unknown): unknown {
  if (typeof value === "number") {
    const digits = written as string;
    if (!INTEGER.test(digits)) return new Decimal(digits);
    return Number.isSafeInteger(value) ? value : BigInt(digits);
  }
  if (typeof value === "object" && value !== null) {
    const [members, texts] = [value as Record<string, unknown>, written as Record<string, unknown>];
    for (const key of Object.keys(members)) members[key] = restore(members[key], texts[key]);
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
