// An event's body, as text whatever it holds.

import { act } from "../actions.js";
import { Refusal, explain, getBytes, mayAct } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, sentence } from "../format.js";
import { indent } from "../json.js";
import { button, card, choice } from "../parts.js";

/** @import { StoredEvent } from "../../../api.js" */

const MOST_SHOWN = 512 << 10;

/** @param {StoredEvent} found */
export function body({ id, seq, request, clashes, gone_at, answer }) {
  const absent = (/** @type {string} */ why) => card("Body", h("p", "inset muted", why));
  if (gone_at) return absent(answer === "erased" ? "It has been erased." : "It has expired.");
  if (!mayAct()) return absent("Read-only access does not show bodies, headers or error text.");

  const [json, raw] = [`events/${seq}/json`, `requests/${request}/body`];
  /** @type {[string, string][]} */
  const copies = clashes.map((it, index) => [`requests/${it.request}/body`, `Copy ${index + 2}`]);
  /** @type {[string, string][]} */
  let views = [[json, "JSON"], [raw, "Raw"], ...copies];
  const root = h("div");

  /** @param {string} path */
  async function show(path) {
    try {
      const blob = await getBytes(path);
      const text = await blob.slice(0, MOST_SHOWN).text();
      const cut = `This is the first ${bytes(MOST_SHOWN)} of ${bytes(blob.size)}. Download it for the rest.`;
      const content = [
        h("pre", { class: "payload", tabindex: 0 }, path === json ? indent(text) : text),
        blob.size > MOST_SHOWN && h("p", "inset muted", cut),
      ];
      const download = button("Download", () =>
        act(() => save(path, `${id}.${path === json ? "json" : "bin"}`)),
      );
      fill(root, card("Body", content, choice("View", views, path, show), download));
    } catch (error) {
      const isNotJson = path === json && error instanceof Refusal && error.status === 404;
      if (!isNotJson) return fill(root, absent(sentence(explain(error))));
      views = views.slice(1);
      await show(raw);
    }
  }
  void show(json);
  return root;
}

/** @param {string} path @param {string} name */
async function save(path, name) {
  const blob = await getBytes(path);
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  URL.revokeObjectURL(url);
  return `downloaded ${bytes(blob.size)}`;
}
