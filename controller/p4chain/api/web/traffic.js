// The tables of rates: cores, drops and rules.

import { byId, el, show, withAttributes } from "./dom.js";
import { brief, percent, whole } from "./format.js";
import { RULES_ASKED_FOR } from "./rates.js";
import { bar, empty, gauge, table } from "./widgets.js";

const RULES_SHOWN = 8;
let chosenReason = null; // whose rules are shown in place of the busiest
let lastRates = null;

export function setUpTraffic() {
  const choose = (reason) => {
    chosenReason = reason;
    if (lastRates) showDrops(lastRates);
  };
  byId("drops").addEventListener("click", ({ target }) => {
    const reason = target.closest("button")?.value;
    if (!reason) return;
    choose(reason === chosenReason ? null : reason);
    byId("rules").scrollIntoView({ block: "nearest" });
  });
  byId("all-rules").addEventListener("click", () => choose(null));
}

export function clearTraffic() {
  lastRates = null;
  for (const id of ["rules", "cores", "cached", "drops", "blocks"]) show(byId(id), empty("No counters yet."));
  for (const id of ["totals", "cached-remark"]) show(byId(id));
}

const busiestFirst = (items) =>
  [...items].sort((one, other) => (other.rate || 0) - (one.rate || 0) || other.total - one.total);

export function showCores({ cores }) {
  const hasManyWorkers = new Set(cores.map((core) => core.switch_port)).size > 1;
  const columns = [
    ["Core", (core) => `${hasManyWorkers ? core.worker : "core"} ${core.core}`, "name"],
    ["Load", (core) => gauge(core.connected ? core.load : 0), "picture"],
    ["Busy", (core) => (core.connected ? percent(core.load) : el("span.pill.bad", "away")), "number.load"],
    ["Packets/s", (core) => brief(core.rate), "number"],
    ["Sessions", (core) => brief(core.sessions), "number.optional"],
  ];
  show(byId("cores"), cores.length ? table(columns, cores) : empty("No core is running."));
}

/** And the rules, which depend on the reason that is chosen. */
export function showDrops(rates) {
  const { reasons, dropped } = (lastRates = rates);
  const button = ({ name, meaning }) =>
    withAttributes(el("button.link", el("code", name)), { value: name, title: meaning, "aria-pressed": name === chosenReason });
  const columns = [
    ["Reason", button],
    ["Share", (reason) => bar(reason.rate / dropped, "bad"), "picture"],
    ["Packets/s", (reason) => brief(reason.rate), "number"],
    ["Total", (reason) => brief(reason.total), "number.optional"],
  ];
  show(byId("drops"), reasons.length ? table(columns, busiestFirst(reasons)) : empty("Nothing has been dropped."));
  showRules(rates, reasons.find((reason) => reason.name === chosenReason));
}

function showRules({ rules, hasAllRules }, reason) {
  const shown = busiestFirst(reason?.rules ?? rules).slice(0, RULES_SHOWN);
  const described = (rule) => [
    el("code", rule.rule),
    el("small", `${rule.chain} › ${rule.function} · ${rule.file}:${rule.line}`),
  ];
  const columns = [
    ["Rule", described, "text"],
    ["Rate", (rule) => bar(rule.rate / shown[0].rate), "picture.optional"],
    ["Packets/s", (rule) => brief(rule.rate), "number"],
    ...(reason ? [] : [["Bits/s", (rule) => brief(rule.bitRate), "number.optional"]]),
    ["Total", (rule) => brief(rule.total), "number"],
  ];
  show(byId("rules-title"), reason ? ["Rules that drop as ", el("code", reason.name)] : "Busiest rules");
  show(byId("rules-remark"), reason?.meaning ?? "Stateful functions count a session's first packet");
  byId("all-rules").hidden = !reason;
  const nothing = reason ? "No rule drops these. To see them, run: p4chain trace" : "No rule has matched a packet yet.";
  show(
    byId("rules"),
    shown.length ? table(columns, shown) : empty(nothing),
    !reason && !hasAllRules && empty(`Among the ${whole(RULES_ASKED_FOR)} rules with the highest totals.`),
  );
}
