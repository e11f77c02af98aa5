"""Boxes as ternary entries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

from p4chain.match import values
from p4chain.match.boxes import Box
from p4chain.match.fields import FIELD_BITS
from p4chain.match.values import Values

Pattern = tuple[str, int, int]  # field, value, mask
Match = tuple[Pattern, ...]


@lru_cache(maxsize=1 << 15)
def field_patterns(field: str, wanted: Values) -> tuple[Pattern, ...]:
    return tuple((field, *pattern) for pattern in values.patterns(wanted, FIELD_BITS[field]))


def entry_count(boxes: Iterable[Box]) -> int:
    return sum(math.prod(map(len, map(field_patterns, box, box.values()))) for box in boxes)


def matches(boxes: Iterable[Box]) -> Iterator[Match]:
    for box in boxes:
        choices = (field_patterns(field, box[field]) for field in FIELD_BITS if field in box)
        # Only a field that may have any value has a pattern with no mask, and then no other.
        yield from itertools.product(*[own for own in choices if not own or own[0][2]])


def coarsened(box: Box) -> Box:
    """A box around `box` that takes few entries."""
    return {
        field: wanted for field, wanted in box.items() if len(field_patterns(field, wanted)) < 3
    }
