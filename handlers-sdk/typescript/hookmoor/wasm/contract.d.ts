// handler.wit, as ComponentizeJS presents it.

declare module "hookmoor:handler/context@1.0.0" {
  export type Level = "debug" | "info" | "warn" | "error";
  export function rawBody(): Uint8Array;
  export function headers(): [string, Uint8Array][];
  export function attribute(name: string): string | undefined;
  export function settings(): string;
  export function log(level: Level, message: string): void;
}

declare module "hookmoor:handler/db@1.0.0" {
  export type Value =
    | { tag: "null" }
    | { tag: "boolean"; val: boolean }
    | { tag: "integer"; val: bigint }
    | { tag: "real"; val: number }
    | { tag: "text"; val: string }
    | { tag: "bytes"; val: Uint8Array }
    | { tag: "json"; val: string };
  export type OnConflict =
    { tag: "keep" | "replace" } | { tag: "replace-unless-older"; val: string[] };
  export interface Column {
    name: string;
    value: Value;
  }
  /** The `payload` of what `execute` and `query` throw. */
  export interface SqlError {
    code: string;
    message: string;
    constraint?: string;
  }
  export function upsert(table: string, key: Column[], values: Column[], rule: OnConflict): void;
  export function execute(sql: string, params: Value[]): bigint;
  export function query(sql: string, params: Value[]): { columns: string[]; values: Value[][] };
}
