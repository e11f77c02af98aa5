"""Packets that the pipeline routes or bridges by itself, and those that it leaves to a core."""

from scapy.layers.inet import IPOption_NOP
from scapy.layers.l2 import Dot1Q

from harness import entries, kinds
from harness.client import MODIFY
from harness.entries import LAN, WAN, matching, neighbour, next_hop, route, rule
from harness.rewriting import (
    GATEWAY_MAC,
    LAN_MAC,
    WAN_MAC,
    RewritingCase,
    frame_of,
    ip,
    routed,
    transport,
)
from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, IPV6, VLAN_PRESENT

MACS = {"src_mac": WAN_MAC, "dst_mac": GATEWAY_MAC}
UNUSUAL = ("options", "extensions", "atomic", "VLAN", "QinQ", "ARP", "not IP")


def datagram(family, size=100, **fields):
    return ip(family, **fields) / transport(17) / bytes(size - (28 if family == IPV4 else 48))


def with_tag(frame, vlan):
    return frame[:12] + b"\x81\0" + vlan.to_bytes(2) + frame[12:] if vlan else frame


class EveryKind(RewritingCase):
    def runTest(self):
        self.install(rule("forward", 100), next_hop("route_via", **MACS, mtu=9100))
        before = self.counted(100), self.cell("exit_counter", WAN)
        sent = []
        for sample in self.each(kinds.ALL):
            if sample.is_fragment or any(word in sample.name for word in UNUSUAL):
                self.tags(sample, 0 if sample.is_fragment else 100)
            else:
                self.becomes(sample.frame, routed(sample.frame))
                sent.append(len(sample.frame))
        self.assertEqual(len(sent), 11)
        after = self.counted(100), self.cell("exit_counter", WAN)
        self.assertEqual(after, tuple((n + len(sent), size + sum(sent)) for n, size in before))


class WhatARouterMustAnswerOrRefuse(RewritingCase):
    def runTest(self):
        self.install(rule("forward", 100), next_hop("route_via", **MACS, mtu=1280))
        for family in (IPV4, IPV6):
            usual = [datagram(family, ttl=2), datagram(family, ttl=255), datagram(family, 1280)]
            for frame in map(frame_of, usual):
                self.becomes(frame, routed(frame))
            unusual = {
                "TTL 1": frame_of(datagram(family, ttl=1)),
                "TTL 0": frame_of(datagram(family, ttl=0)),
                "too big": frame_of(datagram(family, 1281)),
                "another host's": frame_of(datagram(family), (1, LAN_MAC ^ 1 << 47)),
                "a priority tag": frame_of(Dot1Q(vlan=0, prio=3) / datagram(family)),
            }
            for _, frame in self.each(unusual.items()):
                self.goes_to_a_core(frame, 100)
        self.install(entries.interface(LAN), kind=MODIFY)
        destination = kinds.ADDRESSES[IPV6][1]
        for source, is_local in {"fe7f::1": 0, "fe80::1": 1, "febf::1": 1, "fec0::1": 0}.items():
            frame = frame_of(datagram(IPV6, addresses=(source, destination)), (1, 2))
            self.goes_to_a_core(frame, 100) if is_local else self.becomes(frame, routed(frame))
        for group in (0x01005E000001, 0xFFFFFFFFFFFF):
            self.goes_to_a_core(frame_of(datagram(IPV4), (2, group)), 100)


class HeaderChecksums(RewritingCase):
    def runTest(self):
        self.install(rule("forward", 100), next_hop("route_via", **MACS))
        for addresses in (None, ("255.255.255.254", "255.255.255.253")):
            plain = frame_of(datagram(IPV4, addresses=addresses, id=0))
            for checksum in (0, 1, 0x00FF, 0x0100, 0xFEFE, 0xFEFF, 0xFF00, 0xFFFE):
                number = (int.from_bytes(plain[24:26]) - checksum) % 0xFFFF
                frame = frame_of(datagram(IPV4, addresses=addresses, id=number))
                self.assertEqual(int.from_bytes(frame[24:26]), checksum)
                self.becomes(frame, routed(frame))
        frame = frame_of(datagram(IPV4))
        for offset, bit in ((15, 4), (18, 1), (19, 2), (20, 0x40), (22, 8), (23, 0x40), (24, 1)):
            self.goes_to_a_core(
                frame[:offset] + bytes([frame[offset] ^ bit]) + frame[offset + 1 :], 100
            )
        for offset in range(25, 34):
            self.goes_to_a_core(
                frame[:offset] + bytes([frame[offset] ^ 1]) + frame[offset + 1 :], 100
            )


