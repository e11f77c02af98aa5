// The tables of rates: cores, drops and rules.

import { byId, el, show } from "./dom.js";
import { brief, percent, whole } from "./format.js";
import { RULES_ASKED_FOR } from "./rates.js";
import { bar, empty, gauge, table } from "./widgets.js";

const RULES_SHOWN = 8;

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

export function showDrops({ reasons, dropped }) {
  const columns = [
    ["Reason", (reason) => el("code", reason.name)],
    ["Share", (reason) => bar(reason.rate / dropped, "bad"), "picture"],
    ["Packets/s", (reason) => brief(reason.rate), "number"],
    ["Total", (reason) => brief(reason.total), "number.optional"],
  ];
  show(byId("drops"), reasons.length ? table(columns, busiestFirst(reasons)) : empty("Nothing has been dropped."));
}

export function showRules({ rules, hasAllRules }) {
  const shown = busiestFirst(rules).slice(0, RULES_SHOWN);
  const described = (rule) => [
    el("code", rule.rule),
    el("small", `${rule.chain} › ${rule.function} · ${rule.file}:${rule.line}`),
  ];
  const columns = [
    ["Rule", described, "text"],
    ["Rate", (rule) => bar(rule.rate / shown[0].rate), "picture.optional"],
    ["Packets/s", (rule) => brief(rule.rate), "number"],
    ["Bits/s", (rule) => brief(rule.bitRate), "number.optional"],
    ["Total", (rule) => brief(rule.total), "number"],
  ];
  show(
    byId("rules"),
    shown.length ? table(columns, shown) : empty("No rule has matched a packet yet."),
    !hasAllRules && empty(`Among the ${whole(RULES_ASKED_FOR)} rules with the highest totals.`),
  );
}
