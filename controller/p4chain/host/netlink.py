"""Hears of changes to the kernel's network configuration, and asks what iproute2 cannot."""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Iterable, Iterator

ROUTING, IPSEC, NETFILTER, GENERIC = 0, 6, 12, 16
LINK_GROUPS = (1, 4)  # and their qdiscs
ADDRESS_GROUPS = (5, 9)
ROUTE_GROUPS = (7, 8, 11, 19, 24, 25, 32)  # each family's routes, rules and settings; next hops
NFTABLES_GROUP = 7
POLICY_GROUPS = (2, 4)  # IPsec's, also when they expire
GET_POLICIES = 21
_SOL_NETLINK, _ADD_MEMBERSHIP = 270, 1
_REQUEST, _DUMP, _ERROR, _DONE = 1, 0x300, 2, 3


def subscribe(protocol: int, groups: Iterable[int]) -> socket.socket:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    link.bind((0, 0))
    for group in groups:
        link.setsockopt(_SOL_NETLINK, _ADD_MEMBERSHIP, group)
    return link


def drain(link: socket.socket) -> set[int]:
    """The types of the messages that have come, with 0 for some that were lost."""
    types: set[int] = set()
    while True:
        try:
            types.add(int.from_bytes(link.recv(16)[4:6], "little"))
        except BlockingIOError:
            return types
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            types.add(0)


def each_attribute(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= 4:
        size, kind = struct.unpack_from("HH", data)
        yield kind & 0x3FFF, data[4:size]
        data = data[max(4, size + -size % 4) :]


def attributes(data: bytes) -> dict[int, bytes]:
    return dict(each_attribute(data))


def number(value: bytes) -> int:
    return int.from_bytes(value, "little")


def attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def message(kind: int, flags: int, body: bytes) -> bytes:
    return struct.pack("IHHII", 16 + len(body), kind, _REQUEST | flags, 0, 0) + body


def dump(protocol: int, kind: int, body: bytes) -> Iterator[bytes]:
    """The bodies of the answers. A kernel that lacks the subsystem gives none."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as link:
        link.send(message(kind, _DUMP, body))
        while data := link.recv(1 << 16):
            start = 0
            while start < len(data):
                size, answer = struct.unpack_from("IH", data, start)
                if answer in (_ERROR, _DONE):
                    return
                yield data[start + 16 : start + size]
                start += size + -size % 4
