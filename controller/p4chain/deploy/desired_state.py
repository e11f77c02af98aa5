"""A plan as one deployment is to hold it: the switch's entries and the workers' configuration."""

from __future__ import annotations

import hashlib
from collections import Counter
from functools import cached_property

from google.protobuf.message import Message

from p4chain.cluster.workers import Worker
from p4chain.compiler.entries import action_of, entries_of_class, fixed_entries
from p4chain.compiler.plan import Plan, TrafficClass
from p4chain.deploy.deployment import Deployment
from p4chain.p4rt.encoding import EncodedEntry, Encoder
from p4chain.proto import plan_pb2
from p4chain.proto.host_pb2 import Host
from p4chain.workers.protocol import ConfigVersion


def _digest(message: Message, *more: object) -> str:
    data = message.SerializeToString(deterministic=True) + repr(more).encode()
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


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
    def common(self) -> plan_pb2.Plan:
        return self._workers.describe(self.plan)

    @cached_property
    def host(self) -> Host | None:
        return self._switch.host_of(self.plan)

    @cached_property
    def _digests(self) -> tuple[str, str]:
        ports = [
            (p.name, p.switch_id, p.vlan, p.mtu, p.mac, bool(p.networks)) for p in self.common.ports
        ]
        setup = _digest(self._workers.fixtures(), self.common.steering.seed, ports)
        xdp_filters = [port.options.guard for port in self.plan.config.topology.ports]
        return setup, _digest(self.common, [*self._workers.wiring.servers], xdp_filters)

    def plan_for(self, worker: Worker) -> plan_pb2.Plan:
        return self._workers.plan_for(worker, self.common)

    def config_version(self, generation: int) -> ConfigVersion:
        return ConfigVersion(*self._digests, generation)

    def fits_setup(self, running: ConfigVersion) -> bool:
        """Whether a worker that runs this can take the plan without a fresh start."""
        return running.setup == self._digests[0]
