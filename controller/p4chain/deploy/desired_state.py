"""A plan as one deployment is to hold it: the switch's entries and the workers' configuration."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from functools import cached_property

from p4chain.cluster.workers import Worker
from p4chain.compiler.entries import action_of, entries_of_class, fixed_entries
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.deploy.deployment import Deployment
from p4chain.functions.base import Json
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.workers.records import ConfigVersion, compact

Updates = dict[int, Json]  # by function: the options that have changed since the plan was made


def _digest(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def class_entries(plan: Plan, encoder: Encoder) -> list[list[EncodedEntry]]:
    """For each class. They are the same on every deployment, and the plan's memo keeps them."""

    def encode(traffic: TrafficClass) -> list[EncodedEntry]:
        first = next(entries_of_class(traffic), None)
        return encoder.encode_each(first, traffic.matches) if first else []

    entries = []
    for traffic in plan.classes:
        action, parameters = action_of(traffic)
        key = "entries", id(traffic.matches), traffic.priority, action, *parameters.values()
        entries.append(plan.memo.get(key, encode, traffic))
    return entries


class DesiredState:
    def __init__(self, plan: Plan, deployment: Deployment, encoder: Encoder) -> None:
        self.plan = plan
        self._switch, self._workers = deployment.switch, deployment.workers
        self._encoder = encoder

    @cached_property
    def entries(self) -> set[EncodedEntry]:
        """All but those that the bucket map decides."""
        entries = set(map(self._encoder.encode, fixed_entries(self.plan, self._workers.wiring)))
        entries.update(*class_entries(self.plan, self._encoder))
        return entries

    @cached_property
    def entry_counts(self) -> Counter[str]:
        return Counter(entry.table for entry in self.entries)

    @cached_property
    def common(self) -> Json:
        return self._workers.describe(self.plan)

    @cached_property
    def host(self) -> Json | None:
        return self._switch.host_of(self.plan)

    @cached_property
    def _text(self) -> str:
        return compact(self.common)

    @cached_property
    def _digests(self) -> tuple[str, str]:
        ports = [port | {"networks": bool(port["networks"])} for port in self.common["ports"]]
        setup = [self.common["seed"], ports, self._workers.fixtures()]
        servers = self._workers.wiring.servers
        xdp_filters = [port.options.guard for port in self.plan.config.topology.ports]
        return _digest(json.dumps(setup)), _digest(self._text + json.dumps([servers, xdp_filters]))

    def text_for(self, worker: Worker) -> str:
        own = self._workers.place_of(worker)
        return f"{compact(own)[:-1]},{self._text[1:]}" if own else self._text

    def config_version(self, generation: int) -> ConfigVersion:
        return ConfigVersion(*self._digests, generation)

    def fits_setup(self, running: ConfigVersion) -> bool:
        """Whether a worker that runs this can take the plan without a fresh start."""
        return running.setup == self._digests[0]
