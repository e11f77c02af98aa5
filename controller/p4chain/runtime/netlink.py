"""Hears that something in the kernel's network configuration has changed."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterable

ROUTING, IPSEC, NETFILTER = 0, 6, 12
ADDRESS_GROUPS = (5, 9)
_SOL_NETLINK, _ADD_MEMBERSHIP = 270, 1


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
