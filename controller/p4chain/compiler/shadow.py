"""Finds the rules that can never match."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from p4chain.base.layout import RARP
from p4chain.compiler.merge import fixed_exit
from p4chain.compiler.plan import Plan
from p4chain.functions.base import Case, Function
from p4chain.match import boxes, values
from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.diagrams import Diagrams, Packets
from p4chain.match.fields import Key
from p4chain.match.overlaps import OverlapIndex
from p4chain.match.values import Values

MAX_NAMED = 3
PROBES = 16
_RANDOM_BITS = 160  # more than any field has


class DeadRule(NamedTuple):
    case: Case
    hidden_by: tuple[Case, ...]  # the first few; none if no packet that matches it gets that far

    def explanation(self) -> str:
        if not self.hidden_by:
            return "no packet that matches it reaches this function"
        lines = ", ".join(str(case.where.line) for case in self.hidden_by[:MAX_NAMED])
        if len(self.hidden_by) == 1:
            return f"shadowed by line {lines}"
        return f"shadowed by lines {lines}" + (
            " and more" if len(self.hidden_by) > MAX_NAMED else ""
        )


def dead_rules(plan: Plan) -> list[DeadRule]:
    return [
        dead
        for function in plan.config.functions
        if any(case.is_rule for case in function.cases)
        for dead in _Search(function, _reach(plan, function)).dead_rules()
    ]


def _reach(plan: Plan, function: Function) -> list[Box]:
    """Boxes that hold every packet that gets to `function`, as it sees them."""
    real = {
        "family": values.between(0, RARP),
        "port": values.between(0, len(plan.config.topology.ports) - 1),
    }
    result = []
    for service_path in (
        service_path for service_path in plan.service_paths if function in service_path.functions
    ):
        earlier = service_path.functions[: service_path.functions.index(function)]
        rewritten = {field for f in earlier for case in f.cases for field in case.rewrites}
        for box in boxes.product(service_path.condition.boxes, [real]):
            result.append(
                {f: v for f, v in box.items() if f not in rewritten} | fixed_exit(service_path)
            )
    return result


class _Search:
    """Tries the cheap answers first: a packet that gets through, then one rule that hides it."""

    def __init__(self, function: Function, reach: list[Box]) -> None:
        self._cases = function.cases
        self._regions = [boxes.product(case.expression.boxes, reach) for case in self._cases]
        self._index = OverlapIndex([case.expression.boxes for case in self._cases])
        self._fields = sorted({*self._index.fields, *(field for box in reach for field in box)})
        self._chance = random.Random(0)
        self._diagram_of: dict[int, Packets] = {}

    @cached_property
    def _sets(self) -> Diagrams:
        return Diagrams()

    def dead_rules(self) -> Iterator[DeadRule]:
        for number, case in enumerate(self._cases):
            if case.is_rule and (hidden_by := self._hiders(number)) is not None:
                yield DeadRule(case, tuple(self._cases[n] for n in hidden_by))

    def _hiders(self, number: int) -> list[int] | None:
        region = self._regions[number]
        if not region:
            return []
        for probe in self._probes(region):
            suspects = self._earlier_holding(probe, number)
            if not suspects:
                return None
            if whole := next(([n] for n in suspects if self._holds(n, region)), None):
                return whole
        # Subtract only rules that hold a packet still left, the last one first: it is the widest.
        left, used = self._diagram(number), []
        while left.satisfiable():
            suspects = self._earlier_holding(self._sets.example(left), number)
            if not suspects:
                return None
            used.append(suspects[-1])
            left = self._diagram(suspects[-1]).imp_strict(left)
        return sorted(used)

    def _earlier_holding(self, packet: Key, number: int) -> list[int]:
        point = [boxes.point(packet)]
        return [n for n in self._index.near(point, number) if self._holds(n, point)]

    def _holds(self, number: int, region: list[Box]) -> bool:
        return all(any(boxes.includes(own, box) for own in self._regions[number]) for box in region)

    def _diagram(self, number: int) -> Packets:
        if number not in self._diagram_of:
            self._diagram_of[number] = self._sets.union(
                map(self._sets.of_box, self._regions[number])
            )
        return self._diagram_of[number]

    def _probes(self, region: list[Box]) -> Iterator[Key]:
        """A few packets from across `region`, with the fields that some rule tests."""
        for _ in range(PROBES):
            box = self._chance.choice(region)
            yield {f: self._any_of(box.get(f) or WHOLE_FIELD[f]) for f in self._fields}

    def _any_of(self, wanted: Values) -> int:
        number = self._chance.getrandbits(_RANDOM_BITS)
        number, interval = divmod(number, len(wanted))
        first, last = wanted[interval]
        return first + number % (last - first + 1)
