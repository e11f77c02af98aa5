"""Frames for everyone, or for a station that is not known."""

from harness import kinds
from harness.client import MODIFY
from harness.node import (
    ACCESS,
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
    UNKNOWN_MAC,
    WEST,
    NodeCase,
    Trill,
    addressed,
    bits,
    entry,
    own_mac,
    peer_mac,
    tagged,
)

PLAIN = kinds.PLAIN.frame
GROUPS = [("broadcast", BROADCAST), ("multicast", 0x01005E000001), ("unknown", UNKNOWN_MAC)]


def flooded(ingress, src=FAR_MAC, dst=BROADCAST, vlan=RED):
    return Trill(tagged(addressed(PLAIN, src, dst), vlan), ROOT, ingress, is_multi=True)


class FromAHost(NodeCase):
    def runTest(self):
        for _, dst in self.each(GROUPS):
            trill = flooded(OWN, NEAR_MAC, dst)
            links = {link: trill.leaving(link) for link in (WEST, EAST)}
            self.gives(ACCESS, addressed(PLAIN, NEAR_MAC, dst), links | {TRUNK: trill.inner})


class AlongTheTree(NodeCase):
    def runTest(self):
        for _, dst in self.each(GROUPS):
            trill = flooded(FAR, dst=dst)
            hosts = {ACCESS: addressed(PLAIN, FAR_MAC, dst), TRUNK: trill.inner}
            self.gives(EAST, trill.coming(EAST), hosts | {WEST: trill.one_hop_on.leaving(WEST)})


class StaysInItsVlan(NodeCase):
    def runTest(self):
        trill = flooded(FAR, vlan=BLUE)
        copies = {TRUNK: trill.inner, WEST: trill.one_hop_on.leaving(WEST)}
        self.gives(EAST, trill.coming(EAST), copies)
        self.drops(EAST, flooded(FAR, vlan=11).coming(EAST), "no_receiver")


class ReversePath(NodeCase):
    def runTest(self):
        for _, link, trill in self.each(
            [
                ("by another link", WEST, flooded(FAR)),
                ("from an unknown node", EAST, flooded(STRANGER)),
                ("our own", EAST, flooded(OWN)),
                ("on another tree", EAST, flooded(FAR)._replace(egress=STRANGER)),
            ]
        ):
            self.drops(link, trill.coming(link), "reverse_path")
        self.drops(EAST, flooded(FAR)._replace(hops=0).coming(EAST), "hop_count")
        self.drops(EAST, flooded(FAR).between(peer_mac(EAST), own_mac(EAST)), "bad_header")


class UnknownAtItsLastNode(NodeCase):
    """It goes to the hosts there, and never back into the fabric."""

    def runTest(self):
        for dst in (UNKNOWN_MAC, FAR_MAC):
            inner = tagged(bare := addressed(PLAIN, 0x02AA00000009, dst), RED)
            self.gives(WEST, Trill(inner, OWN, FAR).coming(WEST), {ACCESS: bare, TRUNK: inner})


class ABurstKeepsItsOrder(NodeCase):
    def runTest(self):
        self.install(entry("floods", [ROOT, RED], "flood", bits(TRUNK, WEST)), kind=MODIFY)
        frames = [addressed(PLAIN, NEAR_MAC, BROADCAST) + bytes([n]) * 50 * n for n in range(12)]
        for frame in frames:
            self.send(ACCESS, frame)
        arrived = [self.arrival() for _ in frames * 2]
        inner = [tagged(frame, RED) for frame in frames]
        self.assertEqual([frame for port, frame in arrived if port == TRUNK], inner)
        wrapped = [Trill(frame, ROOT, OWN, is_multi=True).leaving(WEST) for frame in inner]
        self.assertEqual([frame for port, frame in arrived if port == WEST], wrapped)
