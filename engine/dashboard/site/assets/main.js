// Signs in, opens the page that the address names, and keeps it fresh while it is in view.

import { Refusal, explain, get, signIn, signOut } from "./api.js";
import { dead } from "./pages/dead.js";
import { event } from "./pages/event.js";
import { events } from "./pages/events.js";
import { handlers } from "./pages/handlers.js";
import { overview } from "./pages/overview.js";
import { rejections } from "./pages/rejections.js";
import { welcome } from "./pages/welcome.js";
import { shell } from "./shell.js";

/** @import { Status } from "../../api.js" */
/** @typedef {{ title: string, root: HTMLElement, update: (status: Status) => Promise<void> }} View */
/** @typedef {(query: Record<string, string>, left: AbortSignal) => View} Page */

const REFRESH_MILLIS = 2_000;

/** @type {Map<string, Page>} */
const PAGES = new Map(Object.entries({ events, event, dead, rejections, handlers }));

/** @type {ReturnType<typeof shell> | undefined} */
let frame;
/** @type {Status | undefined} */
let status;
let visit = new AbortController();

async function route() {
  visit.abort();
  const linked = new URLSearchParams(location.hash.slice(1)).get("pass") ?? undefined;
  if (linked) history.replaceState(null, "", "#/");
  const arriving = linked || !frame;
  try {
    if (arriving) await signIn(linked);
  } catch (error) {
    const expired = linked && "that link has expired; `hookmoor dashboard` prints a new one";
    return leave(isUnknown(error) ? expired : explain(error));
  }
  if (arriving || !frame) frame = shell(() => (signOut(), leave()));
  open(frame);
  if (!arriving) frame.main.focus();
  scrollTo(0, 0);
}

/** @param {ReturnType<typeof shell>} frame */
function open(frame) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, name = "", query] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  const section = name === "event" ? "events" : PAGES.has(name) ? name : "";
  const view = (PAGES.get(name) ?? overview)(
    Object.fromEntries(new URLSearchParams(query)),
    signal,
  );
  document.title = `${view.title} · Hookmoor`;
  frame.main.replaceChildren(view.root);
  frame.mark(section, status);

  let timer = 0;
  const refresh = async () => {
    try {
      status = await get("status");
      if (signal.aborted) return;
      frame.mark(section, status);
      await view.update(status);
      frame.warn(null);
    } catch (error) {
      if (signal.aborted) return;
      if (isUnknown(error)) return leave("your pass has expired; sign in again");
      frame.warn(explain(error));
      if (!(error instanceof Refusal)) console.warn(error);
    }
    clearTimeout(timer);
    if (!signal.aborted && !document.hidden) timer = setTimeout(refresh, REFRESH_MILLIS);
  };
  addEventListener("refresh", refresh, { signal });
  document.addEventListener("visibilitychange", refresh, { signal });
  void refresh();
}

/** @param {string} [problem] */
function leave(problem) {
  visit.abort();
  frame = undefined;
  welcome(problem, route);
}

/** @param {unknown} error */
const isUnknown = (error) => error instanceof Refusal && error.status === 401;

addEventListener("hashchange", route);
void route();
