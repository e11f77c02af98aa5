// The explain box: the way of a described packet, and of its reply.

import { byId, el, show, withAttributes } from "./dom.js";
import { asker } from "./question.js";
import { empty } from "./widgets.js";

export function setUpExplain() {
  const [input, results] = ["packet", "journeys"].map(byId);
  const ask = asker("explain", { input, results, problemBox: byId("explain-problem") });
  byId("explain-form").addEventListener("submit", (event) => {
    event.preventDefault();
    ask({ from: byId("port").value, packet: input.value }, (journeys) => show(results, journeys?.map(journey)));
  });
}

/** An explanation holds only for the revision that gave it. */
export function followRevision({ ports }) {
  show(byId("port"), ports.map((name) => withAttributes(el("option", name), { value: name })));
  if (byId("journeys").querySelector(".journey")) {
    show(byId("journeys"), empty("The configuration has changed. Explain the packet again."));
  }
}

const toneOf = (outcome) => (outcome.startsWith("Dropped") ? "bad" : outcome.startsWith("Leaves") ? "good" : "");

const journey = ({ title, steps, outcomes }) =>
  el(
    "article.journey",
    el("h3", title),
    el("ol", steps.map((step) => el("li", el("b", step.what), el("span", step.text), el("small", step.where)))),
    outcomes.map((outcome) => el(`p.notice.${toneOf(outcome)}`, outcome)),
  );
