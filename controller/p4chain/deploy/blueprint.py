"""A plan as one site is to hold it."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from functools import cached_property

from p4chain.compiler.entries import action_of, entries_of_class, fixed_entries
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.deploy.site import Member, Site
from p4chain.functions.base import Json
from p4chain.p4rt.encoding import Encoder, Row
from p4chain.workers.records import ConfigVersion, compact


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
        """All but those that the bucket map decides."""
        rows = set(map(self._encoder.row, fixed_entries(self.plan, self._site.wiring)))
        rows.update(*class_rows(self.plan, self._encoder))
        return rows

    @cached_property
    def entry_counts(self) -> Counter[str]:
        return Counter(row.table for row in self.rows)

    @cached_property
    def common(self) -> Json:
        return self._site.describe(self.plan)

    @cached_property
    def host(self) -> Json | None:
        return self._site.host_of(self.plan)

    @cached_property
    def _text(self) -> str:
        return compact(self.common)

    @cached_property
    def _digests(self) -> tuple[str, str]:
        ports = [port | {"networks": bool(port["networks"])} for port in self.common["ports"]]
        setup = [self.common["seed"], ports, self._site.fixtures()]
        servers = self._site.wiring.servers
        guarded = [port.options.guard for port in self.plan.config.topology.ports]
        return _digest(json.dumps(setup)), _digest(self._text + json.dumps([servers, guarded]))

    def text_for(self, member: Member) -> str:
        own = self._site.place_of(member)
        return f"{compact(own)[:-1]},{self._text[1:]}" if own else self._text

    def config_version(self, generation: int) -> ConfigVersion:
        return ConfigVersion(*self._digests, generation)
