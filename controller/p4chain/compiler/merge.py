"""Merges the classifiers of all functions of all chains into one first-match list of classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from p4chain.base.errors import InputError
from p4chain.base.memo import Memo
from p4chain.config.narrowness import Narrowness
from p4chain.config.service_paths import ServicePath
from p4chain.functions.base import Case, Function
from p4chain.functions.kinds import (
    is_server,
)
from p4chain.match import boxes, values
from p4chain.match.boxes import Box, without
from p4chain.match.overlaps import OverlapIndex
from p4chain.match.ternary import coarsened, entry_count

# Beyond this, as with several negated IPv6 addresses, the workers test the rule instead.
MAX_ENTRIES_PER_CLASS = 40_000
# Two long lists multiply. Past this many entries the workers take over the second, except for the
# leaves that meet few of its cases, and for the last leaves, which are the first list's defaults.
MAX_PRODUCT_ENTRIES = 50_000
FEW = 8
LAST_LEAVES = 2

RUN_TIME = "it tests a value that is chosen at run time"
TOO_MANY = "it would take too many table entries"
NOT_MERGED = "it, or a function before it, is not merged"
SERVED = "an earlier function is the server"
TOO_WIDE = "too few of the table's entries can test its fields"


class Leaf(NamedTuple):
    """The packets of `region` that no earlier leaf takes all go the same way."""

    region: list[Box]  # the memo keeps it, so its id can stand for it
    cost: int  # in entries
    path: tuple[
        int, ...
    ]  # the service path, then the case in each function, as far as they are known
    known: Box = {}  # what the rewritten fields may hold by now
    ended: bool = False
    undecided: str = ""  # why the path stops short

    @property
    def is_open(self) -> bool:
        return not (self.ended or self.undecided)

    @property
    def as_rewritten(self) -> list[Box]:
        """Its packets as the next function sees them."""
        return [box | self.known for box in self.region]


class _Split(NamedTuple):
    """What one case makes of one region."""

    is_last: bool
    decided: list[Box]
    decided_cost: int
    undecided: list[Box]
    undecided_cost: int = 0
    reason: str = ""


class _WideRoom:
    """Counts down the entries that can test every field."""

    def __init__(self, narrowness: Narrowness, memo: Memo) -> None:
        self.around = narrowness.around
        self._narrowness = narrowness
        self._memo = memo
        self.left = narrowness.wide_entries

    def cost(self, region: list[Box]) -> int:
        def count() -> tuple[list[Box], int]:
            return region, self._narrowness.wide_count(region)

        return self._memo.get(("wide", id(region)), count)[1]

    def cost_of(self, split: _Split, leaf: Leaf) -> int:
        parts = self.cost(split.decided) + self.cost(split.undecided)
        return parts - self.cost(leaf.region) * split.is_last


def merge(
    service_paths: Sequence[ServicePath],
    budget: int,
    memo: Memo,
    narrowness: Narrowness | None = None,
) -> list[Leaf]:
    wide = _WideRoom(narrowness, memo) if narrowness else None

    def root(region: list[Box], path: tuple[int, ...]) -> Leaf:
        return Leaf(memo.get(("region", repr(region)), list, region), entry_count(region), path)

    leaves = []
    for number, service_path in enumerate(service_paths):
        region = service_path.condition.boxes
        if entry_count(region) > min(MAX_ENTRIES_PER_CLASS, budget // len(service_paths)):
            leaves.append(root([coarsened(box) for box in region], ())._replace(undecided=TOO_MANY))
        elif region:
            leaves.append(root(region, (number,))._replace(known=fixed_exit(service_path)))
        if wide and region:
            if wide.cost(leaves[-1].region) > wide.left // (len(service_paths) - number):
                around = boxes.simplified(map(wide.around, leaves.pop().region))
                leaves.append(root(around, ())._replace(undecided=TOO_WIDE))
            wide.left -= wide.cost(leaves[-1].region)
        if {} in region:
            break
    spare = budget - sum(leaf.cost for leaf in leaves)
    if spare < 0:
        raise InputError("the chains' own matches do not fit the target's table", "simplify them")
    result = []
    for first in leaves:
        grown = [first]
        for function in service_paths[first.path[0]].functions if first.path else ():
            step = _Step(function, spare, memo, wide)
            grown = list(step.split_all(grown))
            spare -= step.spent
        result += grown
    return result


def fixed_exit(service_path: ServicePath) -> Box:
    return {"to": values.one_of(service_path.exits[0])} if service_path.exits else {}


class _Step:
    """Splits leaves by one more function's cases, for as long as the entries last."""

    def __init__(self, function: Function, spare: int, memo: Memo, wide: _WideRoom | None) -> None:
        self._wide = wide
        self._cases, self._merges = function.cases, function.merges
        self._is_server = is_server(function)
        self._memo = memo
        self._allowed = spare
        # Many leaves share one `known`. Each of these keeps alive the one whose id finds it.
        self._known_keys: dict[int, tuple[Box, str]] = {}
        self._rewritten: dict[tuple[int, int], Box] = {}
        self.spent = 0

    def split_all(self, leaves: Sequence[Leaf]) -> Iterator[Leaf]:
        candidates = iter(self._candidates([leaf for leaf in leaves if leaf.is_open]))
        for leaf in leaves:
            if not leaf.is_open:
                yield leaf
            elif not self._merges:
                yield leaf._replace(undecided=NOT_MERGED)
            else:
                yield from self._split(leaf, next(candidates))

    def _candidates(self, leaves: Sequence[Leaf]) -> list[Sequence[int]]:
        """For each leaf, the cases to split it by. With none it stays undecided."""
        if not self._merges or len(self._cases) <= FEW or len(leaves) <= LAST_LEAVES:
            return [range(len(self._cases))] * len(leaves)
        regions = [case.expression.boxes for case in self._cases]
        index, costs = OverlapIndex(regions), list(map(entry_count, regions))
        found: list[Sequence[int]] = []
        product = 0
        for leaf in leaves:
            found.append(index.near(leaf.as_rewritten))
            product += leaf.cost * sum(costs[number] for number in found[-1])
            if product > MAX_PRODUCT_ENTRIES and len(leaves) > FEW:
                break
        else:
            return found
        return [
            index.near(leaf.as_rewritten)
            if place >= len(leaves) - LAST_LEAVES or index.are_few_near(leaf.as_rewritten, FEW)
            else ()
            for place, leaf in enumerate(leaves)
        ]

    def _split(self, leaf: Leaf, candidates: Sequence[int]) -> Iterator[Leaf]:
        region, own_cost, path, known, _, _ = leaf
        if id(known) not in self._known_keys:
            self._known_keys[id(known)] = known, repr(known)
        place = id(region), self._known_keys[id(known)][1]
        # The leaf's own entries stay paid for until the end, so that it can always stand in for
        # the cases that do not fit.
        for number in candidates:
            case = self._cases[number]
            split = self._memo.get((place, case.expression.key), _split, leaf, case)
            if (wide := self._wide) and wide.cost_of(split, leaf) > wide.left:
                key = "narrow", place, case.expression.key
                split = self._memo.get(key, _narrowed, split, wide.around)
                if wide.cost(region) or split.undecided == region:
                    yield leaf._replace(undecided=TOO_WIDE)
                    return
            cost = split.decided_cost + split.undecided_cost - own_cost * split.is_last
            if self.spent + cost > self._allowed:
                self._allowed = self.spent
                break
            self.spent += cost
            if wide:
                wide.left -= wide.cost_of(split, leaf)
            if split.undecided:
                yield Leaf(split.undecided, split.undecided_cost, path, known, False, split.reason)
            if split.decided:
                after = self._known_after(known, number) if case.rewrites else known
                # The pipeline must not drop a server's sessions for what a later function says.
                stop = SERVED if self._is_server and not case.skips else ""
                way = (*path, number)
                yield Leaf(split.decided, split.decided_cost, way, after, bool(case.drop), stop)
            if split.is_last:
                return
        yield leaf._replace(undecided=TOO_MANY)

    def _known_after(self, known: Box, number: int) -> Box:
        if (id(known), number) not in self._rewritten:
            self._rewritten[id(known), number] = known | self._cases[number].rewrites
        return self._rewritten[id(known), number]


