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
# Spread over a group's buckets, so that idle cores get equal numbers of them.
_IDLE_LOAD = 0.01


class Claim(NamedTuple):
    """What a group of chains may have."""

    name: str
    block: range
    fewest: int
    most: int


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
        self._memories: dict[str, _Memory] = {}

    def observe(
        self,
        owners: Sequence[CoreId],
        claims: Sequence[Claim],
        work: Sequence[int],
        busy: Mapping[CoreId, float],
    ) -> None:
        """A group's time is shared among its buckets by their work, which is only a count."""
        for claim in claims:
            spent = sum(busy.get(core, 0) for core in {owners[bucket] for bucket in claim.block})
            unit = spent / max(1, sum(work[bucket] for bucket in claim.block))
            for bucket in claim.block:
                self.loads[bucket] += _WEIGHT_OF_NEWS * (work[bucket] * unit - self.loads[bucket])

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
            self._wish(c, len(own), len(cores), now) for c, own in zip(claims, active, strict=True)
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

    def _wish(self, claim: Claim, active: int, cores: int, now: float) -> int:
        memory = self._memories.setdefault(claim.name, _Memory(active))
        most = min(claim.most, len(claim.block), cores)
        count = min(max(memory.count, claim.fewest), most)
        # More cores are of no use to one bucket, however busy.
        load = sum(min(self.loads[bucket], WAKE_TO) for bucket in claim.block)
        enough = max(math.ceil(sum(self.loads[b] for b in claim.block) / PARK_TO), claim.fewest)
        if load > count * WAKE_ABOVE and count < most:
            if now < memory.parked_at + _REGRET_SECONDS:
                memory.patience = min(2 * memory.patience, _LONGEST_PATIENCE_SECONDS)
            count, memory.parked_at = min(math.ceil(load / WAKE_TO), most), -math.inf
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
        loads = [self.loads[bucket] + _IDLE_LOAD / len(claim.block) for bucket in claim.block]
        staying = [place for place in places if place is not None]
        if len(staying) == len(places) and len(set(staying)) == len(cores):
            peak, best = (
                rebalancing.peak(staying, loads, len(cores)),
                rebalancing.best_peak(loads, len(cores)),
            )
            is_uneven = peak > max(best * _UNEVEN_FACTOR, best + _UNEVEN_LOAD)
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
        pairs = zip(
            claim.block, places, rebalancing.even_out(places, loads, len(cores)), strict=True
        )
        return {bucket: cores[after] for bucket, before, after in pairs if before != after}


def _granted(
    claims: Sequence[Claim], wishes: Sequence[int], active: Sequence[int], cores: int
) -> list[int]:
    """One each, then each one's fewest, then what it has, and only then more."""
    counts = [0] * len(claims)
    for bounds in ([1] * len(claims), [claim.fewest for claim in claims], active, wishes):
        for n, (wish, bound) in enumerate(zip(wishes, bounds, strict=True)):
            counts[n] += max(0, min(min(wish, bound) - counts[n], cores - sum(counts)))
    return counts
