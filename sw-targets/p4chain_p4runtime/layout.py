"""Where a back end wants a table's keys and action data, in the bytes of an entry."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    offset: int  # in bytes
    size: int
    big_endian: bool = False


@dataclass(frozen=True)
class Record:
    places: Sequence[Place]
    size: int

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Record:
        offsets = itertools.accumulate(sizes, initial=0)
        return cls([Place(*pair) for pair in zip(offsets, sizes, strict=False)], sum(sizes))

    def pack(self, values: Sequence[int]) -> bytes:
        data = bytearray(self.size)
        for (offset, size, big_endian), value in zip(self.places, values, strict=True):
            if value:
                data[offset : offset + size] = value.to_bytes(
                    size, "big" if big_endian else "little"
                )
        return bytes(data)

    def placed(self, position: int, value: int) -> int:
        """The record that holds only this value, read as a little-endian number."""
        offset, size, big_endian = self.places[position]
        return (
            int.from_bytes(value.to_bytes(size), "little") if big_endian else value
        ) << 8 * offset

    def unpack(self, data: bytes) -> list[int]:
        return [
            int.from_bytes(data[offset : offset + size], "big" if big_endian else "little")
            for offset, size, big_endian in self.places
        ]


@dataclass(frozen=True)
class TableLayout:
    key: Record
    data: dict[str, Record]  # by action

    @property
    def data_size(self) -> int:
        return max(record.size for record in self.data.values())

    def action(self, number: int, name: str, arguments: Sequence[int]) -> bytes:
        return number.to_bytes(4, "little") + self.data[name].pack(arguments)