def _split(leaf: Leaf, case: Case) -> _Split:
    sure, unsure = _carried_back(case.expression.boxes, leaf.known)
    if all(any(boxes.includes(s, box) for s in sure) for box in leaf.region):
        return _Split(True, leaf.region, leaf.cost, [])
    decided, undecided = boxes.product(leaf.region, sure), boxes.product(leaf.region, unsure)
    costs = entry_count(decided), entry_count(undecided)
    if sum(costs) > MAX_ENTRIES_PER_CLASS:
        wider = boxes.product(leaf.region, [coarsened(box) for box in sure + unsure])
        return _Split(False, [], 0, wider, entry_count(wider), TOO_MANY)
    return _Split(False, decided, costs[0], undecided, costs[1], RUN_TIME)


def _narrowed(split: _Split, around: Callable[[Box], Box]) -> _Split:
    wider = boxes.simplified(map(around, split.decided + split.undecided))
    return _Split(False, [], 0, wider, entry_count(wider), TOO_WIDE)


def _carried_back(wanted: list[Box], known: Box) -> tuple[list[Box], list[Box]]:
    """In terms of the packet as it arrived: where `wanted` surely matches, and where it may."""
    sure, unsure = [], []
    for box in wanted:
        tested = [name for name in known if name in box]
        if all(values.includes(box[name], known[name]) for name in tested):
            sure.append(without(box, known) if tested else box)
        elif all(values.intersection(box[name], known[name]) for name in tested):
            unsure.append(without(box, known))
    return sure, [box for box in unsure if not any(boxes.includes(s, box) for s in sure)]
