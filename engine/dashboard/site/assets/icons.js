import { svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";

const PATHS = {
  pulse: "M3 12h4l2.5-7 5 14 2.5-7h4",
  list: "M4 6h16M4 12h16M4 18h10",
  letter: "M4 6h16v12H4zM4 7l8 6 8-6",
  shield: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6zM9.5 9.5l5 5M14.5 9.5l-5 5",
  box: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5L20 20",
  good: `${RING}M8 12.5l3 3 5-6`,
  bad: `${RING}M12 7.5v5.5M12 16.4v.1`,
  warn: "M12 4l9 15.5H3zM12 10v4M12 16.9v.1",
  theme: `${RING}M12 3v18M12 8l4-4M12 13l7-7M12 18l8.5-8.5`,
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
