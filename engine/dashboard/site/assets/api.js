// The admin API. The browser keeps only a pass, which expires, and never a token.

/** @import { Found, Pass, Routes } from "../../api.js" */
/** @typedef {Record<string, string>} Query */

const KEPT_AS = "hookmoor-pass";

/** The engine has answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let pass = localStorage.getItem(KEPT_AS);
let readOnly = true;

export const mayAct = () => !readOnly;

/**
 * With no token it tries the kept pass, or else nothing, for a proxy that adds the token itself.
 * @param {string} [token]
 */
export async function signIn(token) {
  const body = JSON.stringify({});
  const response = await request("pass", { method: "POST", body }, token);
  const given = /** @type {Pass} */ (await response.json());
  [pass, readOnly] = [given.pass, given.access === "read_only"];
  localStorage.setItem(KEPT_AS, pass);
}

export function signOut() {
  pass = null;
  localStorage.removeItem(KEPT_AS);
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route @param {Query} [query]
 * @returns {Promise<Routes[Route]>}
 */
export async function get(route, query = {}) {
  return (await request(`${route}?${new URLSearchParams(query)}`)).json();
}

/** @param {string} path */
export async function getBytes(path) {
  return (await request(path)).blob();
}

/** @param {string} path @param {object} [order] @returns {Promise<Record<string, number>>} */
export async function post(path, order = {}) {
  return (await request(path, { method: "POST", body: JSON.stringify(order) })).json();
}

/**
 * A search as it streams. Aborting it ends the engine's work too.
 * @param {Query} query @param {AbortSignal} signal
 * @returns {AsyncGenerator<Found>}
 */
export async function* search(query, signal) {
  const { body } = await request(`events/stream?${new URLSearchParams(query)}`, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = (unread + chunk.value).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines) {
      const found = JSON.parse(line);
      if (found.error) throw new Refusal(503, found.error);
      yield found;
    }
  }
}

/** @param {string} path @param {RequestInit} [options] */
async function request(path, options = {}, bearer = pass) {
  const headers = new Headers({ "content-type": "application/json" });
  if (bearer) headers.set("authorization", `Bearer ${bearer}`);
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  throw new Refusal(response.status, problem?.error ?? `the engine answered ${response.status}`);
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "the engine is not answering";
}
