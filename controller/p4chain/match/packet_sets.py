"""Exact sets of packets: a few blocks for as long as that will do, and else a decision diagram.

Nearly every rule is a block or a few, and a block takes a fraction of a diagram's time and memory.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Sequence

from p4chain.match import blocks
from p4chain.match.blocks import Block, Scattered
from p4chain.match.boxes import Box
from p4chain.match.diagrams import Diagrams, Packets
from p4chain.match.fields import Key
from p4chain.match.ternary import Match
from p4chain.match.tree import AllOf, Not, Test, Tree

MAX_BLOCKS = 32

_serials = itertools.count()


class PacketSet:
    """True unless it is empty."""

    __slots__ = ("_diagram", "_sets", "blocks")

    def __init__(
        self, sets: PacketSets, parts: list[Block] | None, diagram: Packets | None = None
    ) -> None:
        self._sets = sets
        self.blocks = parts  # they may overlap
        self._diagram = diagram

    @property
    def diagram(self) -> Packets:
        if self._diagram is None:
            assert self.blocks is not None
            diagrams = self._sets.diagrams
            self._diagram = diagrams.union(map(diagrams.of_box, map(blocks.as_box, self.blocks)))
        return self._diagram

    def __bool__(self) -> bool:
        return self.diagram.satisfiable() if self.blocks is None else bool(self.blocks)

    def __and__(self, other: PacketSet) -> PacketSet:
        if self.blocks is not None and other.blocks is not None:
            pairs = itertools.product(self.blocks, other.blocks)
            both = [b for b in itertools.starmap(blocks.overlap, pairs) if b is not None]
            if len(both) <= self._sets.max_blocks:
                return PacketSet(self._sets, both)
        return PacketSet(self._sets, None, self.diagram & other.diagram)

    def __or__(self, other: PacketSet) -> PacketSet:
        if self.blocks is not None and other.blocks is not None:
            either = self.blocks + other.blocks
            if len(either) <= self._sets.max_blocks:
                return PacketSet(self._sets, either)
        return PacketSet(self._sets, None, self.diagram | other.diagram)

    def __sub__(self, other: PacketSet) -> PacketSet:
        if self.blocks is not None and other.blocks is not None:
            left = self.blocks
            for taken in other.blocks:
                left = [piece for block in left for piece in blocks.remainder(block, taken)]
                if len(left) > self._sets.max_blocks:
                    break
            else:
                return PacketSet(self._sets, left)
        return PacketSet(self._sets, None, other.diagram.imp_strict(self.diagram))

    def __le__(self, other: PacketSet) -> bool:
        if self.blocks is None or other.blocks is None:
            return not self - other
        if len(self.blocks) == len(other.blocks) == 1:
            return blocks.is_inside(self.blocks[0], other.blocks[0])
        for block in self.blocks:
            if not any(blocks.is_inside(block, outer) for outer in other.blocks):
                return len(other.blocks) > 1 and not self - other
        return True

    def equals(self, other: PacketSet) -> bool:
        if self.blocks is None or other.blocks is None:
            return self.diagram == other.diagram
        return self.blocks == other.blocks or self <= other <= self

    @property
    def cover(self) -> list[Block]:
        """Blocks that hold all its packets, and perhaps more."""
        return [{}] if self.blocks is None else self.blocks

    def example(self) -> Key:
        return self._sets.diagrams.example(self.diagram)


class PacketSets:
    """Makes the sets that can be combined with each other."""

    def __init__(self, max_blocks: int = MAX_BLOCKS) -> None:
        self.serial = next(_serials)
        self.max_blocks = max_blocks
        self._diagrams: Diagrams | None = None

    @property
    def everything(self) -> PacketSet:
        return PacketSet(self, [{}])

    @property
    def nothing(self) -> PacketSet:
        return PacketSet(self, [])

    @property
    def diagrams(self) -> Diagrams:
        self._diagrams = self._diagrams or Diagrams()
        return self._diagrams

    @property
    def is_crowded(self) -> bool:
        return self._diagrams is not None and self._diagrams.is_crowded

    def of_tree(self, tree: Tree) -> PacketSet:
        if isinstance(tree, Test):
            return PacketSet(self, blocks.of_tests([(tree.field, tree.values)]))
        if isinstance(tree, Not):
            return self.everything - self.of_tree(tree.part)
        if not isinstance(tree, AllOf):
            if len(tree.parts) > self.max_blocks:
                return PacketSet(self, None, self.diagrams.of_tree(tree))
            return functools.reduce(operator.or_, map(self.of_tree, tree.parts), self.nothing)
        tests = [(part.field, part.values) for part in tree.parts if isinstance(part, Test)]
        result = PacketSet(self, blocks.of_tests(tests))
        for part in tree.parts if len(tests) < len(tree.parts) else ():
            if not isinstance(part, Test):
                result &= self.of_tree(part)
        return result

    def of_matches(self, matches: Sequence[Match]) -> PacketSet:
        with contextlib.suppress(Scattered):
            if len(parts := blocks.of_matches(matches)) <= self.max_blocks:
                return PacketSet(self, parts)
        return PacketSet(self, None, self.diagrams.of_matches(matches))

    def after_rewrites(self, packets: PacketSet, known: Box) -> tuple[PacketSet, PacketSet]:
        """The packets that are surely, and possibly, among `packets` once `known` holds."""
        if packets.blocks is not None and (rewritten := blocks.of_tests(known.items())):
            sure, partly = list[Block](), list[Block]()
            for block in packets.blocks:
                tested = {field: edges for field, edges in block.items() if field in known}
                if blocks.overlap(rewritten[0], tested) is not None:
                    rest = {field: edges for field, edges in block.items() if field not in known}
                    (sure if blocks.is_inside(rewritten[0], tested) else partly).append(rest)
            # Two blocks that each take a part of the known values might together take them all.
            if len(partly) < 2:
                surely = PacketSet(self, sure)
                return surely, PacketSet(self, sure + partly) if partly else surely
        both = self.diagrams.after_rewrites(packets.diagram, known)
        return PacketSet(self, None, both[0]), PacketSet(self, None, both[1])
