"""Sets of packets as binary decision diagrams over the key's bits."""

from __future__ import annotations

from collections.abc import Iterable

from oxidd.bdd import BDDFunction, BDDManager
from oxidd.util import BooleanOperator

from p4chain.match.boxes import Box
from p4chain.match.fields import FIELD_BITS, Key, blank_key
from p4chain.match.ternary import Match, Pattern
from p4chain.match.tree import AllOf, Not, Test, Tree
from p4chain.match.values import Values

Packets = BDDFunction

# Addresses go last: the diagrams of real rule sets are far smaller with the ports above them.
_ORDER = sorted(FIELD_BITS, key=lambda field: field in ("src", "dst"))
_MAX_NODES = 1 << 26
_CACHE_SLOTS = 1 << 18


class Diagrams:
    def __init__(self) -> None:
        self._manager = manager = BDDManager(_MAX_NODES, _CACHE_SLOTS, 1)
        self.everything, self.nothing = manager.true(), manager.false()
        # Least significant bit first, which is the bottom of the diagram.
        self._variables = {f: list(manager.add_vars(FIELD_BITS[f]))[::-1] for f in _ORDER}
        self._bits = {f: [manager.var(n) for n in ids] for f, ids in self._variables.items()}
        self._tests: dict[tuple[str, Values], Packets] = {}
        self._patterns: dict[Pattern, Packets] = {}

    @property
    def is_crowded(self) -> bool:
        """After many edits, by what they have left behind."""
        return self._manager.approx_num_inner_nodes() > _MAX_NODES // 4

    def union(self, sets: Iterable[Packets]) -> Packets:
        """In a balanced tree, which keeps the intermediate diagrams small."""
        level = list(sets) or [self.nothing]
        while len(level) > 1:
            odd_one = level[-1:] if len(level) % 2 else []
            level = [a | b for a, b in zip(level[::2], level[1::2], strict=False)] + odd_one
        return level[0]

    def of_tree(self, tree: Tree) -> Packets:
        if isinstance(tree, Test):
            return self.of_values(tree.field, tree.values)
        if isinstance(tree, Not):
            return ~self.of_tree(tree.part)
        parts = [self.of_tree(part) for part in tree.parts]
        return self._intersection(parts) if isinstance(tree, AllOf) else self.union(parts)

    def of_box(self, box: Box) -> Packets:
        return self._intersection([self.of_values(*item) for item in box.items()])

    def of_matches(self, matches: Iterable[Match]) -> Packets:
        return self.union(self._intersection([self._of_pattern(p) for p in m]) for m in matches)

    def of_values(self, field: str, values: Values) -> Packets:
        """Built from comparisons, so that it owes nothing to the expansion that it checks."""
        if (field, values) not in self._tests:
            self._tests[field, values] = self.union(
                self._at_least(field, first) & ~self._at_least(field, last + 1)
                for first, last in values
            )
        return self._tests[field, values]

    def after_rewrites(self, packets: Packets, known: Box) -> tuple[Packets, Packets]:
        """The packets that are surely, and possibly, among `packets` once `known` holds."""
        fields = self._intersection([bit for field in known for bit in self._bits[field]])
        possible = self.of_box(known)
        return (
            possible.apply_forall(BooleanOperator.IMP, packets, fields),
            possible.apply_exists(BooleanOperator.AND, packets, fields),
        )

    def example(self, packets: Packets) -> Key:
        chosen = packets.pick_cube()
        assert chosen is not None
        key = blank_key()
        for field, variables in self._variables.items():
            key[field] = sum(1 << bit for bit, variable in enumerate(variables) if chosen[variable])
        return key

    def _intersection(self, sets: list[Packets]) -> Packets:
        result = self.everything
        for packets in reversed(sets):
            result &= packets
        return result

    def _at_least(self, field: str, bound: int) -> Packets:
        bits = self._bits[field]
        if bound >> len(bits):
            return self.nothing
        result = self.everything
        for position in range((bound & -bound).bit_length() - 1, len(bits)) if bound else ():
            result = bits[position] & result if bound >> position & 1 else bits[position] | result
        return result

    def _of_pattern(self, pattern: Pattern) -> Packets:
        if pattern not in self._patterns:
            field, value, mask = pattern
            result, bits = self.everything, self._bits[field]
            for position in range((mask & -mask).bit_length() - 1, mask.bit_length()):
                if mask >> position & 1:
                    bit = bits[position]
                    result = bit & result if value >> position & 1 else bit.imp_strict(result)
            self._patterns[pattern] = result
        return self._patterns[pattern]
