// What stands around every page: the navigation, the id box and the theme.

import { toasts } from "./actions.js";
import { mayAct } from "./api.js";
import { fill, h } from "./dom.js";
import { compact, sentence } from "./format.js";
import { icon } from "./icons.js";
import { badge, href, notice, prose } from "./parts.js";

/** @import { Status } from "../../api.js" */
/** @import { IconName } from "./icons.js" */

/** @type {[page: string, name: string, picture: IconName][]} */
const SECTIONS = [
  ["", "Overview", "pulse"],
  ["events", "Events", "list"],
  ["dead", "Dead letters", "letter"],
  ["rejections", "Rejections", "shield"],
  ["handlers", "Handlers", "box"],
];
const THEME = "hookmoor-theme";

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";

export const brand = () => [
  h("img", { src: "assets/logo.svg", alt: "" }),
  h("span", "", "Hookmoor"),
];

/** @param {() => void} leave */
export function shell(leave) {
  const [nav, main] = [h("nav", { "aria-label": "Pages" }), h("main", { tabindex: -1 })];
  const [trouble, version] = [
    h("div", { class: "trouble", role: "alert" }),
    h("p", "version muted"),
  ];
  const box = h("input", {
    type: "search",
    placeholder: "Find an event by its id",
    "aria-label": "Find an event by its id",
    spellcheck: "false",
  });
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    if (box.value.trim()) location.hash = href("event", { id: box.value.trim() });
    box.value = "";
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || document.activeElement?.matches("input, select")) return;
    event.preventDefault();
    box.focus();
  };

  document.body.replaceChildren(
    h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to the page"),
    h("aside", "sidebar", h("a", { class: "brand", href: href("") }, brand()), nav, version),
    h(
      "header",
      "topbar",
      h("form", { role: "search", onsubmit }, icon("search"), box, h("kbd", "", "/")),
      !mayAct() && badge("read-only"),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", leave),
    ),
    h("div", "content", trouble, main),
    toasts,
  );

  return {
    main,
    /** @param {string} section @param {Status} [status] */
    mark(section, status) {
      const links = SECTIONS.map(([page, name, picture]) => {
        const dead = page === "dead" && status?.dead;
        const attributes = { href: href(page), "aria-current": page === section && "page" };
        return h("a", attributes, icon(picture), name, !!dead && h("span", "tally", compact(dead)));
      });
      fill(nav, links);
      fill(version, status && `Version ${status.version}`);
    },
    /** @param {string | null} problem */
    warn(problem) {
      const detail = "What you see may be out of date. Trying again.";
      fill(trouble, problem && notice("bad", prose(sentence(problem)), detail));
    },
  };
}

/** @param {IconName} picture @param {string} name @param {() => void} onclick */
const iconButton = (picture, name, onclick) =>
  h("button", { class: "button quiet", "aria-label": name, title: name, onclick }, icon(picture));

/** A choice that agrees with the system's is forgotten, so that the page follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem(THEME, dataset.theme);
}
