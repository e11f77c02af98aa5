"""Runs every way through a control-flow graph at once, and joins the results with multiplexers."""

from __future__ import annotations

import functools
import graphlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from p4chain_fpga.backend.graph import Bits, Graph, Node

Variable = tuple[str, str]  # a header and a field
Place = str | None  # None is the end

VALID = "$valid$"
# 0 after a parser error or an exit, from where nothing has an effect.
RUNNING = ("$", "running")


@dataclass
class State:
    values: dict[Variable, Bits]  # without those that P4 leaves undefined
    reached: int = 1
    # What the parser has done on any way to here.
    taps: frozenset[Node] = frozenset()
    spans: frozenset[str] = frozenset()
    most_offset: int = 0
    most_ahead: int = 0  # how far a lookahead may have gone beyond the offset

    def copy(self) -> State:
        return replace(self, values=dict(self.values))

    def assign(self, graph: Graph, variable: Variable, value: Bits) -> None:
        (running,) = self.values[RUNNING]
        self.values[variable] = graph.mux(running, value, self.values.get(variable, value))


Edge = tuple[int, State, Place]  # its condition, and where it leads


def merged(graph: Graph, ways: Sequence[tuple[int, State]], reached: int) -> State:
    ways = [way for way in ways if way[0]] or ways
    states = [state for _, state in ways]
    values = {}
    for variable in dict.fromkeys(variable for state in states for variable in state.values):
        values[variable] = graph.choose(
            (condition, state.values[variable])
            for condition, state in ways
            if variable in state.values
        )
    return State(
        values,
        reached,
        frozenset().union(*(state.taps for state in states)),
        frozenset().union(*(state.spans for state in states)),
        max(state.most_offset for state in states),
        max(state.most_ahead for state in states),
    )


def _dominator_chains(
    order: Iterable[Place], before: Mapping[Place, Iterable[Place]]
) -> dict[Place, list[Place]]:
    """For each place, those that every way to it passes, from the start up to itself."""

    def shared(left: list[Place], right: list[Place]) -> list[Place]:
        return [a for a, b in zip(left, right, strict=False) if a == b]

    chains: dict[Place, list[Place]] = {}
    for place in order:
        earlier = [chains[other] for other in before[place]]
        chains[place] = [*(functools.reduce(shared, earlier) if earlier else ()), place]
    return chains


def walk(
    graph: Graph,
    start: Place,
    state: State,
    successors: Callable[[str], Iterable[Place]],
    step: Callable[[str, State], Iterable[Edge]],
) -> State:
    """Gives the state at the end. Raises `graphlib.CycleError` for a loop.

    A join tests only what was decided since the ways parted, so what follows need not wait for
    earlier conditions.
    """
    after: dict[Place, list[Place]] = {}
    before: dict[Place, list[Place]] = {start: []}
    waiting = [start]
    while waiting:
        if (place := waiting.pop()) not in after:
            after[place] = [] if place is None else list(dict.fromkeys(successors(place)))
            waiting += after[place]
            for following in after[place]:
                before.setdefault(following, []).append(place)
    order = list(graphlib.TopologicalSorter(before).static_order())
    dominators = _dominator_chains(order, before)
    unavoidable = _dominator_chains(reversed(order), after)
    arrivals: dict[Place, list[tuple[Place, int, State]]] = {place: [] for place in order}
    given_dominator, reached = {start: 1}, {start: state.reached}
    for place in order:
        if place != start:
            *chain, _ = dominators[place]
            ways = [
                (graph.all(*(given_dominator[p] for p in dominators[source][len(chain) :]), c), s)
                for source, c, s in arrivals.pop(place)
            ]
            is_certain = place in unavoidable[chain[-1]]
            given_dominator[place] = 1 if is_certain else graph.any(*(way[0] for way in ways))
            reached[place] = graph.all(reached[chain[-1]], given_dominator[place])
            state = merged(graph, ways, reached[place])
        for condition, result, following in () if place is None else step(place, state):
            arrivals[following].append((place, condition, result))
    return state
