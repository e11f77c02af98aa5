"""A plan installed on the DPDK switch, whose cores run both the pipeline and the workers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from p4chain import pipeline
from p4chain.addresses import Endpoint
from p4chain.compiler.entries import Wiring, entries_of
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.functions.balance import HealthOptions
from p4chain.functions.base import Json
from p4chain.layout import P4_SOURCE
from p4chain.runtime import counters, health
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.runtime.switch_client import SwitchClient
from p4chain.runtime.switch_process import SwitchProcess
from p4chain.runtime.worker_client import WorkerClient, calls_over
from p4chain.traffic import Event, Statistics


class LiveDeployment(Protocol):
    def statistics(self, *, groups: bool = True) -> Statistics: ...

    def alerts(self) -> Iterable[Event]: ...

    def update_function(self, function: int, options: Json) -> None: ...

    async def is_healthy(self, backend: Endpoint, options: HealthOptions) -> bool | None:
        """None if there is nobody to ask."""

    def tend(self) -> Iterable[str]:
        """Mends what it can, and gives the news."""


class Deployment:
    def __init__(
        self, process: SwitchProcess, plan: Plan, build: pipeline.Build | None = None
    ) -> None:
        self.plan = plan
        self._cores = process.cores
        endpoint = GrpcEndpoint(process.address)
        with contextlib.ExitStack() as stack:
            self._switch = SwitchClient(endpoint, build or pipeline.build_in(P4_SOURCE, "dpdk"))
            stack.callback(self._switch.close)
            self.workers = WorkerClient(calls_over(stack.enter_context(endpoint.connect())))
            self.close = stack.pop_all().close

    def install(self, *, show_drops: bool = False, devices: Sequence[Json] | None = None) -> None:
        """Without devices, the data plane waits for a replay."""
        self._switch.insert(entries_of(self.plan, Wiring.local(self._cores, show_drops=show_drops)))
        plan = worker_plan(self.plan, self._cores)
        self.workers.configure(plan if devices is None else plan | {"devices": devices})

    def statistics(self, *, groups: bool = True) -> Statistics:
        return counters.gather(self.plan, self._switch, [self.workers.report(groups=groups)])

    def alerts(self) -> Iterator[Event]:
        return self.workers.alerts()

    def update_function(self, function: int, options: Json) -> None:
        self.workers.update_function(function, options)

    async def is_healthy(self, backend: Endpoint, options: HealthOptions) -> bool:
        return await health.is_healthy(health.Check.of(backend, options))

    def tend(self) -> list[str]:
        return []
