"""Lays out the one block that holds all functions' state for a session.

A session belongs to one chain, so the chains share the space.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from p4chain.compiler.steering import is_steady
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    reads_addresses,
    sees_every_packet,
)

CASES_BYTES = 8  # the remembered case for each direction
ENDS_BYTES = 40  # both addresses and ports


@dataclass(frozen=True)
class Slot:
    """One function's offsets in the block."""

    state: int
    cases: int | None  # where its case is remembered, if that is the same for all packets
    # The addresses that it sees: "original", "final", or "stored" at `stored_ends`.
    ends: str
    stored_ends: int


@dataclass(frozen=True)
class Block:
    slots: tuple[Slot, ...]
    size: int


def lay_out(functions: Sequence[Function]) -> Block:
    rewriting = [n for n, f in enumerate(functions) if f.rewrites]
    size = 0

    def reserve(length: int) -> int:
        nonlocal size
        size += length
        return size - length

    slots = []
    for position, function in enumerate(functions):
        classifies = sees_every_packet(function) and len(function.cases) > 1
        steady = classifies and all(is_steady(case.expression) for case in function.cases)
        ends = "original" if not rewriting or position <= rewriting[0] else "final"
        if (
            ends == "final"
            and position < rewriting[-1]
            and (classifies or reads_addresses(function))
        ):
            ends = "stored"
        state = reserve(function.state_bytes)
        cases = reserve(CASES_BYTES) if steady else None
        slots.append(Slot(state, cases, ends, reserve(ENDS_BYTES) if ends == "stored" else 0))
    return Block(tuple(slots), size)
