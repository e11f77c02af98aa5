"""The real controller over a switch and servers that replay, with this process as the cables."""

import contextlib
import itertools
import json
import threading
from collections import deque
from dataclasses import replace

import pytest

from p4chain import __version__
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Unreachable
from p4chain.base.layout import P4_SOURCE
from p4chain.cluster.workers import Worker, Workers
from p4chain.compiler.bucket_map import CoreId
from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.target import describe_target
from p4chain.deploy.deployment import Deployment, Switch
from p4chain.deploy.reconciler import Reconciler
from p4chain.pipeline.compiled import build_in
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.proto.workers_pb2 import Advert
from p4chain.workers.client import WorkerClient, calls_over
from p4chain.workers.reports import alert_record
from tests.support.box import START, Result, plan_of
from tests.support.random_chains import chain_file

LEAVING = (Kind.SENT, Kind.MADE, Kind.RELAYED)
FIRST_SERVER_PORT = 20
# As `p4chain switch` is to a controller. A plan without next hops runs on a build that has none.
BARE_SWITCH = replace(describe_target("bmv2"), build=build_in(P4_SOURCE, "switch"))


def seed_without_limits(number):
    """Of a random chain. Each server allows a limit's rate by itself."""
    found = (seed for seed in itertools.count() if "rate" not in chain_file(seed))
    return next(itertools.islice(found, number, None))


def sent_by(model, frames):
    events = model.process(frames)
    return [(e.port, e.data) for e in events if e.kind in (Kind.SENT, Kind.MADE)]


class Machine:
    """A server, whose connection to the controller and whose cable a test can cut."""

    def __init__(self, fleet, port, process):
        channel = fleet.enter_context(GrpcEndpoint(process.address).connect())
        self.port, self.connection, self.has_link = port, object(), True
        self.direct = WorkerClient(call := calls_over(channel))
        self.direct.stop()  # forgets the test before

        def call_if_connected(method, request):
            fleet.before_step(method)
            if self.connection is None:
                raise Unreachable("it has gone")
            answer = call(method, request)
            if method == "ExchangeFlows":
                fleet.carry_orders()
            return answer

        advert = Advert(
            version=__version__,
            name=f"server{port}",
            switch_port=port,
            cores=process.cores,
            queues=1,
            dispatch=["software"],
            instance=str(port),
        )
        self.worker = Worker(
            WorkerClient(call_if_connected), lambda: advert, lambda: self.connection
        )


class Fleet(contextlib.ExitStack):
    def __init__(self, plan, switch, servers, target=BARE_SWITCH):
        super().__init__()
        self.now, self.events, self.told = START, [], []
        self.at_each_step = lambda method: None
        self.is_lost = lambda event: False  # of what a server sends
        self._left_meanwhile = []
        self._turn = threading.RLock()  # the controller calls the servers from several threads
        self.machines = [Machine(self, FIRST_SERVER_PORT + n, p) for n, p in enumerate(servers)]
        self._customers = len(ports := plan.config.topology.ports)
        ids = [*(port.switch_id for port in ports), *(machine.port for machine in self.machines)]
        self._switch = WorkerClient(
            calls_over(self.enter_context(GrpcEndpoint(switch.address).connect()))
        )
        wiring = Wiring([Server(machine.port, 1) for machine in self.machines])
        workers = Workers(wiring, [machine.worker for machine in self.machines])
        (bare := Switch(GrpcEndpoint(switch.address))).is_atomic = True
        self._deployment = Deployment(
            target if plan.has_next_hops else describe_target(), bare, workers
        )
        self.take_control(plan)
        wires = {"version": 1, "ports": {f"p{n}": {"id": n} for n in ids}, "chains": []}
        self._switch.configure(worker_plan(plan_of(json.dumps(wires)), switch.cores))
        for process in servers:
            self.callback(lambda p=process: p.is_running or pytest.fail(p.last_words()))

    def take_control(self, plan):
        """As a new controller."""
        self.reconciler = Reconciler(self._deployment, plan, lambda _, text: self.told.append(text))
        self.callback(self.reconciler.disconnect)
        self.reconciler.connect()
        self.migrator = self.reconciler.migrator

    def before_step(self, method):
        with self._turn:
            self.at_each_step(method)

    def carry_orders(self):
        with self._turn:
            self._left_meanwhile = self.process()

    def process(self, frames=()):
        """Gives what leaves by the customers' ports, with what the servers had held or timed."""
        self.now = max([self.now, *(frame.time for frame in frames)])
        left, self._left_meanwhile, pending = self._left_meanwhile, [], deque()

        def serve(place, data):
            frame, machine = Frame(self.now, 0, data), self.machines[place]
            for event in machine.direct.replay([frame], record=True)[1] if machine.has_link else ():
                self.events.append(event)
                if event.kind in LEAVING and not self.is_lost(event):
                    pending.append(Frame(self.now, self._customers + place, event.data))

        for place in range(len(self.machines)):
            serve(place, b"")  # keeps its clock
        pending += frames
        while pending:
            for event in self._switch.replay([pending.popleft()], record=True)[1]:
                if event.kind == Kind.SENT and event.port < self._customers:
                    left.append(event)
                elif event.kind == Kind.SENT:
                    serve(event.port - self._customers, event.data)
        return left

    def send(self, port, *packets):
        topology = self.reconciler.plan.config.topology
        frames = [Frame(self.now, topology.ids[port], bytes(packet)) for packet in packets]
        return Result(self.process(frames), [port.name for port in topology.ports])

    def shuffle(self, chance, share=0.5):
        cores, buckets = self.migrator.cores(), range(len(self.migrator.owners))
        self.move({b: chance.choice(cores) for b in buckets if chance.random() < share})

    def move(self, moves):
        self.migrator.move(
            {b: core_id for b, core_id in moves.items() if core_id != self.migrator.owners[b]}
        )

    def gather_on(self, place, core=0):
        core_id = CoreId(self.machines[place].port, core)
        self.move(dict.fromkeys(range(len(self.migrator.owners)), core_id))

    def fail(self, place, *, keeps_cable=False):
        self.machines[place].connection, self.machines[place].has_link = None, keeps_cable
        self.reconciler.tend()
        self.migrator.mend()

    def bring_back(self, place):
        self.machines[place].connection, self.machines[place].has_link = object(), True
        self.reconciler.tend()

    def heartbeats(self, name):
        return [getattr(machine.direct.heartbeat(), name) for machine in self.machines]

    def statistics(self):
        for machine in self.machines:
            machine.direct.finish()
        return self.reconciler.statistics()


class FleetPlane:
    """What `tcp_ends.Connection` needs of a `Plane`."""

    def __init__(self, fleet, before_sending=lambda: None):
        self.fleet, self.before_sending = fleet, before_sending
        self._config = fleet.reconciler.plan.config
        self.ports = [self._config.topology.ids[name] for name in ("lan", "wan")]

    def send(self, side, *frames):
        self.before_sending()
        left = self.fleet.process(
            [Frame(self.fleet.now, self.ports[side], bytes(f)) for f in frames]
        )
        return [(self.ports.index(event.port), event.data) for event in left]

    def wait(self, seconds):
        self.fleet.now += round(seconds * 10**9)
        return self.send(0)

    @property
    def dropped(self):
        return [event.reason for event in self.fleet.events if event.kind == Kind.DROPPED]

    @property
    def sids(self):
        alerts = (event for event in self.fleet.events if event.kind == Kind.ALERT)
        return [alert_record(self._config, e, 0)["alert"]["signature_id"] for e in alerts]
