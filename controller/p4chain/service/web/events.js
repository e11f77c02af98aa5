// The latest events, newest first.

import { read } from "./api.js";
import { byId, el, show } from "./dom.js";
import { clock, whole } from "./format.js";
import { empty } from "./widgets.js";

const EVENTS_SHOWN = 8;
const TONES = { warning: "warning", error: "bad" };
let shown = [];
let lastId = 0;

/** A controller that has restarted numbers its events from 1 again. */
export function forgetEvents() {
  shown = [];
  lastId = 0;
}

export async function refreshEvents() {
  for (const event of await read("events", { after: lastId })) {
    if (event.id <= lastId) forgetEvents();
    // A rule that logs would otherwise push everything else out within a second.
    const repeated = shown.find((old) => event.kind === "alert" && old.kind === "alert" && old.message === event.message);
    const others = shown.filter((old) => old !== repeated);
    shown = [{ ...event, times: (repeated?.times ?? 0) + 1 }, ...others].slice(0, EVENTS_SHOWN);
    lastId = event.id;
  }
  show(byId("events"), shown.length ? el("ol.events", shown.map(line)) : empty("Nothing has happened yet."));
}

const line = ({ time, level, kind, message, alert, times }) =>
  el(
    "li",
    el("time.quiet", clock(time)),
    el(`span.pill.${TONES[level] ?? ""}`, kind),
    el("div", message, alert && el("small", alertSummary(alert, times))),
  );

function alertSummary({ proto, src_ip, dest_ip, in_iface, alert }, times) {
  const packet = `${src_ip ? `${proto} ${src_ip} > ${dest_ip}` : "a frame"} from ${in_iface}, ${alert.action}`;
  return times > 1 ? `${whole(times)} times, most recently ${packet}` : packet;
}
