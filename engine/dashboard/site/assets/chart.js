// A live line chart. Its legend gives the latest values, or those under the pointer or arrow keys.

import { fill, h, svg } from "./dom.js";

/** @import { Point, Pulse } from "../../api.js" */
/** @typedef {{ name: string, tone: string, value: (point: Point) => number | null }} Series */

/** @param {string} title @param {string} unit @param {(value: number) => string} format @param {Series[]} series */
export function chart(title, unit, format, series) {
  /** @type {Point[]} */
  let points = [];
  let [end, length] = [0, 1];
  /** How far across the reader is pointing, in percent. @type {number | null} */
  let cursor = null;

  const across = (/** @type {Point} */ point) =>
    100 - (100 * (end - Date.parse(point.at))) / length;
  const point = (/** @type {number | null} */ to) => {
    cursor = to;
    draw();
  };
  const [note, legend, scale, axis] = [
    h("span", "muted"),
    h("dl", "legend"),
    h("div", "scale"),
    h("div", "axis"),
  ];
  const plot = h("div", {
    class: "plot",
    tabindex: 0,
    role: "img",
    "aria-label": `${title} over time. The arrow keys move through it.`,
    onpointermove: (/** @type {PointerEvent} */ { clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      point((100 * (clientX - left)) / width);
    },
    onpointerleave: () => point(null),
    onblur: () => point(null),
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step) point(Math.max(0, Math.min(100, (cursor ?? 100) + step)));
    },
  });

  function draw() {
    const top = ceiling(
      Math.max(0, ...series.flatMap(({ value }) => points.map((it) => value(it) ?? 0))),
    );
    const isBlank = series.every(({ value }) => !points.some(value));
    const distance = (/** @type {Point} */ it) => Math.abs(across(it) - (cursor ?? 100));
    const [nearest] = points.toSorted((a, b) => distance(a) - distance(b));
    const x = cursor !== null && nearest ? across(nearest) : null;

    const lines = series.toReversed().map(({ tone, value }) => {
      const height = (/** @type {number | null} */ it) =>
        it === null ? null : 100 - (100 * it) / top;
      return trace(
        tone,
        points.map((it) => [across(it), height(value(it))]),
      );
    });
    const grid = svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" });
    const mark = x !== null && svg("path", { class: "cursor", d: `M${x} 0V100` });
    fill(
      plot,
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, grid, lines, mark),
      isBlank && h("p", "", "None in this time"),
    );
    fill(
      scale,
      [top, top / 2, 0].map((value) => h("span", "", value ? format(value) : "0")),
    );
    fill(axis, h("span", "", `${length / 60_000} min ago`), h("span", "", "now"));
    fill(note, x !== null && nearest ? `${nearest.at.slice(11, 19)} UTC` : unit);
    fill(
      legend,
      series.map(({ name, tone, value }) => {
        const shown = nearest ? value(nearest) : null;
        return h("div", tone, h("dt", "", name), h("dd", "", shown === null ? "–" : format(shown)));
      }),
    );
  }

  const header = h("header", "", h("h2", "", title), note);
  return {
    root: h("section", "card chart", header, legend, h("div", "frame", scale, plot, axis)),
    /** @param {Pulse} pulse @param {number} minutes */
    update(pulse, minutes) {
      [points, length] = [pulse.points, minutes * 60_000];
      end = Date.parse(points.at(-1)?.at ?? pulse.now);
      draw();
    },
  };
}

/**
 * A line and the area under it, broken where there is no value. A lone value shows as a dot.
 * @param {string} tone @param {[number, number | null][]} places
 */
function trace(tone, places) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const [x, y] of places) {
    if (y === null) runs.push([]);
    else runs.at(-1)?.push([Math.max(0, x), y]);
  }
  let [line, area] = ["", ""];
  for (const run of runs.filter((run) => run.length)) {
    const path = `M${run.map((place) => place.map((it) => it.toFixed(2)).join(" ")).join("L")}h0`;
    line += path;
    area += `${path}V100H${run[0]?.[0]}Z`;
  }
  return svg(
    "g",
    tone,
    svg("path", { class: "area", d: area }),
    svg("path", { class: "line", d: line }),
  );
}

/** The least round number that is above a value, and has a round half. @param {number} value */
function ceiling(value) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return decade * ([2, 4, 6, 8].find((step) => step * decade > value) ?? 10);
}
