"""Finds quickly which of many sets of packets a box may overlap."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from p4chain.match.boxes import WHOLE_FIELD, Box

_MAX_STRETCHES = 256
# Lists of these lie far apart, so bounds around a whole list would say little.
_LISTED_FIELDS = ("src", "dst", "src_port", "dst_port")

_Bits = NDArray[np.uint64]  # one for each piece


class OverlapIndex:
    """Bit-vector classification over the bounds of the sets' pieces.

    Each field's values are cut into stretches, and each stretch has a bit for every piece. ANDing
    those leaves few pieces whose bounds need comparing.
    """

    def __init__(self, sets: Sequence[Sequence[Box]]) -> None:
        pieces: list[Box] = []
        owners: list[int] = []
        for position, boxes in enumerate(sets):
            pieces += _pieces(boxes)
            owners += [position] * (len(pieces) - len(owners))
        self.fields = sorted({field for piece in pieces for field in piece})
        self._owners = np.array(owners, dtype=np.int32)
        # Bounds are kept as ranks among a field's edges, since an address fits no machine word.
        self._firsts = np.empty((len(pieces), len(self.fields)), dtype=np.int32)
        self._lasts = np.empty_like(self._firsts)
        # For each field: its edges, how many a stretch has, and where its rows start.
        self._columns: list[tuple[list[int], int, int]] = []
        rows = [_bits(np.ones(len(pieces), dtype=bool))]
        for column, field in enumerate(self.fields):
            bounds = [_bounds(piece, field) for piece in pieces]
            edges = sorted({0, *(first for first, _ in bounds), *(last + 1 for _, last in bounds)})
            rank = {edge: number for number, edge in enumerate(edges)}
            firsts = np.array([rank[first] for first, _ in bounds])
            lasts = np.array([rank[last + 1] - 1 for _, last in bounds])
            self._firsts[:, column], self._lasts[:, column] = firsts, lasts
            step = len(edges) // _MAX_STRETCHES + 1
            self._columns.append((edges, step, len(rows)))
            # The pieces that begin before a stretch ends, and those that end after it starts.
            for start in range(0, len(edges), step):
                rows += _bits(firsts < start + step), _bits(lasts >= start)
        self._rows = np.array(rows)

    def near(self, boxes: Sequence[Box], before: int | None = None) -> list[int]:
        """In order, the positions of all sets that overlap `boxes`, and perhaps a few more."""
        count = len(self._owners) if before is None else self._owners.searchsorted(np.int32(before))
        is_found = np.zeros(self._rows.shape[1] * 8, dtype=np.uint8)
        positions: set[int] = set()
        for piece in _pieces(boxes):
            ranks = self._ranks(piece)
            words = self._in_stretches(ranks) & ~is_found.view(np.uint64)
            (used,) = words[: (count + 63) // 64].nonzero()
            (bits,) = np.unpackbits(words[used].view(np.uint8)).view(bool).nonzero()
            found = used[bits >> 6] << 6 | bits & 63
            found = found[: found.searchsorted(count)]
            firsts, lasts = np.array(ranks, dtype=np.int32).reshape(-1, 2).T
            fits = (self._firsts.take(found, 0) <= lasts) & (self._lasts.take(found, 0) >= firsts)
            found = found[fits.all(axis=1)]
            np.bitwise_or.at(is_found, found >> 3, (128 >> (found & 7)).astype(np.uint8))
            positions.update(self._owners[found].tolist())
        return sorted(positions)

    def are_few_near(self, boxes: Sequence[Box], most: int) -> bool:
        """It says no without listing them where a good part of all sets is near."""
        a_good_part = max(_MAX_STRETCHES, 8 * len(self._owners) // _MAX_STRETCHES)
        for piece in _pieces(boxes):
            if np.bitwise_count(self._in_stretches(self._ranks(piece))).sum() > a_good_part:
                return False
        return len(self.near(boxes)) <= most

    def _ranks(self, piece: Box) -> list[tuple[int, int]]:
        ranks = []
        for field, (edges, _, _) in zip(self.fields, self._columns, strict=True):
            first, last = _bounds(piece, field)
            ranks.append((bisect_right(edges, first) - 1, bisect_right(edges, last) - 1))
        return ranks

    def _in_stretches(self, ranks: list[tuple[int, int]]) -> _Bits:
        rows = [0]
        for (first, last), (_, step, row) in zip(ranks, self._columns, strict=True):
            rows += row + last // step * 2, row + first // step * 2 + 1
        words: _Bits = np.bitwise_and.reduce(self._rows[rows])
        return words


def _bits(flags: NDArray[np.bool]) -> _Bits:
    packed = np.packbits(flags).tobytes()
    return np.frombuffer(packed + bytes(-len(packed) % 8), dtype=np.uint64)


def _pieces(boxes: Sequence[Box]) -> Iterator[Box]:
    """Each box, cut along its longest list of addresses or ports."""
    for box in boxes:
        if lists := [(len(box[f]), f) for f in _LISTED_FIELDS if len(box.get(f, ())) > 1]:
            field = max(lists)[1]
            yield from (box | {field: (interval,)} for interval in box[field])
        else:
            yield box


def _bounds(piece: Box, field: str) -> tuple[int, int]:
    wanted = piece.get(field) or WHOLE_FIELD[field]
    return wanted[0][0], wanted[-1][1]
