"""Switches that finish flows by themselves: under the real controller, and in replays."""

import contextlib
from dataclasses import replace

from scapy.layers.inet import TCP

from p4chain.base.flow_places import FlowPlace
from p4chain.compiler.fit import proved_plan
from p4chain.config.target import LEAST_FLOW_PACKETS, describe_target
from p4chain.deploy.desired_state import DesiredState
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import Frame
from p4chain.replay.deployed import DeploymentTarget
from p4chain.replay.targets import ModelTarget
from p4chain.workers.reports import cache_record
from p4chain_bmv2.process import Bmv2Process
from p4chain_fpga.simulation.switch import SimulatedSwitch
from tests.support.box import config_of
from tests.support.fleet import BARE_SWITCH, Fleet, sent_by
from tests.support.fpga import model
from tests.support.packets import ends, tcp, udp
from tests.support.shared import needs_bmv2

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"


def finished_in_the_switch(*workers):
    """Of the packets that these have had the counts of."""
    return cache_record(own.report(groups=False) for own in workers)["cached"][FlowPlace.SWITCH]


@contextlib.contextmanager
def replay_on(name, workers, plan):
    """A flow gets its entry as early as it can."""
    target = replace(describe_target(name), least_flow_packets=1)
    if name == "bmv2":
        needs_bmv2()
    with (
        Bmv2Process()
        if name == "bmv2"
        else SimulatedSwitch(model("chain"), target.hardware) as own,
        DeploymentTarget.behind(own, workers, plan, target) as replay,
    ):
        yield replay


class Site(Fleet):
    """It holds all that leaves, and in the end all counters, to the model's."""

    def __init__(self, plan, switch, servers, target):
        self._target = target
        self.model, self.worker_port = ModelTarget(plan), len(plan.config.topology.ports)
        super().__init__(plan, switch, servers, target)
        self.tend()

    def tend(self):
        self.reconciler.settle()
        self.reconciler.tend()

    def send(self, port, *packets):
        result = super().send(port, *packets)
        if self.model:
            ports = self.reconciler.plan.config.topology.ids
            frames = [Frame(self.now, ports[port], bytes(packet)) for packet in packets]
            sent = [(ports[name], bytes(packet)) for name, packet in result.sent]
            assert sent == sent_by(self.model, frames)
        return result

    def change(self, text):
        """The model knows no changes."""
        reconciler, self.model = self.reconciler, None
        plan = proved_plan(config_of(text), self._target)
        reconciler.change(DesiredState(plan, reconciler.deployment, reconciler.encoder), {})

    def restart_switch(self):
        """Loading the pipeline anew empties its tables, counters and registers."""
        self.reconciler.disconnect()
        (endpoint,) = self.reconciler.deployment.switch.endpoints
        SwitchClient(endpoint, self._target.build).close()
        assert self.reconciler.connect() > 0 == self.flow_entries

    @contextlib.contextmanager
    def slow_workers(self):
        """What the only worker sends gets to the switch at the end. Gives a list of all that leaves."""
        left, delayed, self.model = [], [], None
        self.is_lost = lambda event: not delayed.append(event.data)
        yield left
        self.is_lost = lambda event: False
        frames = [Frame(self.now, self.worker_port, own) for own in delayed]
        left += (event.data for event in self.process(frames))

    def wait(self, seconds):
        for _ in range(seconds):
            self.reconciler.statistics()
            self.now += 10**9
            self.process()

    def reaching_workers(self, act):
        def so_far():
            return sum(
                core.to_cores
                for machine in self.machines
                for core in machine.direct.report(groups=False).cores
            )

        before = so_far()
        act()
        return so_far() - before

    @property
    def flow_entries(self):
        return len(self.reconciler.switch.read_entries(lambda table: table == "flows"))

    def assert_counts_as_the_model(self):
        self.model.process([Frame(self.now, 0, b"")])
        ours, models = self.statistics(), self.model.statistics()
        for name in ("sent", "entered", "cases", "groups", "sessions"):
            assert getattr(ours, name) == getattr(models, name), name
        assert ours.received == models.received - models.dropped["truncated"]


@contextlib.contextmanager
def sites_of(switches):
    def make(text, servers=1, **changes):
        processes = [switches(cores=2 + number) for number in range(servers)]
        target = replace(BARE_SWITCH, **changes)
        plan = proved_plan(config_of(text), target) if isinstance(text, str) else text
        return stack.enter_context(Site(plan, switches(cores=1), processes, target))

    with contextlib.ExitStack() as stack:
        yield make


class Talk:
    """A TCP connection, or datagrams both ways."""

    def __init__(self, site, protocol="tcp", client=CLIENT, server=SERVER):
        self.site, self.is_tcp, self.seq, self.rounds = site, protocol == "tcp", [1000, 5000], 0
        self.ends = [(client, server), None]
        left = site.send("lan", self.packet(0, "S", b"")).by("wan")
        self.ends[1] = ends(left)[::-1]
        self.seq[0] += 1
        site.send("wan", self.packet(1, "SA", b"")).by("lan")
        self.seq[1] += 1

    def packet(self, side, flags="A", body=bytes(1000), ahead=0):
        if not self.is_tcp:
            return udp(*self.ends[side], body)
        packet = tcp(*self.ends[side], flags)
        packet[TCP].seq, packet[TCP].ack = self.seq[side] + ahead, self.seq[1 - side]
        return packet / body

    def go_on(self, rounds=20):
        """Twenty rounds go far beyond the window that a worker has last seen."""
        for _ in range(rounds):
            for side, (port, other) in enumerate([("lan", "wan"), ("wan", "lan")]):
                self.site.send(port, self.packet(side)).by(other)
                self.seq[side] += 1000
        self.rounds += rounds

    def into_the_switch(self):
        self.go_on(LEAST_FLOW_PACKETS)
        self.site.tend()
        assert self.site.reaching_workers(self.go_on) == 0
        return self
