"""Spreads frames over queues as a NIC does by default, without any of p4chain's code."""

from __future__ import annotations

import random
from collections.abc import Iterable

from bench import frames

_KEY = random.Random(0).randbytes(40)  # Linux too draws one at random
_TABLE_SIZE = 128


def toeplitz(key: bytes, data: bytes) -> int:
    """Each bit that is set adds the 32 bits of the key that start at its place."""
    whole, bits, result = int.from_bytes(key), int.from_bytes(data), 0
    for place in range(8 * len(data)):
        if bits >> (8 * len(data) - 1 - place) & 1:
            result ^= whole >> (8 * len(key) - 32 - place)
    return result & 0xFFFF_FFFF


def spread(plain: Iterable[bytes], queues: int) -> list[list[bytes]]:
    """By addresses and ports, through an indirection table that names the queues in turn."""
    shares: list[list[bytes]] = [[] for _ in range(queues)]
    for frame in plain:
        flow = frames.parse(frame).flow
        ends = flow.src + flow.dst + flow.src_port.to_bytes(2) + flow.dst_port.to_bytes(2)
        shares[toeplitz(_KEY, ends) % _TABLE_SIZE % queues].append(frame)
    return shares
