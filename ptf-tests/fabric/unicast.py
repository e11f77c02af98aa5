"""Frames for a known station: into the fabric, through it and out of it."""

from collections import Counter

from harness import kinds
from harness.client import DELETE, MODIFY
from harness.node import (
    ACCESS,
    ALL_RBRIDGES,
    BLUE,
    BROADCAST,
    EAST,
    FAR,
    FAR_MAC,
    NEAR_MAC,
    OWN,
    RED,
    ROOT,
    STRANGER,
    TRUNK,
    TRUNK_MAC,
    WEST,
    NodeCase,
    Trill,
    addressed,
    admit_host,
    entry,
    own_mac,
    peer_mac,
    tagged,
)
from p4chain.compiler.entries import Server

# A customer's own VLAN tag is the subject of other cases, and jumbo frames have theirs.
SAMPLES = [
    sample
    for sample in (*kinds.WHOLE, *kinds.fragments())
    if sample.frame[12:14] != b"\x81\x00" and len(sample.frame) < 1500
]
PLAIN = kinds.PLAIN.frame
REPLY = addressed(PLAIN, FAR_MAC, NEAR_MAC)


def passing(frame, **fields):
    return Trill(tagged(frame, RED), FAR, STRANGER)._replace(**fields)


class Encapsulate(NodeCase):
    def runTest(self):
        for _, frame, *_ in self.each(SAMPLES):
            self.gives(ACCESS, frame, {EAST: Trill(tagged(frame, RED), FAR, OWN).leaving(EAST)})


class Transit(NodeCase):
    def runTest(self):
        for _, frame, *_ in self.each(SAMPLES):
            trill = passing(frame)
            self.gives(WEST, trill.coming(WEST), {EAST: trill.one_hop_on.leaving(EAST)})


class Decapsulate(NodeCase):
    def runTest(self):
        for _, frame, *_ in self.each(SAMPLES):
            for port, mac in ((ACCESS, NEAR_MAC), (TRUNK, TRUNK_MAC)):
                inner = tagged(bare := addressed(frame, FAR_MAC, mac), 0xA000 | RED)
                leaves = bare if port == ACCESS else inner
                self.gives(EAST, Trill(inner, OWN, FAR).coming(EAST), {port: leaves})


class FullSize(NodeCase):
    def runTest(self):
        for size in (1514, 9000):
            frame, reply = PLAIN.ljust(size, b"x"), REPLY.ljust(size, b"y")
            self.gives(ACCESS, frame, {EAST: Trill(tagged(frame, RED), FAR, OWN).leaving(EAST)})
            self.gives(EAST, Trill(tagged(reply, RED), OWN, FAR).coming(EAST), {ACCESS: reply})


class BetweenOwnHosts(NodeCase):
    def runTest(self):
        there, back = addressed(PLAIN, NEAR_MAC, TRUNK_MAC), addressed(PLAIN, TRUNK_MAC, NEAR_MAC)
        self.gives(ACCESS, there, {TRUNK: tagged(there, RED)})
        self.gives(TRUNK, tagged(back, RED), {ACCESS: back})
        self.drops(ACCESS, addressed(PLAIN, NEAR_MAC, NEAR_MAC), "no_receiver")


class Vlans(NodeCase):
    def runTest(self):
        with_priority = Trill(tagged(PLAIN, 0xB000 | RED), FAR, OWN)
        self.gives(ACCESS, tagged(PLAIN, 0xB000), {EAST: with_priority.leaving(EAST)})
        for port, vlan in ((ACCESS, BLUE), (ACCESS, 0xFFF), (TRUNK, 11)):
            self.drops(port, tagged(PLAIN, vlan), "wrong_vlan")
        self.drops(TRUNK, PLAIN, "wrong_vlan")
        # The address is known in another VLAN only.
        blue = tagged(addressed(PLAIN, TRUNK_MAC, NEAR_MAC), BLUE)
        self.gives(TRUNK, blue, {WEST: Trill(blue, ROOT, OWN, is_multi=True).leaving(WEST)})
        self.drops(EAST, Trill(tagged(REPLY, BLUE), OWN, FAR).coming(EAST), "no_receiver")


