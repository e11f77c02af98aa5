"""Decides how many cores each group of chains has, and which buckets move. It does no I/O.

Loads are in cores: 1 keeps one core busy all the time.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p4chain.cluster import rebalancing
from p4chain.compiler.bucket_map import CoreId, in_turn

# Mean loads. They lie far enough apart that a change of the count never calls for its reverse.
WAKE_ABOVE, WAKE_TO, PARK_TO = 0.75, 0.6, 0.5
PARK_AFTER_SECONDS = 5
_REGRET_SECONDS, _LONGEST_PATIENCE_SECONDS = 30, 600
# Buckets move once the busiest core is this far above the best, for two rounds.
_UNEVEN_FACTOR, _UNEVEN_LOAD = 1.07, 0.02
_REST_SECONDS, _LONGEST_REST_SECONDS = 1, 30
_WEIGHT_OF_NEWS = 0.4
# Queues crowd a core if together they have this much more load than the busiest of them.
_CROWDED_FACTOR = 1.2
# Spread over a group's buckets, so that idle cores get equal numbers of them.
_IDLE_LOAD = 0.01


class Claim(NamedTuple):
    """What a group of chains may have."""

    name: str
    block: range
    fewest: int
    most: int


class Queue(NamedTuple):
    """A device's receive queue. Its packets cost the core that polls it, whoever owns them."""

    core: CoreId
    load: float


class Reception(NamedTuple):
    """Work on one machine, where a bucket's packets do not follow it to another core."""

    # For each bucket, what its core would be rid of. It is negative if that core receives the
    # packets, and handing them over would cost it more than it saves.
    movable: Sequence[int]
    queues: Sequence[Queue]  # in the order in which the cores take them
    rss_groups: int = 0  # a NIC steers buckets together whose numbers are equal modulo this


@dataclass
class _Memory:
    count: int = 0
    idle_since: float | None = None
    parked_at: float = -math.inf
    patience: float = PARK_AFTER_SECONDS
    uneven_rounds: int = 0
    evened_at: float = -math.inf
    rest: float = _REST_SECONDS


def holders(owners: Sequence[CoreId], claims: Sequence[Claim]) -> dict[CoreId, str]:
    """The group of each core that has buckets: the one with the most there."""
    shares = Counter((owners[bucket], claim.name) for claim in claims for bucket in claim.block)
    return {core: name for (core, name), _ in reversed(shares.most_common())}


