"""The workers behind a switch, as the controller knows them."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.health_check import Check
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import common_plan, uplink_of
from p4chain.proto import plan_pb2
from p4chain.proto.workers_pb2 import Advert, Heartbeat, Report, Setup
from p4chain.workers.client import WorkerClient

T = TypeVar("T")

# How long the others may take to register, once the first worker has.
GRACE_FOR_WORKERS_SECONDS = 2


@dataclass(eq=False)
class Worker:
    """One server, through all its restarts."""

    client: WorkerClient
    advert: Callable[[], Advert]
    # Another object each time that it connects, and None while it is away.
    connection: Callable[[], object]
    own_label: str = ""
    is_silent: Callable[[], bool] = lambda: False
    programmed: object = None  # the connection on which it was last brought up to date
    ready_since: float = 0
    last_report: Report | None = None
    heartbeat: Heartbeat | None = None  # the latest
    heartbeat_time: float = 0
    # On this connection, and None until that is known:
    is_heard: bool | None = None  # whether its frames come back from the switches
    stands_in: bool | None = None  # whether its kernel stands for the box

    @property
    def port(self) -> int:
        return self.advert().switch_port

    @property
    def label(self) -> str:
        return self.own_label or f"worker {self.advert().name} on switch port {self.port}"

    def note_programmed(self, connection: object) -> None:
        if connection is not self.programmed:
            self.ready_since, self.heartbeat = time.monotonic(), None
            self.is_heard = self.stands_in = None
        self.programmed = connection

    @property
    def is_ready(self) -> bool:
        if self.is_silent():
            self.programmed = None  # since whoever asks will leave it out
        return self.programmed is not None and self.programmed is self.connection()

    def report(self, *, groups: bool) -> Report | None:
        """Its last one while it is away."""
        with contextlib.suppress(Unreachable):
            if self.is_ready:
                report = self.client.report(groups=groups)
                self.last_report = _without_groups(report) if groups else report
                return report
        return self.last_report


def _without_groups(report: Report) -> Report:
    """They can be large, and a message frees nothing until it goes as a whole."""
    lean = copy.deepcopy(report)
    for core in lean.cores:
        core.ClearField("groups")
    return Report.FromString(lean.SerializeToString())


def on_each(workers: Sequence[Worker], call: Callable[[Worker], T]) -> list[T]:
    """All at once. It raises a failure only when all have ended."""
    if len(workers) < 2:
        return [call(worker) for worker in workers]
    with ThreadPoolExecutor(len(workers)) as pool:
        return [answer.result() for answer in [pool.submit(call, worker) for worker in workers]]


class Workers:
    """One half of a deployment. As it stands here, a fixed set whose links need no test."""

    timeout: float = 0  # seconds of silence after which a worker's link has failed

    def __init__(self, wiring: Wiring, workers: Iterable[Worker] = ()) -> None:
        self.wiring = wiring
        self.all = list(workers)  # that have ever come, once nothing is missing

    def ready(self) -> Iterator[Worker]:
        return (worker for worker in self.all if worker.is_ready)

    def ask_each(self, call: Callable[[WorkerClient], T]) -> list[T]:
        """The answers of those that are ready and give one."""
        answers = []
        for worker in self.ready():
            with contextlib.suppress(Unreachable):
                answers.append(call(worker.client))
        return answers

    @property
    def details(self) -> str:
        return f"{len(self.all)} worker{'s' * (len(self.all) != 1)}"

    # Coming and going

    def missing(self) -> str:
        """What it still waits for, or ""."""
        return ""

    @property
    def has_any(self) -> bool:
        return True

    def welcome(self) -> None:
        """Adds those that have come to `all`."""

    def close(self) -> None:
        pass

    # Their plan

    def describe(self, plan: Plan) -> plan_pb2.Plan:
        """The part of the plan that all get."""
        return common_plan(plan)

    def plan_for(self, worker: Worker, common: plan_pb2.Plan) -> plan_pb2.Plan:
        """With the part that only this one gets."""
        if self.wiring.is_local:
            return common
        own = copy.deepcopy(common)
        own.uplink.CopyFrom(uplink_of(self.wiring, worker.port))
        return own

    def fixtures(self) -> Setup:
        """What one needs beside the plan to start afresh."""
        return Setup()

    # Their links

    def distances(self) -> dict[int, int]:
        """How far from the switch each is, if they differ."""
        return {}

    def admit(self, ports: Collection[int]) -> None:
        """Shuts out the others, if the switch cannot tell them apart."""

    def test_links(self) -> None:
        """Raises a failure unless frames get from the switch to every worker and back."""

    def link_fault(self, worker: Worker, *, hears_short_frames: bool) -> Failure:
        return Failure(f"frames do not get through to {worker.label}")

    def troubles(self) -> list[str]:
        """Beyond workers that are away."""
        return []

    async def is_healthy(self, check: Check, bucket_map: BucketMap) -> bool | None:
        """As the kernel that stands for the box finds it. None if there is nobody to ask."""
        return None
