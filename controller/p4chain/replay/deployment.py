"""A plan installed on the DPDK switch for a replay."""

from __future__ import annotations

import contextlib

from p4chain.base.collector import without_collections
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import P4_SOURCE
from p4chain.compiler.entries import Wiring, entries_of
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.deploy.switch_process import SwitchProcess
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.traffic import Statistics
from p4chain.workers import counters
from p4chain.workers.client import WorkerClient, calls_over


class Deployment:
    def __init__(
        self, process: SwitchProcess, plan: Plan, build: pipeline.Build | None = None
    ) -> None:
        self.plan = plan
        self._cores = process.cores
        endpoint = GrpcEndpoint(process.address)
        with contextlib.ExitStack() as stack:
            build = build or pipeline.build_in(P4_SOURCE, "dpdk")
            self._switch = SwitchClient(endpoint, build, takes_large_writes=True)
            stack.callback(self._switch.close)
            self.workers = WorkerClient(calls_over(stack.enter_context(endpoint.connect())))
            self.close = stack.pop_all().close

    @without_collections()
    def install(self, *, show_drops: bool = False) -> None:
        wiring = Wiring.local(self._cores, show_drops=show_drops)
        self._switch.insert(entries_of(self.plan, wiring))
        self.workers.configure(worker_plan(self.plan, self._cores))

    def statistics(self) -> Statistics:
        return counters.gather(self.plan, self._switch, [self.workers.report(groups=True)])
