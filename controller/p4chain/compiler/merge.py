"""Merges the classifiers of all functions of all chains into one first-match list of classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from p4chain.compiler.ternary import coarsened, entry_count
from p4chain.config.lanes import Lane
from p4chain.errors import InputError
from p4chain.functions.base import Case, Function
from p4chain.match import boxes, values
from p4chain.match.boxes import Box, OverlapIndex

# Beyond this, as with several negated IPv6 addresses, the workers test the rule instead.
MAX_ENTRIES_PER_CLASS = 40_000
# Two long lists multiply. Past this many entries the workers take over the second.
MAX_PRODUCT_ENTRIES = 50_000
LONG_LIST = 64

RUN_TIME = "it tests a value that is chosen at run time"
TOO_MANY = "it would take too many table entries"


@dataclass(frozen=True, slots=True)
class Leaf:
    """The packets of `region` that no earlier leaf takes all go the same way."""

    region: list[Box]
    path: tuple[int, ...]  # the lane, then the case in each function, as far as they are known
    known: Box = field(default_factory=dict)  # what the rewritten fields may hold by now
    ended: bool = False
    undecided: str = ""  # why the path stops short


def merge(lanes: Sequence[Lane], budget: int) -> list[Leaf]:
    leaves = []
    for number, lane in enumerate(lanes):
        region = lane.guard.boxes
        if entry_count(region) > min(MAX_ENTRIES_PER_CLASS, budget // len(lanes)):
            leaves.append(Leaf([coarsened(box) for box in region], (), undecided=TOO_MANY))
        elif region:
            leaves.append(Leaf(region, (number,), fixed_exit(lane)))
        if {} in region:
            break
    spare = budget - sum(entry_count(leaf.region) for leaf in leaves)
    if spare < 0:
        raise InputError("the chains' own matches do not fit the target's table", "simplify them")
    result = []
    for root in leaves:
        grown = [root]
        for function in lanes[root.path[0]].functions if root.path else ():
            step = _Step(function, spare, len(grown))
            grown = [child for leaf in grown for child in step.split(leaf)]
            spare -= step.spent
        result += grown
    return result


def fixed_exit(lane: Lane) -> Box:
    return {"to": values.one_of(lane.exits[0])} if lane.exits else {}


class _Step:
    """Splits leaves by one more function's cases, for as long as the entries last."""

    def __init__(self, function: Function, spare: int, leaves: int) -> None:
        self._cases = function.cases
        self._is_long = len(self._cases) > LONG_LIST
        self._allowed = (
            min(spare, MAX_PRODUCT_ENTRIES) if self._is_long and leaves > LONG_LIST else spare
        )
        self._indexes: dict[frozenset[str], OverlapIndex] = {}
        self.spent = 0

    def split(self, leaf: Leaf) -> Iterator[Leaf]:
        if leaf.ended or leaf.undecided:
            yield leaf
            return
        # The leaf's own entries stay paid for until the end, so that it can always stand in for
        # the cases that do not fit.
        own_cost = entry_count(leaf.region)
        for number in self._candidates(leaf):
            case = self._cases[number]
            sure, unsure = _carried_back(case.expression.boxes, leaf.known)
            is_last = all(any(boxes.includes(s, box) for s in sure) for box in leaf.region)
            children = (
                [_child(leaf, leaf.region, number, case)]
                if is_last
                else _children(leaf, number, case, sure, unsure)
            )
            cost = sum(entry_count(child.region) for child in children) - own_cost * is_last
            if self.spent + cost > self._allowed:
                self._allowed = self.spent
                break
            self.spent += cost
            yield from children
            if is_last:
                return
        yield replace(leaf, undecided=TOO_MANY)

    def _candidates(self, leaf: Leaf) -> Sequence[int]:
        if not self._is_long:
            return range(len(self._cases))
        rewritten = frozenset(leaf.known)
        if rewritten not in self._indexes:
            self._indexes[rewritten] = OverlapIndex(
                [[_without(box, leaf.known) for box in c.expression.boxes] for c in self._cases]
            )
        return self._indexes[rewritten].near(leaf.region)


def _children(
    leaf: Leaf, number: int, case: Case, sure: list[Box], unsure: list[Box]
) -> list[Leaf]:
    decided, undecided = boxes.product(leaf.region, sure), boxes.product(leaf.region, unsure)
    reason = RUN_TIME
    if entry_count(decided + undecided) > MAX_ENTRIES_PER_CLASS:
        wider = [coarsened(box) for box in sure + unsure]
        decided, undecided, reason = [], boxes.product(leaf.region, wider), TOO_MANY
    children = [replace(leaf, region=undecided, undecided=reason)] if undecided else []
    return [*children, _child(leaf, decided, number, case)] if decided else children


def _child(leaf: Leaf, region: list[Box], number: int, case: Case) -> Leaf:
    return Leaf(region, (*leaf.path, number), leaf.known | case.rewrites, bool(case.drop))


def _carried_back(wanted: list[Box], known: Box) -> tuple[list[Box], list[Box]]:
    """In terms of the packet as it arrived: where `wanted` surely matches, and where it may."""
    sure, unsure = [], []
    for box in wanted:
        tested = [name for name in known if name in box]
        if all(values.includes(box[name], known[name]) for name in tested):
            sure.append(_without(box, known) if tested else box)
        elif all(values.intersection(box[name], known[name]) for name in tested):
            unsure.append(_without(box, known))
    return sure, [box for box in unsure if not any(boxes.includes(s, box) for s in sure)]


def _without(box: Box, fields: Box) -> Box:
    return {name: wanted for name, wanted in box.items() if name not in fields}
