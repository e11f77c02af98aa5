"""What a contender's counters and output must show before its figure counts."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bench import frames
from bench.workload import SERIAL_BYTES

PASSES = 2  # of the sample, so that sessions are both opened and found
_MOST_IN_FLIGHT = 8192


class WrongResult(Exception):
    """A figure counts only if the work was done."""


class Expected(NamedTuple):
    filters: bool = True
    pool: Collection[bytes] = ()  # none if nothing is translated
    hops: int = frames.HOPS


def check_output(
    sample: Sequence[tuple[bytes, bool]], output: Iterable[bytes], expected: Expected
) -> None:
    """`output` is what left when the sample went in PASSES times."""
    by_serial: dict[int, list[bytes]] = defaultdict(list)
    for frame in (frame for frame in output if frame[12:14] != frames.ARP_TYPE):
        by_serial[int.from_bytes(frames.parse(frame).payload[:SERIAL_BYTES])].append(frame)
    translated: set[frames.Flow] = set()
    for serial, (frame, is_allowed) in enumerate(sample):
        copies, wanted = by_serial.pop(serial, []), PASSES * (is_allowed or not expected.filters)
        if len(copies) != wanted:
            kind = "allowed" if is_allowed else "denied"
            raise WrongResult(f"{kind} flow {serial} left {len(copies)} times, not {wanted}")
        if len(set(copies)) > 1:
            raise WrongResult(f"the packets of flow {serial} left unlike each other")
        for packet in map(frames.parse, copies[:1]):
            if fault := _fault(frames.parse(frame), packet, expected):
                raise WrongResult(f"flow {serial} {fault}")
            if packet.flow in translated:
                raise WrongResult(f"flow {serial} shares its mapping with another")
            translated.add(packet.flow)
    if by_serial:
        raise WrongResult("frames left that never went in")


def _fault(before: frames.Packet, after: frames.Packet, expected: Expected) -> str:
    if not after.has_right_sums:
        return "has a wrong checksum"
    if expected.pool and after.flow.src not in expected.pool:
        return "was not translated"
    flow = before.flow
    if expected.pool:
        flow = flow._replace(src=after.flow.src, src_port=after.flow.src_port)
    is_intact = after == before._replace(flow=flow, hops=expected.hops)
    return "" if is_intact else "changed where it should not"


def check_counters(received: int, sent: int, sessions: int, wanted_sessions: int) -> None:
    """Of a timed run, whose every packet is allowed. `received` is read first."""
    if sent == 0 or received - sent > _MOST_IN_FLIGHT:
        raise WrongResult(f"{received:,} packets went in and {sent:,} left")
    if sessions != wanted_sessions:
        raise WrongResult(f"there are {sessions:,} sessions, not {wanted_sessions:,}")


def answered_requests(report: str, served: float = math.inf) -> int:
    """From wrk's report. `served` is the backends' own count."""
    if trouble := re.search(r"Socket errors.*|Non-2xx.*", report):
        raise WrongResult(f"wrk says: {trouble[0]}")
    answered = int(found[1]) if (found := re.search(r"(\d+) requests in", report)) else 0
    if not 0 < answered <= served:
        raise WrongResult(f"{answered:,} requests were answered, and the backends got {served:,}")
    return answered
