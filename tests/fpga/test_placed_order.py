"""The elements' flow entries keep a flow's packets in order, however far behind the cores are."""

import contextlib
import random
import struct
from collections import defaultdict, deque

import pytest
from scapy.layers.inet import fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, PadN

from p4chain.compiler.entries import Server, Wiring
from p4chain.deploy.deployment import Deployment, Switch
from p4chain.deploy.dpdk import LocalWorkers
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import ELEMENT_PORT, MESSAGE_CLASSES, WORKER_PORT, Frame, Kind
from p4chain.replay.deployed import DeploymentTarget
from p4chain.replay.links import DROP_PORT, LEAVING
from p4chain.replay.targets import ModelTarget
from p4chain_hls.chain import CORE, start_elements
from p4chain_hls.simulator import Signal
from tests.support.box import START, wire
from tests.support.esp import Peer
from tests.support.packets import udp
from tests.support.placed import REMOTE, cached, plan_for_fpga, start_switch, with_elements

CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7:80"
NAT = "nat: {address: [203.0.113.1, '2001:db8::1'], place: fpga}"
LIMIT = "limit: {rate: 1000000pps, place: fpga}"
FLUSH, LEASE = 0, 2  # as in p4chain/orders.hpp
WITHOUT_GAP = 16384
SWITCHES = ["bmv2", pytest.param("fpga", marks=pytest.mark.long)]


class Box(contextlib.ExitStack):
    """A switch, the elements and a worker, whose cores take their frames only when told to."""

    def __init__(self, name, process, text):
        super().__init__()
        self.plan, self.now = plan_for_fpga(text, name), START
        self.queues, self.room, self.lost = defaultdict(deque), float("inf"), []
        self.arrived, self.sent, self.dropped = [], [], 0
        switch = self.enter_context(start_switch(name))
        workers = LocalWorkers(process, Wiring([Server(WORKER_PORT, process.cores)], DROP_PORT))
        deployment = Deployment(with_elements(name), Switch(switch.endpoint), workers)
        self.target = self.enter_context(DeploymentTarget(deployment, self.plan))
        self._switch = self.enter_context(switch.open_frames())
        self._elements = self.enter_context(start_elements())
        self._elements.set_time(self.now)
        self._to_cores([b""])

    def arrive(self, *packets, port=0):
        self.now += len(packets) * 10**4
        self._elements.set_time(self.now)
        self.arrived += [Frame(self.now, port, bytes(packet)) for packet in packets]
        switch_port = self.plan.config.topology.ports[port].switch_id
        self._carry([(switch_port, bytes(packet)) for packet in packets])

    def serve(self, core, count):
        queue = self.queues[core]
        self._to_cores([queue.popleft() for _ in range(min(count, len(queue)))])

    def settle(self):
        while any(self.queues.values()):
            for core, queue in list(self.queues.items()):
                self.serve(core, len(queue))

    def order(self, element, signal):
        packed = signal.packed(self._elements.graph.named(element))
        self._carry(self._to_elements([tag.pack(class_id=MESSAGE_CLASSES["ORDER"]) + packed]))

    def finished_by_entries(self):
        self.order("cache", Signal(FLUSH))
        self.settle()
        return cached(self.target)["cached"]["elements"]

    def expected(self):
        return [e.data for e in ModelTarget(self.plan).process(self.arrived) if e.kind == Kind.SENT]

    def _to_cores(self, frames):
        events = self.target.worker.replay([Frame(self.now, 0, f) for f in frames], record=True)[1]
        self._carry([(WORKER_PORT, e.data) for e in events if e.kind in (*LEAVING, Kind.RELAYED)])

    def _to_elements(self, frames):
        for data in frames:
            self._elements.send(CORE, data)
        self._elements.run(self.now)
        left = self._elements.take()
        self.dropped += sum(frame.port != CORE for frame in left)
        return [(ELEMENT_PORT, frame.data) for frame in left if frame.port == CORE]

    def _carry(self, frames):
        while frames:
            left = self._switch.pass_through(frames)
            for port, data in left:
                if port == WORKER_PORT:
                    queue = self.queues[data[5]]  # a core's MAC address ends in its number
                    (queue if len(queue) < self.room else self.lost).append(data)
                elif port != ELEMENT_PORT:
                    self.sent.append(data)
            frames = self._to_elements([data for port, data in left if port == ELEMENT_PORT])


