"""What a case of the fabric starts from: a node with two hosts and two links.

The frames are built here from RFC 6325, with none of p4chain's code.
"""

import struct
from typing import NamedTuple

from finsy.proto import p4r

from harness import kinds
from harness.base import ENCODER, KIND, PATIENCE, SETTINGS, CabledCase
from harness.client import INSERT, MODIFY, OK
from p4chain.compiler.entries import Entry
from p4chain.fabric.session import copier_group
from p4chain.pipeline import fabric_profile as profile

# The pipeline's own numbers for the ports.
ACCESS, TRUNK, WEST, EAST = 1, 2, 3, 4
SWITCH_PORTS = dict(enumerate(SETTINGS["ports"], start=1))
OWN, FAR, ROOT, STRANGER = 0x0105, 0xFFBF, 0x0A01, 0x0777  # nicknames
HOPS = 20
RED, BLUE = 10, 4094  # VLANs: ACCESS has the first untagged, and TRUNK both tagged
NEAR_MAC, FAR_MAC = kinds.MACS
TRUNK_MAC, UNKNOWN_MAC, BROADCAST = 0x02AA00000003, 0x02AA00000004, 0xFFFFFFFFFFFF
ALL_RBRIDGES = 0x0180C2000040
DROPS = {name: cell for cell, name in profile.DROPS.items()}


def own_mac(link):
    return 0x02BB00000000 + link


def peer_mac(link):
    return 0x02CC00000000 + link


def addressed(frame, src, dst):
    return dst.to_bytes(6) + src.to_bytes(6) + frame[12:]


def tagged(frame, control):
    return frame[:12] + struct.pack("!HH", 0x8100, control) + frame[12:]


class Trill(NamedTuple):
    inner: bytes  # with its VLAN tag
    egress: int
    ingress: int
    hops: int = HOPS
    is_multi: bool = False
    other_flags: int = 0

    def between(self, src, dst):
        flags = self.other_flags | self.is_multi << 11 | self.hops
        header = struct.pack("!HHHH", 0x22F3, flags, self.egress, self.ingress)
        return dst.to_bytes(6) + src.to_bytes(6) + header + self.inner

    def coming(self, link):
        return self.between(peer_mac(link), ALL_RBRIDGES if self.is_multi else own_mac(link))

    def leaving(self, link):
        return self.between(own_mac(link), ALL_RBRIDGES if self.is_multi else peer_mac(link))

    @property
    def one_hop_on(self):
        return self._replace(hops=self.hops - 1)


def entry(table, key, action, *arguments):
    """Both in the P4 source's order."""
    fields = [field.name for field in ENCODER.tables[table].match_fields]
    (declared,) = (each for each in ENCODER.info.actions if each.preamble.alias == action)
    match = tuple((field, value, -1) for field, value in zip(fields, key, strict=True))
    names = [parameter.name for parameter in declared.params]
    return Entry(table, match, action, dict(zip(names, arguments, strict=True)))


def bits(*ports):
    return sum(1 << port for port in ports)


def admit_host(port, tells=1):
    return entry("ports", [SWITCH_PORTS[port]], "admit_host", port, OWN, ROOT, HOPS, tells)


def basics():
    cpu = profile.FPGA_CPU_PORT if KIND == "fpga" else profile.CPU_PORT
    yield entry("exits", [profile.CPU_INDEX], "send", cpu)
    yield entry("exits", [profile.COPIER_INDEX], "send", profile.COPIER_PORT)
    for link in (WEST, EAST):
        macs = own_mac(link), peer_mac(link)
        yield entry("exits", [link], "to_link", SWITCH_PORTS[link], *macs)
        yield entry("ports", [SWITCH_PORTS[link]], "admit_link", link, OWN, *macs)
    for host, untagged in ((ACCESS, RED), (TRUNK, 0)):
        yield entry("exits", [host], "to_host", SWITCH_PORTS[host], untagged)
        yield admit_host(host)
    for host, tag, vlan in ((ACCESS, 0, RED), (TRUNK, RED, RED), (TRUNK, BLUE, BLUE)):
        yield entry("vlans", [host, tag], "set_vlan", vlan)
    for slot, (vlan, mac, host) in enumerate(
        [(RED, NEAR_MAC, ACCESS), (RED, TRUNK_MAC, TRUNK), (BLUE, TRUNK_MAC, TRUNK)]
    ):
        yield entry("sources", [vlan, mac], "seen_at", host, slot)
        yield entry("stations", [vlan, mac], "at_port", host)
    yield entry("stations", [RED, FAR_MAC], "at_node", FAR)
    yield entry("routes", [FAR], "by_port", EAST)
    yield entry("upstreams", [ROOT, FAR], "expect_by", EAST)
    yield entry("floods", [ROOT, RED], "flood", bits(ACCESS, TRUNK, WEST, EAST))
    yield entry("floods", [ROOT, BLUE], "flood", bits(TRUNK, WEST))
    yield entry("floods", [0, RED], "flood", bits(ACCESS, TRUNK))


class NodeCase(CabledCase):
    """Its ports are the pipeline's own numbers."""

    def setUp(self):
        super().setUp()
        if KIND == "bmv2":
            group = copier_group(len(SWITCH_PORTS))
            updates = (p4r.Update(type=kind, entity=group) for kind in (INSERT, MODIFY))
            self.assertIn(OK, self.client.write(*updates))
        self.install(*basics())

    def tearDown(self):
        self.cpu_got_nothing()
        super().tearDown()

    def send(self, port, frame):
        super().send(SWITCH_PORTS[port], frame)

    def arrival(self):
        port, frame = super().arrival()
        return SETTINGS["ports"].index(port) + 1, frame

    def gives(self, port, frame, copies):
        """`copies` has the frame that leaves each port."""
        self.send(port, frame)
        self.expect_all(copies)

    def expect_all(self, copies):
        arrived = sorted((port, frame.hex()) for port, frame in (self.arrival() for _ in copies))
        self.assertEqual(arrived, sorted((port, frame.hex()) for port, frame in copies.items()))

    def drops(self, port, frame, reason):
        self.ends_in(port, frame, "drop_counter", DROPS[reason])

    def from_cpu(self, ports, frame, mark=profile.PACKET_OUT_MARK):
        self.client.send_packet(frame, bytes([bits(*ports)]), mark.to_bytes(2).lstrip(b"\0"))

    def cpu_gets(self, port, reason, frame):
        self.assertEqual(self.client.next_packet(PATIENCE), (port, reason, frame))

    def cpu_got_nothing(self):
        """Or it would come before this."""
        self.from_cpu([profile.CPU_INDEX], marker := b"\2" * 12 + b"\x88\xb5" + bytes(46))
        self.assertEqual(self.client.next_packet(PATIENCE)[-1], marker)
