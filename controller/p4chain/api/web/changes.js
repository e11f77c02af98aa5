// The latest revisions, and who made them.

import { read } from "./api.js";
import { byId, el, show } from "./dom.js";
import { clock } from "./format.js";

const REVISIONS_SHOWN = 6;

export async function refreshChanges() {
  const revisions = (await read("history")).slice(0, REVISIONS_SHOWN);
  show(byId("changes"), el("ol.events", revisions.map(line)));
}

const line = ({ time, revision, origin, author }) =>
  el("li", el("time.quiet", clock(time)), el("span.pill", `rev. ${revision}`), el("div", origin, author && el("small", `by ${author}`)));
