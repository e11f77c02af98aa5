// Looks at the controller once a second, and hands what it sees to the panels.

import { Problem, read } from "./api.js";
import { refreshBlocks } from "./blocks.js";
import { setUpChains, showChains } from "./chains.js";
import { refreshChanges } from "./changes.js";
import { byId } from "./dom.js";
import { forgetEvents, refreshEvents } from "./events.js";
import { explainAgain, forgetExplanation, setUpExplain, showPorts } from "./explain.js";
import { showCached } from "./places.js";
import { RULES_ASKED_FOR, ratesBetween } from "./rates.js";
import { forgetSessions, setUpSessions } from "./sessions.js";
import { showEquipment, showLocked, showOutage, showRefusal, showStatus } from "./status.js";
import { askForToken } from "./token.js";
import { forgetTotals, showTotals } from "./totals.js";
import { clearTraffic, setUpTraffic, showCores, showDrops } from "./traffic.js";

const POLL_MILLISECONDS = 1000;
const dashboard = byId("dashboard");
let configuration = {};
let seen = {}; // the latest status
let lastCounters = null;
let trafficProblem = null;
let trafficLook = null;

/** A rate across a gap would be an average over all of it. */
function forgetTraffic() {
  lastCounters = null;
  forgetTotals();
}

/** What the panels show of a process that has ended is no longer so. */
function followRestarts(status) {
  if (status.started !== seen.started) forgetEvents();
  if (!seen.started || (status.started === seen.started && status.incarnation === seen.incarnation)) return;
  trafficProblem = null;
  for (const forget of [forgetTraffic, clearTraffic, forgetSessions, forgetExplanation]) forget();
}

async function followConfiguration(status) {
  // The time tells revisions apart when a controller with another state takes the address.
  if (status.revision === configuration.revision && status.time === configuration.time) return;
  const [chains] = await Promise.all([read("chains"), refreshChanges()]);
  configuration = { revision: status.revision, time: status.time, chains };
  showPorts(status.ports);
  showChains(chains, null);
}

async function showTraffic() {
  const hasMonitor = configuration.chains.some((chain) => chain.functions.some((fn) => fn.kind === "monitor"));
  const [counters, blocks] = await Promise.all([read("counters", { top: RULES_ASKED_FOR }), refreshBlocks(hasMonitor)]);
  const rates = ratesBetween(lastCounters, counters);
  lastCounters = counters;
  showChains(configuration.chains, counters.revision === configuration.revision ? rates.chains : null);
  for (const showPanel of [showTotals, showCores, showCached, showDrops]) showPanel(rates);
  showEquipment(seen, counters.backends);
  explainAgain([counters.revision, counters.backends, blocks, seen.troubles]);
}

/** The controller answers for itself even while its data plane does not, so this runs apart. */
async function lookAtTraffic() {
  let isCounted = seen.workers.some((worker) => worker.connected);
  try {
    if (isCounted) await showTraffic();
    trafficProblem = null;
  } catch (problem) {
    if (!(problem instanceof Problem)) console.error(problem);
    [trafficProblem, isCounted] = [problem, false];
  }
  if (!isCounted) {
    forgetTraffic();
    showChains(configuration.chains, null);
    explainAgain([seen.revision, seen.troubles]);
  }
  dashboard.classList.toggle("uncounted", !isCounted);
}

async function look() {
  const status = await read("status");
  followRestarts(status);
  seen = status;
  await Promise.all([followConfiguration(status), refreshEvents()]);
  trafficLook ??= lookAtTraffic().finally(() => (trafficLook = null));
  showStatus(status, trafficProblem);
  showEquipment(status, lastCounters?.backends ?? []);
  dashboard.classList.remove("unanswered");
  dashboard.hidden = false;
}

async function lookOrTellWhyNot() {
  try {
    await look();
  } catch (problem) {
    if (!(problem instanceof Problem)) console.error(problem);
    forgetTraffic();
    trafficProblem = null;
    dashboard.hidden ||= problem.status === 401 || problem.status === 403;
    if (problem.status === 401) {
      showLocked();
      await askForToken(problem);
      return lookOrTellWhyNot();
    }
    dashboard.classList.add("unanswered");
    (problem.status === 403 ? showRefusal : showOutage)(problem);
  }
}

setUpChains();
setUpTraffic();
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
