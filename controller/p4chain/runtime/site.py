"""Where a plan runs: one switch, and the servers with the cores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from p4chain.compiler.entries import Wiring
from p4chain.compiler.plan import Plan
from p4chain.config.ports import Topology
from p4chain.config.target import Target
from p4chain.errors import Failure
from p4chain.functions.base import Json
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.runtime.health import Check
from p4chain.runtime.kernel import StandIn
from p4chain.runtime.records import Advert
from p4chain.runtime.worker_client import WorkerClient


class Stopped(Failure):
    """A process of the site has ended, and the site must be made anew."""


@dataclass(eq=False)
class Member:
    """One server, through all its restarts."""

    client: WorkerClient
    advert: Callable[[], Advert]
    # Another object each time that it connects, and None while it is away.
    connection: Callable[[], object]
    label: str
    programmed: object = None  # the connection on which it was last brought up to date
    last_report: dict[str, Any] | None = None

    @property
    def is_ready(self) -> bool:
        return self.programmed is not None and self.programmed is self.connection()


class Site(ABC):
    target: Target
    device_id = 1
    is_atomic = False  # see Tables
    # These two are known once nothing is missing.
    members: list[Member]
    wiring: Wiring

    @property
    @abstractmethod
    def endpoint(self) -> GrpcEndpoint: ...

    @property
    @abstractmethod
    def details(self) -> str: ...

    @abstractmethod
    def missing(self) -> str:
        """What it still waits for, or ""."""

    @abstractmethod
    def describe(self, plan: Plan, number: int) -> Json:
        """The plan for that member."""

    @abstractmethod
    def fixtures(self) -> Json:
        """What a member needs beside the plan to start afresh."""

    @abstractmethod
    def stand_ins(self, topology: Topology, number: int) -> list[StandIn]: ...

    @abstractmethod
    async def is_healthy(self, check: Check) -> bool | None:
        """None if there is nobody to ask."""

    def test_links(self, plan: Plan) -> None:  # noqa: B027
        """Raises a failure unless frames get from the switch to every member and back."""

    def check(self) -> None:  # noqa: B027
        """Raises `Stopped` if a process of its own has ended."""

    @abstractmethod
    def close(self) -> None:
        """Stops the processes that are its own."""
