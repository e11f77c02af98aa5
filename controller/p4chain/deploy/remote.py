"""A switch that runs only the pipeline, and the workers that register from behind its ports."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.health_check import Check
from p4chain.cluster.workers import GRACE_FOR_WORKERS_SECONDS, Worker, Workers
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import common_plan
from p4chain.config.target import OwnSwitch
from p4chain.deploy.deployment import Switch
from p4chain.host.plan import host_plan
from p4chain.pipeline.traffic import uplink_mtu
from p4chain.proto import plan_pb2
from p4chain.proto.host_pb2 import Host
from p4chain.proto.workers_pb2 import Flag, HealthCheck, Setup
from p4chain.workers.client import WorkerClient
from p4chain.workers.registry import Registry

# Starting a NIC resets its link, and 10GBASE-T can take 9 s to come back.
_PROBES, _PROBE_SECONDS = 150, 0.1
_PROBES_OF_A_LIVE_LINK = 40
_ANSWER_SECONDS = 120


class RemoteSwitch(Switch):
    """A target file's."""

    def __init__(self, switch: OwnSwitch, next_term: Callable[[], int]) -> None:
        super().__init__(switch.endpoint, *switch.others)
        self.device_id, self.next_term = switch.device_id, next_term

    def host_of(self, plan: Plan) -> Host | None:
        return host_plan(plan.config, Host.REMOTE_SWITCH)


class RegisteredWorkers(Workers):
    def __init__(
        self,
        switch: OwnSwitch,
        links: Sequence[tuple[int, int]],
        term: int,
        is_silent: Callable[[], bool] = lambda: False,
    ) -> None:
        """`links` gives each port its MAC address and MTU."""
        servers = [Server(port, 1) for port in switch.worker_ports]
        super().__init__(Wiring(servers, shares_ports=True, uplink=switch.uplink))
        self.timeout = switch.timeout
        self._switch = switch
        self._links = links
        self._is_silent = is_silent
        self._mtu = uplink_mtu(max(mtu for _, mtu in links))
        self._registry = Registry(switch.registry, switch.worker_ports, term, switch.timeout)
        self._first_came_at: float | None = None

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
    def has_any(self) -> bool:
        return self._first_came_at is not None

    def welcome(self) -> None:
        known, seen = {worker.port: worker for worker in self.all}, self._registry.seen()
        self.all = [known.get(port) or self._worker(port) for port in seen]

    def _worker(self, port: int) -> Worker:
        at = self._registry.at

        def call(method: str, request: bytes) -> bytes:
            registration = at(port)
            try:
                return registration.submit(method, request).result(_ANSWER_SECONDS)
            except TimeoutError:
                registration.close()  # or each later call would wait as long
                raise Unreachable(f"worker {registration.advert.name} does not answer") from None

        return Worker(
            WorkerClient(call),
            lambda: at(port).advert,
            lambda: at(port) if at(port).is_open else None,
            is_silent=self._is_silent,
        )

    def describe(self, plan: Plan) -> plan_pb2.Plan:
        return common_plan(plan, self._links)

    def fixtures(self) -> Setup:
        return Setup(uplink_mtu=self._mtu)

    def test_links(self) -> None:
        waiting = [worker for worker in self.all if worker.is_ready]
        heartbeats = [worker.client.heartbeat() for worker in waiting]
        short_only = Counter[Worker]()
        for _ in range(_PROBES):
            time.sleep(_PROBE_SECONDS)
            heartbeats = [worker.client.heartbeat() for worker in waiting]
            for worker, heartbeat in zip(waiting, heartbeats, strict=True):
                worker.is_heard = bool(heartbeat.links) or worker.is_heard
                short_only[worker] += bool(heartbeat.short_links)
            unheard = [worker for worker in waiting if not worker.is_heard]
            if not unheard:
                return
            if short_only[unheard[0]] >= _PROBES_OF_A_LIVE_LINK:
                break
        worker, heartbeat = next(
            pair for pair in zip(waiting, heartbeats, strict=True) if not pair[0].is_heard
        )
        raise self.link_fault(worker, hears_short_frames=bool(heartbeat.short_links))

    def link_fault(self, worker: Worker, *, hears_short_frames: bool) -> Failure:
        if hears_short_frames:
            return Failure(
                f"full-size frames with a tag do not get through to {worker.label}",
                f"set the MTU of that switch port to at least {self._mtu}",
            )
        return Failure(
            f"frames from {worker.label} do not come back from the switch",
            "check its cable, its --device and its --switch-port",
        )

    async def is_healthy(self, check: Check, bucket_map: BucketMap) -> bool | None:
        """While a worker with buckets is away, the answers that it would get are lost too."""
        ports = {bucket_map.kernel, *(owner.server for owner in bucket_map.owners)}
        needed = [worker for worker in self.all if worker.port in ports]
        connections = [worker.is_ready and worker.programmed for worker in needed]
        if not all(connections) or not any(
            w.stands_in and w.port == bucket_map.kernel for w in needed
        ):
            return None
        try:
            asked = self._registry.at(bucket_map.kernel).submit(
                "CheckHealth", HealthCheck(**check._asdict()).SerializeToString()
            )
            answer = await asyncio.wait_for(asyncio.wrap_future(asked), _ANSWER_SECONDS)
        except (Failure, TimeoutError):
            return None
        is_same = connections == [w.connection() for w in needed]
        return (
            Flag.FromString(answer).is_set if is_same and any(w.stands_in for w in needed) else None
        )

    def close(self) -> None:
        self._registry.close()
