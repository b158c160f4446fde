// Changing things: asking first, and saying what came of it.

import { explain, post } from "./api.js";
import { fill, h } from "./dom.js";
import { count, sentence } from "./format.js";
import { button, field, notice, prose } from "./parts.js";

/** @import { Content } from "./dom.js" */

const TOAST_MILLIS = 6_000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** Has the page ask the engine again at once. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {() => Promise<string>} work Resolves with what it has done. */
export async function act(work) {
  try {
    toast("good", await work());
  } catch (error) {
    toast("bad", explain(error));
  }
}

/**
 * @param {{ title: string, text: string, verb: string, fields?: Content }} question
 * @param {() => Promise<string>} work If it fails, the question stays open and says why.
 */
export function ask({ title, text, verb, fields }, work) {
  const problem = h("div", { role: "alert" });
  const agree = h("button", { class: "button primary", autofocus: true }, verb);
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    agree.disabled = true;
    try {
      toast("good", await work());
      dialog.close();
    } catch (error) {
      fill(problem, notice("bad", prose(sentence(explain(error)))));
      agree.disabled = false;
    }
  };
  const cancel = button("Cancel", () => dialog.close());
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "question" }, title),
    h("p", "muted", prose(text)),
    fields,
    problem,
    h("div", "actions", cancel, agree),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose: () => dialog.remove() },
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {object} which @param {number} amount @param {string} [reason] */
export function retry(which, amount, reason) {
  const rate = h("input", { placeholder: "As fast as possible, or like 50/s" });
  const question = {
    title: `Retry ${letters(amount)}?`,
    text: "Each gets a fresh set of attempts with the live version. None can be applied twice.",
    verb: "Retry",
    fields: [quote(reason), amount > 1 && field("Rate", rate)],
  };
  ask(question, async () => {
    const { retried = 0 } = await post("retry", { ...which, rate: rate.value.trim() || null });
    return `queued ${letters(retried)} again`;
  });
}

/** @param {object} which @param {number} amount @param {string} [reason] */
export function dismiss(which, amount, reason) {
  const title = `Dismiss ${letters(amount)}?`;
  const text =
    "A dismissed letter no longer counts as dead. It can be retried until its body expires.";
  ask({ title, text, verb: "Dismiss", fields: quote(reason) }, async () => {
    const { dismissed = 0 } = await post("dismiss", which);
    return `dismissed ${letters(dismissed)}`;
  });
}

/** The list behind a question is live, so the question says what was chosen. @param {string} [reason] */
const quote = (reason) => reason && h("pre", "command", reason);

/** @param {number} amount */
const letters = (amount) => count(amount, "dead letter");

/** @param {"good" | "bad"} tone @param {string} text */
function toast(tone, text) {
  const shown = notice(tone, prose(sentence(text)));
  toasts.replaceChildren(shown);
  setTimeout(() => shown.remove(), TOAST_MILLIS);
  refresh();
}
