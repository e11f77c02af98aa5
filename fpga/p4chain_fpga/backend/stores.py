"""The memories behind tables, counters and registers, as the hardware and the driver see them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

SLICE_BITS = 6  # the address of one LUT
AND_INPUTS = 6
ENCODER_INPUTS = 16
PRIORITY_BITS = 31
COUNT_BITS = 64
WAYS = 4
DIRECT_KEY_BITS = 10


def bits_for(count: int) -> int:
    """To number that many things."""
    return max(1, (count - 1).bit_length())


@dataclass(frozen=True)
class Store:
    number: int  # in a command
    name: str
    depth: int
    data_bits: int

    @property
    def latency(self) -> int:
        return 1


@dataclass(frozen=True)
class Bank(Store):
    """Ternary entries. The match in the lowest slot wins."""

    places: tuple[int, ...]  # the bits of the table's key that it can test

    @cached_property
    def mask(self) -> int:
        return sum(1 << place for place in self.places)

    @property
    def slices(self) -> int:
        return -(-len(self.places) // SLICE_BITS)

    @property
    def latency(self) -> int:
        """A cycle each for the address, the rows, joining them, each encoder, and the data."""
        levels = -(-bits_for(self.depth) // bits_for(ENCODER_INPUTS))
        return 3 + (self.slices + 1 > AND_INPUTS) + levels

    def gathered(self, key: int) -> int:
        return sum((key >> place & 1) << n for n, place in enumerate(self.places))


@dataclass(frozen=True)
class Way(Store):
    """One of a cuckoo table's memories, or the only one of a table with a short key."""

    key_bits: int  # stored beside the data; 0 if the key is the address
    parities: tuple[int, ...]  # for each bit of the address, the key's bits that add up to it

    def slot(self, key: int) -> int:
        return sum((key & mask).bit_count() % 2 << n for n, mask in enumerate(self.parities))


class Default(Store):
    """A default action that the controller can change."""


@dataclass(frozen=True)
class Cells(Store):
    """What one call of `count` has counted. Two calls can meet one packet, so each has its own."""

    counter: str
    first: int  # the index of its cell 0


@dataclass(frozen=True)
class RegisterRam(Store):
    """P4 registers that have the same index, side by side."""

    widths: tuple[int, ...]

    @property
    def latency(self) -> int:
        return 2


class Key(NamedTuple):
    name: str
    kind: str
    bits: int


class Action(NamedTuple):
    name: str
    parameter_bits: tuple[int, ...]


def packed(values: Sequence[int], widths: Sequence[int]) -> int:
    """The first value lowest."""
    result = 0
    for value, bits in zip(reversed(values), reversed(widths), strict=True):
        result = result << bits | value
    return result


@dataclass
class Table:
    """An entry's data is its action's number, its parameters and, among banks, its priority."""

    name: str
    keys: Sequence[Key]
    actions: Sequence[Action]
    first_default: tuple[int, list[int]]
    size: int = 0
    banks: Sequence[Bank] = ()  # the narrowest first
    ways: Sequence[Way] = ()
    default: Default | None = None

    @property
    def number_bits(self) -> int:
        return (len(self.actions) - 1).bit_length()

    @property
    def action_bits(self) -> int:
        return max(1, self.number_bits + max(sum(a.parameter_bits) for a in self.actions))

    def action_data(self, number: int, arguments: Sequence[int]) -> int:
        widths = [self.number_bits, *self.actions[number].parameter_bits]
        return packed([number, *arguments], widths)


def parities(way: int, key_bits: int, address_bits: int) -> tuple[int, ...]:
    """A fixed hash. Each address bit has one key bit to itself, so a run of keys never collides."""
    masks = []
    for place in range(address_bits):
        noise = int.from_bytes(hashlib.shake_128(bytes([way, place])).digest(key_bits))
        masks.append((noise << address_bits | 1 << place) & (1 << key_bits) - 1)
    return tuple(masks)
