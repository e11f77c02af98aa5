"""A switch that runs only the pipeline, and the workers that register from behind its ports."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Callable, Sequence

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import common_plan, uplink_of
from p4chain.config.target import OwnSwitch, Target
from p4chain.deploy.health import Check
from p4chain.deploy.host_plan import host_plan
from p4chain.deploy.site import GRACE_FOR_WORKERS_SECONDS, Member, Site
from p4chain.functions.base import Json
from p4chain.pipeline.traffic import uplink_mtu
from p4chain.workers.client import WorkerClient
from p4chain.workers.registry import Registry

_PROBES, _PROBE_SECONDS = 40, 0.1
_ANSWER_SECONDS = 120


class RemoteSite(Site):
    def __init__(
        self,
        switch: OwnSwitch,
        target: Target,
        links: Sequence[tuple[int, int]],
        next_term: Callable[[], int] = time.time_ns,
    ) -> None:
        """`links` gives each port its MAC address and MTU."""
        self.target, self.device_id = target, switch.device_id
        self._switch = switch
        self._links = links
        self._mtu = uplink_mtu(max(mtu for _, mtu in links))
        self.timeout, self.next_term = switch.timeout, next_term
        servers = [Server(port, 1) for port in switch.worker_ports]
        self.wiring = Wiring(servers, shares_ports=True, uplink=switch.uplink)
        self._registry = Registry(switch.registry, switch.worker_ports, next_term(), switch.timeout)
        self._first_came_at: float | None = None
        self.members = []

    @property
    def endpoint(self) -> GrpcEndpoint:
        return self._switch.endpoint

    @property
    def endpoints(self) -> Sequence[GrpcEndpoint]:
        return [self._switch.endpoint, *self._switch.others]

    @property
    def details(self) -> str:
        count, addresses = len(self.members), ", ".join(each.address for each in self.endpoints)
        switches = "switches" if self._switch.others else "switch"
        return f"the {switches} at {addresses} and {count} worker{'s' * (count != 1)}"

    def missing(self) -> str:
        absent = self._registry.still_missing()
        if len(absent) == len(self._switch.worker_ports):
            self._first_came_at = None
        elif self._first_came_at is None:
            self._first_came_at = time.monotonic()
        first = self._first_came_at
        if absent and (first is None or time.monotonic() < first + GRACE_FOR_WORKERS_SECONDS):
            ports = ", ".join(map(str, absent))
            return f"at {self._switch.registry.address} for the workers on switch ports {ports}"
        self.welcome()
        return ""

    @property
    def has_any_worker(self) -> bool:
        return self._first_came_at is not None

    def welcome(self) -> None:
        known, seen = {member.port: member for member in self.members}, self._registry.seen()
        self.members = [known.get(port) or self._member(port) for port in seen]

    def _member(self, port: int) -> Member:
        at = self._registry.at

        def call(method: str, request: bytes) -> bytes:
            registration = at(port)
            try:
                return registration.submit(method, request).result(_ANSWER_SECONDS)
            except TimeoutError:
                registration.close()  # or each later call would wait as long
                raise Unreachable(f"worker {registration.advert.name} does not answer") from None

        return Member(
            WorkerClient(call),
            lambda: at(port).advert,
            lambda: at(port) if at(port).is_open else None,
            is_silent=lambda: bool(self.process and self.process.is_silent(with_cores=True)),
        )

    def describe(self, plan: Plan) -> Json:
        return common_plan(plan, self._links)

    def place_of(self, member: Member) -> Json:
        return uplink_of(self.wiring, member.port)

    def fixtures(self) -> Json:
        return {"uplink_mtu": self._mtu}

    def host_of(self, plan: Plan) -> Json | None:
        return host_plan(plan.config, "remote switch")

    def test_links(self) -> None:
        waiting = [member for member in self.members if member.is_ready]
        heartbeats = [member.client.heartbeat() for member in waiting]
        for _ in range(_PROBES):
            time.sleep(_PROBE_SECONDS)
            heartbeats = [member.client.heartbeat() for member in waiting]
            for member, heartbeat in zip(waiting, heartbeats, strict=True):
                member.is_heard = bool(heartbeat["links"]) or member.is_heard
            if all(member.is_heard for member in waiting):
                return
        member, heartbeat = next(
            pair for pair in zip(waiting, heartbeats, strict=True) if not pair[0].is_heard
        )
        raise self.link_fault(member, hears_short_frames=bool(heartbeat["short"]))

    def link_fault(self, member: Member, *, hears_short_frames: bool) -> Failure:
        if hears_short_frames:
            return Failure(
                f"full-size frames with a tag do not get through to {member.label}",
                f"set the MTU of that switch port to at least {self._mtu}",
            )
        return Failure(
            f"frames from {member.label} do not come back from the switch",
            "check its cable, its --device and its --switch-port",
        )

    async def is_healthy(self, check: Check, bucket_map: BucketMap) -> bool | None:
        """While a worker with buckets is away, the answers that it would get are lost too."""
        ports = {bucket_map.kernel, *(seat.server for seat in bucket_map.seats)}
        needed = [member for member in self.members if member.port in ports]
        connections = [member.is_ready and member.programmed for member in needed]
        if not all(connections) or not any(
            m.stands_in and m.port == bucket_map.kernel for m in needed
        ):
            return None
        try:
            asked = self._registry.at(bucket_map.kernel).submit(
                "Health", json.dumps(check).encode()
            )
            answer = await asyncio.wait_for(asyncio.wrap_future(asked), _ANSWER_SECONDS)
        except (Failure, TimeoutError):
            return None
        is_same = connections == [m.connection() for m in needed]
        return bool(answer) if is_same and any(m.stands_in for m in needed) else None

    def close(self) -> None:
        self._registry.close()
