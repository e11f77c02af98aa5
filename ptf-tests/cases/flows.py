"""Flow entries: their rewrites, their gates, and TCP's windows."""

import itertools
import random

from scapy.layers.inet import IPOption_NOP
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment

from harness import entries, kinds
from harness.client import DELETE, MODIFY
from harness.entries import LAN, WAN, flow, rule
from harness.rewriting import (
    FLOW_CLASS,
    GATEWAY_MAC,
    LAN_MAC,
    NUMBERS,
    WAN_MAC,
    RewritingCase,
    frame_of,
    ip,
    is_open,
    later_fragment,
    routed,
    transport,
)
from harness.tcp_windows import Conversation
from p4chain.base.layout import IPV4, IPV6, NO_PORT, constant
from p4chain.pipeline import tag

ARRIVING = {family: (*pair, 40000, 443) for family, pair in kinds.ADDRESSES.items()}
LEAVING = {
    IPV4: ("203.0.113.1", "192.0.2.200", 56634, 8443),
    IPV6: ("2001:db8:ffff:1:2:3:4:5", "fd00:1:2:3:4:5:6:7", 56634, 8443),
}
ROUTED = {"routed": 1, "src_mac": WAN_MAC, "dst_mac": GATEWAY_MAC}
KINDS = list(itertools.product((IPV4, IPV6), (6, 17)))


def packet(family, protocol, ends=None, payload=kinds.PAYLOAD, network=(), **fields):
    ends = ends or ARRIVING[family]
    return ip(family, ends[:2], **dict(network)) / transport(protocol, ends[2:], **fields) / payload


class FlowCase(RewritingCase):
    def setUp(self):
        super().setUp()
        self.install(rule("to_core", 100))

    def opened(self, family, protocol, leaving=None, **settings):
        entry = flow(protocol, ARRIVING[family], leaving or LEAVING[family], **settings)
        self.install(entry)
        self.open(entry)
        return entry


class Translation(FlowCase):
    def runTest(self):
        last = constant("FLOW_TABLE_ENTRIES") - 1
        for cell, (family, protocol) in zip((0, 3, 1000, last), KINDS, strict=True):
            frame = frame_of(packet(family, protocol))
            translated = frame_of(packet(family, protocol, LEAVING[family]))
            before, classified = self.cell("flow_counter", cell), self.counted(100)
            for leaving, settings, result in (
                (LEAVING[family], {}, translated),
                (LEAVING[family], ROUTED, routed(translated)),
                (ARRIVING[family], {}, frame),
                (ARRIVING[family], ROUTED | {"vlan": 7}, routed(frame, 7)),
            ):
                entry = self.opened(family, protocol, leaving, cell=cell, **settings)
                self.becomes(frame, result)
                self.install(entry, kind=DELETE)
            after = before[0] + 4, before[1] + 4 * len(frame)
            self.assertEqual(
                (self.cell("flow_counter", cell), self.counted(100)), (after, classified)
            )
            self.goes_to_a_core(frame, 100)


class OnlyItsOwnKey(FlowCase):
    def runTest(self):
        for cell, (family, ends) in enumerate(ARRIVING.items()):
            self.opened(family, 6, cell=2 * cell)
            near = [ends[0][:-1] + "9", ends[1][:-1] + "9", 40001, 442]
            for place, other in (*enumerate(near), (0, "3" + ends[0][2:]), (1, "3" + ends[1][2:])):
                changed = (*ends[:place], other, *ends[place + 1 :])
                self.goes_to_a_core(frame_of(packet(family, 6, changed)), 100)
            self.goes_to_a_core(frame_of(packet(family, 17)), 100)
            frame = frame_of(packet(family, 6), (1, WAN_MAC))
            self.assertEqual(self.tag_given(frame, self.wan)["class_id"], 100)
        first = frame_of(packet(IPV4, 6, network={"flags": "MF"}))
        self.goes_to_a_core(first, 0)


