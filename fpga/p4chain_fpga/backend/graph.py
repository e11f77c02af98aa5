"""A dataflow graph that folds constants and repeats as it is built.

A value is a tuple of bits, the lowest first. A bit is 0, 1, or the number of a node's output, so
slicing and joining values make no nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Bits = tuple[int, ...]

# Each output of these depends only on the same place in each argument.
LANEWISE = ("not", "and", "or", "xor", "mux")
ARITHMETIC = ("add", "sub", "mul")


@dataclass(eq=False)
class Node:
    op: str
    args: tuple[Bits, ...]
    bits: range
    subject: Any = None  # a mux's condition, an input's name, a tap, or stores


def constant(value: int, width: int) -> Bits:
    return tuple(value >> place & 1 for place in range(width))


def value_of(bits: Bits) -> int | None:
    """None unless it is constant."""
    return None if any(bit > 1 for bit in bits) else sum(b << n for n, b in enumerate(bits))


def resized(bits: Bits, width: int, *, signed: bool = False) -> Bits:
    return (bits + (bits[-1] if signed else 0,) * (width - len(bits)))[:width]


def trimmed(bits: Bits) -> Bits:
    return bits[: max((place + 1 for place, bit in enumerate(bits) if bit), default=0)]


def bytes_reversed(bits: Bits) -> Bits:
    """From a number to the order of a bus, whose first byte is its lowest, and back."""
    return tuple(bit for start in range(len(bits) - 8, -1, -8) for bit in bits[start : start + 8])


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []  # each after those that it reads
        self.owners: dict[int, Node] = {}
        self._known: dict[Hashable, Bits] = {}
        self._lanes: dict[Hashable, int] = {}
        self._inverses = {0: 1, 1: 0}

    def node(self, op: str, args: Iterable[Bits], width: int, subject: Any = None) -> Node:
        first = len(self.owners) + 2
        self.nodes.append(node := Node(op, tuple(args), range(first, first + width), subject))
        self.owners.update(dict.fromkeys(node.bits, node))
        return node

    def sources(self, node: Node) -> set[Node]:
        bits = {bit for arg in node.args for bit in arg} | {node.subject if node.op == "mux" else 0}
        return {self.owners[bit] for bit in bits if bit > 1}

    def input(self, name: str, width: int) -> Bits:
        return tuple(self.node("input", (), width, name).bits)

    def _word(self, op: str, left: Bits, right: Bits, width: int) -> Bits:
        if (key := (op, left, right)) not in self._known:
            self._known[key] = tuple(self.node(op, (left, right), width).bits)
        return self._known[key]

    def _lanewise(
        self, op: str, args: Sequence[Bits], fold: Callable[..., int | None], subject: Any = None
    ) -> Bits:
        lanes = list(zip(*args, strict=True))
        results = {lane: self._lanes.get((op, subject, lane), fold(*lane)) for lane in lanes}
        found = {lane: bit for lane, bit in results.items() if bit is not None}
        if fresh := [lane for lane in results if lane not in found]:
            node = self.node(op, zip(*fresh, strict=True), len(fresh), subject)
            for lane, bit in zip(fresh, node.bits, strict=True):
                found[lane] = self._lanes[op, subject, lane] = bit
        return tuple(found[lane] for lane in lanes)

    def invert(self, bits: Bits) -> Bits:
        result = self._lanewise("not", [bits], self._inverses.get)
        self._inverses.update(zip(bits + result, result + bits, strict=True))
        return result

    def not_(self, bit: int) -> int:
        return self.invert((bit,))[0]

    def _and_or(self, op: str, left: Bits, right: Bits, deciding: int) -> Bits:
        def fold(a: int, b: int) -> int | None:
            if deciding in (a, b) or self._inverses.get(a) == b:
                return deciding
            return max(a, b) if a == b or min(a, b) < 2 else None

        return self._lanewise(op, [left, right], fold)

    def and_(self, left: Bits, right: Bits) -> Bits:
        return self._and_or("and", left, right, 0)

    def or_(self, left: Bits, right: Bits) -> Bits:
        return self._and_or("or", left, right, 1)

    def xor(self, left: Bits, right: Bits) -> Bits:
        def fold(a: int, b: int) -> int | None:
            return 0 if a == b else None if a and b else a + b

        return self._lanewise("xor", [left, right], fold)

    def reduce(self, combine: Callable[[Bits, Bits], Bits], bits: Iterable[int], empty: int) -> int:
        left = tuple(bits)
        while (half := len(left) // 2) > 0:
            left = combine(left[:half], left[half : 2 * half]) + left[2 * half :]
        return left[0] if left else empty

    def all(self, *bits: int) -> int:
        return self.reduce(self.and_, (bit for bit in bits if bit != 1), 1)

    def any(self, *bits: int) -> int:
        return self.reduce(self.or_, filter(None, bits), 0)

    def mux(self, condition: int, then: Bits, otherwise: Bits) -> Bits:
        if condition < 2:
            return then if condition else otherwise

        def fold(a: int, b: int) -> int | None:
            return a if a == b else condition if (a, b) == (1, 0) else None

        return self._lanewise("mux", [then, otherwise], fold, condition)

    def choose(self, choices: Iterable[tuple[int, Bits]]) -> Bits:
        """The conditions exclude each other. If none holds, any of the values will do."""
        conditions: dict[Bits, list[int]] = {}
        for condition, value in choices:
            conditions.setdefault(value, []).append(condition)
        # The commonest value needs no test.
        result, *others = sorted(conditions, key=lambda value: -len(conditions[value]))
        for value in others:
            result = self.mux(self.any(*conditions[value]), value, result)
        return result

    def add(self, left: Bits, right: Bits, width: int) -> Bits:
        used = min(width, max(len(trimmed(left)), len(trimmed(right))) + 1)
        left, right, low, carry = resized(left, used), resized(right, used), list[int](), 0
        for a, b in zip(left, right, strict=True):
            if max(a, b) < 2:
                carry, bit = divmod(a + b + carry, 2)
            elif carry or (a and b):
                break
            else:
                bit = a + b
            low.append(bit)
        if len(low) < used:
            # Two ones below the rest make the carry.
            left, right = ((1,) * carry + side[len(low) :] for side in (left, right))
            low += self._word("add", left, right, len(left))[carry:]
        return resized(tuple(low), width)

    def subtract(self, left: Bits, right: Bits, width: int) -> Bits:
        if (known := value_of(right)) is not None:
            return self.add(left, constant(-known, width), width)
        return self._word("sub", resized(left, width), resized(right, width), width)

    def multiply(self, left: Bits, right: Bits, width: int) -> Bits:
        for one, other in ((left, right), (right, left)):
            if (known := value_of(one)) is not None:
                total = constant(0, width)
                for place in (place for place in range(width) if known >> place & 1):
                    total = self.add(total, (0,) * place + other, width)
                return total
        used = min(width, len(trimmed(left)) + len(trimmed(right)))
        return resized(self._word("mul", resized(left, used), resized(right, used), used), width)

    @staticmethod
    def _differing(left: Bits, right: Bits) -> list[tuple[int, int]]:
        width = max(len(left), len(right))
        lanes = zip(resized(left, width), resized(right, width), strict=True)
        return [(a, b) for a, b in lanes if a != b]

    def equal(self, left: Bits, right: Bits) -> int:
        lanes = list(dict.fromkeys(self._differing(left, right)))
        if not lanes or any(max(lane) < 2 for lane in lanes):
            return int(not lanes)
        if len(lanes) == 1 and min(lanes[0]) < 2:
            return max(lanes[0]) if min(lanes[0]) else self.not_(max(lanes[0]))
        left, right = zip(*lanes, strict=True)
        return self._word("eq", left, right, 1)[0]

    def less(self, left: Bits, right: Bits) -> int:
        lanes = self._differing(left, right)
        if not lanes or max(lanes[-1]) < 2:
            return lanes[-1][1] if lanes else 0
        left, right = zip(*lanes, strict=True)
        if set(right) == {0} or set(left) == {1}:
            return 0
        return self._word("lt", left, right, 1)[0]

    def shift_down(
        self, bits: Bits, amount: Bits, width: int, unit: int = 1, fill: int = 0
    ) -> Bits:
        """The largest steps come first, so that each leaves fewer bits to the next."""
        for place, bit in reversed(list(enumerate(trimmed(amount)))):
            step, kept = min(unit << place, len(bits)), width + (unit << place) - unit
            bits = self.mux(bit, (bits[step:] + (fill,) * step)[:kept], bits[:kept])
        return (bits + (fill,) * width)[:width]

    def shift_up(self, bits: Bits, amount: Bits, width: int, unit: int = 1) -> Bits:
        bits = resized(bits, width)
        for place, bit in enumerate(trimmed(amount)):
            bits = self.mux(bit, ((0,) * min(unit << place, width) + bits)[:width], bits)
        return bits