@pytest.fixture
def start(switches):
    with contextlib.ExitStack() as stack:
        yield lambda name, text, cores=1: stack.enter_context(
            Box(name, switches(cores=cores), text)
        )


def play(box, chance, packets, port=0):
    """The cores fall behind and catch up at random, each by itself."""
    for packet in packets:
        box.arrive(packet, port=port)
        for core in list(box.queues):
            while box.queues[core] and chance.random() < 0.6:
                box.serve(core, chance.choice([1, 1, 9]))
    box.settle()


def by_flow(frames):
    """Each frame ends in its flow's number."""
    return sorted(frames, key=lambda frame: frame[-1])


def numbered(number, flow, size=3):
    return (number * 256 + flow).to_bytes(size)


def with_options(packet, size):
    packet[IPv6].payload = (
        IPv6ExtHdrDestOpt(options=PadN(optdata=bytes(size))) / packet[IPv6].payload
    )
    return packet


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("function", [NAT, LIMIT], ids=["session", "stateless"])
def test_no_entry_overtakes_a_packet_whose_ports_it_cannot_see(start, switch, function):
    """Those are later fragments, and packets with more headers than the elements parse."""
    box, chance, packets = start(switch, wire(function)), random.Random(1), []
    for number in range(60):
        whole = udp(CLIENT, SERVER, numbered(number, 4, 24), id=number)
        packets += fragment(whole, 8) if number % 8 == 7 else [whole]
        whole = udp("[2001:db8:1::5]:9", "[2001:db8:9::7]:80", numbered(number, 6))
        packets += [with_options(whole, 100) if number % 8 == 3 else whole]
    play(box, chance, packets)
    for ether_type in b"\x08\x00", b"\x86\xdd":
        sent, expected = (
            [f for f in own if f[12:14] == ether_type] for own in (box.sent, box.expected())
        )
        assert sent == expected
    assert box.finished_by_entries() > 30


@pytest.mark.parametrize("switch", SWITCHES)
def test_an_entry_for_many_flows_waits_for_each_on_whichever_core(start, switch):
    """Long packets have a class of their own, which is too rare to get an entry at first."""
    rules = "firewall: {stateful: false, rules: [allow greater 200, allow udp]}"
    box, chance, packets = start(switch, wire(rules, LIMIT), cores=3), random.Random(2), []
    for number in range(200):
        flow = number // 5 % 6
        payload = numbered(number, flow, 200 if chance.random() < 0.03 else 3)
        packet = udp(f"[2001:db8:1::5]:{flow + 1}", "[2001:db8:9::7]:80", payload)
        packets.append(with_options(packet, 4) if chance.random() < 0.1 else packet)
    play(box, chance, packets)
    assert len(box.queues) > 1 and by_flow(box.sent) == by_flow(box.expected())
    assert box.finished_by_entries() > 80


def tunnel(peer):
    ends = f"peer: {peer.address}, local: {peer.local}, remote: {REMOTE}"
    text = wire(f"ipsec: {{{ends}, file: {peer.file}, place: fpga}}")
    return f"{text}  - {{from: wan, to: lan, functions: [{LIMIT}]}}\n"


@pytest.mark.parametrize("switch", SWITCHES)
def test_an_entry_waits_for_the_core_that_receives_its_tunnel(start, switch, tmp_path):
    box, packets = start(switch, tunnel(peer := Peer(tmp_path)), cores=3), []
    for number in range(80):
        flow = number // 20
        packets.append(peer.seal(udp(SERVER, f"10.0.0.5:{flow + 1}", numbered(number, flow))))
    play(box, random.Random(3), packets, port=1)
    assert by_flow(box.sent) == by_flow(box.expected()) and len(box.sent) == len(packets)
    assert box.finished_by_entries() > 20


