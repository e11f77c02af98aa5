"""The packets that the box makes itself."""

from __future__ import annotations

import struct

from p4chain.base.addresses import Address
from p4chain.base.layout import ICMP, ICMP6, IPV4, TCP, UDP
from p4chain.model.packet import ACK, FIN, ICMP_OF, RST, SYN, Packet
from p4chain.model.rewrite import checksum

TTL = 64
# Type and code, in ICMP and in ICMPv6.
PORT_UNREACHABLE = (3, 3), (1, 4)
NO_ROUTE = (3, 0), (1, 0)
TIME_EXCEEDED = (11, 0), (3, 0)
TOO_BIG = (3, 4), (2, 0)

ErrorKind = tuple[tuple[int, int], tuple[int, int]]


def ip_packet(
    source: Address, destination: Address, protocol: int, payload: bytes, ttl: int = TTL
) -> bytes:
    """Fills in the payload's checksum too."""
    addresses = source.packed + destination.packed
    pseudo_header = (
        b"" if protocol == ICMP else addresses + struct.pack("!HH", protocol, len(payload))
    )
    if field := {TCP: 16, UDP: 6, ICMP: 2, ICMP6: 2}.get(protocol):
        value = checksum(pseudo_header + payload) or 0xFFFF * (protocol != TCP)
        payload = payload[:field] + value.to_bytes(2) + payload[field + 2 :]
    if source.family != IPV4:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, ttl) + addresses + payload
    header = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(payload), 0, 0x4000, ttl, protocol)
    return header + checksum(header + addresses).to_bytes(2) + addresses + payload


def back_to_sender(packet: Packet, mac: bytes, body: bytes) -> bytes:
    return packet.data[6:12] + mac + packet.data[12 : packet.network] + body


def may_be_answered(packet: Packet) -> bool:
    """RFC 1122 and RFC 4443 forbid errors about errors, groups and later fragments."""
    if not packet.is_ip or packet.is_icmp_error or packet.fragment_offset or packet.data[0] & 1:
        return False
    first_group = 224 if packet.key["family"] == IPV4 else 255
    is_group = any(packet.key[side] >> 120 >= first_group for side in ("src", "dst"))
    return not is_group and packet.key["src"] != 0


def icmp_error(packet: Packet, source: Address, kind: ErrorKind, mtu: int = 0) -> bytes:
    is_ipv4 = source.family == IPV4
    quote = packet.data[packet.network : packet.end][: 548 if is_ipv4 else 1232]
    message = struct.pack("!BBHI", *kind[0 if is_ipv4 else 1], 0, mtu) + quote
    return ip_packet(source, packet.address("src"), ICMP_OF[source.family], message)


def tcp_reset(packet: Packet) -> bytes:
    key, start = packet.key, packet.transport
    if key["tcp_flags"] & ACK:
        sequence, acknowledged, flags = packet.number(start + 8, 4), 0, RST
    else:
        taken = (
            packet.end - packet.transport_header_end + (key["tcp_flags"] & (SYN | FIN)).bit_count()
        )
        sequence, acknowledged, flags = 0, (packet.number(start + 4, 4) + taken) % 2**32, RST | ACK
    ports = key["dst_port"], key["src_port"]
    segment = struct.pack("!HHIIBBHHH", *ports, sequence, acknowledged, 0x50, flags, 0, 0, 0)
    return ip_packet(packet.address("dst"), packet.address("src"), TCP, segment)


def echo_reply(packet: Packet) -> bytes:
    kind = 0 if packet.key["family"] == IPV4 else 129
    message = bytes([kind, 0, 0, 0]) + packet.data[packet.transport + 4 : packet.end]
    return ip_packet(packet.address("dst"), packet.address("src"), packet.key["protocol"], message)


def arp_reply(packet: Packet, mac: bytes) -> bytes:
    request = packet.data[packet.network :]
    return request[:6] + b"\0\2" + mac + request[24:28] + request[8:18]


def neighbour_advertisement(packet: Packet, target: Address, mac: bytes) -> bytes:
    """A duplicate address probe has no source, so its answer goes to all nodes."""
    is_probe = packet.key["src"] == 0
    flags = 0xA0 if is_probe else 0xE0  # router, solicited, override
    message = bytes([136, 0, 0, 0, flags, 0, 0, 0]) + target.packed + b"\2\1" + mac
    asker = Address.parse("ff02::1") if is_probe else packet.address("src")
    return ip_packet(target, asker, ICMP6, message, ttl=255)
