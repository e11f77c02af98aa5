// Draws each chain: its ports, its functions, where they run, and the rates between them.

import { byId, el, show, withAttributes } from "./dom.js";
import { brief } from "./format.js";
import { placeLabel } from "./places.js";
import { sum } from "./rates.js";
import { empty } from "./widgets.js";

// More chains than these start folded, or they would push everything else off the screen.
const MOST_UNFOLDED = 3;
const choices = new Map(); // by name: whether the reader has unfolded it
let shown = { chains: [] };

const isUnfolded = (name) => choices.get(name) ?? shown.chains.length <= MOST_UNFOLDED;
const isAnyUnfolded = () => shown.chains.some((chain) => isUnfolded(chain.name));

export function setUpChains() {
  const unfold = (names, wanted) => {
    for (const name of names) choices.set(name, wanted);
    showChains(shown.chains, shown.rates);
  };
  byId("chains").addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button) unfold([button.value], !isUnfolded(button.value));
  });
  byId("fold-all").addEventListener("click", () => unfold(shown.chains.map((chain) => chain.name), !isAnyUnfolded()));
}

/** `rates` is by the chains' names, and absent while none are known. */
export function showChains(chains, rates) {
  shown = { chains, rates };
  const drawings = chains.map((chain) => drawing(chain, rates?.get(chain.name)));
  show(byId("chains"), drawings.length ? drawings : empty("There are no chains."));
  show(byId("fold-all"), isAnyUnfolded() ? "Fold all" : "Unfold all");
}

function drawing(chain, { edges = [], drops = [] } = {}) {
  const isOpen = isUnfolded(chain.name);
  return el(
    "article.chain",
    el(
      "header",
      el("h3", withAttributes(el("button.link.fold", chain.name), { value: chain.name, "aria-expanded": isOpen })),
      chain.match && el("code", chain.match),
      el("span.quiet", `${chain.stateful ? "keeps sessions" : "stateless"} · ${chain.file}:${chain.line}`),
      !isOpen && el("span.brief", sum(drops) > 0 && el("b", `drops ${brief(sum(drops))}/s`), `${brief(edges[0])}/s`),
    ),
    isOpen && [flow(chain, edges, drops), flowPlaces(chain), chain.functions.length > 0 && placement(chain)],
  );
}

function flow(chain, edges, drops) {
  const nodes = [
    ...chain.functions.map((fn, position) => functionNode(fn, drops[position])),
    portsNode("to", chain.to.length ? chain.to : [el("i", "by route")]),
  ];
  return el(
    "ol.flow",
    el("li", portsNode("from", chain.from)),
    nodes.map((node, position) => el("li", edge(edges[position]), node)),
  );
}

const portsNode = (title, names) =>
  el("div.ports", el("small", title), names.map((name) => el("span", name)));

function edge(rate) {
  const element = el(rate > 0 ? "div.edge.flowing" : "div.edge", el("span.rate", brief(rate), el("small", "/s")));
  // A pixel thicker for each hundredfold.
  element.style.setProperty("--thickness", `${2 + Math.floor(Math.log10(1 + (rate || 0)) / 2)}px`);
  return element;
}

function functionNode(fn, dropRate) {
  const places = fn.runs_on.map(placeLabel);
  return el(
    places.length ? "div.function" : "div.function.unreached",
    el("h4", fn.name),
    fn.name !== fn.kind && el("small", fn.kind),
    el("div.places", places.length ? places : el("span.place", "never reached")),
    el("small.drop", dropRate > 0 && `drops ${brief(dropRate)}/s`),
  );
}

function flowPlaces({ stateful, flows }) {
  const kept = ({ function: name, line, all, reason }) => {
    const some = all ? "all" : "some";
    return el("li", `${name ? `${name} on line ${line} keeps ${some}` : `${some} stay`} on their owner: ${reason}`);
  };
  const places = flows.run_on.map((place, position) => [position > 0 && ", or else ", placeLabel(place)]);
  return (
    places.length > 0 &&
    el("div.flow-places", stateful ? "Established flows run on: " : "Flows run on: ", places, el("ul", flows.kept_on_owner.map(kept)))
  );
}

const placement = (chain) =>
  el(
    "details",
    el("summary", "What runs where"),
    el("dl", chain.functions.map((fn) => [el("dt", fn.name), el("dd", fn.details.join("; "))])),
  );
