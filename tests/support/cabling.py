"""A bare switch and several servers, each a real data plane, with this process as the cables."""

import contextlib
import json
from collections import deque

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.compiler.entries import Server, Wiring, entries_of
from p4chain.compiler.worker_plan import server_plan, worker_plan
from p4chain.config.target import describe_target
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.workers import counters
from p4chain.workers.client import WorkerClient, calls_over
from tests.support.box import plan_of

FIRST_SERVER_PORT = 20


class Cabling(contextlib.ExitStack):
    def __init__(self, plan, switch, servers):
        super().__init__()
        self._plan = plan
        wired = [Server(FIRST_SERVER_PORT + n, process.cores) for n, process in enumerate(servers)]
        self._ids = [port.switch_id for port in plan.config.topology.ports]
        self._ids += [server.switch_port for server in wired]
        self._control = SwitchClient(GrpcEndpoint(switch.address), describe_target().build)
        self.callback(self._control.close)
        self._control.insert(entries_of(plan, Wiring(wired)))
        self._switch, *self._servers = (
            WorkerClient(calls_over(self.enter_context(GrpcEndpoint(p.address).connect())))
            for p in (switch, *servers)
        )
        wires = {"version": 1, "ports": {f"p{n}": {"id": n} for n in self._ids}, "chains": []}
        self._switch.configure(worker_plan(plan_of(json.dumps(wires)), switch.cores))
        for number, server in enumerate(self._servers):
            server.configure(server_plan(plan, wired, number))
        self.relayed = 0

    def leaving(self, frame):
        """The ports and frames that one frame leads to."""
        customers, left, pending = len(self._ids) - len(self._servers), [], deque([frame])
        for server in self._servers:
            server.replay([Frame(frame.time, 0, b"")], record=False)  # keeps its clock
        while pending:
            for event in self._switch.replay([pending.popleft()], record=True)[1]:
                if event.kind == Kind.SENT and event.port < customers:
                    left.append((event.port, event.data))
                elif event.kind == Kind.SENT:
                    server = self._servers[event.port - customers]
                    for answer in server.replay([Frame(frame.time, 0, event.data)], record=True)[1]:
                        self.relayed += answer.kind == Kind.RELAYED
                        if answer.kind in (Kind.SENT, Kind.MADE, Kind.RELAYED):
                            pending.append(Frame(frame.time, event.port, answer.data))
        return left

    def statistics(self):
        for server in self._servers:
            server.finish()
        reports = [server.report(groups=True) for server in self._servers]
        return counters.gather(self._plan, self._control, reports)
