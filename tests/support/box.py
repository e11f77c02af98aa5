"""Runs traffic through the DPDK data plane and the model at once, and insists that they agree."""

import contextlib
import textwrap
from dataclasses import replace
from pathlib import Path

from scapy.layers.l2 import Ether

from p4chain.compiler.plan import compile_plan
from p4chain.compiler.proof import prove
from p4chain.config.loader import parse_config
from p4chain.config.target import describe_target
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.replay.deployed import DeploymentTarget
from p4chain.replay.targets import ModelTarget

START = 1_700_000_000 * 10**9

WIRE = "ports: {lan: {}, wan: {}}"
ROUTED = """ports:
  lan: {address: [10.0.0.1/24, "2001:db8:1::1/64"], routes: {10.0.0.0/8: 10.0.0.254}}
  dmz: {address: 192.168.1.1/24}
  wan: {address: [203.0.113.1/24, "2001:db8::1/64"], gateway: [203.0.113.254, "fe80::1"]}"""


def wire(*functions, extra=""):
    return chain_file(WIRE, "from: lan\n    to: wan", functions, extra)


def routed(*functions, extra="", ports=ROUTED):
    return chain_file(ports, "from: [lan, dmz, wan]", functions, extra)


def chain_file(ports, ends, functions, extra):
    items = "".join(f"\n      - {function}" for function in functions)
    return f"version: 1\n{ports}\nchains:\n  - {ends}\n    functions:{items}\n{extra}"


def config_of(text):
    return parse_config(textwrap.dedent(text), Path("chains.yaml"))


def plan_of(text, **options):
    plan = compile_plan(config_of(text), **options)
    prove(plan)
    return plan


@contextlib.contextmanager
def dpdk_target(process, plan, record=True, build=None):
    target = replace(describe_target(), build=build) if build else describe_target()
    try:
        with DeploymentTarget.on_dpdk(process, plan, target, record=record) as replay:
            yield replay
    finally:
        assert process.is_running, process.last_words()


def cached_packets(worker):
    """How many flow entries have finished."""
    return sum(sum(core.cached) for core in worker.report(groups=False).cores)


def outcome(target, frames):
    return target.process(frames) + target.finish(), target.statistics()


def _brief(event):
    return event._replace(data=event.data[:80].hex())


def assert_same(actual, expected, frames):
    """Names the first frame that went another way, which a diff of two long lists would bury."""
    for got, wanted in zip(actual[0], expected[0], strict=False):
        cause = frames[min(got.cause, wanted.cause)]
        assert got == wanted, f"{_brief(got)} is not {_brief(wanted)}, for {cause.data.hex()}"
    assert len(actual[0]) == len(expected[0])
    assert vars(actual[1]) == vars(expected[1])


class Result:
    def __init__(self, events, names):
        self.sent = [
            (names[e.port], Ether(e.data)) for e in events if e.kind in (Kind.SENT, Kind.MADE)
        ]
        self.dropped = [event.reason for event in events if event.kind == Kind.DROPPED]
        self.alerts = [event for event in events if event.kind == Kind.ALERT]

    def by(self, port):
        """The one packet that left, which must have left by `port`."""
        assert [name for name, _ in self.sent] == [port], self.dropped
        return self.sent[0][1]

    @property
    def fate(self):
        """The drop reason, or else the port."""
        (fate,) = self.dropped or [name for name, _ in self.sent]
        return fate


class Box(contextlib.ExitStack):
    def __init__(self, text, process, **options):
        super().__init__()
        self.plan = plan_of(text, **options)
        self._model = ModelTarget(self.plan)
        self._dpdk = self.enter_context(dpdk_target(process, self.plan))
        self.now = START

    def wait(self, seconds):
        self.now += round(seconds * 10**9)

    def send(self, port, *packets, seconds_apart=0):
        """Packets that are a second apart never share a burst."""
        topology, frames = self.plan.config.topology, []
        for packet in packets:
            self.wait(seconds_apart)
            frames.append(Frame(self.now, topology.ids[port], bytes(packet)))
        events = self._dpdk.process(frames)
        assert events == self._model.process(frames)
        return Result(events, [port.name for port in topology.ports])

    @property
    def statistics(self):
        statistics = self._dpdk.statistics()
        assert vars(statistics) == vars(self._model.statistics())
        return statistics

    @property
    def cached(self):
        return cached_packets(self._dpdk.worker)

    def groups(self, level):
        return {
            group: tuple(tally)
            for (_, name, group), tally in self.statistics.groups.items()
            if name == level
        }
