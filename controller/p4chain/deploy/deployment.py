"""Where a plan runs: a switch, and the workers behind it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.cluster.workers import Workers
from p4chain.compiler.plan import Plan
from p4chain.config.target import Target
from p4chain.processes.detached import Detached
from p4chain.proto.host_pb2 import Host


class Stopped(Failure):
    """The deployment's process has ended, and the deployment must be made anew."""


class Hung(Stopped):
    """The watchdog has killed it."""


class Switch:
    """One half of a deployment: a P4Runtime switch, or several that hold the same entries.

    As it stands here, it runs already and has no live ports.
    """

    device_id = 1
    has_local_ports = False  # whether they are on this machine
    is_atomic = False  # see Tables
    process: Detached | None = None  # if it is ours, on this machine
    # Gives a number above all that any controller of this switch has had.
    next_term: Callable[[], int] = staticmethod(time.time_ns)

    def __init__(self, *endpoints: GrpcEndpoint) -> None:
        self._endpoints = endpoints

    @property
    def endpoints(self) -> Sequence[GrpcEndpoint]:
        return self._endpoints

    def details(self, workers: Workers) -> str:
        addresses = ", ".join(endpoint.address for endpoint in self.endpoints)
        return f"the switch{'es' * (len(self.endpoints) > 1)} at {addresses} and {workers.details}"

    def host_of(self, plan: Plan) -> Host | None:
        """How the ports share their machine with its kernel, if they are live."""
        return None

    def close(self) -> None:
        """Stops the process that is its own."""


@dataclass(frozen=True)
class Deployment:
    target: Target
    switch: Switch
    workers: Workers

    @property
    def details(self) -> str:
        return self.switch.details(self.workers)

    def missing(self) -> str:
        """What it still waits for, or ""."""
        if process := self.switch.process:
            process.await_ready()
        return self.workers.missing()

    def require_answer(self) -> None:
        if (process := self.switch.process) and process.is_silent():
            raise Unreachable("the data plane does not answer")

    def check(self) -> None:
        """Raises `Stopped` if its process has ended."""
        process = self.switch.process
        if process and process.has_hung:
            raise Hung(f"the data plane hung, and was killed\n{process.last_words()}".strip())
        if process and not process.is_running:
            raise Stopped(f"the data plane has stopped\n{process.last_words()}".strip())

    def close(self) -> None:
        self.workers.close()
        self.switch.close()
