"""A replay on a deployment."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from p4chain.base.collector import without_collections
from p4chain.compiler.entries import NEXT_HOP_TABLES, Server, Wiring, entries_of
from p4chain.compiler.plan import Plan
from p4chain.config.target import Target
from p4chain.deploy.deployment import Deployment, Switch
from p4chain.deploy.dpdk import LocalWorkers, dpdk_deployment
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import WORKER_PORT, Event, Frame, Statistics
from p4chain.processes.switch_process import SwitchProcess
from p4chain.proto.workers_pb2 import Setup
from p4chain.replay.links import DROP_PORT, Links, ReplaySwitch
from p4chain.replay.switch_cache import ReplayCache
from p4chain.replay.targets import shifted
from p4chain.workers import counters

if TYPE_CHECKING:
    from p4chain_hls.simulator import Simulator


class DeploymentTarget(contextlib.ExitStack):
    """It installs the plan afresh, with the buckets on all cores in turn."""

    def __init__(self, deployment: Deployment, plan: Plan, *, record: bool = True) -> None:
        """Gives events only if `record` is set."""
        super().__init__()
        self.seconds = 0.0
        self._plan, self._record = plan, record
        self._links: Links | None = None  # a switch whose own cores are the workers needs none
        switch, workers = deployment.switch, deployment.workers
        with contextlib.ExitStack() as stack, without_collections():
            stack.callback(deployment.close)
            (endpoint,), build = switch.endpoints, deployment.target.build
            self.switch = SwitchClient(endpoint, build, takes_large_writes=switch.is_atomic)
            stack.callback(self.switch.close)
            entries = entries_of(plan, workers.wiring)
            self.switch.insert(entry for entry in entries if entry.table not in NEXT_HOP_TABLES)
            deployment.missing()
            (worker,) = workers.all
            self.worker = worker.client
            own = workers.plan_for(worker, workers.describe(plan))
            self.worker.configure(
                Setup(plan=own, bucket_map=workers.wiring.first_bucket_map.message())
            )
            self.push(stack.pop_all())

    @classmethod
    def on_dpdk(
        cls, process: SwitchProcess, plan: Plan, target: Target, *, record: bool = True
    ) -> DeploymentTarget:
        return cls(dpdk_deployment(process, target, shows_drops=record), plan, record=record)

    @classmethod
    def behind(
        cls,
        switch: ReplaySwitch,
        process: SwitchProcess,
        plan: Plan,
        target: Target,
        elements: Simulator | None = None,
    ) -> DeploymentTarget:
        """The process is a worker behind one of the switch's ports."""
        workers = LocalWorkers(process, Wiring([Server(WORKER_PORT, process.cores)], DROP_PORT))
        with contextlib.ExitStack() as stack:
            self = stack.enter_context(
                cls(Deployment(target, Switch(switch.endpoint), workers), plan)
            )
            frames = self.enter_context(switch.open_frames())
            cache = (
                ReplayCache(self.switch, self.worker, plan, target) if plan.has_next_hops else None
            )
            if elements is None:
                self._links = Links(frames, self.worker, plan, cache)
            else:
                from p4chain.replay.elements import ElementLinks  # which is slow to load

                self._links = ElementLinks(frames, self.worker, plan, cache, elements)
            stack.pop_all()
        return self

    def process(self, frames: Sequence[Frame]) -> list[Event]:
        if self._links is None:
            seconds, found = self.worker.replay(frames, record=self._record)
            self.seconds += seconds
            return [counters.explained(self._plan, event) for event in found]
        start = time.perf_counter()
        events = self._links.process(frames)
        self.seconds += time.perf_counter() - start
        return events

    def repeat(self, frames: Sequence[Frame], rounds: int, period: int) -> None:
        if self._links is None:
            self.seconds += self.worker.repeat(frames, rounds, period)
            return
        for turn in range(1, rounds + 1):
            self.process(shifted(frames, turn * period))

    def finish(self) -> list[Event]:
        return self._links.finish() if self._links else list(self.worker.finish())

    def consult(self, function: int, question: Message) -> list[bytes]:
        return self.worker.consult(function, question)

    def counted(self) -> Statistics:
        """What a live run would report."""
        if self._links:
            self._links.flush()
        return counters.gather(self._plan, self.switch, [self.worker.report(groups=True)])

    def statistics(self) -> Statistics:
        """Links see every frame's fate, even where a changed pipeline counts it otherwise."""
        statistics = self.counted()
        if self._links:
            seen = self._links.seen
            statistics.received, statistics.sent = seen.received, seen.sent.copy()
            statistics.dropped = seen.dropped.copy()
        return statistics
