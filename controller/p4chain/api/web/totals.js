// The row of headline figures, each with its last minute.

import { byId, el, show } from "./dom.js";
import { brief, percent, whole } from "./format.js";
import { sparkline } from "./widgets.js";

const LOOKS_KEPT = 60;
let history = [];

export function forgetTotals() {
  history = [];
}

export function showTotals(rates) {
  const { places, ports, reasons, chains, cores, rules, ...figures } = rates;
  if (Number.isFinite(rates.in)) history = [...history, figures].slice(-LOOKS_KEPT);
  const tile = (key, title, figure, remark) =>
    el(
      `div.panel.tile.${key}`,
      el("dt", title),
      el("dd", figure, el("small", remark), sparkline(history.map((look) => look[key]))),
    );
  const perSecond = (key) => [el("b", brief(rates[key])), el("span.quiet", " packets/s")];
  const share = (key) => rates.in > 0 && `${percent(Math.min(1, rates[key] / rates.in))} of all`;
  const busyPorts = ports.filter((port) => port.rate > 0).sort((one, other) => other.rate - one.rate);
  show(
    byId("totals"),
    tile("in", "In", perSecond("in")),
    tile("out", "Out", perSecond("out"), busyPorts.map((port) => `${port.name} ${brief(port.rate)}`).join(" · ")),
    tile("dropped", "Dropped", perSecond("dropped"), share("dropped")),
    tile("toCores", "Needed a core", perSecond("toCores"), share("toCores")),
    tile("sessions", "Sessions", el("b", whole(rates.sessions))),
  );
}
