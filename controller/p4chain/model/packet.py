"""Parses a frame, or names its fault."""

from __future__ import annotations

from dataclasses import dataclass

from p4chain.base import layout
from p4chain.base.addresses import Address
from p4chain.base.layout import ICMP, ICMP6, IPV4, IPV6, SCTP, TCP, UDP, VLAN_PRESENT
from p4chain.match.fields import Key, blank_key

VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
FAMILIES = {0x0800: IPV4, 0x86DD: IPV6, 0x0806: layout.ARP, 0x8035: layout.RARP}
ICMP_OF = {IPV4: ICMP, IPV6: ICMP6}
# The type that answers each query.
ICMP_ANSWERS = {IPV4: {8: 0, 13: 14}, IPV6: {128: 129}}
FIN, SYN, RST, ACK = 1, 2, 4, 16

_OPTION_HEADERS = (0, 43, 60)
_ROUTING, _FRAGMENT = 43, 44
_MAX_EXTENSION_BYTES = 256


class Dropped(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass
class Packet:
    data: bytes
    key: Key
    network: int  # the offset of the IP header
    transport: int = 0
    end: int = 0  # where the IP packet ends and padding starts
    transport_header_end: int = 0
    fragment_id: int = 0
    fragment_offset: int = 0
    fragment_start: int = 0  # where the fragment's share of the datagram starts
    more_fragments: bool = False
    # A routing header names another last hop, and the transport checksum covers that one.
    has_segments_left: bool = False
    position: int = 0  # in the replay
    datagram_number: int = 0  # of a fragment, for a new identification

    def number(self, offset: int, size: int = 1) -> int:
        return int.from_bytes(self.data[offset : offset + size])

    @property
    def is_ip(self) -> bool:
        return self.key["family"] in (IPV4, IPV6)

    @property
    def is_fragment(self) -> bool:
        return self.more_fragments or self.fragment_offset > 0

    @property
    def is_icmp(self) -> bool:
        return is_icmp(self.key)

    @property
    def is_icmp_error(self) -> bool:
        kind = self.key["icmp_type"]
        return self.is_icmp and (kind in (3, 11, 12) if self.key["family"] == IPV4 else kind < 128)

    def address(self, side: str) -> Address:
        return Address(self.key["family"], self.key[side])


def is_icmp(key: Key) -> bool:
    return key["protocol"] == ICMP_OF.get(key["family"])


def parse_frame(data: bytes) -> Packet:
    packet = Packet(data, blank_key(), network=14)
    key = packet.key
    _need(packet.network, len(data))
    key |= {"ether_dst": packet.number(0, 6), "ether_src": packet.number(6, 6), "length": len(data)}
    for field in ("vlan", "inner_vlan"):
        if packet.number(packet.network - 2, 2) in VLAN_TYPES:
            key[field] = packet.number(packet.network, 2) & 0xFFF | VLAN_PRESENT
            packet.network += 4
            _need(packet.network, len(data))
    key["ether_type"] = packet.number(packet.network - 2, 2)
    if key["ether_type"] in VLAN_TYPES:
        raise Dropped("vlan_depth")
    key["family"] = FAMILIES.get(key["ether_type"], layout.OTHER)
    packet.end = len(data)
    if packet.is_ip:
        _parse_ip(packet, is_quote=False)
    elif key["family"] != layout.OTHER:
        _need(packet.network + 28, len(data))
        key["src"] = packet.number(packet.network + 14, 4) << 96
        key["dst"] = packet.number(packet.network + 24, 4) << 96
    return packet


def parse_quote(error: Packet) -> Packet | None:
    """The packet inside an ICMP error, if enough of it is there to name its session."""
    quote = Packet(error.data, blank_key(), network=error.transport + 8, end=error.end)
    quote.key["family"] = error.key["family"]
    try:
        _parse_ip(quote, is_quote=True)
    except Dropped:
        return None
    return quote if quote.fragment_offset == 0 and quote.key["src"] == error.key["dst"] else None


def _need(end: int, limit: int) -> None:
    if end > limit:
        raise Dropped("truncated")


def _parse_ip(packet: Packet, *, is_quote: bool) -> None:
    (_parse_ipv4 if packet.key["family"] == IPV4 else _parse_ipv6)(packet, is_quote)
    if packet.fragment_offset == 0:
        _parse_transport(packet, is_quote)


def _parse_ipv4(packet: Packet, is_quote: bool) -> None:
    start = packet.network
    _need(start + 20, packet.end)
    version, words = divmod(packet.number(start), 16)
    length = packet.number(start + 2, 2)
    if version != 4 or words < 5 or length < words * 4:
        raise Dropped("bad_ip_header")
    if not is_quote:
        _need(start + length, packet.end)
        packet.end = start + length
    packet.transport = packet.fragment_start = start + words * 4
    _need(packet.transport, packet.end)
    packet.key |= {
        "tos": packet.number(start + 1),
        "ip_flags": packet.number(start + 6),
        "ttl": packet.number(start + 8),
        "protocol": packet.number(start + 9),
        "src": packet.number(start + 12, 4) << 96,
        "dst": packet.number(start + 16, 4) << 96,
    }
    packet.fragment_id = packet.number(start + 4, 2)
    packet.fragment_offset = (packet.number(start + 6, 2) & 0x1FFF) * 8
    packet.more_fragments = bool(packet.number(start + 6) & 0x20)


def _parse_ipv6(packet: Packet, is_quote: bool) -> None:
    start = packet.network
    _need(start + 40, packet.end)
    if packet.number(start) >> 4 != 6:
        raise Dropped("bad_ip_header")
    if not is_quote:
        _need(start + 40 + packet.number(start + 4, 2), packet.end)
        packet.end = start + 40 + packet.number(start + 4, 2)
    key = packet.key
    key |= {
        "tos": packet.number(start, 2) >> 4 & 0xFF,
        "protocol": packet.number(start + 6),
        "ttl": packet.number(start + 7),
        "src": packet.number(start + 8, 16),
        "dst": packet.number(start + 24, 16),
    }
    packet.transport = start + 40
    for expected in (*[_OPTION_HEADERS] * 3, (_FRAGMENT,), _OPTION_HEADERS):
        if key["protocol"] in expected:
            _parse_extension(packet)
            if packet.fragment_offset:
                return
    if key["protocol"] in (*_OPTION_HEADERS, _FRAGMENT):
        raise Dropped("extension_headers")


def _parse_extension(packet: Packet) -> None:
    start, kind = packet.transport, packet.key["protocol"]
    _need(start + 8, packet.end)
    size = 8 if kind == _FRAGMENT else 8 + 8 * packet.number(start + 1)
    if size > _MAX_EXTENSION_BYTES:
        raise Dropped("extension_headers")
    _need(start + size, packet.end)
    packet.key["protocol"], packet.transport = packet.number(start), start + size
    packet.has_segments_left |= kind == _ROUTING and packet.number(start + 3) > 0
    if kind == _FRAGMENT:
        packet.fragment_offset = packet.number(start + 2, 2) & 0xFFF8
        packet.more_fragments = bool(packet.number(start + 3) & 1)
        packet.fragment_id, packet.fragment_start = packet.number(start + 4, 4), start + 8


def _parse_transport(packet: Packet, is_quote: bool) -> None:
    key, start = packet.key, packet.transport
    packet.transport_header_end = start
    if key["protocol"] not in (TCP, UDP, SCTP) and not packet.is_icmp:
        return
    size = 8
    if key["protocol"] == TCP and not is_quote:
        size = max(20, (packet.number(start + 12) >> 4) * 4)
    _need(start + size, packet.end)
    packet.transport_header_end += size
    if packet.is_icmp:
        key["icmp_type"], key["icmp_code"] = packet.number(start), packet.number(start + 1)
        answers = ICMP_ANSWERS[key["family"]]
        if key["icmp_type"] in answers:
            key["src_port"] = packet.number(start + 4, 2)
        elif key["icmp_type"] in answers.values():
            key["dst_port"] = packet.number(start + 4, 2)
        return
    key["src_port"], key["dst_port"] = packet.number(start, 2), packet.number(start + 2, 2)
    if is_quote:
        return
    if key["protocol"] == TCP:
        key["tcp_flags"] = packet.number(start + 13)
        if packet.number(start + 12) >> 4 < 5:
            raise Dropped("bad_transport_header")
    elif key["protocol"] == UDP:
        length = packet.number(start + 4, 2)
        if length < 8 or (start + length > packet.end and not packet.is_fragment):
            raise Dropped("bad_transport_header")