@pytest.mark.parametrize("switch", SWITCHES)
def test_an_entry_waits_for_a_packet_that_only_a_core_may_open(
    start, switch, tmp_path, monkeypatch
):
    identities, to_elements = [], Box._to_elements

    def as_if_live(box, frames):
        """The last field of the opener's ASSOCIATE says that it needs a lease."""
        frames = [bytearray(frame) for frame in frames]
        for frame in frames:
            for at in range(len(tag.pack()), len(frame), 96):
                if frame[at : at + 4] == bytes([0, 1, 1, 0]):
                    identities.append(bytes(frame[at + 8 : at + 16]))
                    frame[at + 8 + 61] = True
        return to_elements(box, map(bytes, frames))

    monkeypatch.setattr(Box, "_to_elements", as_if_live)
    box = start(switch, tunnel(peer := Peer(tmp_path)))
    monkeypatch.undo()
    box.order("opener", Signal(LEASE, 0, identities[0] + struct.pack(">QQ", 0, 100)))

    def passes_at_once(number):
        before = len(box.sent)
        box.arrive(peer.seal(udp(SERVER, CLIENT), number), port=1)
        return len(box.sent) > before

    for number in range(1, 7):
        passes_at_once(number)
        box.settle()
    assert [passes_at_once(number) for number in (7, 101, 8)] == [True, False, False]
    box.settle()
    assert passes_at_once(9)


def flow_of(count, first=0):
    frame = bytes(udp(CLIENT, SERVER, bytes(4)))[:40] + bytes(2)
    return [frame + number.to_bytes(4) for number in range(first, first + count)]


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_lost_barrier_is_sent_again(start, switch):
    box = start(switch, wire(NAT))
    box.arrive(*flow_of(4))
    box.serve(0, 4)
    box.queues[0].clear()
    for packet in flow_of(3, 4):
        box.now += 10**7
        box.arrive(packet)
        box.settle()
    assert box.finished_by_entries() == 2 and box.sent == box.expected()


def without_gaps(box, offered, served):
    packets = flow_of(WITHOUT_GAP + 2000)
    for first in range(0, len(packets), offered):
        box.arrive(*packets[first : first + offered])
        box.serve(0, served(len(box.queues[0])))
    box.settle()


@pytest.mark.long
def test_a_flow_that_leaves_no_gap_stays_on_its_core(start):
    box = start("fpga", wire(NAT))
    without_gaps(box, offered=200, served=lambda waiting: waiting - 10)
    assert box.sent == box.expected()
    assert box.finished_by_entries() == 0


@pytest.mark.long
@pytest.mark.parametrize("function", [NAT, LIMIT], ids=["session", "stateless"])
def test_a_flow_that_overflows_its_core_is_dropped_until_that_has_caught_up(start, function):
    box = start("fpga", wire(function))
    box.room = 250
    without_gaps(box, offered=130, served=lambda _: 100)
    numbers = [int.from_bytes(frame[-4:]) for frame in box.sent]
    assert numbers == sorted(numbers)
    assert box.finished_by_entries() > 1000 and 0 < box.dropped < 1000
    counted = box.target.counted()
    assert counted.dropped == {"queue_full": box.dropped}
    assert counted.sent.total() == len(numbers)


@pytest.mark.long
def test_a_crowd_of_new_flows_does_not_end_an_entry_that_is_in_use(start):
    box = start("fpga", wire(NAT))
    box.arrive(*flow_of(4))
    tagged, at = box.queues[0][0], len(tag.pack()) + 34
    box.settle()
    # Straight to the core, whose orders for them are lost. One source has one bucket.
    crowd = (tagged[: at - 2] + n.to_bytes(2) + tagged[at:] for n in range(2**16) for _ in range(4))
    box.target.worker.replay([Frame(box.now, 0, frame) for frame in crowd], record=False)
    for packet in flow_of(12, 4):
        box.now += 10**9
        box.arrive(packet)
        finished = box.finished_by_entries()
    assert finished == 12
