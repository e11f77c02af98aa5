"""The proof's arithmetic on blocks of packets. A block gives each field that it names some values.

It shares no code with the compiler's boxes, so that a fault there cannot hide itself here.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache

from p4chain.match.fields import FIELD_BITS
from p4chain.match.ternary import Match, Pattern
from p4chain.match.values import Values

# Rising: the first value inside, the next outside, the next inside, and so on.
Edges = tuple[int, ...]
# Never empty, and without the fields that may have any value. So equal blocks look the same.
Block = dict[str, Edges]

_WHOLE = {field: (0, 1 << bits) for field, bits in FIELD_BITS.items()}
# Each gap in a mask doubles its intervals.
_MAX_GAP_BITS = 8
_REMEMBERED = 1 << 12


class Scattered(Exception):
    """The packets would take too many blocks or edges."""


def _edges(intervals: Iterable[tuple[int, int]]) -> Edges:
    """Of the union of half-open intervals."""
    edges: list[int] = []
    for start, stop in sorted(intervals):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    return tuple(edges)


@lru_cache(maxsize=_REMEMBERED)
def _parted(own: Edges, other: Edges) -> tuple[Edges, Edges]:
    """The values of `own` that are in `other`, and those that are not."""
    parts: tuple[list[int], list[int]] = [], []
    for edge in sorted({*own, *other}):
        in_own, in_other = bisect_right(own, edge) % 2, bisect_right(other, edge) % 2
        for part, is_in in zip(parts, (in_own & in_other, in_own & ~in_other), strict=True):
            if is_in != len(part) % 2:
                part.append(edge)
    return tuple(parts[0]), tuple(parts[1])


def _narrow(block: Block, field: str, edges: Edges) -> bool:
    """In place. Gives whether anything is left."""
    have = block.get(field)
    if have is not None and have != edges:
        edges = _parted(have, edges)[0]
    if edges != _WHOLE[field]:
        block[field] = edges
    return bool(edges)


def overlap(one: Block, other: Block) -> Block | None:
    both = one | other
    for field, edges in one.items():
        if both[field] != edges and not _narrow(both, field, edges):
            return None
    return both


def is_inside(inner: Block, outer: Block) -> bool:
    for field, edges in outer.items():
        have = inner.get(field)
        if have != edges and (have is None or _parted(have, edges)[1]):
            return False
    return True


def remainder(block: Block, taken: Block) -> list[Block]:
    if overlap(block, taken) is None:
        return [block]
    pieces = []
    for field, edges in taken.items():
        inside, outside = _parted(block.get(field, _WHOLE[field]), edges)
        if outside:
            pieces.append(block | {field: outside})
            block = block | {field: inside}
    return pieces


@lru_cache(maxsize=_REMEMBERED)
def _of_values(values: Values) -> Edges:
    return _edges((first, last + 1) for first, last in values)


def of_tests(tests: Iterable[tuple[str, Values]]) -> list[Block]:
    """The packets that pass all: one block, or none."""
    block: Block = {}
    for field, values in tests:
        if not _narrow(block, field, _of_values(values)):
            return []
    return [block]


def of_matches(matches: Sequence[Match]) -> list[Block]:
    """Entries that hold every combination of their fields' patterns make one block."""
    if (whole := _of_combinations(matches)) is not None:
        return whole
    alike: dict[tuple[str, ...], list[Match]] = {}
    for match in matches:
        alike.setdefault(tuple([field for field, _, _ in match]), []).append(match)
    groups = alike.values() if len(alike) > 1 else ([match] for match in matches)
    return [block for group in groups for block in of_matches(group)]


def _of_combinations(matches: Sequence[Match]) -> list[Block] | None:
    if len(set(map(len, matches))) != 1:
        return None
    columns = list(map(frozenset, zip(*matches, strict=True)))
    if len(set(matches)) != math.prod(map(len, columns)):
        return None
    block: Block = {}
    for column in map(_of_column, columns):
        if column is None:
            return None
        if not _narrow(block, *column):
            return []
    return [block]


@lru_cache(maxsize=_REMEMBERED)
def _of_column(patterns: frozenset[Pattern]) -> tuple[str, Edges] | None:
    """None unless they all test one field."""
    field, *others = {field for field, _, _ in patterns}
    return None if others else (field, _edges(part for p in patterns for part in _intervals(*p)))


def _intervals(field: str, value: int, mask: int) -> list[tuple[int, int]]:
    end = _WHOLE[field][1]
    size = mask & -mask or end
    gaps = (end - size) & ~mask
    if gaps.bit_count() > _MAX_GAP_BITS:
        raise Scattered
    starts = [value & mask]
    while gaps:
        starts += [start | gaps & -gaps for start in starts]
        gaps &= gaps - 1
    return [(start, start + size) for start in starts]


def as_box(block: Block) -> dict[str, Values]:
    return {
        field: tuple((start, stop - 1) for start, stop in zip(edges[::2], edges[1::2], strict=True))
        for field, edges in block.items()
    }
