"""The random chains and the comparison with Linux, with the kernel running the flow entries."""

import itertools
import json

import pytest
import yaml
from scapy.layers.inet import ICMP, IP
from scapy.layers.l2 import Dot1Q, Ether

from p4chain.model.box import Model
from p4chain.model.packet import Dropped, parse_frame
from p4chain.pipeline.traffic import Event, Frame, Kind
from p4chain.replay.targets import ModelTarget
from tests.support import random_chains
from tests.support.box import START, plan_of
from tests.support.linux.boxes import Linux
from tests.support.linux.comparison import compare
from tests.support.linux.datagrams import TCP, UDP, Datagram
from tests.support.linux.known import excuse
from tests.support.linux.setups import SETUPS
from tests.support.live_clock import LiveClock
from tests.support.live_wires import HOOKS, SEED, LiveWires, counted, in_kernel
from tests.support.namespaces import Network, eventually
from tests.support.packets import SENDER_MAC
from tests.support.wires import mac_of

long = pytest.mark.long
PORTS = random_chains.PORTS
MARKER_SOURCE = "192.0.2.99"
FRAMES = 300
SCENARIOS = 125  # others for each setup and hook
REPEATS = 5  # after which a direction has its entry. One more by itself opens the gate.
MUTE = "table inet mute { chain in { type filter hook input priority 0; iif != lo drop; }; }"


def start(network, hook, document, **sessions):
    """A box whose host answers nothing, with two more chains for the markers."""
    wires, markers = LiveWires(network, PORTS, hook), []
    wires.box.run(f"nft '{MUTE}'")
    document = json.loads(json.dumps(document))
    document["sessions"] |= sessions
    for place, (name, port) in enumerate(document["ports"].items()):
        port |= {"device": name, "driver": wires.driver}
        link = Ether(src=SENDER_MAC, dst=mac_of(place))
        link = link / Dot1Q(vlan=port["vlan"]) if "vlan" in port else link
        to, address = ("dmz", "192.168.1.9") if name == "lan" else ("lan", "10.0.0.9")
        markers.append(link / IP(src=MARKER_SOURCE, dst=address) / ICMP())
        chain = {"from": name, "to": to, "match": f"src host {MARKER_SOURCE}"}
        document["chains"].insert(0, chain | {"functions": [{"count": {}}]})
    wires.start(json.dumps(document), markers)
    return wires


def exchange(wires, frames):
    for place, frame in frames:
        wires.put(place, frame)
    return wires.settle({place for place, _ in frames})


def is_repeatable(frame):
    try:
        return parse_frame(frame).key["protocol"] in (TCP, UDP)
    except Dropped:
        return False


def counts_but_for_markers(wires):
    """Their chains come first, with one rule each."""
    counts = counted(wires)
    for key in ("fragment_timeout", *itertools.product(range(len(PORTS)), ("packets", "bytes"))):
        del counts[key]
    return counts


class Twins:
    """Two boxes that get the same frames, most of them often enough for an entry."""

    finish = list

    def __init__(self, *boxes):
        self._boxes = boxes

    def process(self, frames):
        ((_, place, data),) = frames
        if not 14 <= len(data) <= 1514:
            return []
        frame = place, bytes.fromhex(mac_of(place).replace(":", "")) + data[6:]
        for count in (1, REPEATS, 1, 1) if is_repeatable(data) else (1,):
            cached, plain = (sorted(exchange(own, [frame] * count)) for own in self._boxes)
            assert cached == plain, frame
        return [Event(0, Kind.SENT, *own) for own in cached]


def cacheable_chains(first_seed):
    """Most random chains pass little, or must see all that they pass."""
    for seed in range(first_seed, first_seed + 1000):
        text = random_chains.chain_file(seed)
        if "limit" not in text and '"stateful": false' not in text:
            traffic = random_chains.Traffic(seed, model := ModelTarget(plan_of(text)))
            traffic.run(FRAMES)
            has_sessions = model.statistics().sessions > 0
            sent = [e for e in traffic.events if e.kind == Kind.SENT and is_repeatable(e.data)]
            if len(sent) > FRAMES / 5 and has_sessions:
                return seed, json.loads(text)
    raise AssertionError("no chain has enough sessions")


