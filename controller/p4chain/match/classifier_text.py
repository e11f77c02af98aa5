"""Sets of packets as the workers read them: each box maps a field to its intervals in hex."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from p4chain.match.boxes import Box
from p4chain.match.values import Values


def boxes_text(region: Iterable[Box]) -> list[dict[str, Any]]:
    return [dict(zip(box, map(_intervals, box.values()), strict=True)) for box in region]


@lru_cache(maxsize=1 << 12)
def _intervals(values: Values) -> tuple[tuple[str, str], ...]:
    return tuple([(f"{first:x}", f"{last:x}") for first, last in values])