class TransportChecksums(FlowCase):
    def runTest(self):
        for family, protocol in KINDS:
            entry, ends = self.opened(family, protocol), (ARRIVING[family], LEAVING[family])
            place = 14 + (20 if family == IPV4 else 40) + (16 if protocol == 6 else 6)

            def frames(word, family=family, protocol=protocol, ends=ends, **fields):
                payload = word.to_bytes(2) + bytes(20)
                return [
                    frame_of(packet(family, protocol, each, payload, **fields)) for each in ends
                ]

            # Each end in turn gets the checksums around the one that is written in two ways.
            for frame in frames(0):
                checksum = int.from_bytes(frame[place : place + 2])
                for step in (-1, 0, 1):
                    self.becomes(*frames((checksum + step) % 0xFFFF))
            arriving, leaving = (bytearray(frame) for frame in frames(0))
            arriving[-1] = leaving[-1] = 1  # a wrong checksum stays as wrong
            self.becomes(bytes(arriving), bytes(leaving))
            if protocol == 17:
                self.becomes(*frames(0, chksum=0))
            self.install(entry, kind=DELETE)
        self.opened(IPV4, 6, ARRIVING[IPV4])
        untouched = frame_of(packet(IPV4, 6, chksum=0xFFFF, network={"chksum": 0xFFFF}))
        self.becomes(untouched, untouched)


class WhatGoesToTheOwner(FlowCase):
    def runTest(self):
        for family in (IPV4, IPV6):
            entry = self.opened(family, 6, **ROUTED, mtu=200)
            room = 200 - (40 if family == IPV4 else 60)
            usual = frame_of(packet(family, 6, payload=bytes(room), flags="PAUEC"))
            result = routed(
                frame_of(packet(family, 6, LEAVING[family], bytes(room), flags="PAUEC"))
            )
            flags = ("S", "SA", "FA", "R", "RA", "P", "")
            unusual = {f"flags {f}": frame_of(packet(family, 6, flags=f)) for f in flags} | {
                "too big": frame_of(packet(family, 6, payload=bytes(room + 1))),
                "TTL 1": frame_of(packet(family, 6, network={"ttl": 1})),
                "another host's": frame_of(packet(family, 6), (1, 2)),
                "a tag": frame_of(packet(family, 6), vlan=5),
            }
            if family == IPV4:
                for name, value in (("options", [IPOption_NOP()] * 4), ("chksum", 1)):
                    unusual[name] = frame_of(packet(family, 6, network={name: value}))
            else:
                for header in (IPv6ExtHdrDestOpt(), IPv6ExtHdrFragment()):
                    unusual[header.name] = frame_of(ip(family) / header / transport(6))
            for _, frame in self.each(unusual.items()):
                self.becomes(usual, result)
                report = self.held(frame)
                wanted = {name: entry.parameters[name] for name in ("cell", "cookie")}
                wanted |= {"class_id": 0, "is_loaded": 1, "ticket": report["opened"] + 1}
                self.assertEqual(report, report | wanted)
                self.assertTrue(is_open(self.order("OPEN", entry, ticket=report["ticket"])))


class OnAPortWithAVlan(FlowCase):
    def runTest(self):
        self.install(entries.interface(LAN, 20, LAN_MAC), kind=MODIFY)
        self.opened(IPV6, 17, vlan=30)
        self.becomes(
            frame_of(packet(IPV6, 17), vlan=20), frame_of(packet(IPV6, 17, LEAVING[IPV6]), vlan=30)
        )
        self.assertEqual(self.held(frame_of(packet(IPV6, 17), vlan=21))["class_id"], 0)


class AnEntryStopsAtTheFlip(FlowCase):
    def runTest(self):
        entry, frame = self.opened(IPV4, 17, ARRIVING[IPV4]), frame_of(packet(IPV4, 17))
        self.becomes(frame, frame)
        self.flip(1)
        self.assertEqual(self.held(frame)["is_loaded"], 1)
        self.open(entry)
        self.held(frame)
        self.install(entry._replace(parameters=entry.parameters | {"generation": 1}), kind=MODIFY)
        self.open(entry)
        self.becomes(frame, frame)


