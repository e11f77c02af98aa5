"""TCP and UDP frames, built and read without any of p4chain's code."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from p4chain.captures.reader import Capture
from p4chain.captures.writers import PcapWriter

TCP, UDP = 6, 17
IPV4_TYPE, IPV6_TYPE, ARP_TYPE = b"\x08\x00", b"\x86\xdd", b"\x08\x06"
BOX_MAC, PEER_MAC = bytes.fromhex("020000000002"), bytes.fromhex("020000000001")
ETHERNET_BYTES, CHECK_SEQUENCE_BYTES = 14, 4
HOPS = 64
SYN, ACK = 0x02, 0x10


class Flow(NamedTuple):
    src: bytes
    dst: bytes
    src_port: int
    dst_port: int
    protocol: int


class Packet(NamedTuple):
    flow: Flow
    hops: int
    payload: bytes
    has_right_sums: bool


def _sum(data: bytes) -> int:
    """In ones' complement, with 0 for both of its zeros."""
    return int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF


def _checksum(data: bytes) -> bytes:
    return (0xFFFF - _sum(data)).to_bytes(2)


def _pseudo_header(flow: Flow, length: int) -> bytes:
    return flow.src + flow.dst + struct.pack("!HH", flow.protocol, length)


def header_bytes(flow: Flow) -> int:
    return ETHERNET_BYTES + (20 if len(flow.src) == 4 else 40) + (20 if flow.protocol == TCP else 8)


def build(flow: Flow, payload: bytes, hops: int = HOPS, flags: int = SYN) -> bytes:
    ports = struct.pack("!HH", flow.src_port, flow.dst_port)
    if flow.protocol == TCP:
        acknowledged = 1 if flags & ACK else 0
        before = ports + struct.pack("!IIBBH", 1, acknowledged, 0x50, flags, 65535)
        after = bytes(2) + payload
    else:
        before, after = ports + (8 + len(payload)).to_bytes(2), payload
    length = len(before) + 2 + len(after)
    transport = before + _checksum(_pseudo_header(flow, length) + before + after) + after
    addresses = flow.src + flow.dst
    if len(flow.src) == 4:
        head = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, hops, flow.protocol)
        head = IPV4_TYPE + head + _checksum(head + addresses)
    else:
        head = IPV6_TYPE + struct.pack("!IHBB", 6 << 28, length, flow.protocol, hops)
    return BOX_MAC + PEER_MAC + head + addresses + transport


def parse(frame: bytes) -> Packet:
    ip = frame[ETHERNET_BYTES:]
    if frame[12:14] == IPV4_TYPE:
        hops, protocol, src, dst, transport = ip[8], ip[9], ip[12:16], ip[16:20], ip[20:]
        is_right = _sum(ip[:20]) == 0
    else:
        hops, protocol, src, dst, transport = ip[7], ip[6], ip[8:24], ip[24:40], ip[40:]
        is_right = frame[12:14] == IPV6_TYPE
    flow = Flow(src, dst, int.from_bytes(transport[:2]), int.from_bytes(transport[2:4]), protocol)
    is_right &= _sum(_pseudo_header(flow, len(transport)) + transport) == 0
    return Packet(flow, hops, frame[header_bytes(flow) :], is_right)


def arp_request(sender: bytes, wanted: bytes) -> bytes:
    head = b"\xff" * 6 + PEER_MAC + ARP_TYPE + bytes.fromhex("0001 0800 06 04 0001")
    return (head + PEER_MAC + sender + bytes(6) + wanted).ljust(60, b"\0")


def read_capture(path: Path) -> Iterator[bytes]:
    return (frame for _, frame in Capture(path))


def write_capture(path: Path, frames: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for frame in frames:
            writer.write(0, frame)
    return path
