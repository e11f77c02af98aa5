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


def merged(
    graph: Graph,
    ways: Sequence[tuple[int, State]],
    reached: int,
    branches: Sequence[tuple[frozenset[int], int]] = (),
) -> State:
    """Each of `branches` has the positions of some ways, and a plainer condition for taking any of
    them. The outer ones come first."""
    possible = [n for n, (condition, _) in enumerate(ways) if condition] or range(len(ways))
    states = [ways[n][1] for n in possible]

    @functools.cache
    def conditions(taken: frozenset[int]) -> list[int]:
        found = []
        for members, condition in branches:
            if taken & members and members.intersection(possible) <= taken:
                found.append(condition)
                taken -= members
        return [*found, *(ways[n][0] for n in sorted(taken))]

    values = {}
    for variable in dict.fromkeys(variable for state in states for variable in state.values):
        by_value: dict[Bits, list[int]] = {}
        for n in (n for n in possible if variable in ways[n][1].values):
            by_value.setdefault(ways[n][1].values[variable], []).append(n)
        values[variable] = graph.choose(
            (condition, value)
            for value, taken in by_value.items()
            for condition in conditions(frozenset(taken))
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


def _dominance_frontiers(
    after: Mapping[Place, Iterable[Place]], dominators: Mapping[Place, list[Place]]
) -> dict[Place, set[Place]]:
    """For each place, where the ways from it first meet ways that have not passed it."""
    frontiers: dict[Place, set[Place]] = {place: set() for place in after}
    for source, targets in after.items():
        for target in targets:
            for dominator in dominators[source][len(dominators[target]) - 1 :]:
                frontiers[dominator].add(target)
    return frontiers


def walk(
    graph: Graph,
    start: Place,
    state: State,
    successors: Callable[[str], Iterable[Place]],
    step: Callable[[str, State], Iterable[Edge]],
) -> State:
    """Gives the state at the end. Raises `graphlib.CycleError` for a loop.

    A join tests only what was decided since the ways parted, so what follows need not wait for
    earlier conditions. Nor does it test what was decided within a branch that gives one value.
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
    frontiers = _dominance_frontiers(after, dominators)

    def given(place: Place, known: int) -> int:
        """Whether it is reached, once so many of its dominators have been."""
        return graph.all(*(given_dominator[other] for other in dominators[place][known:]))

    for place in order:
        if place != start:
            *chain, _ = dominators[place]
            ways, inside = [], dict[Place, set[int]]()
            for position, (source, condition, arriving) in enumerate(arrivals.pop(place)):
                ways.append((graph.all(given(source, len(chain)), condition), arriving))
                for start_of_branch in dominators[source][len(chain) :]:
                    inside.setdefault(start_of_branch, set()).add(position)
            branches = [
                (frozenset(members), given(start_of_branch, len(chain)))
                for start_of_branch, members in inside.items()
                if frontiers[start_of_branch] == {place}
            ]
            is_certain = place in unavoidable[chain[-1]]
            given_dominator[place] = 1 if is_certain else graph.any(*(way[0] for way in ways))
            reached[place] = graph.all(reached[chain[-1]], given_dominator[place])
            state = merged(graph, ways, reached[place], branches)
        for condition, result, following in () if place is None else step(place, state):
            arrivals[following].append((place, condition, result))
    return state