class Balancer:
    def __init__(self, buckets: int) -> None:
        self.loads = [0.0] * buckets
        self._movable = [0.0] * buckets
        self._queues: list[Queue] = []
        self._rss_groups = 0
        self._memories: dict[str, _Memory] = {}

    def observe(
        self,
        owners: Sequence[CoreId],
        claims: Sequence[Claim],
        work: Sequence[int],
        busy: Mapping[CoreId, float],
        reception: Reception | None = None,
    ) -> None:
        """A group's time is shared among its buckets by their work, which is only a count."""
        movable, queues, self._rss_groups = reception or Reception(work, ())
        units: dict[CoreId, float] = {}
        for claim in claims:
            cores = {owners[bucket] for bucket in claim.block}
            spent = sum(busy.get(core, 0) for core in cores)
            unit = spent / max(1, sum(work[bucket] for bucket in claim.block))
            for bucket in claim.block:
                self.loads[bucket] = _smoothed(self.loads[bucket], work[bucket] * unit)
            received = sum(queue.load for queue in queues if queue.core in cores)
            unit = spent / max(1, received + sum(max(movable[b], 0) for b in claim.block))
            for bucket in claim.block:
                self._movable[bucket] = _smoothed(self._movable[bucket], movable[bucket] * unit)
            units |= dict.fromkeys(cores, unit)
        earlier = dict(enumerate(queue.load for queue in self._queues))
        self._queues = [
            Queue(core, _smoothed(earlier.get(number, 0), load * units.get(core, 0)))
            for number, (core, load) in enumerate(queues)
        ]

    def moves(
        self,
        owners: Sequence[CoreId],
        claims: Sequence[Claim],
        cores: Sequence[CoreId],
        now: float,
        distances: Mapping[int, int] | None = None,
    ) -> dict[int, CoreId]:
        """`cores` are those that may have buckets. Of those, the nearer servers' come first."""

        def distance(core: CoreId) -> int:
            return distances.get(core.server, 0) if distances else 0

        held, order = holders(owners, claims), sorted(in_turn(cores), key=distance)
        active = [[core for core in order if held.get(core) == claim.name] for claim in claims]
        wishes = [
            self._wish(c, own, len(cores), now) for c, own in zip(claims, active, strict=True)
        ]
        counts = _granted(claims, wishes, [len(own) for own in active], len(cores))
        totals = dict.fromkeys(owners, 0.0)
        for core, load in zip(owners, self.loads, strict=False):
            totals[core] += load
        chosen = [
            sorted(own, key=lambda core: (distance(core), -totals[core]))[:count]
            for own, count in zip(active, counts, strict=True)
        ]
        taken = {core for own in chosen for core in own}
        free = deque(core for core in order if core not in taken)
        for own, count in zip(chosen, counts, strict=True):
            own += [free.popleft() for _ in range(count - len(own))]
        moves: dict[int, CoreId] = {}
        for claim, own in zip(claims, chosen, strict=True):
            while own and free and distance(farthest := max(own, key=distance)) > distance(free[0]):
                own[own.index(farthest)] = free.popleft()
            # With fewer cores than groups, the last ones share the first's.
            moves |= self._evened(owners, claim, own or chosen[0], now)
        return moves

    def _wish(self, claim: Claim, active: Sequence[CoreId], cores: int, now: float) -> int:
        memory = self._memories.setdefault(claim.name, _Memory(len(active)))
        most = min(claim.most, len(claim.block), cores)
        count = min(max(memory.count, claim.fewest), most)
        # More cores are of no use to one bucket or one queue, however busy.
        queues = [queue.load for queue in self._queues if queue.core in active]
        parts = [*queues, *(max(self._movable[bucket], 0) for bucket in claim.block)]
        load = sum(min(part, WAKE_TO) for part in parts)
        enough = max(math.ceil(sum(self.loads[b] for b in claim.block) / PARK_TO), claim.fewest)
        for limit in (PARK_TO, WAKE_ABOVE):
            enough = _cores_for_queues(queues, limit, enough, most)
        needed = math.ceil(load / WAKE_TO) if load > count * WAKE_ABOVE else count
        needed = _cores_for_queues(queues, WAKE_ABOVE, min(needed, most), most)
        if needed > count:
            if now < memory.parked_at + _REGRET_SECONDS:
                memory.patience = min(2 * memory.patience, _LONGEST_PATIENCE_SECONDS)
            count, memory.parked_at = needed, -math.inf
        if enough >= count:
            memory.idle_since = None
        elif memory.idle_since is None:
            memory.idle_since = now
        elif now >= memory.idle_since + memory.patience:
            count, memory.idle_since, memory.parked_at = enough, None, now
        if -math.inf < memory.parked_at < now - _LONGEST_PATIENCE_SECONDS:
            memory.patience = PARK_AFTER_SECONDS
        memory.count = count
        return count

    def _evened(
        self, owners: Sequence[CoreId], claim: Claim, cores: list[CoreId], now: float
    ) -> dict[int, CoreId]:
        memory, numbers = self._memories[claim.name], {core: n for n, core in enumerate(cores)}
        places = [numbers.get(owners[bucket]) for bucket in claim.block]
        idle, movable = _IDLE_LOAD / len(claim.block), [self._movable[b] for b in claim.block]
        placed = [place for place in places if place is not None]
        has_same_cores = len(placed) == len(places) and len(set(placed)) == len(cores)
        # Other cores will share the queues in another way, and should share idle buckets too.
        fixed = [
            sum(queue.load for queue in self._queues if has_same_cores and queue.core == core)
            for core in cores
        ]
        least = idle if any(fixed) else -idle
        staying = {n for n, load in enumerate(movable) if load < least and places[n] is not None}
        loads = [0 if n in staying else max(load, 0) + idle for n, load in enumerate(movable)]
        best = rebalancing.best_peak(loads, len(cores), fixed)
        enough = max(best * _UNEVEN_FACTOR, best + _UNEVEN_LOAD)
        if has_same_cores:
            is_uneven = rebalancing.peak(placed, loads, len(cores), fixed) > enough
            memory.uneven_rounds = memory.uneven_rounds + 1 if is_uneven else 0
            if memory.uneven_rounds < 2 or now < memory.evened_at + memory.rest:
                return {}
            # Traffic that shifts as fast as we follow it is left alone for ever longer.
            is_restless = now < memory.evened_at + 4 * memory.rest
            memory.rest = (
                min(2 * memory.rest, _LONGEST_REST_SECONDS) if is_restless else _REST_SECONDS
            )
            memory.evened_at = now
        memory.uneven_rounds = 0
        task = loads, len(cores), fixed, staying
        result = rebalancing.even_out_groups(self._rss_groups or len(places), places, *task)
        if self._rss_groups and (
            len(set(result)) < len(cores)
            or rebalancing.peak(result, loads, len(cores), fixed) > enough
        ):
            result = rebalancing.even_out(result, *task)
        pairs = zip(claim.block, places, result, strict=True)
        return {bucket: cores[after] for bucket, before, after in pairs if before != after}


def _cores_for_queues(queues: Sequence[float], limit: float, fewest: int, most: int) -> int:
    """Cores take the queues in turn. None is to pass the limit by having several busy ones."""

    def is_crowded(own: Sequence[float]) -> bool:
        return sum(own) > max(limit, _CROWDED_FACTOR * max(own, default=0))

    for count in range(fewest, most + 1):
        if not any(is_crowded(queues[first::count]) for first in range(count)):
            return count
    return fewest


def _smoothed(earlier: float, news: float) -> float:
    return earlier + _WEIGHT_OF_NEWS * (news - earlier)


def _granted(
    claims: Sequence[Claim], wishes: Sequence[int], active: Sequence[int], cores: int
) -> list[int]:
    """One each, then each one's fewest, then what it has, and only then more."""
    counts = [0] * len(claims)
    for bounds in ([1] * len(claims), [claim.fewest for claim in claims], active, wishes):
        for n, (wish, bound) in enumerate(zip(wishes, bounds, strict=True)):
            counts[n] += max(0, min(min(wish, bound) - counts[n], cores - sum(counts)))
    return counts
