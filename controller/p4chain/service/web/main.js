// Looks at the controller once a second, and hands what it sees to the panels.

import { Problem, read } from "./api.js";
import { showChains } from "./chains.js";
import { byId } from "./dom.js";
import { forgetEvents, refreshEvents } from "./events.js";
import { followRevision, setUpExplain } from "./explain.js";
import { RULES_ASKED_FOR, ratesBetween } from "./rates.js";
import { setUpSessions } from "./sessions.js";
import { showEquipment, showLocked, showOutage, showStatus } from "./status.js";
import { askForToken } from "./token.js";
import { forgetTotals, showTotals } from "./totals.js";
import { showCores, showDrops, showRules } from "./traffic.js";

const POLL_MILLISECONDS = 1000;
const dashboard = byId("dashboard");
let configuration = {};
let lastCounters = null;
let lastUptime = 0;

/** A rate across a gap would be an average over all of it. */
function forgetTraffic() {
  lastCounters = null;
  forgetTotals();
}

async function followConfiguration(status) {
  // The time tells revisions apart when a controller with another state takes the address.
  if (status.revision === configuration.revision && status.time === configuration.time) return;
  configuration = { revision: status.revision, time: status.time, chains: await read("chains") };
  followRevision(status);
}

function showTraffic(counters) {
  const rates = ratesBetween(lastCounters, counters);
  lastCounters = counters;
  showChains(configuration.chains, counters.revision === configuration.revision ? rates.chains : null);
  for (const showPanel of [showTotals, showCores, showDrops, showRules]) showPanel(rates);
}

async function look() {
  const status = await read("status");
  if (status.uptime_seconds < lastUptime) forgetEvents();
  lastUptime = status.uptime_seconds;
  await followConfiguration(status);
  const [{ value: counters, reason: problem }, events] = await Promise.allSettled([
    read("counters", { top: RULES_ASKED_FOR }),
    refreshEvents(),
  ]);
  if (counters) {
    showTraffic(counters);
  } else {
    // The controller answers for itself even while its data plane does not.
    if (problem.status < 500) throw problem;
    forgetTraffic();
    showChains(configuration.chains, null);
  }
  showStatus(status, problem ?? events.reason);
  showEquipment(status, counters?.backends ?? []);
  dashboard.classList.remove("unanswered");
  dashboard.classList.toggle("uncounted", !counters);
  dashboard.hidden = false;
}

async function lookOrTellWhyNot() {
  try {
    await look();
  } catch (problem) {
    if (!(problem instanceof Problem)) console.error(problem);
    forgetTraffic();
    forgetEvents();
    if (problem.status === 401) {
      dashboard.hidden = true;
      showLocked();
      await askForToken();
      return lookOrTellWhyNot();
    }
    dashboard.classList.add("unanswered");
    showOutage(problem);
  }
}

setUpSessions();
setUpExplain();
for (;;) {
  await lookOrTellWhyNot();
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  // Each look costs the cores a report, so a tab that nobody sees takes none.
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    forgetTraffic();
  }
}
