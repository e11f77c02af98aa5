"""What the `count` functions have counted by session and address.

There can be millions of groups. They are added up and ranked as arrays, and only those that
somebody asks for get a name.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from p4chain.base.layout import SCTP, TCP, UDP
from p4chain.config.chains import Config
from p4chain.functions.kinds import (
    GroupCounter,
    of_kind,
)
from p4chain.match.fields import blank_key
from p4chain.pipeline.traffic import Tally
from p4chain.proto.workers_pb2 import Report

# The columns, as workers.proto gives them. Between _PROTOCOL and _PORTS are the
# halves of the two addresses.
_FUNCTION, _LEVEL, _PACKETS, _BYTES, _FAMILY, _PROTOCOL = range(6)
_TALLY, _PORTS, _COLUMNS = slice(_PACKETS, _FAMILY), slice(10, 12), 12
_IDENTITY = (_FUNCTION, _LEVEL, *range(_FAMILY, _COLUMNS))

Rows = NDArray[np.uint64]


def _run_starts(rows: Rows, columns: Sequence[int]) -> NDArray[np.intp]:
    """The rows that differ from the one before in any of these columns."""
    differs = np.arange(len(rows)) == 0
    for column in columns:
        differs[1:] |= rows[1:, column] != rows[:-1, column]
    return np.flatnonzero(differs)


class Groups:
    """By function and the level's name, and then the one with the most bytes first."""

    def __init__(self, config: Config, reports: Sequence[Report]) -> None:
        self.config = config
        self._counters = {own.index: own for own in of_kind(GroupCounter, config.functions)}
        packed = b"".join(core.groups for report in reports for core in report.cores)
        rows = np.frombuffer(packed, "<u8").reshape(-1, _COLUMNS)
        rows = rows[rows[:, _PACKETS] > 0]
        # What a name does not show must not keep two groups apart.
        rows[~np.isin(rows[:, _PROTOCOL], (TCP, UDP, SCTP)), _PORTS] = 0
        rows = rows[np.lexsort([rows[:, column] for column in reversed(_IDENTITY)])]
        starts = _run_starts(rows, _IDENTITY)
        self._rows = rows[starts]
        self._rows[:, _TALLY] = np.add.reduceat(rows[:, _TALLY], starts)
        # The places of each function's levels.
        self.levels: list[range] = []
        self._rank()

    def _rank(self) -> None:
        def level_name(rows: Rows) -> tuple[int, str]:
            return self._name(rows[0].tolist())[0][:2]

        levels = np.split(self._rows, _run_starts(self._rows, (_FUNCTION, _LEVEL)))[1:]
        ranked = np.empty_like(self._rows)
        for rows in sorted(levels, key=level_name):
            start = self.levels[-1].stop if self.levels else 0
            self.levels.append(range(start, start + len(rows)))
            ranked[start : start + len(rows)] = rows[np.argsort(~rows[:, _BYTES], kind="stable")]
        self._rows = ranked

    def __len__(self) -> int:
        return len(self._rows)

    def named(self, places: range) -> Iterator[tuple[tuple[int, str, str], Tally]]:
        """As in `Statistics.groups`."""
        return map(self._name, self._rows[places.start : places.stop].tolist())

    def _name(self, row: list[int]) -> tuple[tuple[int, str, str], Tally]:
        function, level, packets, size, family, protocol, *ends = row
        src_high, src_low, dst_high, dst_low, src_port, dst_port = ends
        key = blank_key() | {"family": family, "protocol": protocol}
        key |= {"src": src_high << 64 | src_low, "src_port": src_port}
        key |= {"dst": dst_high << 64 | dst_low, "dst_port": dst_port}
        names = self._counters[function].name_group(level, key)
        return (function, *names), Tally(packets, size)
