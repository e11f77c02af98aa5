"""Which interfaces can run XDP programs, and send the frames that those redirect to them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator
from typing import Any

from p4chain.host import ethtool, netlink

_CONTROL, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME, _GROUPS = 16, 3, 1, 2, 7
_GROUP_NAME, _GROUP_ID = 1, 2
_GET_DEVICE, _IFINDEX, _FEATURES = 1, 1, 3
_REDIRECTS, _TAKES_FRAMES, _ZERO_COPY = 2, 4, 8
# Before Linux 6.3 the kernel does not tell. These do in 6.1, while they run an XDP program.
_KNOWN_DRIVERS = {
    "bnxt_en",
    "ena",
    "i40e",
    "ice",
    "igb",
    "igc",
    "ixgbe",
    "mlx5_core",
    "sfc",
    "virtio_net",
}


def _dump(family: int, command: int) -> Iterator[dict[int, bytes]]:
    for body in netlink.dump(netlink.GENERIC, family, struct.pack("BBxx", command, 1)):
        yield netlink.attributes(body[4:])


@functools.cache
def _family() -> dict[int, bytes]:
    return next((f for f in [*_dump(_CONTROL, _GET_FAMILY)] if f[_FAMILY_NAME] == b"netdev\0"), {})


def groups() -> list[int]:
    """Those of generic netlink that tell of a change."""
    listed = map(netlink.attributes, netlink.attributes(_family().get(_GROUPS, b"")).values())
    return [netlink.number(own[_GROUP_ID]) for own in listed if own[_GROUP_NAME] == b"mgmt\0"]


def _has(link: dict[str, Any], feature: int) -> bool | None:
    """None if the kernel does not tell."""
    if not _family():
        return None
    return any(
        netlink.number(own[_IFINDEX]) == link["ifindex"]
        and netlink.number(own[_FEATURES]) & feature
        for own in [*_dump(netlink.number(_family()[_FAMILY_ID]), _GET_DEVICE)]
    )


def _is_known(link: dict[str, Any]) -> bool:
    return ethtool.about(link["ifname"]).get("driver") in _KNOWN_DRIVERS


def takes_frames(link: dict[str, Any]) -> bool:
    return _is_known(link) if (told := _has(link, _TAKES_FRAMES)) is None else told


def runs_programs(link: dict[str, Any]) -> bool | None:
    """Those that redirect, in its driver. None if nobody knows."""
    return (_is_known(link) or None) if (told := _has(link, _REDIRECTS)) is None else told


def has_zero_copy(link: dict[str, Any]) -> bool | None:
    return _has(link, _ZERO_COPY)
