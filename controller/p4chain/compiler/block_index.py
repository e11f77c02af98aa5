"""Tells the proof which of a function's cases it can pass over, because they lie elsewhere.

The compiler has an index of its own. Were it one index, both would overlook the same case.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from p4chain.match.blocks import Block

_MAX_MASKS = 512
_BEYOND = 1 << 128


class _Below:
    """For a bound, a mask with the bits of all values below it, and perhaps of a few more."""

    def __init__(self, values: Sequence[int]) -> None:
        order = sorted(range(len(values)), key=values.__getitem__)
        self._values = [values[number] for number in order]
        self._step = len(order) // _MAX_MASKS + 1
        self._masks, bits = [0], bytearray(len(order) // 8 + 1)
        for start in range(0, len(order), self._step):
            for number in order[start : start + self._step]:
                bits[number // 8] |= 1 << number % 8
            self._masks.append(int.from_bytes(bits, "little"))

    def mask(self, bound: int) -> int:
        return self._masks[-(-bisect_left(self._values, bound) // self._step)]


class BlockIndex:
    def __init__(self, sets: Iterable[Sequence[Block]]) -> None:
        self._owners: list[int] = []
        blocks: list[Block] = []
        for number, own in enumerate(sets):
            self._owners += [number] * len(own)
            blocks += own
        self._fields = {
            field: (
                _Below([block[field][0] if field in block else 0 for block in blocks]),
                _Below([-block[field][-1] if field in block else -_BEYOND for block in blocks]),
            )
            for field in {field for block in blocks for field in block}
        }

    def near(self, blocks: Iterable[Block]) -> Iterator[int]:
        """In order, the numbers of all sets that overlap any of `blocks`, and perhaps of more."""
        found = 0
        for block in blocks:
            mask = (1 << len(self._owners)) - 1
            for field in block.keys() & self._fields.keys():
                starts, negated_stops = self._fields[field]
                mask &= starts.mask(block[field][-1]) & negated_stops.mask(-block[field][0])
            found |= mask
        digits, place = f"{found:b}"[::-1], 0
        while (place := digits.find("1", place)) >= 0:
            yield (number := self._owners[place])
            place = bisect_right(self._owners, number, place)
