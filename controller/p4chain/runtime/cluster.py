"""A plan installed on a switch that runs only the pipeline, and on the workers behind its ports."""

from __future__ import annotations

import asyncio
import contextlib
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from p4chain.addresses import Endpoint
from p4chain.compiler.entries import Server, Wiring, entries_of
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import server_plan
from p4chain.errors import Failure
from p4chain.functions.balance import HealthOptions
from p4chain.functions.base import Json
from p4chain.layout import TAG_SIZE
from p4chain.runtime import counters, health
from p4chain.runtime.kernel import StandIn
from p4chain.runtime.registry import Registration, Registry
from p4chain.runtime.switch_client import SwitchClient
from p4chain.runtime.worker_client import Unreachable, WorkerClient
from p4chain.traffic import DETOUR_NOTE_SIZE, Event, Statistics, uplink_mtu

_ETHERNET, _SHORT_FRAME = 14, 60
_PROBES, _PROBE_SECONDS = 40, 0.1
_ANSWER_SECONDS = 120


class _Member:
    """The worker on one switch port, through all its registrations."""

    def __init__(self, registry: Registry, port: int) -> None:
        self._registry = registry
        self.port = port
        self.client = WorkerClient(self._call)
        self.programmed: Registration | None = None
        self.last_report: dict[str, Any] = {"cores": [], "missed": 0}

    @property
    def latest(self) -> Registration:
        return self._registry.at(self.port)

    @property
    def is_ready(self) -> bool:
        return self.programmed is self.latest and self.latest.is_open

    @property
    def label(self) -> str:
        return f"worker {self.latest.advert.name} on switch port {self.port}"

    def _call(self, method: str, request: bytes) -> bytes:
        try:
            return self.latest.submit(method, request).result(_ANSWER_SECONDS)
        except TimeoutError:
            raise Unreachable(f"{self.label} does not answer") from None


class Cluster:
    """The first worker's kernel stands for the box."""

    def __init__(
        self,
        plan: Plan,
        switch: SwitchClient,
        registry: Registry,
        ports: Sequence[int],
        links: Sequence[tuple[int, int]],
        stand_ins: Sequence[StandIn],
    ) -> None:
        """`links` gives each of the chain file's ports its MAC address and MTU."""
        self._plan = plan
        self._switch = switch
        self._links = links
        self._stand_ins = stand_ins
        self._members = [_Member(registry, port) for port in ports]
        self._servers = [Server(m.port, m.latest.advert.cores) for m in self._members]
        self._entries = list(entries_of(plan, Wiring(self._servers, shares_ports=True)))
        self._mtu = uplink_mtu(max(mtu for _, mtu in links))
        self._id = secrets.token_hex(8)
        self._updates: dict[int, Json] = {}
        self._lock = threading.Lock()
        self._missing: set[int] = set()

    def install(self, warn: Callable[[str], None]) -> None:
        """The customers' ports open last, once every worker's link is known to be good."""
        self._switch.insert(entry for entry in self._entries if entry.action != "admit")
        for member in self._members:
            for warning in self._program(member):
                warn(f"{member.label}: {warning}")
            self._probe(member)
        self._switch.insert(entry for entry in self._entries if entry.action == "admit")

    def withdraw(self) -> None:
        """Leaves a switch that drops everything, and workers that wait for a controller."""
        with contextlib.suppress(Failure):
            self._switch.delete(entry for entry in self._entries if entry.table == "ports")
        for member in self._members:
            with contextlib.suppress(Failure):
                member.client.stop()

    def _program(self, member: _Member) -> list[str]:
        registration, number, warnings = member.latest, self._members.index(member), []
        # One that only lost its connection keeps its sessions.
        if registration.advert.plan_id != self._id:
            plan = server_plan(self._plan, self._servers, number, self._links)
            member.client.configure(plan | {"id": self._id, "uplink_mtu": self._mtu})
            warnings = member.client.start(self._stand_ins if number == 0 else ())
        with self._lock:
            for function, options in self._updates.items():
                member.client.update_function(function, options)
            member.programmed = registration
        return warnings

    def _probe(self, member: _Member) -> None:
        owners = Wiring(self._servers).owners(self._plan.steering)
        buckets = [n for n, (server, _) in enumerate(owners) if server.switch_port == member.port]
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

    def _ready(self) -> Iterator[_Member]:
        return (member for member in self._members if member.is_ready)

    def statistics(self, *, groups: bool = True) -> Statistics:
        for member in self._ready():
            with contextlib.suppress(Unreachable):
                member.last_report = member.client.report(groups=groups)
        return counters.gather(self._plan, self._switch, [m.last_report for m in self._members])

    def alerts(self) -> list[Event]:
        alerts: list[Event] = []
        for member in self._ready():
            with contextlib.suppress(Unreachable):
                alerts += member.client.alerts()
        return sorted(alerts, key=lambda alert: alert.cause)

    def update_function(self, function: int, options: Json) -> None:
        with self._lock:
            self._updates[function] = options
            for member in self._ready():
                with contextlib.suppress(Unreachable):
                    member.client.update_function(function, options)

    async def is_healthy(self, backend: Endpoint, options: HealthOptions) -> bool | None:
        first, request = self._members[0], json.dumps(health.Check.of(backend, options)).encode()
        # While a worker is away, the answers that its buckets would get are lost too.
        if all(member.is_ready for member in self._members):
            with contextlib.suppress(Unreachable):
                return bool(await asyncio.wrap_future(first.latest.submit("Health", request)))
        return None

    def tend(self) -> list[str]:
        news = []
        for member in self._members:
            if not member.is_ready and member.port not in self._missing:
                self._missing.add(member.port)
                news.append(f"{member.label} has gone; its share of the sessions gets no service")
            if member.latest.is_open and not member.is_ready:
                try:
                    news += self._program(member)
                    news.append(f"{member.label} is back")
                    self._missing.remove(member.port)
                except Failure as failure:
                    news.append(str(failure))
                    member.latest.calls.put(None)
        return news
