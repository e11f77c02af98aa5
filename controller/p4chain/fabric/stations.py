"""Where each MAC address was last seen, in each VLAN."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from p4chain.config.fabric_topology import End
from p4chain.fabric.entries import Key, station_key
from p4chain.pipeline import fabric_profile as profile

MAX_PORT_STATIONS = 1024
_SOURCE, _VLAN = slice(26, 32), slice(34, 36)  # in a TRILL frame


@dataclass(slots=True)
class Station:
    at: End
    slot: int  # its cell in the node's source_counter
    active_at: float
    count: int | None = None


def key_of(frame: bytes) -> Key:
    return station_key(int.from_bytes(frame[_VLAN]) & 0xFFF, int.from_bytes(frame[_SOURCE]))


class Stations:
    def __init__(
        self, changed: Callable[[Key, Station | None, Station | None], None], room: int
    ) -> None:
        """`changed` takes the key, the station before and the station now."""
        self.known: dict[Key, Station] = {}
        self._changed, self._room = changed, room
        self._slots: dict[str, dict[int, Station]] = {}
        self._turns: dict[str, Iterator[int]] = {}
        self._shares = Counter[End]()

    def learn(self, key: Key, at: End, now: float, slot: int | None = None) -> bool:
        """Gives False if there is no room. `slot` is one that the node has given it already."""
        before, slots = self.known.get(key), self._slots.setdefault(at.node, {})
        if before and before.at == at:
            return True
        if before:
            self._remove(key)
        has_room = len(self.known) < self._room and len(slots) < profile.MAX_SOURCES
        if has_room := has_room and self._shares[at] < MAX_PORT_STATIONS:
            slot = self._free_slot(at.node) if slot is None or slot in slots else slot
            self.known[key] = slots[slot] = Station(at, slot, now)
            self._shares[at] += 1
        if before or has_room:
            self._changed(key, before, self.known.get(key))
        return has_room

    def _free_slot(self, node: str) -> int:
        if node not in self._turns:
            self._turns[node] = (n % profile.MAX_SOURCES for n in itertools.count())
        return next(slot for slot in self._turns[node] if slot not in self._slots[node])

    def _remove(self, key: Key) -> Station:
        station = self.known.pop(key)
        del self._slots[station.at.node][station.slot]
        self._shares[station.at] -= 1
        return station

    def note_counts(self, node: str, counts: Mapping[int, int], now: float) -> None:
        for slot, station in self._slots.get(node, {}).items():
            if counts.get(slot, station.count) != station.count:
                station.count, station.active_at = counts[slot], now

    def forget_idle(self, since: float) -> None:
        for key in [key for key, station in self.known.items() if station.active_at < since]:
            self._changed(key, self._remove(key), None)
