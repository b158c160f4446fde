// JSON, indented and coloured. It is never parsed into values, so every digit stays as it was sent.

import { h } from "./dom.js";

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Past these, colour would make a page slow, and indentation would dwarf the text. */
const MOST_COLOURED = 20_000;
const DEEPEST = 40;

/** @param {string} json */
export function indent(json) {
  const tokens = json.match(TOKENS) ?? [];
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, DEEPEST)))}`;
  const parts = tokens.map((token, index) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newline() + token;
    }
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    if (tokens.length > MOST_COLOURED || /^[{[]/.test(token)) return token;
    const kind = tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
    return h("span", kind, token);
  });
  return tokens.length > MOST_COLOURED ? parts.join("") : parts;
}
