"""Flow entries in the RTL, with a packet in every cycle. PTF sends only one at a time."""

import random

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from harness import entries
from harness.tcp_windows import Conversation
from p4chain.base.layout import NO_PORT, TAG_SIZE, constant
from p4chain.config.target import describe_target
from p4chain.pipeline import tag
from p4chain_fpga.boards import FIRST_HOST_PORT, OPENNIC
from p4chain_fpga.report.bench import Bench
from tests.support.fpga import model

LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


class Session:
    """Both directions arrive by port 0, so that the board cannot change their order."""

    def __init__(self, slot, chance):
        self.talk, self.slot, self.cookie = Conversation(chance), slot, 100 + slot
        self.ticket, self.is_open, self.passed = 0, False, [0, 0]
        client, server = ("10.0.0.5", 40000 + slot), ("198.51.100.7", 443)
        self._ways = (client, server), (server, client)

    def entries(self):
        settings = {"cookie": self.cookie, "tracking": constant("TRACKING_STRICT"), "to": 1}
        for direction, (source, destination) in enumerate(self._ways):
            ends = source[0], destination[0], source[1], destination[1]
            cell, scale = 2 * self.slot + direction, self.talk.scales[direction]
            yield entries.flow(6, ends, ends, 0, cell=cell, scale=scale, **settings)

    def opening(self):
        self.is_open = True
        order = {"order": constant("FLOW_ORDER_OPEN"), "cell": 2 * self.slot}
        order |= {"cookie": self.cookie, "ticket": self.ticket} | self.talk.numbers
        head = tag.pack(egress_port=NO_PORT, class_id=constant("TAG_CLASS_FLOW"))
        return head + tag.pack_flow(**order)

    def next_frame(self):
        """With what its flow header must say, or None if it must pass."""
        direction, size, fields = self.talk.next_segment(sizes=(0, 6, 10))
        (source, sport), (destination, dport) = self._ways[direction]
        segment = TCP(sport=sport, dport=dport, flags="A", **fields | {"options": []})
        frame = bytes(LINK / IP(src=source, dst=destination) / segment / bytes(size))
        frame = frame.ljust(60, b"\0")
        self.is_open = self.is_open and self.talk.follow(direction, size, fields)
        if self.is_open:
            self.passed[direction] += 1
            return frame, None
        self.ticket += 1
        return frame, {"ticket": self.ticket, "cookie": self.cookie} | self.talk.numbers


@pytest.mark.long
def test_each_segment_finds_the_windows_and_the_gate_as_the_one_before_left_them():
    chance = random.Random(1)
    sessions = [Session(slot, chance) for slot in (0, 1, constant("FLOW_TABLE_SESSIONS") - 1)]
    with Bench(describe_target("fpga"), OPENNIC, model("chain", OPENNIC)) as bench:
        fpga = bench.simulator
        bench.client.insert([entries.interface(0), *(e for s in sessions for e in s.entries())])
        for _ in range(200):
            fpga.pass_through([(FIRST_HOST_PORT, s.opening()) for s in sessions if not s.is_open])
            burst = [session.next_frame() for session in chance.choices(sessions, (4, 2, 1), k=10)]
            for mark, (frame, _) in enumerate(burst):
                fpga.send(0, frame, mark)
            entered, left = fpga.drain()
            assert entered[-1].first_cycle - entered[0].first_cycle == len(burst) - 1
            left.sort(key=lambda passage: passage.mark)
            for (frame, wanted), passage in zip(burst, left, strict=True):
                if wanted is None:
                    assert (passage.port, passage.data) == (1, frame)
                    continue
                report = tag.unpack_flow(passage.data[TAG_SIZE:])
                assert (passage.port, report) == (FIRST_HOST_PORT, report | wanted)
                assert passage.data[TAG_SIZE + tag.FLOW_HEADER_SIZE :] == frame
        passed = {2 * s.slot + n: count for s in sessions for n, count in enumerate(s.passed)}
        counted = bench.client.read_counter("flow_counter", list(passed))
        assert {cell: packets for cell, (packets, _) in counted.items()} == passed
        assert 500 < sum(passed.values()) < 1700