class NoPacketOvertakesAHeldOne(FlowCase):
    def runTest(self):
        ends, frame = ARRIVING[IPV4], frame_of(packet(IPV4, 17))
        back = ends[1], ends[0], ends[3], ends[2]
        reply = frame_of(packet(IPV4, 17, back), (1, WAN_MAC))
        entry = flow(17, ends, ends, cell=10)
        cookie = entry.parameters["cookie"]
        self.install(entry, flow(17, back, back, WAN, cell=11, cookie=cookie, to=LAN))
        first, second = self.held(frame), self.held(reply, is_reply=True)
        self.assertEqual((first["is_loaded"], first["cell"], second["cell"]), (0, 10, 11))
        self.assertEqual(
            (second["ticket"], second["bucket"]), (first["ticket"] + 1, first["bucket"])
        )
        self.assertFalse(is_open(self.order("OPEN", entry, ticket=first["ticket"])))
        third = self.held(frame)
        self.assertTrue(is_open(self.order("OPEN", entry, ticket=third["ticket"], reply_end=5)))
        self.becomes(frame, frame)
        self.becomes(reply, reply, is_reply=True)

        repeated = self.order("OPEN", entry, ticket=third["ticket"], reply_end=6)
        self.assertEqual((is_open(repeated), repeated["reply_end"]), (True, 5))
        self.assertTrue(is_open(self.order("READ", entry)))
        self.becomes(frame, frame)
        self.assertFalse(is_open(self.order("HOLD", entry)))
        self.assertEqual(self.held(reply, is_reply=True)["reply_end"], 5)

        # The slot's next session does not find it open.
        self.open(entry)
        self.install(flow(17, ends, ends, cell=10), kind=MODIFY)
        self.assertEqual(self.held(frame)["is_loaded"], 0)


class NoPacketOvertakesAFragment(FlowCase):
    def runTest(self):
        for family, ends in ARRIVING.items():
            entry, frame = self.opened(family, 17, ends), frame_of(packet(family, 17))
            self.goes_to_a_core(later_fragment(family, (ends[0][:-1] + "9", ends[1])), 0)
            self.becomes(frame, frame)
            self.goes_to_a_core(later_fragment(family), 0)
            self.assertTrue(is_open(self.order("OPEN", entry, ticket=self.held(frame)["ticket"])))
            self.becomes(frame, frame)
            self.install(entry, kind=DELETE)


class OnlyAWorkerGivesOrders(FlowCase):
    def runTest(self):
        entry = flow(17, ARRIVING[IPV4], ARRIVING[IPV4])
        self.install(entry)
        report = self.held(frame_of(packet(IPV4, 17)))
        order = tag.pack(egress_port=NO_PORT, class_id=FLOW_CLASS)
        order += tag.pack_flow(**report | {"order": constant("FLOW_ORDER_OPEN")})
        for frame in (order, order[:-1], order[:60]):
            self.goes_to_a_core(frame, 100)
        self.send(self.workers[0], order[:-1])
        self.assertEqual(len(self.arrival()[1]), len(order) - 1)
        self.assertFalse(is_open(self.order("READ", entry)))


class Windows(FlowCase):
    """Segments at and around every bound, in both directions, with numbers that wrap around."""

    def runTest(self):
        chance, verdicts = random.Random(1), []
        for family, tracking in ((IPV4, "STRICT"), (IPV6, "STRICT"), (IPV4, "LOOSE")):
            talk = Conversation(chance, is_loose=tracking == "LOOSE")
            ends = ARRIVING[family]
            ways = ends, (ends[1], ends[0], ends[3], ends[2])
            settings = {"tracking": constant(f"TRACKING_{tracking}")}
            entry = flow(6, ends, ends, cell=6, scale=talk.scales[0], **settings)
            settings |= {"cookie": entry.parameters["cookie"], "scale": talk.scales[1], "to": LAN}
            self.install(entry, back := flow(6, ways[1], ways[1], WAN, cell=7, **settings))
            self.open(entry, **talk.numbers)
            for _ in range(120):
                direction, size, fields = talk.next_segment()
                segment = packet(family, 6, ways[direction], bytes(size), **fields)
                frame = frame_of(segment, (1, WAN_MAC if direction else LAN_MAC))
                verdicts.append(talk.follow(direction, size, fields))
                if verdicts[-1]:
                    self.becomes(frame, frame, is_reply=direction)
                    continue
                report = self.held(frame, is_reply=direction)
                self.assertEqual({name: report[name] for name in NUMBERS}, talk.numbers)
                self.order("OPEN", entry, ticket=report["ticket"], **talk.numbers)
            report = self.held(frame_of(packet(family, 6, flags="FA")))
            self.assertEqual({name: report[name] for name in NUMBERS}, talk.numbers)
            self.install(entry, back, kind=DELETE)
        self.assertGreater(verdicts.count(False), 30)
        self.assertGreater(verdicts[:240].count(True), 100)
