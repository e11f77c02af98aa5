"""A switch that runs only the pipeline, and the workers that register from behind its ports."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Collection, Sequence

from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import server_plan
from p4chain.config.ports import Topology
from p4chain.config.target import OwnSwitch, Target
from p4chain.errors import Failure, Unreachable
from p4chain.functions.base import Json
from p4chain.layout import TAG_SIZE
from p4chain.runtime.devices import stand_ins
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.runtime.health import Check
from p4chain.runtime.kernel import StandIn
from p4chain.runtime.registry import Registry
from p4chain.runtime.site import Member, Site
from p4chain.runtime.worker_client import WorkerClient
from p4chain.traffic import DETOUR_NOTE_SIZE, uplink_mtu

_ETHERNET, _SHORT_FRAME = 14, 60
_PROBES, _PROBE_SECONDS = 40, 0.1
_ANSWER_SECONDS = 120


class RemoteSite(Site):
    """The first worker's kernel stands for the box."""

    def __init__(
        self,
        switch: OwnSwitch,
        target: Target,
        links: Sequence[tuple[int, int]],
        interfaces: Collection[str] | None = None,
    ) -> None:
        """`links` gives each port its MAC address and MTU; `interfaces` are theirs, if here."""
        self.target, self.device_id = target, switch.device_id
        self._switch = switch
        self._links = links
        self._interfaces = interfaces
        self._mtu = uplink_mtu(max(mtu for _, mtu in links))
        self._registry = Registry(switch.registry, switch.worker_ports)
        self.members = []

    @property
    def endpoint(self) -> GrpcEndpoint:
        return self._switch.endpoint

    @property
    def details(self) -> str:
        count = len(self._switch.worker_ports)
        return f"the switch at {self.endpoint.address} and {count} worker{'s' * (count != 1)}"

    def missing(self) -> str:
        if not self.members:
            if absent := ", ".join(map(str, self._registry.still_missing())):
                return (
                    f"at {self._switch.registry.address} for the workers on switch ports {absent}"
                )
            ports = self._switch.worker_ports
            servers = [Server(port, self._registry.at(port).advert.cores) for port in ports]
            self.wiring = Wiring(servers, shares_ports=True)
            self.members = [self._member(port) for port in ports]
        return ""

    def _member(self, port: int) -> Member:
        at = self._registry.at
        label = f"worker {at(port).advert.name} on switch port {port}"

        def call(method: str, request: bytes) -> bytes:
            try:
                return at(port).submit(method, request).result(_ANSWER_SECONDS)
            except TimeoutError:
                raise Unreachable(f"{label} does not answer") from None

        return Member(
            WorkerClient(call),
            lambda: at(port).advert,
            lambda: at(port) if at(port).is_open else None,
            label,
        )

    def describe(self, plan: Plan, number: int) -> Json:
        return server_plan(plan, self.wiring.servers, number, self._links)

    def fixtures(self) -> Json:
        return {"uplink_mtu": self._mtu}

    def stand_ins(self, topology: Topology, number: int) -> list[StandIn]:
        return [] if number else stand_ins(topology, self._interfaces)

    def test_links(self, plan: Plan) -> None:
        owners = self.wiring.owners(plan.steering)
        for member, server in zip(self.members, self.wiring.servers, strict=True):
            if member.is_ready:
                self._probe(member, [n for n, (owner, _) in enumerate(owners) if owner == server])

    def _probe(self, member: Member, buckets: Sequence[int]) -> None:
        full_size = self._mtu + _ETHERNET - TAG_SIZE - DETOUR_NOTE_SIZE
        longest = 0
        for _ in range(_PROBES if buckets else 0):
            for size in (_SHORT_FRAME, full_size):
                member.client.probe(buckets[0], size)
            time.sleep(_PROBE_SECONDS)
            cores = member.client.report(groups=False)["cores"]
            if (longest := max(core["longest_probe"] for core in cores)) == full_size:
                return
        if longest:
            raise Failure(
                f"full-size frames with a tag do not get through to {member.label}",
                f"set the MTU of that switch port to at least {self._mtu}",
            )
        if buckets:
            raise Failure(
                f"frames from {member.label} do not come back from the switch",
                "check its cable, its --device and its --switch-port",
            )

    async def is_healthy(self, check: Check) -> bool | None:
        """While a worker is away, the answers that its buckets would get are lost too."""
        connections = [member.is_ready and member.programmed for member in self.members]
        if not all(connections):
            return None
        try:
            first = self._registry.at(self._switch.worker_ports[0])
            answer = await asyncio.wrap_future(first.submit("Health", json.dumps(check).encode()))
        except Unreachable:
            return None
        return bool(answer) if connections == [m.connection() for m in self.members] else None

    def close(self) -> None:
        self._registry.close()
