"""A plan as one site is to hold it."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from functools import cached_property

from p4chain.compiler.entries import action_of, entries_beside_classes, entries_of_class
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.functions.base import Json
from p4chain.runtime.encoding import Encoder, Row
from p4chain.runtime.records import Standing, compact
from p4chain.runtime.site import Site


def _digest(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def class_rows(plan: Plan, encoder: Encoder) -> list[list[Row]]:
    """For each class. They are the same on every site, and the plan's memo keeps them."""

    def encode(traffic: TrafficClass) -> list[Row]:
        first = next(entries_of_class(traffic), None)
        return encoder.rows(first, traffic.matches) if first else []

    rows = []
    for traffic in plan.classes:
        action, parameters = action_of(traffic)
        key = "rows", id(traffic.matches), traffic.priority, action, *parameters.values()
        rows.append(plan.memo.get(key, encode, traffic))
    return rows


class Blueprint:
    def __init__(self, plan: Plan, site: Site, encoder: Encoder) -> None:
        self.plan = plan
        self._site = site
        self._encoder = encoder

    @cached_property
    def rows(self) -> set[Row]:
        rows = set(map(self._encoder.row, entries_beside_classes(self.plan, self._site.wiring)))
        rows.update(*class_rows(self.plan, self._encoder))
        return rows

    @cached_property
    def entry_counts(self) -> Counter[str]:
        return Counter(row.table for row in self.rows)

    @cached_property
    def parts(self) -> list[Json]:
        """For each member."""
        return [self._site.describe(self.plan, n) for n in range(len(self._site.members))]

    @cached_property
    def texts(self) -> list[str]:
        return [compact(part) for part in self.parts]

    @cached_property
    def _digests(self) -> list[tuple[str, str]]:
        digests = []
        for part, text in zip(self.parts, self.texts, strict=True):
            ports = [port | {"networks": bool(port["networks"])} for port in part["ports"]]
            setup = [part["seed"], ports, self._site.fixtures(), self._site.wiring.servers]
            digests.append((_digest(json.dumps(setup)), _digest(text)))
        return digests

    def standing(self, member: int, generation: int) -> Standing:
        return Standing(*self._digests[member], generation)
