"""For a classifier in which only some entries, the wide ones, can test every field."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from p4chain.match import ternary, values
from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.ternary import Match


@dataclass(frozen=True)
class Narrowness:
    wide_entries: int
    masks: Mapping[str, int]  # the top bits of each field that any entry can test

    def is_wide(self, match: Match) -> bool:
        return any(mask & ~self.masks.get(field, 0) for field, _, mask in match)

    def wide_count(self, region: Iterable[Box]) -> int:
        return sum(map(self.is_wide, ternary.matches(region)))

    def around(self, box: Box) -> Box:
        """The smallest box around it that needs no wide entry."""
        result: Box = {}
        for field, wanted in box.items():
            if mask := self.masks.get(field):
                rest = (mask & -mask) - 1
                wider = values.merged((first & ~rest, last | rest) for first, last in wanted)
                result |= {field: wider} if wider != WHOLE_FIELD[field] else {}
        return result
