"""Gives classes their ids and priorities, and leaves those of unchanged classes as they were."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from p4chain.base.layout import FIRST_PLANNED_CLASS, constant

# Priorities spread below this, which leaves room to put a new rule between two others. The
# diversions come just above it, and Stratum takes only 24 bits.
TOP_PRIORITY = (1 << 24) - 16
_IDS = range(FIRST_PLANNED_CLASS, constant("MAX_CLASSES"))


class Numbering(NamedTuple):
    ids: Sequence[int]
    priorities: Sequence[int]  # falling


def number_classes(
    identities: Sequence[Hashable],
    earlier_identities: Sequence[Hashable] = (),
    earlier: Numbering | None = None,
) -> Numbering:
    ids, priorities = earlier or ((), ())
    places: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place in reversed(range(len(earlier_identities))):
        places[earlier_identities[place]].append(place)
    origins = [same.pop() if (same := places.get(identity)) else None for identity in identities]
    # A retired class is still in the switch during the change, so its id is the last resort.
    in_use = set(ids)
    retired = (ids[place] for left in places.values() for place in left)
    free = itertools.chain((n for n in _IDS if n not in in_use), retired)
    kept = {position: priorities[origin] for position, origin in _longest_in_order(origins)}
    return Numbering(
        [next(free) if origin is None else ids[origin] for origin in origins],
        _spread(len(identities), kept),
    )


def within_range(numbering: Numbering) -> Numbering:
    """The first release stored priorities of up to 28 bits."""
    if max(numbering.priorities, default=0) < TOP_PRIORITY:
        return numbering
    return Numbering(numbering.ids, _spread(len(numbering.ids), {}))


def _longest_in_order(origins: Sequence[int | None]) -> list[tuple[int, int]]:
    """The most positions whose origins rise, each with its origin."""
    known = [(position, origin) for position, origin in enumerate(origins) if origin is not None]
    if all(a[1] < b[1] for a, b in itertools.pairwise(known)):
        return known
    tails: list[int] = []  # the least origin that ends a run of each length
    lengths = []
    for _, origin in known:
        lengths.append(length := bisect.bisect_left(tails, origin))
        tails[length : length + 1] = [origin]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(known), reversed(lengths), strict=True):
        if length == len(tails) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _spread(count: int, kept: dict[int, int]) -> list[int]:
    """Fills each gap evenly. Where one is too narrow, it takes in the neighbours."""
    anchors, waiting = [(-1, TOP_PRIORITY)], [(count, 0), *reversed(kept.items())]
    while waiting:
        position, priority = waiting[-1]
        if anchors[-1][1] - priority >= position - anchors[-1][0]:
            anchors.append(waiting.pop())
            continue
        # Room for many more, or the next insertion here would move the neighbours again.
        while len(anchors) + len(waiting) > 2 and (
            anchors[-1][1] - waiting[-1][1] < 256 * (waiting[-1][0] - anchors[-1][0])
        ):
            for side in (anchors, waiting):
                del side[max(1, len(side) - 1) :]
    result: list[int] = []
    for (start, high), (end, low) in itertools.pairwise(anchors):
        step = (high - low) // (end - start)
        result += range(high - step, high - step * (end - start), -step)
        result.append(low)
    return result[:-1]