class HopCount(NodeCase):
    def runTest(self):
        for hops in (1, 32, 63):
            trill = passing(PLAIN, hops=hops)
            self.gives(WEST, trill.coming(WEST), {EAST: trill.one_hop_on.leaving(EAST)})
        self.drops(WEST, passing(PLAIN, hops=0).coming(WEST), "hop_count")


class Refusals(NodeCase):
    def runTest(self):
        trill, ours, theirs = passing(PLAIN), own_mac(WEST), peer_mac(WEST)
        for_a_group = Trill(tagged(addressed(PLAIN, FAR_MAC, BROADCAST), RED), OWN, FAR)
        for _, port, frame, reason in self.each(
            [
                ("version", WEST, passing(PLAIN, other_flags=0x4000).coming(WEST), "bad_header"),
                ("options", WEST, passing(PLAIN, other_flags=0x0040).coming(WEST), "bad_header"),
                ("no inner tag", WEST, passing(PLAIN, inner=PLAIN).coming(WEST), "bad_header"),
                ("for another", WEST, trill.between(theirs, ours + 1), "bad_header"),
                ("for all", WEST, trill.between(theirs, ALL_RBRIDGES), "bad_header"),
                ("a group inside", WEST, for_a_group.coming(WEST), "bad_header"),
                ("from a group", ACCESS, addressed(PLAIN, BROADCAST, FAR_MAC), "bad_header"),
                ("a stranger", WEST, trill.between(theirs + 1, ours), "not_from_a_neighbour"),
                ("native", WEST, addressed(PLAIN, theirs, ours), "not_from_a_neighbour"),
                ("a host's TRILL", ACCESS, trill.coming(WEST), "not_from_a_neighbour"),
                ("no route", WEST, passing(PLAIN, egress=STRANGER).coming(WEST), "no_route"),
                ("cut short", WEST, trill.coming(WEST)[:60], "truncated"),
            ]
        ):
            self.drops(port, frame, reason)


class ReservedBitsAreIgnored(NodeCase):
    def runTest(self):
        trill = passing(PLAIN, other_flags=0x3000)
        self.gives(WEST, trill.coming(WEST), {EAST: trill.one_hop_on.leaving(EAST)})


class UnknownPort(NodeCase):
    def runTest(self):
        self.install(entry("routes", [FAR], "by_port", 9), kind=MODIFY)
        self.drops(ACCESS, PLAIN, "unknown_port")
        self.install(admit_host(TRUNK), kind=DELETE)
        self.drops(TRUNK, tagged(addressed(PLAIN, TRUNK_MAC, NEAR_MAC), RED), "unknown_port")


class EqualCostPaths(NodeCase):
    def runTest(self):
        halves = (int.from_bytes(bytes(half) * 4) for half in ([WEST, EAST], [EAST, WEST]))
        self.install(entry("routes", [FAR], "by_paths", *halves), kind=MODIFY)
        taken = Counter()
        for port in range(1000, 1096):
            ways = kinds.with_ports((port, 443)), kinds.with_ports((port, 443), reply=True)
            for name, frame, reply in (
                (one.name, one.frame, other.frame)
                for one, other in zip(*ways, strict=True)
                if one.name in ("IPv4 TCP", "IPv6 UDP")
            ):
                (link,) = {self.link_of(each) for each in (frame, reply, frame + b"more")}
                taken[name, link] += 1
        self.assertEqual(len(taken), 4)
        self.assertGreaterEqual(min(taken.values()), 30, taken)
        for first, later in (kinds.fragments()[:2], kinds.fragments()[2:]):
            self.assertEqual(self.link_of(first.frame), self.link_of(later.frame))

    def link_of(self, frame):
        self.send(WEST, (trill := passing(frame)).coming(WEST))
        link, left = self.arrival()
        self.assertEqual(left, trill.one_hop_on.leaving(link))
        return link


class AServersCoresAreOneStation(NodeCase):
    def runTest(self):
        first = Server(10, 1).first_mac
        self.install(entry("stations", [RED, first], "at_node", FAR))
        for core in (0, 1, 63):
            frame = addressed(PLAIN, NEAR_MAC, first + core)
            self.gives(ACCESS, frame, {EAST: Trill(tagged(frame, RED), FAR, OWN).leaving(EAST)})
