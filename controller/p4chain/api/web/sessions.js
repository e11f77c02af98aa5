// The session search. It asks only when told to, since the cores do the searching.

import { byId, el, show } from "./dom.js";
import { brief, clock, counted, duration } from "./format.js";
import { placeLabel } from "./places.js";
import { asker } from "./question.js";
import { empty, table } from "./widgets.js";

const PAGE_SIZE = 15;
const directions = ({ forward, reply }) =>
  forward === reply ? placeLabel(forward) : [placeLabel(forward), el("small", "replies: ", placeLabel(reply))];
const COLUMNS = [
  ["Session", (session) => el("code", session.original), "flow-key"],
  ["Leaves as", ({ original, translated }) => (translated === original ? el("span.quiet", "unchanged") : el("code", translated)), "flow-key"],
  ["Chain", (session) => [session.chain, el("small", `${session.from} → ${session.to}`)], "name"],
  ["State", (session) => el(session.state === "established" ? "span.pill.good" : "span.pill", session.state)],
  ["Runs on", (session) => directions(session.runs_on), "name"],
  ["Idle", (session) => duration(session.idle_seconds), "number"],
  ["Expires in", (session) => duration(session.expires_in_seconds), "number"],
  ["Packets", (session) => brief(session.packets), "number"],
  ["Bytes", (session) => brief(session.bytes), "number"],
];

const [input, results, previous, next] = ["filter", "sessions", "previous-page", "next-page"].map(byId);
const { ask, forget } = asker("sessions", { input, results, problemBox: byId("sessions-problem") });

export function forgetSessions() {
  byId("pager").hidden = true;
  forget("The controller or its data plane has restarted. Search again.");
}

export function setUpSessions() {
  /** `cursors` has one for each page up to the wanted one. */
  const open = (filter, cursors) =>
    ask({ filter, limit: PAGE_SIZE, cursor: cursors.at(-1) }, (page) => {
      byId("pager").hidden = !page;
      if (!page) return show(results);
      const isFirst = cursors.length === 1;
      const nothing = !isFirst ? "There are no more." : filter ? "No session matches." : "There are no sessions.";
      show(results, page.sessions.length ? table(COLUMNS, page.sessions) : empty(nothing));
      show(byId("page-summary"), `Page ${cursors.length}: ${counted(page.sessions.length, "session")} at ${clock(Date.now())}`);
      offer(previous, !isFirst, () => open(filter, cursors.slice(0, -1)));
      offer(next, page.next !== null, () => open(filter, [...cursors, page.next]));
    });

  byId("sessions-form").addEventListener("submit", (event) => {
    event.preventDefault();
    open(input.value.trim(), [""]);
  });
}

/** A button that is disabled outright would lose the keyboard's focus. */
function offer(button, isPossible, action) {
  button.setAttribute("aria-disabled", !isPossible);
  button.onclick = isPossible ? action : null;
}
