"""p4chain as `p4chain run` starts it, or one worker alone on frames that a switch has tagged."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.chain import SEED, SWITCH_SERVER, chain_plan, write_chain_file
from bench.checks import Expected, WrongResult, check_counters
from bench.contenders.base import Contender, Counters
from bench.namespaces import Host
from bench.processes import Program, kill_and_wait
from bench.workload import Work
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.client.api import Api
from p4chain.compiler.worker_plan import server_plan
from p4chain.processes.switch_process import LIVE_BUFFERS, SwitchProcess
from p4chain.proto.host_pb2 import Device
from p4chain.proto.workers_pb2 import CoreReport
from p4chain.service.store import Store
from p4chain.workers.client import WorkerClient, calls_over
from p4chain.workers.counters import gather
from p4chain.workers.reports import statistics_record

P4CHAIN = Path(sys.executable).with_name("p4chain")
_ANNOUNCEMENTS = 3  # of each address


class Running(NamedTuple):
    url: str
    pids: list[int]  # the controller's and the data plane's
    data_plane: GrpcEndpoint


def run_p4chain(
    stack: contextlib.ExitStack, chain_file: Path, cores: int = 1, prefix: Sequence[str] = ()
) -> Running:
    state = chain_file.with_name("state")
    with contextlib.closing(Store(state)) as store:
        store.set_notes(seed=SEED)
    options = [f"--listen=unix:{state}/api", f"--state={state}", f"--cores={cores}"]
    stack.callback(_end_data_plane, state / "data-plane")
    command = [*prefix, P4CHAIN, "run", chain_file, *options]
    # On SIGTERM it would first list every session, for its summary.
    controller = stack.enter_context(Program(command, state, ends_by=signal.SIGKILL))
    started = controller.wait_for_text(r"process (\d+).*(unix:\S+)\n")
    socket = (state / "data-plane/switch").resolve()
    return Running(started[2], [controller.pid, int(started[1])], GrpcEndpoint(f"unix:{socket}"))


def _end_data_plane(link: Path) -> None:
    """It outlives its controller."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        kill_and_wait(int((link / "pid").read_text()))
    shutil.rmtree(link.resolve(), ignore_errors=True)


class P4chain(Contender):
    name = "p4chain"
    _statistics: Callable[[], dict[str, Any]]

    @classmethod
    def can_do(cls, work: Work) -> bool:
        return os.geteuid() == 0 or not work.routed

    def start(self) -> None:
        if self.work.tagged:
            self._start_worker()
            return
        chain_file = write_chain_file(self.workload, self.ports, self.folder)
        # A routed port gives the kernel a device with its address and routes.
        prefix = Host(self).prefix if self.work.routed else []
        running = run_p4chain(self, chain_file, self.work.cores, prefix)
        self.pids, self.api = running.pids, Api(running.url, None, None)
        self._workers = WorkerClient(calls_over(self.enter_context(running.data_plane.connect())))
        self._statistics = lambda: self.api.call("GET", "counters")

    def _start_worker(self) -> None:
        """`p4chain worker` would wait for its probes to come back from a switch."""
        buffers = f"--buffers={LIVE_BUFFERS + self.ports.held_frames}"
        process = SwitchProcess("tuned", 1, ["--attached", buffers])
        self.callback(process.close)
        plan = chain_plan(self.workload)
        channel = self.enter_context(GrpcEndpoint(process.address).connect())
        self.pids, self._workers = [process.pid], WorkerClient(calls_over(channel))
        setup = server_plan(plan, [SWITCH_SERVER], 0)
        setup.devices.add(name=self.ports.sources[0], kind=Device.DPDK, mtu=1500)
        self._workers.configure(setup)
        self._workers.start()
        self._statistics = lambda: statistics_record(
            plan.config, gather(plan, None, [self._workers.report(groups=False)])
        )

    def _cores(self) -> list[CoreReport]:
        return list(self._workers.report(groups=False).cores)

    def counters(self) -> Counters:
        cores = self._cores()
        return Counters(sum(c.received for c in cores), sum(sum(c.sent) for c in cores))

    def sessions(self) -> int:
        return sum(core.sessions for core in self._cores())

    def expected(self) -> Expected:
        expected = super().expected()
        return expected._replace(hops=expected.hops - self.work.routed)

    def check(self) -> None:
        check_statistics(self.work, self._statistics())


def check_statistics(work: Work, statistics: dict[str, Any]) -> None:
    """`statistics` is what the API gives as its counters."""
    if dropped := statistics["dropped"]:
        raise WrongResult(f"packets were dropped: {json.dumps(dropped)}")
    sent = sum(statistics["out"].values())
    sessions = min(work.flows, work.session_limit or work.flows)
    check_counters(statistics["in"], sent, statistics["sessions"], sessions)
    # A router also announces its own address and the NAT's, which no counter tells apart.
    most_announced = _ANNOUNCEMENTS * (1 + work.addresses) * work.routed
    announced = min(max(sent - statistics["in"], 0), most_announced)
    forwarded = sent - statistics["answered"] - announced
    counts = [r["packets"] for r in statistics["rules"] if r["function"].startswith("count")]
    if counts != [forwarded] * work.counters:
        raise WrongResult(f"{forwarded:,} packets left, and the counters say {counts}")
    # A stateful firewall counts only the packets that open a session.
    opened = sum(r["packets"] for r in statistics["rules"] if r["function"] == "firewall")
    if opened != (forwarded if work.sheds else work.flows):
        raise WrongResult(f"{opened:,} of {forwarded:,} packets opened a session")
