// The explain box: the way of a described packet, and of its reply.

import { byId, el, show, withAttributes } from "./dom.js";
import { asker } from "./question.js";

const [input, results] = ["packet", "journeys"].map(byId);
const { ask, forget } = asker("explain", { input, results, problemBox: byId("explain-problem") });
let question = null;
let lastState = "";

const explain = () =>
  ask(question, (journeys) => {
    if (!journeys) question = null;
    show(results, journeys?.map(journey));
  });

export function setUpExplain() {
  byId("explain-form").addEventListener("submit", (event) => {
    event.preventDefault();
    question = { from: byId("port").value, packet: input.value };
    explain();
  });
}

export function showPorts(ports) {
  show(byId("port"), ports.map((name) => withAttributes(el("option", name), { value: name })));
}

/** An explanation holds only for the `state` that gave it: the revision, the blocks and the like. */
export function explainAgain(state) {
  const hasChanged = lastState !== (lastState = JSON.stringify(state));
  if (hasChanged && question) explain();
}

export function forgetExplanation() {
  question = null;
  forget("The controller or its data plane has restarted. Explain the packet again.");
}

const isWarning = (outcome) => outcome.startsWith("Warning");

function toneOf(outcome, outcomes) {
  if (isWarning(outcome)) return "warning";
  if (outcome.startsWith("Dropped")) return "bad";
  return outcome.startsWith("Leaves") && !outcomes.some(isWarning) ? "good" : "";
}

const journey = ({ title, steps, outcomes }, _, all) =>
  el(
    "article.journey",
    el("h3", title),
    el("ol", steps.map((step) => el("li", el("b", step.what), el("span", step.text), el("small", step.where)))),
    outcomes.map((outcome) => el(`p.notice.${toneOf(outcome, all[0].outcomes)}`, outcome)),
  );
