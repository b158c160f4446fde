/**
 * Write Hookmoor handlers in TypeScript.
 *
 * ```ts
 * export default handler({
 *   payload: t.object({ order: t.string, cents: t.bigint }),
 *   handle({ payload: { order, cents } }, tx) {
 *     tx.execute("UPDATE orders SET owed = owed - $2 WHERE id = $1", [order, cents]);
 *   },
 * });
 * ```
 *
 * The engine owns the transaction: writes last only if the handler returns, and then exactly once.
 * A handler may run more than once for an event, so keep nothing but caches between calls.
 */

export { Decimal } from "./decimal.ts";
export { Reject, Retry, Skip, SqlError } from "./errors.ts";
export { Event, settings } from "./event.ts";
export { type Handler, handler } from "./handler.ts";
export type { Param, Row } from "./host.ts";
export { Json, parseJson, stringifyJson } from "./json.ts";
export { type Infer, type Shape, t } from "./shape.ts";
export type { Conflict, Transaction } from "./transaction.ts";
