"""Commands to a core's stores, over anything that can read and write its registers."""

from __future__ import annotations

from typing import Protocol

from p4chain.base.errors import Failure
from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.stores import COUNT_BITS, Bank, Cells, Default, Store, Way
from p4chain_fpga.registers import MAGIC, Operation, Register, command

_WORD = 0xFFFFFFFF


class Bus(Protocol):
    def read(self, address: int) -> int: ...

    def write(self, address: int, value: int) -> None: ...


class Device:
    """Calls must come one at a time."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._staged: dict[int, int] = {}
        if (found := bus.read(Register.MAGIC)) != MAGIC:
            cause = f"there is no p4chain core at that address: its first register reads {found:#x}"
            raise Failure(cause, "load the bitstream with make load, and restart the host")
        self.digest = bus.read(Register.DIGEST_HIGH) << 32 | bus.read(Register.DIGEST_LOW)

    @property
    def is_enabled(self) -> bool:
        """False after a reset, which empties the ternary tables."""
        return self._bus.read(Register.ENABLED) == 1

    def enable(self) -> None:
        self._bus.write(Register.ENABLED, 1)

    def wipe(self, design: Design) -> None:
        """Leaves it dropping every frame."""
        self._staged.clear()
        if not self._bus.read(Register.USED):
            return
        self._bus.write(Register.ENABLED, 0)
        for store in (store for store in design.stores if not isinstance(store, Default)):
            for index in range(store.depth):
                if isinstance(store, Cells):
                    self.write(store, index, 0)
                else:
                    self.clear(store, index)

    def _stage(self, first: Register, value: int, bits: int) -> None:
        for address in range(first, first + (bits + 7) // 8, 4):
            if self._staged.get(address) != value & _WORD:
                self._bus.write(address, value & _WORD)
                self._staged[address] = value & _WORD
            value >>= 32

    def _command(self, store: Store, operation: Operation, index: int) -> None:
        self._bus.write(Register.COMMAND, command(store.number, operation, index))
        if operation != Operation.READ:
            # PCIe does not wait for a write, and a read waits until the command is done.
            self._bus.read(Register.MAGIC)

    def write(self, store: Store, index: int, data: int, key: int = 0, mask: int = 0) -> None:
        """A bank's slot must be empty."""
        if isinstance(store, Bank):
            self._stage(Register.KEY, store.gathered(key), len(store.places))
            self._stage(Register.MASK, store.gathered(mask), len(store.places))
        elif isinstance(store, Way):
            self._stage(Register.KEY, key, store.key_bits)
        self._stage(Register.DATA, data, store.data_bits)
        self._command(store, Operation.WRITE, index)

    def modify(self, bank: Bank, index: int, data: int) -> None:
        self._stage(Register.DATA, data, bank.data_bits)
        self._command(bank, Operation.MODIFY, index)

    def clear(self, store: Store, index: int) -> None:
        self._command(store, Operation.CLEAR, index)

    def count(self, cells: Cells, index: int) -> tuple[int, int]:
        """Packets and bytes."""
        self._command(cells, Operation.READ, index)
        words = range(2 * COUNT_BITS // 32)
        value = sum(self._bus.read(Register.RESULT + 4 * word) << 32 * word for word in words)
        return value & (1 << COUNT_BITS) - 1, value >> COUNT_BITS
