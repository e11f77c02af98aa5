"""What the cases of routing and of flow entries start from: two routed ports."""

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import Dot1Q, Ether

from harness import entries, kinds
from harness.base import ENCODER
from harness.case import SwitchCase
from harness.entries import LAN, WAN
from p4chain.base.layout import IPV4, NO_PORT, TAG_SIZE, constant
from p4chain.pipeline import tag

LAN_MAC, WAN_MAC, GATEWAY_MAC = kinds.MACS[1], 0x02BB00000001, 0x02BB000000FE
FLOW_CLASS = constant("TAG_CLASS_FLOW")
NUMBERS = [name for name in tag.FLOW_RECORD if name.startswith(("forward_", "reply_"))]


def frame_of(packet, macs=kinds.MACS, vlan=0):
    link = Ether(src=macs[0].to_bytes(6).hex(":"), dst=macs[1].to_bytes(6).hex(":"))
    return bytes(link / Dot1Q(vlan=vlan) / packet if vlan else link / packet)


def ip(family, addresses=None, ttl=61, **fields):
    source, destination = addresses or kinds.ADDRESSES[family]
    if family == IPV4:
        return IP(src=source, dst=destination, ttl=ttl, **fields)
    return IPv6(src=source, dst=destination, hlim=ttl, **fields)


def later_fragment(family, addresses=None):
    if family == IPV4:
        return frame_of(ip(family, addresses, proto=17, frag=9) / kinds.PAYLOAD)
    return frame_of(ip(family, addresses) / IPv6ExtHdrFragment(nh=17, offset=9) / kinds.PAYLOAD)


def transport(protocol, ports=(40000, 443), **fields):
    if protocol == 6:
        return TCP(sport=ports[0], dport=ports[1], **{"flags": "A"} | fields)
    return UDP(sport=ports[0], dport=ports[1], **fields)


def routed(frame, vlan=0, hop=GATEWAY_MAC):
    """As a router sends it on, with the header's checksum worked out anew."""
    packet = (IP if frame[14] >> 4 == 4 else IPv6)(frame[14:])
    if IP in packet and packet.version == 4:
        packet.ttl, packet.chksum = packet.ttl - 1, None
    else:
        packet.hlim -= 1
    return frame_of(packet, (WAN_MAC, hop), vlan)


class RewritingSteps(SwitchCase):
    def becomes(self, frame, leaving, *, is_reply=False):
        ports = (self.wan, self.lan) if is_reply else (self.lan, self.wan)
        self.send(ports[0], frame)
        self.expect(ports[1], leaving)

    def goes_to_a_core(self, frame, class_id):
        self.send(self.lan, frame)
        port, arrived = self.arrival()
        given = tag.unpack(arrived)
        self.assertEqual(
            (port, given["class_id"], arrived[TAG_SIZE:].hex()),
            (self.worker_of(given["bucket"]), class_id, frame.hex()),
        )

    def gate_report(self, rest):
        """The flow header of the next frame, which must be for a core and end in `rest`."""
        port, arrived = self.arrival()
        given = tag.unpack(arrived)
        self.assertEqual(
            (port, given["class_id"], arrived[TAG_SIZE + tag.FLOW_HEADER_SIZE :].hex()),
            (self.worker_of(given["bucket"]), FLOW_CLASS, rest.hex()),
        )
        return tag.unpack_flow(arrived[TAG_SIZE:]) | {"bucket": given["bucket"]}

    def held(self, frame, *, is_reply=False):
        self.send(self.wan if is_reply else self.lan, frame)
        report = self.gate_report(frame)
        self.assertEqual(report["order"], constant("FLOW_ORDER_NONE"))
        return report

    def order(self, name, flow, **fields):
        """For a flow entry, or the gate of a report. Gives the answer."""
        named = {"order": constant(f"FLOW_ORDER_{name}")}
        named |= {part: getattr(flow, "parameters", flow)[part] for part in ("cell", "cookie")}
        order = tag.pack_flow(**named | fields)
        self.send(
            self.workers[0], tag.pack(egress_port=NO_PORT, class_id=FLOW_CLASS, bucket=3) + order
        )
        answer = self.gate_report(order)
        self.assertEqual(answer, answer | named | {"bucket": 3})
        return answer

    def open(self, flow, **numbers):
        answer = self.order("OPEN", flow, ticket=self.order("HOLD", flow)["ticket"], **numbers)
        self.assertTrue(is_open(answer))


class RewritingCase(RewritingSteps):
    def setUp(self):
        if "flows" not in ENCODER.tables:
            self.skipTest("this build of the pipeline rewrites nothing")
        super().setUp()
        self.install(entries.interface(LAN, mac=LAN_MAC), entries.interface(WAN, mac=WAN_MAC))


def is_open(report):
    return report["is_loaded"] == 1 and report["opened"] == report["ticket"]