class NextHopsAndNeighbours(RewritingCase):
    def runTest(self):
        self.install(*self.admissions(routed=1), kind=MODIFY)
        self.install(rule("forward_by_route", 100))
        for family, (source, known) in kinds.ADDRESSES.items():
            unknown, carved, far = known[:-1] + "8", known[:-1] + "9", "3" + known[3:]
            frames = {
                address: frame_of(datagram(family, addresses=(source, address)))
                for address in (known, unknown, carved, far)
            }
            self.goes_to_a_core(frames[known], 100)
            self.install(route(WAN, 1, family=family))
            self.goes_to_a_core(frames[known], 100)
            link = (Address.parse(known).value >> 104 << 104, 0xFFFFFF << 104)
            self.install(
                next_hop("route_via", 1, match=matching(family=family), **MACS),
                next_hop("route_on_link", 2, match=matching(family=family, dst=link), **MACS),
                next_hop("punt", 3, match=matching(family=family, dst=Address.parse(carved).value)),
                *(neighbour(address, 0x0200000000A0 + family) for address in (known, carved)),
                neighbour(unknown, 0x0200000000B0, to=LAN),
            )
            self.becomes(frames[far], routed(frames[far]))
            self.becomes(frames[known], routed(frames[known], hop=0x0200000000A0 + family))
            self.goes_to_a_core(frames[unknown], 100)
            self.goes_to_a_core(frames[carved], 100)


class ANextHopOfOneGeneration(RewritingCase):
    def runTest(self):
        entry = next_hop("route_via", match=(("generation", 0, 0xFF),), **MACS)
        self.install(rule("forward", 100), entry)
        self.becomes(kinds.PLAIN.frame, routed(kinds.PLAIN.frame))
        self.flip(1)
        self.tags(kinds.PLAIN, 100, generation=1)


class APortsOwnTag(RewritingCase):
    def runTest(self):
        frame = kinds.PLAIN.frame
        # Rules see neither the tag nor its bytes.
        self.install(
            rule("forward", 100, vlan=0, inner_vlan=0, length=len(frame)), rule("deny", 101, 1)
        )
        self.install(next_hop("route_via", **MACS))
        for arriving, leaving in ((0, 30), (20, 0), (20, 4094)):
            self.install(entries.interface(LAN, arriving, LAN_MAC), kind=MODIFY)
            self.install(next_hop("route_via", vlan=leaving, **MACS), kind=MODIFY)
            counted, tagged = self.counted(100), self.cell("vlan_counter", 100)
            self.becomes(with_tag(frame, arriving and 0xA000 | arriving), routed(frame, leaving))
            size = len(with_tag(frame, arriving))
            self.assertEqual(self.counted(100), (counted[0] + 1, counted[1] + size))
            self.assertEqual(self.cell("vlan_counter", 100)[0], tagged[0] + bool(arriving))
        for other in (0, 21):
            self.goes_to_a_core(with_tag(frame, other), 0)
        tagged = self.cell("vlan_counter", 101)
        self.drops(self.lan, with_tag(frame + b"\0", 20), 101)
        self.assertEqual(self.cell("vlan_counter", 101)[0], tagged[0] + 1)
        self.install(rule("forward", 102, 20, vlan=VLAN_PRESENT | 5, inner_vlan=0))
        self.goes_to_a_core(with_tag(with_tag(frame, 5), 20), 102)


class Bridging(RewritingCase):
    def runTest(self):
        self.install(rule("forward", 100), next_hop("bridge"))
        for arriving, leaving in ((0, 0), (0, 30), (20, 0), (20, 30)):
            self.install(entries.interface(LAN, arriving), kind=MODIFY)
            self.install(next_hop("bridge", vlan=leaving, mtu=0xFFFF), kind=MODIFY)
            for sample in self.each(s for s in kinds.WHOLE if s.name != "QinQ" or not arriving):
                self.becomes(with_tag(sample.frame, arriving), with_tag(sample.frame, leaving))
        self.install(next_hop("bridge", mtu=100), kind=MODIFY)
        fits = frame_of(datagram(IPV4, 96, ttl=1, chksum=7, options=[IPOption_NOP()] * 4), vlan=9)
        self.becomes(with_tag(fits, 20), fits)
        self.goes_to_a_core(with_tag(fits + b"\0", 20), 100)


class SessionsComeBeforeNextHops(RewritingCase):
    def runTest(self):
        self.install(rule("forward", 100), next_hop("route_via", **MACS))
        self.install(*self.admissions(sessions="ANY"), kind=MODIFY)
        before = self.counted(100), self.cell("exit_counter", WAN)
        self.tags(kinds.PLAIN, 100)
        self.assertEqual((self.counted(100), self.cell("exit_counter", WAN)), before)
