// The parts that several panels share.

import { el, show, withAttributes } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const NEARLY_FULL = 0.85;

export const empty = (text) => el("p.empty", text);

/** Each column is [title, the cell of an item, its classes]. */
export function table(columns, items) {
  const heading = ([title, , classes = ""]) =>
    withAttributes(el(`th.${classes}`, title), { scope: "col" });
  const row = (item) =>
    el("tr", columns.map(([, cell, classes = ""]) => el(`td.${classes}`, cell(item))));
  return el("table", el("thead", el("tr", columns.map(heading))), el("tbody", items.map(row)));
}

/** Only a picture of a figure that is written beside it. */
export function bar(share, tone = "") {
  const filled = el("span");
  filled.style.width = share > 0 ? `${Math.min(100, Math.max(1.5, 100 * share))}%` : "0";
  return withAttributes(el(`span.bar.${tone}`, filled), { "aria-hidden": "true" });
}

export const gauge = (share) => bar(share, share >= NEARLY_FULL ? "bad" : "");

/** The values are spread over the width, on a scale from zero to the largest. */
export function sparkline(values) {
  const svg = (tag, attributes) => withAttributes(document.createElementNS(SVG, tag), attributes);
  const picture = svg("svg", {
    viewBox: "0 0 100 30",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  if (values.length > 1) {
    const largest = Math.max(...values) || 1;
    const points = values
      .map((value, index) => `${(100 * index) / (values.length - 1)},${29 - (26 * value) / largest}`)
      .join(" ");
    picture.append(svg("polygon", { points: `0,30 ${points} 100,30` }), svg("polyline", { points }));
  }
  return picture;
}

export const notice = (tone, headline, advice) =>
  el(`p.notice.${tone}`, el("strong", headline), advice && [" ", el("span", advice)]);

/** Without a problem, it clears the last one. */
export function showProblem(box, input, problem) {
  show(box, problem && notice("bad", problem.message, problem.fix));
  input.setAttribute("aria-invalid", Boolean(problem?.isAboutInput));
}