@long
@pytest.mark.parametrize(("number", "hook"), list(enumerate([*HOOKS] * 4)))
def test_a_random_chain_gives_the_same_with_no_cache(tmp_path, number, hook):
    seed, document = cacheable_chains(1000 * number)
    # The two boxes' clocks differ, so no timeout may decide.
    timeouts = dict.fromkeys(("udp", "icmp", "other", "tcp_opening", "tcp_closed"), "900s")
    with Network(tmp_path) as network:
        boxes = [start(network, hook, document, cached=n, timeouts=timeouts) for n in (1000, 0)]
        random_chains.Traffic(seed, Twins(*boxes)).run(FRAMES)
        cached, plain = (counts_but_for_markers(wires) for wires in boxes)
        assert cached == plain
        assert in_kernel(boxes[0].box) > FRAMES / 10 and in_kernel(boxes[1].box) == 0


class Repeating:
    """Either box. It gets each whole datagram or segment again, and tells what came of the last."""

    def __init__(self, box):
        self._box, self.wait = box, box.wait

    def exchange(self, bursts):
        for burst in bursts:
            (result,) = self._box.exchange([burst])
            if len(burst) == 1 and len(result[0]) == 1 and self._is_plain(burst[0][1]):
                *_, (sent, *_) = self._box.exchange([burst * REPEATS, burst, burst])
                result = sent, *result[1:]
            yield result

    @staticmethod
    def _is_plain(frame):
        datagram = Datagram.parse(frame[14:])
        has_only_ack = datagram.protocol == TCP and datagram.payload[13:14] in (b"\x10", b"\x18")
        return not datagram.piece and (datagram.protocol == UDP or has_only_ack)


class Live:
    """The frames are the box's. Only the reasons, which the known differences go by, are the model's."""

    def __init__(self, wires, clock, config):
        self._wires, self._clock, self._model, self._now = wires, clock, Model(config, SEED), START
        # Between the pauses: the steps that were forwarded each time, and the kernel's packets.
        self.repeated, self.cached = [0], []

    def exchange(self, bursts):
        for burst in bursts:
            self._now += 10**6
            first = self._model.statistics.received
            events = [e for own in burst for e in self._model.receive(Frame(self._now, *own))]
            reasons = tuple(e.reason for e in events if e.kind == Kind.DROPPED and e.cause >= first)
            sent = exchange(self._wires, burst)
            is_repeated = burst == burst[:1] * REPEATS and len(sent) == REPEATS and not reasons
            self.repeated[-1] += is_repeated
            yield sent, reasons, self._model.direction is None

    def wait(self, seconds):
        self._now += seconds * 10**9
        self._clock.skip(seconds)
        # In real time, they would have gone long before the pause is over.
        eventually(lambda: self._wires.box.counters()["cached_sessions"] == 0)
        assert not self._wires.settle(range(len(PORTS)))
        self.cached.append(in_kernel(self._wires.box) - sum(self.cached))
        self.repeated.append(0)


@pytest.mark.parametrize(
    ("name", "hook", "count"),
    [
        ("gateway", "tc", 25),
        *(pytest.param(name, hook, SCENARIOS, marks=long) for name in SETUPS for hook in HOOKS),
    ],
)
def test_linux_delivers_the_same(tmp_path, monkeypatch, name, hook, count):
    setup, first = (
        SETUPS[name],
        SCENARIOS * (len(HOOKS) * [*SETUPS].index(name) + [*HOOKS].index(hook)),
    )
    config = plan_of(setup.chain_file).config
    with Network(tmp_path) as network:
        linux, clock = Linux(network, config.topology, setup), LiveClock(tmp_path, monkeypatch)
        live = Live(start(network, hook, yaml.safe_load(setup.chain_file)), clock, config)
        seeds = range(first, first + count)
        agreed, differences = compare(Repeating(linux), Repeating(live), setup, seeds)
    unknown = [difference for difference in differences if not excuse(difference)]
    assert not unknown, "\n".join(map(str, unknown[:10]))
    assert sum(own.fate == "forwarded" for own in agreed) > 2 * count
    if not setup.is_stateful:  # it has no sessions, and so no entries
        assert not any(live.cached)
        return
    # Before the first pause and after it. A half-open or closed session may have no entry.
    for part in (slice(1), slice(1, None)):
        assert sum(live.cached[part]) > sum(live.repeated[part]) / 2 > 0
