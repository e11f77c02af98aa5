// The controller's own state: the masthead, the notices under it, and its switch, workers and backends.

import { byId, el, show } from "./dom.js";
import { clock, counted, duration, whole } from "./format.js";
import { bar, empty, gauge, notice, table } from "./widgets.js";

let lastAnswer = null;

function showState(tone, text, ...notices) {
  byId("state").className = `pill ${tone}`;
  show(byId("state"), text);
  show(byId("notices"), notices);
  document.title = tone === "good" ? "p4chain" : `${text} · p4chain`;
}

/** `problem` is why the data plane's figures could not be read. */
export function showStatus(status, problem) {
  const { ready, trial } = status;
  lastAnswer = new Date();
  show(
    byId("identity"),
    el("b", status.file),
    el("span", `revision ${status.revision}`),
    el("span", status.target),
    el("span", `up ${duration(status.uptime_seconds)}`),
    el("span", `version ${status.version}`),
  );
  const isWell = ready && !problem;
  showState(
    isWell ? "good" : "warning",
    isWell ? "Live" : ready ? "Out of date" : "Not ready",
    !ready && notice("warning", `Not ready: ${status.troubles.join("; ")}.`, "The controller itself answers."),
    ready && problem && notice("warning", "The data plane's figures are out of date:", `${problem.message}. The controller itself answers.`),
    trial &&
      notice(
        "warning",
        `Revision ${status.revision} is on trial.`,
        `Revision ${trial.fallback} comes back at ${clock(trial.deadline)} unless you run: p4chain confirm`,
      ),
  );
}

export function showOutage(problem) {
  const headline = problem.status ? `The controller cannot be read: ${problem.message}.` : "The controller is not answering.";
  const age = lastAnswer ? `What you see is from ${clock(lastAnswer)}. ` : "";
  showState("bad", "No answer", notice("bad", headline, `${age}Packets may still be flowing. The page keeps trying.`));
}

export function showRefusal(problem) {
  show(byId("identity"));
  showState("bad", "No access", notice("bad", `${problem.message}:`, problem.fix));
}

export function showLocked() {
  show(byId("identity"));
  showState("warning", "Token needed");
}

const health = (isGood, good, bad) => (isGood ? el("span.pill.good", good) : el("span.pill.bad", bad));

export function showEquipment({ links, switches, workers }, backends) {
  const part = (name, remark, state) => el("li", el("div", name, el("small", remark)), state);
  const parts = [
    ...links.map((link) =>
      part(`Port ${link.name}`, `${link.device} · MTU ${link.mtu} · ${link.mac}`, health(link.state === "up", "up", link.state)),
    ),
    ...switches.map((one) => part("Switch", `device ${one.device_id}`, health(one.connected, "connected", "away"))),
    ...workers.map((worker) =>
      part(`Worker ${worker.name}`, counted(worker.cores, "core"), health(worker.connected, "connected", "away")),
    ),
    ...backends.map((backend) =>
      part(
        `Backend ${backend.address}`,
        `${backend.chain} › ${backend.function} · weight ${backend.weight}`,
        health(backend.up, "up", "down"),
      ),
    ),
  ];
  const columns = [
    ["Table", ([name]) => el("code", name)],
    // Every bucket always has its entry, so that table being full is no warning.
    ["Use", ([name, { used, size }]) => (name === "buckets" ? bar : gauge)(used / size), "picture"],
    ["Entries", ([, { used, size }]) => `${whole(used)} of ${whole(size)}`, "number"],
  ];
  const tables = switches.map((one) => table(columns, Object.entries(one.tables)));
  show(byId("equipment"), parts.length ? el("ul.parts", parts) : empty("The data plane is not up."));
  show(byId("tables"), tables.length ? tables : empty("There is no switch yet."));
}
