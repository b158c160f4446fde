// Building and updating elements. A string only ever becomes a text node, never markup.

/** @typedef {Node | string | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes */

/** They would let a sender's text reorder what is around it. */
const BIDI_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string | Attributes} [attributes] A string is the class.
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return build(document.createElement(tag), attributes, content);
}

/** @param {string} tag @param {string | Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Makes `parent` hold `content`, changing only what differs, so that a refresh disturbs no focus,
 * selection or click. Of the handlers, only `onclick` is carried over.
 * @param {Element} parent @param {Content[]} content
 */
export function fill(parent, ...content) {
  const [olds, wanted] = [[...parent.childNodes], nodes(content)];
  for (const old of olds.slice(wanted.length)) old.remove();
  wanted.forEach((node, index) => {
    const old = olds[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) morph(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
}

/** @param {Element} old @param {Element} wanted */
function morph(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && wanted instanceof HTMLElement) old.onclick = wanted.onclick;
  fill(old, [...wanted.childNodes]);
}

/**
 * @template {Element} Built
 * @param {Built} element @param {string | Attributes} attributes @param {Content[]} content
 */
function build(element, attributes, content) {
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/** @param {Content[]} content @returns {Node[]} */
function nodes(content) {
  const escape = (/** @type {string} */ control) => `\\u${control.charCodeAt(0).toString(16)}`;
  return content.flat(2).flatMap((leaf) => {
    if (!leaf) return [];
    return typeof leaf === "string" ? new Text(leaf.replace(BIDI_CONTROLS, escape)) : leaf;
  });
}
