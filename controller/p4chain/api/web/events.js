// The latest events and alerts, newest first, and apart so that alerts hide nothing else.

import { read } from "./api.js";
import { byId, el, show } from "./dom.js";
import { clock, whole } from "./format.js";
import { empty } from "./widgets.js";

const EVENTS_SHOWN = 6;
const TONES = { warning: "warning", error: "bad" };
let events = [];
let alerts = [];
let lastId = 0;

/** A controller that has restarted numbers its events from 1 again. */
export function forgetEvents() {
  [events, alerts, lastId] = [[], [], 0];
}

export async function refreshEvents() {
  for (const event of await read("events", { after: lastId })) {
    if (event.kind === "alert") {
      // One rule that logs would otherwise push the others out within a second.
      const repeated = alerts.find((old) => old.message === event.message);
      const others = alerts.filter((old) => old !== repeated);
      alerts = [{ ...event, times: (repeated?.times ?? 0) + 1 }, ...others].slice(0, EVENTS_SHOWN);
    } else {
      events = [event, ...events].slice(0, EVENTS_SHOWN);
    }
    lastId = event.id;
  }
  show(byId("events"), events.length ? el("ol.events", events.map(line)) : empty("Nothing has happened yet."));
  show(byId("alerts"), alerts.length ? el("ol.events", alerts.map(line)) : empty("There are no alerts."));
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
