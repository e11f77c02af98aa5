"""A plan, frames for it, and what the model makes of them."""

import contextlib
import functools

import pytest

from bench.flows import draw_flows
from bench.frames import build
from bench.rule_sets import generate
from p4chain.captures.reader import Capture
from p4chain.model.packet import Dropped, parse_frame
from p4chain.pipeline.traffic import Frame
from p4chain.replay.player import Input, Player
from p4chain.replay.targets import ModelTarget
from tests.support.box import START, outcome, plan_of, routed, wire
from tests.support.random_chains import Traffic, chain_file
from tests.support.shared import real_captures

FRAMES = 600
NAT = "nat: {address: [203.0.113.1-203.0.113.4, '2001:db8::1']}"
CHAINS = {
    "stateless": wire(
        "firewall: {stateful: false, default: allow, rules: [deny udp port 53, reject icmp6, log deny vlan 10]}"
    ),
    "wire nat": wire(
        "firewall: {rules: [deny port 22, allow ip or ip6]}", NAT, "count: {per: [session, pair]}"
    ),
    "routed": routed(
        "balance: {service: 'tcp 192.150.187.43:80', backends: ['198.51.100.1:8080', '198.51.100.2']}",
        "limit: {rate: 200pps, per: source}",
        "firewall: {rules: [allow from lan]}",
        NAT,
    ),
}


@functools.cache
def two_way_scenario(chain, **options):
    """All the captures, one after another, with their answers addressed as the chain needs."""
    plan = plan_of(CHAINS[chain], **options)
    model, frames, events = ModelTarget(plan), [], []

    class Recording:
        finish = list

        def process(self, batch):
            for frame in batch:
                frames.append(frame._replace(time=frame.time + shift))
            events.extend(fresh := model.process(frames[len(frames) - len(batch) :]))
            return [event._replace(cause=event.cause - before) for event in fresh]

    for path in real_captures():
        capture, before = Capture(path), len(frames)
        shift = (frames[-1].time if frames else START) + 10**9 - next(iter(capture))[0]
        Player(Recording(), None).play([Input(capture, 0, plan.config.topology.ids["wan"])])
    return plan, frames, (events + model.finish(), model.statistics())


def rules_and_frames(name, count):
    """One of the benchmarks' rule sets, and the first frames of flows that it allows or denies."""
    flows = draw_flows(rules := generate(name), count, with_denied=True)
    return rules, [Frame(START + 1000 * n, 0, build(own, bytes(18))) for n, own in enumerate(flows)]


def scenario(seed, text="", **options):
    plan = plan_of(text or chain_file(seed), seed=seed * 0x9E3779B97F4A7C15 % 2**64, **options)
    model = ModelTarget(plan)
    traffic = Traffic(seed, model)
    traffic.run(FRAMES)
    return plan, traffic.frames, (traffic.events, model.statistics())


def scenario_behind_a_switch(seed, **options):
    plan, frames, _ = scenario(seed, budget=600, has_port_layer=False, **options)
    return over_cables(plan, frames)


def over_cables(plan, frames):
    """No cable carries an empty frame, and there the parser sees a port's own VLAN tag."""
    ports = plan.config.topology.ports
    frames = [f for f in frames if (_parses(f.data) if ports[f.port].options.vlan else f.data)]
    return plan, frames, outcome(ModelTarget(plan), frames)


def _parses(frame):
    with contextlib.suppress(Dropped):
        return bool(parse_frame(frame))
    return False


def seeds(quick, long, also=()):
    return [
        seed if seed < quick or seed in also else pytest.param(seed, marks=pytest.mark.long)
        for seed in range(long)
    ]
