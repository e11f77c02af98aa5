"""Keeps a ternary table's entries in its banks, in order of priority at every moment.

An entry that must make room is written to its new slot before it is cleared from the old, so no
packet misses it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from p4chain_fpga.backend.stores import Bank, Table
from p4chain_fpga.driver.device import Device
from p4chain_fpga.driver.entries import Entries, Match, NoRoom


def spread(slots: Sequence[int | None], depth: int) -> list[int]:
    """Gives each None a slot between its neighbours', and moves as few of those as it must."""
    kept = [(position, slot) for position, slot in enumerate(slots) if slot is not None]
    settled, waiting = [(-1, -1)], [(len(slots), depth), *reversed(kept)]
    while waiting:
        (start, low), (end, high) = settled[-1], waiting[-1]
        if high - low >= end - start:
            settled.append(waiting.pop())
            continue
        for side in (settled, waiting):
            del side[max(1, len(side) - 1) :]
    result: list[int] = []
    for (start, low), (end, high) in itertools.pairwise(settled):
        result += (low + (high - low) * n // (end - start) for n in range(1, end - start + 1))
    return result[:-1]


class TernaryTable:
    def __init__(self, device: Device, table: Table) -> None:
        self._device = device
        self._table = table
        self._data: dict[Match, int] = {}
        self._slots: dict[Bank, dict[Match, int]] = {bank: {} for bank in table.banks}

    def set(self, wanted: Entries) -> None:
        for bank, slots in self._slots.items():
            self._remove(bank, [match for match in slots if match not in wanted])
            for match in (match for match in slots if self._data[match] != wanted[match]):
                self._device.modify(bank, slots[match], self._row(match, wanted[match]))
        self._data = dict(wanted)
        coming = [m for m in wanted if not any(m in slots for slots in self._slots.values())]
        *others, widest = self._table.banks
        for narrow in others:
            fitting = [match for match in coming if not match.mask & ~narrow.mask]
            self._add(narrow, fitting[: self._room(narrow)])
            coming = [match for match in coming if match not in self._slots[narrow]]
            # Some that would fit there may have spilled over while it was full.
            spilled = [match for match in self._slots[widest] if not match.mask & ~narrow.mask]
            lacking = max(0, len(coming) - self._room(widest))
            self._add(narrow, returning := spilled[: min(lacking, self._room(narrow))])
            self._remove(widest, returning)
        self._add(widest, coming)

    def _room(self, bank: Bank) -> int:
        return bank.depth - len(self._slots[bank])

    def _row(self, match: Match, data: int) -> int:
        return match.rank << self._table.action_bits | data

    def _remove(self, bank: Bank, going: Iterable[Match]) -> None:
        for match in going:
            self._device.clear(bank, self._slots[bank].pop(match))

    def _add(self, bank: Bank, coming: Sequence[Match]) -> None:
        if len(coming) > self._room(bank):
            raise NoRoom(f"{bank.name} holds {bank.depth:,} entries")
        if not coming:
            return
        slots = self._slots[bank]
        order = sorted((*slots, *coming), key=lambda m: (-m.rank, slots.get(m, bank.depth)))
        places = list(zip(order, spread([slots.get(m) for m in order], bank.depth), strict=True))
        # In this order, each finds its slot empty and passes no other entry.
        rising = [(match, slot) for match, slot in places if slot < slots.get(match, slot)]
        sinking = [(match, slot) for match, slot in places if slot > slots.get(match, slot)]
        fresh = [(match, slot) for match, slot in places if match not in slots]
        for match, slot in (*rising, *reversed(sinking), *fresh):
            self._device.write(bank, slot, self._row(match, self._data[match]), *match[1:])
            self._remove(bank, [match] * (match in slots))
            slots[match] = slot
