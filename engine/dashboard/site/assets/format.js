// Numbers and times in words. Times are UTC, as they are in filters and on the command line.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {[number, string][]} */
const SPANS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1_000, "s"],
];

export const number = whole.format;

/** @param {number} value */
export const compact = (value) => rough.format(value < 10 ? Number(value.toFixed(2)) : value);

/** @param {number} amount @param {string} one */
export const count = (amount, one, many = `${one}s`) =>
  `${number(amount)} ${amount === 1 ? one : many}`;

/** @param {number} amount */
export function bytes(amount) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, amount)) / 10));
  const size = amount / 1024 ** power;
  return `${size.toFixed(power && size < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} millis */
export function span(millis, digits = 1) {
  const [size, unit] = SPANS.find(([size]) => millis >= size) ?? [1, "ms"];
  const amount = millis / size;
  return `${Number(amount.toFixed(amount < 10 ? digits : 0))} ${unit}`;
}

/** @param {string} at */
export const age = (at) => Date.now() - Date.parse(at);

/** @param {string} at */
export const ago = (at) => (age(at) < 10_000 ? "just now" : `${span(age(at), 0)} ago`);

/** @param {string} at */
export const moment = (at) => at.slice(0, 19).replace("T", " ");

/** @param {string} word Such as `no_record`. */
export const label = (word) => sentence(word.replaceAll("_", " "));

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
