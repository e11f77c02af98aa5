"""Evens out the load of some cores by moving few buckets."""

from __future__ import annotations

import bisect
import heapq
import math
from collections.abc import Collection, Sequence

# What it aims for, and what it settles for, as a factor on the best that it knows.
_AIM, _ENOUGH = 1.02, 1.05
# In turn: how far above the emptiest a core may be, in levels, and still keep its next bucket.
# With 0 it assigns all anew, heaviest first, and so reaches the level for certain.
_ATTACHMENTS = (math.inf, 0.5, 0.1, 0)


def _heaviest_first(loads: Sequence[float], fixed: Sequence[float]) -> float:
    """The peak if each bucket in turn goes to the emptiest core."""
    totals = sorted(fixed)
    for load in sorted(loads, reverse=True):
        heapq.heapreplace(totals, totals[0] + load)
    return max(totals)


def _level(loads: Sequence[float], fixed: Sequence[float]) -> float:
    """The same without the cores that are full with their fixed load, or with one bucket more."""
    order, floors, total = sorted(loads), sorted(fixed), sum(loads) + sum(fixed)
    while len(floors) > 1:
        if floors[-1] > total / len(floors):
            total -= floors.pop()
        elif len(order) > 1 and floors[0] + order[-1] > total / len(floors):
            total -= floors.pop(0) + order.pop()
        else:
            break
    return _heaviest_first(order, floors)


def best_peak(loads: Sequence[float], cores: int, fixed: Sequence[float] = ()) -> float:
    """`fixed` is the load of each core that no move shifts."""
    return _heaviest_first(loads, fixed or [0.0] * cores)


def peak(
    owners: Sequence[int], loads: Sequence[float], cores: int, fixed: Sequence[float] = ()
) -> float:
    totals = list(fixed or [0.0] * cores)
    for owner, load in zip(owners, loads, strict=True):
        totals[owner] += load
    return max(totals)


def even_out(
    owners: Sequence[int | None],
    loads: Sequence[float],
    cores: int,
    fixed: Sequence[float] = (),
    staying: Collection[int] = (),
) -> list[int]:
    """Gives each bucket's core, and each core a bucket. One whose owner is None must move.

    Those that are `staying` move only to a core that would have none. Their load does not count.
    """
    fixed = fixed or [0.0] * cores
    kept = {b: owner for b, owner in enumerate(owners) if b in staying and owner is not None}
    order = sorted((b for b in range(len(loads)) if b not in kept), key=lambda b: -loads[b])
    ranked = [loads[bucket] for bucket in order]
    target, best = _level(ranked, fixed), _heaviest_first(ranked, fixed)
    for attachment in _ATTACHMENTS:
        one_round = _Round([owners[b] for b in order], ranked, fixed, target * _AIM)
        result = one_round.assign(attachment * target if target else 0)
        result = _with_no_idle_core([*result, *kept.values()], cores)
        if peak(result[: len(order)], ranked, cores, fixed) <= best * _ENOUGH:
            break
    return [core for _, core in sorted(zip([*order, *kept], result, strict=True))]


def even_out_groups(
    groups: int,
    owners: Sequence[int | None],
    loads: Sequence[float],
    cores: int,
    fixed: Sequence[float] = (),
    staying: Collection[int] = (),
) -> list[int]:
    """The same, but a core's buckets whose numbers are equal modulo `groups` move together."""
    members: dict[tuple[int, int | None, bool], list[int]] = {}
    for bucket, owner in enumerate(owners):
        members.setdefault((bucket % groups, owner, bucket in staying), []).append(bucket)
    places = even_out(
        [owner for _, owner, _ in members],
        [sum(loads[bucket] for bucket in own) for own in members.values()],
        cores,
        fixed,
        {number for number, (_, _, stays) in enumerate(members) if stays},
    )
    pairs = zip(members.values(), places, strict=True)
    return [core for _, core in sorted((bucket, core) for own, core in pairs for bucket in own)]


class _Least:
    """A number for each core, and the core with the least."""

    def __init__(self, values: list[float]) -> None:
        self.values = values
        self._heap = sorted((value, core) for core, value in enumerate(values))

    def add(self, core: int, more: float) -> None:
        self.values[core] += more
        heapq.heappush(self._heap, (self.values[core], core))

    def first(self) -> tuple[float, int]:
        while self._heap[0][0] != self.values[self._heap[0][1]]:
            heapq.heappop(self._heap)
        return self._heap[0]


class _Round:
    """Settles the buckets from the heaviest on. Each can push only lighter ones off a core."""

    def __init__(
        self, owners: list[int | None], loads: list[float], fixed: Sequence[float], limit: float
    ) -> None:
        self._first_owners = owners
        self._owners = list(owners)
        self._loads = loads
        self._limits = [limit] * len(fixed)
        self._unsettled: list[list[int]] = [[] for _ in fixed]  # the lightest first
        for bucket in reversed(range(len(loads))):
            if (owner := owners[bucket]) is not None:
                self._unsettled[owner].append(bucket)
        pairs = zip(fixed, self._unsettled, strict=True)
        self._totals = _Least([floor + sum(loads[b] for b in own) for floor, own in pairs])
        self._settled = _Least(list(fixed))

    def assign(self, attachment: float) -> list[int]:
        result: list[int] = []
        for bucket, load in enumerate(self._loads):
            if (core := self._owners[bucket]) is not None:
                self._unsettled[core].pop()
                self._totals.add(core, -load)
            core = self._core_for(bucket, core, attachment)
            self._limits[core] = max(self._limits[core], load * _AIM)
            self._totals.add(core, load)
            self._settled.add(core, load)
            self._shed(core)
            result.append(core)
        return result

    def _core_for(self, bucket: int, owner: int | None, attachment: float) -> int:
        load, settled = self._loads[bucket], self._settled.values
        least, emptiest = self._settled.first()
        if owner is not None and settled[owner] <= least + attachment:
            return owner
        if attachment == math.inf:
            for core in (self._first_owners[bucket], self._totals.first()[1]):
                if core is not None and self._totals.values[core] + load <= self._limits[core]:
                    return core
        first = self._first_owners[bucket]
        return first if first is not None and settled[first] == least else emptiest

    def _shed(self, core: int) -> None:
        """As few as will do, and rather those that another core has room for."""
        own, load_of = self._unsettled[core], self._loads.__getitem__
        while own and (excess := self._totals.values[core] - self._limits[core]) > 0:
            least, emptiest = self._totals.first()
            fitting = bisect.bisect_right(own, self._limits[emptiest] - least, key=load_of)
            enough = bisect.bisect_left(own, excess, key=load_of)
            bucket = own.pop(min(enough, max(fitting - 1, 0)))
            self._owners[bucket] = None
            self._totals.add(core, -load_of(bucket))


def _with_no_idle_core(owners: list[int], cores: int) -> list[int]:
    """The lightest buckets come last."""
    counts = [0] * cores
    for owner in owners:
        counts[owner] += 1
    idle = [core for core, count in enumerate(counts) if not count]
    for bucket in reversed(range(len(owners))):
        if idle and counts[owners[bucket]] > 1:
            counts[owners[bucket]] -= 1
            owners[bucket] = idle.pop()
    return owners
