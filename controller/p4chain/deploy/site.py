"""Where a plan runs: the switches, and the servers with the cores."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.compiler.bucket_map import BucketMap
from p4chain.compiler.entries import Wiring
from p4chain.compiler.plan import Plan
from p4chain.config.target import Target
from p4chain.deploy.detached import Detached
from p4chain.deploy.health import Check
from p4chain.functions.base import Json
from p4chain.workers.client import WorkerClient
from p4chain.workers.records import Advert

# How long the others may take to register, once the first worker has.
GRACE_FOR_WORKERS_SECONDS = 2


class Stopped(Failure):
    """A process of the site has ended, and the site must be made anew."""


class Hung(Stopped):
    """The watchdog has killed it."""


@dataclass(eq=False)
class Member:
    """One server, through all its restarts."""

    client: WorkerClient
    advert: Callable[[], Advert]
    # Another object each time that it connects, and None while it is away.
    connection: Callable[[], object]
    own_label: str = ""
    is_silent: Callable[[], bool] = lambda: False
    programmed: object = None  # the connection on which it was last brought up to date
    ready_since: float = 0
    last_report: dict[str, Any] | None = None
    heartbeat: dict[str, Any] | None = None  # the latest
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


class Site(ABC):
    target: Target
    device_id = 1
    has_own_ports = False  # whether they are on this machine
    is_atomic = False  # see Tables
    timeout: float = 0  # see OwnSwitch
    # Gives a number above all that any controller of this site has had.
    next_term: Callable[[], int] = staticmethod(time.time_ns)
    members: list[Member]  # those that have ever come, once nothing is missing
    wiring: Wiring
    process: Detached | None = None  # its own, on this machine

    @property
    @abstractmethod
    def endpoint(self) -> GrpcEndpoint: ...

    @property
    def endpoints(self) -> Sequence[GrpcEndpoint]:
        """Of all switches."""
        return [self.endpoint]

    @property
    @abstractmethod
    def details(self) -> str: ...

    @abstractmethod
    def missing(self) -> str:
        """What it still waits for, or ""."""

    @abstractmethod
    def describe(self, plan: Plan) -> Json:
        """The part of the plan that all members get."""

    @property
    def has_any_worker(self) -> bool:
        return True

    def host_of(self, plan: Plan) -> Json | None:
        """The `host_plan`, for members that run live."""
        return None

    def place_of(self, member: Member) -> Json:
        """The part that only this one gets."""
        return {}

    def distances(self) -> dict[int, int]:
        """How far from the switch each server is, if they differ."""
        return {}

    def troubles(self) -> list[str]:
        """Beyond switches and members that are away."""
        return []

    def admit(self, servers: Collection[int]) -> None:  # noqa: B027
        """Shuts out the others, if the switch cannot tell them apart."""

    def welcome(self) -> None:  # noqa: B027
        """Makes members of those that have come."""

    @abstractmethod
    def fixtures(self) -> Json:
        """What a member needs beside the plan to start afresh."""

    @abstractmethod
    async def is_healthy(self, check: Check, bucket_map: BucketMap) -> bool | None:
        """None if there is nobody to ask."""

    def test_links(self) -> None:  # noqa: B027
        """Raises a failure unless frames get from the switch to every member and back."""

    def link_fault(self, member: Member, *, hears_short_frames: bool) -> Failure:
        return Failure(f"frames do not get through to {member.label}")

    @property
    def has_silent_switch(self) -> bool:
        """Whether one that is a process by itself, without cores, has stopped answering."""
        return self.process is not None and self.process.is_silent(with_cores=False)

    def require_answer(self) -> None:
        if self.process and self.process.is_silent():
            raise Unreachable("the data plane does not answer")

    def check(self) -> None:
        """Raises `Stopped` if its process has ended."""
        if self.process and self.process.has_hung:
            raise Hung(f"the data plane hung, and was killed\n{self.process.last_words()}".strip())
        if self.process and not self.process.is_running:
            raise Stopped(f"the data plane has stopped\n{self.process.last_words()}".strip())

    @abstractmethod
    def close(self) -> None:
        """Stops the processes that are its own."""
