"""Keeps an exact table's entries in its ways, by cuckoo hashing.

An entry that must make room is copied to its other way before it is overwritten.
"""

from __future__ import annotations

from collections import deque

from p4chain_fpga.backend.stores import Table, Way
from p4chain_fpga.driver.device import Device
from p4chain_fpga.driver.entries import Entries, NoRoom

_Place = tuple[Way, int]


class ExactTable:
    def __init__(self, device: Device, table: Table) -> None:
        self._device = device
        self._table = table
        self._data: dict[int, int] = {}
        self._places: dict[int, _Place] = {}
        self._keys: dict[_Place, int] = {}

    def set(self, wanted: Entries) -> None:
        data = {match.key: value for match, value in wanted.items()}
        for key in self._data.keys() - data.keys():
            self._device.clear(*self._places[key])
            del self._keys[self._places.pop(key)], self._data[key]
        for key, value in data.items():
            if self._data.get(key) != value:
                self._put(key, value, self._places.get(key) or self._make_room(key))

    def _put(self, key: int, data: int, place: _Place) -> None:
        self._device.write(*place, data, key)
        self._data[key], self._places[key], self._keys[place] = data, place, key

    def _choices(self, key: int) -> list[_Place]:
        return [(way, way.slot(key)) for way in self._table.ways]

    def _make_room(self, key: int) -> _Place:
        """Searches for the shortest chain of moves that ends in an empty place."""
        comes_from: dict[_Place, _Place | None] = dict.fromkeys(self._choices(key))
        waiting = deque(comes_from)
        while waiting:
            if (place := waiting.popleft()) in self._keys:
                others = [p for p in self._choices(self._keys[place]) if p not in comes_from]
                comes_from |= dict.fromkeys(others, place)
                waiting += others
                continue
            while (source := comes_from[place]) is not None:
                self._put(self._keys[source], self._data[self._keys[source]], place)
                place = source
            return place
        raise NoRoom(f"too many keys of {self._table.name} have the same hashes")
