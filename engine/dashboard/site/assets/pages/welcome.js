import { Refusal, explain, signIn } from "../api.js";
import { fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { field, notice, prose } from "../parts.js";
import { brand } from "../shell.js";

/** Asks for a token. @param {string | undefined} problem @param {() => unknown} enter */
export function welcome(problem, enter) {
  const alert = h("div", { role: "alert" });
  const warn = (/** @type {string | undefined} */ text) =>
    fill(alert, text && notice("bad", prose(sentence(text))));
  const token = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
  });
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    try {
      await signIn(token.value.trim());
      enter();
    } catch (error) {
      const wrong = error instanceof Refusal && error.status === 401;
      warn(wrong ? "that is not one of this engine’s tokens" : explain(error));
    }
  };
  const form = h(
    "form",
    { class: "card", onsubmit },
    h("h1", "", "Sign in"),
    h("p", "muted", "For a link that signs you in, run this where the engine runs:"),
    h("pre", "command", "hookmoor dashboard"),
    h("p", "muted", prose("Or paste `admin-token` or `read-only-token` from its data folder.")),
    field("Token", token),
    alert,
    h("button", "button primary", "Sign in"),
  );
  warn(problem);
  document.title = "Sign in · Hookmoor";
  document.body.replaceChildren(h("main", "welcome", h("div", "brand", brand()), form));
  token.focus();
}
