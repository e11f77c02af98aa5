"""Finds quickly which of many sets of packets a box may overlap, by their outer bounds."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.fields import FIELD_BITS

_MAX_STRETCHES = 256
_DROPPED_BITS = {field: max(0, bits - 64) for field, bits in FIELD_BITS.items()}


class OverlapIndex:
    """Each field's values are cut into stretches, and each stretch has a bit for every set.

    ANDing those leaves few sets whose bounds need comparing.
    """

    def __init__(self, sets: Sequence[Sequence[Box]]) -> None:
        self.fields = sorted({field for boxes in sets for box in boxes for field in box})
        self._count = len(sets)
        self._firsts = np.empty((len(sets), len(self.fields)), dtype=np.uint64)
        self._lasts = np.empty_like(self._firsts)
        # For each field: where its stretches start, and where their rows do.
        self._stretches: list[tuple[list[int], int]] = []
        rows = [_bits(np.array([bool(boxes) for boxes in sets], dtype=bool))]
        for column, field in enumerate(self.fields):
            hulls = np.array([_hull(boxes, field) for boxes in sets], dtype=np.uint64)
            self._firsts[:, column], self._lasts[:, column] = firsts, lasts = hulls.T.copy()
            # The end of the widest field wraps round to 0, which starts a stretch anyway.
            edges = np.unique(np.concatenate([np.zeros(1, np.uint64), firsts, lasts + 1]))
            starts = edges[:: len(edges) // _MAX_STRETCHES + 1]
            self._stretches.append((starts.tolist(), len(rows)))
            # The sets that begin before a stretch ends, then those that end after it starts.
            rows += [_bits(firsts < start) for start in starts[1:]] + [rows[0]]
            rows += [_bits(lasts >= start) for start in starts]
        self._rows = np.array(rows)

    def near(self, boxes: Sequence[Box], before: int | None = None) -> list[int]:
        """In order, the positions of all sets that overlap `boxes`, and perhaps a few more."""
        if not boxes:
            return []
        before = self._count if before is None else before
        hulls = [_hull(boxes, field) for field in self.fields]
        rows = [0]
        for (first, last), (starts, row) in zip(hulls, self._stretches, strict=True):
            rows.append(row + bisect_right(starts, last) - 1)
            rows.append(row + len(starts) + bisect_right(starts, first) - 1)
        words = np.bitwise_and.reduce(self._rows[rows, : (before + 63) // 64])
        (used,) = words.nonzero()
        (bits,) = np.unpackbits(words[used].view(np.uint8)).view(bool).nonzero()
        found = used[bits >> 6] << 6 | bits & 63
        found = found[: found.searchsorted(before)]
        firsts, lasts = np.array(hulls, dtype=np.uint64).reshape(-1, 2).T
        fits = (self._firsts.take(found, 0) <= lasts) & (self._lasts.take(found, 0) >= firsts)
        return list(found[fits.all(axis=1)].tolist())


def _bits(flags: NDArray[np.bool]) -> NDArray[np.uint64]:
    packed = np.packbits(flags).tobytes()
    return np.frombuffer(packed + bytes(-len(packed) % 8), dtype=np.uint64)


def _hull(boxes: Sequence[Box], field: str) -> tuple[int, int]:
    whole, dropped = WHOLE_FIELD[field], _DROPPED_BITS[field]
    if len(boxes) == 1:
        wanted = boxes[0].get(field, whole)
        return wanted[0][0] >> dropped, wanted[-1][1] >> dropped
    first = min((box.get(field, whole)[0][0] for box in boxes), default=0)
    last = max((box.get(field, whole)[-1][1] for box in boxes), default=0)
    return first >> dropped, last >> dropped
