"""The checks of one direction. Each gives what it has shown, or raises `Failure`."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from p4chain.base.errors import Failure
from p4chain.base.layout import TCP, UDP
from p4chain.base.output import counted
from p4chain.functions.rates import Rate
from p4chain_agent.selftest.direction import Direction
from p4chain_agent.selftest.frames import ETHERNET_BYTES, SHORTEST, Flow, tagged

_BURST = 32
_LONGEST_USUAL = 1514
_JUMBO_STEP = 61  # a prime, so that the sizes end at every offset in a cache line
_FLOWS_PER_QUEUE = 64
_SEGMENTS = 16
_ON_THE_WIRE = 24  # the checksum, the preamble and the gap


class Skipped(Exception):
    """The check does not apply, for this reason."""


def _carry_all(direction: Direction, frames: Sequence[bytes], core: int = 0) -> list[int]:
    bursts = (frames[first : first + _BURST] for first in range(0, len(frames), _BURST))
    return [queue for burst in bursts for queue in direction.carry(burst, core)]


def sizes(direction: Direction, mtu: int, first: int = SHORTEST) -> str:
    longest = mtu + ETHERNET_BYTES
    usual = range(first, min(longest, _LONGEST_USUAL))
    wanted = [*usual, *range(max(first, _LONGEST_USUAL), longest, _JUMBO_STEP), longest]
    _carry_all(direction, [*map(Flow(direction.macs).of_size, wanted)])
    return f"{first:,} to {longest:,} bytes"


def _carry_tagged(direction: Direction, kind: str, tags: str, size: int = SHORTEST) -> None:
    try:
        direction.carry([tagged(Flow(direction.macs).of_size(size), tags)])
    except Failure as failure:
        raise Failure(f"{kind}: {failure.cause}") from None


def full_size_tag(direction: Direction, mtu: int) -> None:
    _carry_tagged(direction, "802.1Q", "8100 0064", mtu + ETHERNET_BYTES)


def vlan_tags(direction: Direction, mtu: int) -> str:
    _carry_tagged(direction, "802.1Q", "8100 affe")
    full_size_tag(direction, mtu)
    _carry_tagged(direction, "a priority alone", "8100 a000")
    _carry_tagged(direction, "802.1ad", "88a8 00c8 8100 0064")
    return "802.1Q, a priority alone, and 802.1ad"


def checksums(direction: Direction, mtu: int) -> str:
    by_device = direction.sending["sums"] or direction.sending["largest_to_cut"]
    for flow in (Flow(direction.macs, version, TCP) for version in (4, 6)):
        most = mtu + ETHERNET_BYTES - flow.header_bytes
        for count in (most // 2, most - 1, most):
            if by_device:
                direction.carry_offloaded(
                    flow.frame(0, count, is_summed=False), most, [flow.frame(0, count)]
                )
            else:
                direction.carry([flow.frame(0, count)])
    return f"TCP over IPv4 and IPv6, summed by {'the device' if by_device else 'p4chain'}"


def segmentation(direction: Direction, mtu: int) -> str:
    """Either way, the receiver may merge the segments, and must then cut them as they were."""
    largest = direction.sending["largest_to_cut"]
    for flow in (Flow(direction.macs, version, TCP) for version in (4, 6)):
        size = min(mtu + ETHERNET_BYTES, _LONGEST_USUAL) - flow.header_bytes
        total = largest - flow.header_bytes if largest else _SEGMENTS * size
        segments = [flow.frame(at, min(size, total - at)) for at in range(0, total, size)]
        if largest:
            direction.carry_offloaded(flow.frame(0, total, is_summed=False), size, segments)
        else:
            direction.carry(segments)
    cutter = f"the device from {largest:,} bytes" if largest else "p4chain"
    return f"TCP over IPv4 and IPv6, cut by {cutter}"


def queues(direction: Direction) -> str:
    count, senders = direction.receiving["queues"], direction.senders
    if count == senders == 1:
        raise Skipped("p4chain uses one queue at each end")
    fair = max(_FLOWS_PER_QUEUE, senders)
    for name, version, protocol in (
        ("tcp4", 4, TCP),
        ("udp4", 4, UDP),
        ("tcp6", 6, TCP),
        ("udp6", 6, UDP),
    ):
        frames = [
            Flow(direction.macs, version, protocol, n).of_size(100) for n in range(fair * count)
        ]
        arrivals = collections.Counter[int]()
        for core in range(senders):
            arrivals.update(_carry_all(direction, frames[core::senders], core))
        # Chance alone is six standard deviations from leaving a queue so few.
        if min(spread := [arrivals[queue] for queue in range(count)]) < fair // 4:
            raise Failure(f"the flows of {name} spread over the queues as {spread}")
    return f"sent by {counted(senders, 'queue')}, received by {count}"


def rate(direction: Direction, size: int, seconds: float, least: Rate | None) -> str:
    frames = direction.flood(Flow(direction.macs).of_size(size), seconds)
    bits = frames * (size + _ON_THE_WIRE) * 8
    shown = f"{size:,} bytes: {frames:,.0f} frames/s, {bits / 1e6:,.0f} Mbit/s on the wire"
    # Short frames show what it can do in packets, and long ones in bits.
    applies = least and least.in_bytes == (size > SHORTEST)
    if least and applies and (bits / 8 if least.in_bytes else frames) < least.per_second:
        raise Failure(f"{shown}, which is below --min-rate")
    return shown
