"""The stores that are plain memories: exact tables, default actions, counters and registers."""

from __future__ import annotations

from typing import NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from p4chain_fpga.backend.stores import COUNT_BITS, Cells, Default, RegisterRam, Way, bits_for
from p4chain_fpga.registers import Operation
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import delayed, flop, ram, wire


def way(m: Module, store: Way, host: Host, address: Value) -> Value:
    host.finish(start := host.start(store))
    is_entry = host.operation != Operation.CLEAR
    row = Cat(is_entry, host.data[: store.data_bits], host.key[: store.key_bits])
    return ram(m, store.depth, start, host.index, row, [address])[0]


def default(m: Module, store: Default, host: Host) -> Value:
    host.finish(start := host.start(store))
    return flop(m, host.data[: store.data_bits], "action", when=start)


def cells(
    m: Module, store: Cells, host: Host, is_free: Value, counts: Value, index: Value, length: Value
) -> None:
    """A cell is read in cycle 0, added to in 2 and written in 3, and the next packet may want it
    in any of these. The host takes a cycle that no packet needs."""
    is_waiting = Signal(name="is_waiting")
    m.d.sync += is_waiting.eq(host.start(store) | (is_waiting & ~is_free))
    index = Mux(is_free, host.index[: bits_for(store.depth)], index)
    is_host = [flop(m, is_waiting & is_free, "is_host_0", resets=True)]
    is_live = [flop(m, Mux(is_free, is_waiting, counts), "is_live_0", resets=True)]
    indexes = [flop(m, index, "index_0")]
    for cycle in range(1, 4):
        is_host.append(flop(m, is_host[-1], f"is_host_{cycle}", resets=True))
        is_live.append(flop(m, is_live[-1], f"is_live_{cycle}", resets=True))
        indexes.append(flop(m, indexes[-1], f"index_{cycle}"))

    def meets(cycle: int, ahead: int) -> Value:
        """In the next cycle: whether the packet in `cycle` had the cell of one that far ahead."""
        is_same = is_live[cycle + ahead] & (indexes[cycle] == indexes[cycle + ahead])
        return flop(m, is_same, f"meets_{ahead}")

    total = Signal(2 * COUNT_BITS, name="total", reset_less=True)
    (stored,) = ram(m, store.depth, is_live[3], indexes[3], total, [indexes[0]])
    recent = Mux(meets(0, 2), total, Mux(meets(0, 3), flop(m, total, "written"), stored))
    old = Mux(meets(1, 1), total, flop(m, recent, "recent"))
    size = flop(m, Mux(is_host[1], 0, delayed(m, length, 2, "length")), "size")
    added = Cat((old[:COUNT_BITS] + ~is_host[2])[:COUNT_BITS], old[COUNT_BITS:] + size)
    sets = flop(m, is_host[1] & (host.operation == Operation.WRITE), "sets")
    m.d.sync += total.eq(Mux(sets, host.data[: len(total)], added[: len(total)]))
    host.finish(is_host[3], total)


class RegisterPort(NamedTuple):
    """All in the second cycle after the index."""

    row: Value
    writes: Signal
    written: Signal


def registers(
    m: Module, store: RegisterRam, host: Host, is_free: Value, exists: Value, index: Value
) -> RegisterPort:
    """A row that does not exist reads as zeros. The host can only clear one, in a cycle that no
    packet needs."""
    is_waiting = Signal(name="is_waiting")
    m.d.sync += is_waiting.eq(host.start(store) | (is_waiting & ~is_free))
    index = wire(m, Mux(is_free, host.index[: bits_for(store.depth)], index), "index_0")
    index_1 = flop(m, index, "index_1")
    is_live_1 = flop(m, ~is_free & exists, "is_live_1", resets=True)
    is_live_2 = flop(m, is_live_1, "is_live_2", resets=True)
    is_host = flop(m, is_waiting & is_free, "is_host_1", resets=True)
    host.finish(is_host := flop(m, is_host, "is_host_2", resets=True))

    writes, written = Signal(name="writes"), Signal(store.data_bits, name="written")
    stores = wire(m, is_host | (is_live_2 & writes), "stores")
    data = wire(m, Mux(is_host, 0, written), "data")
    index_2 = flop(m, index_1, "index_2")
    (stored,) = ram(m, store.depth, stores, index_2, data, [index], is_transparent=True)
    # The packet just ahead is writing now.
    latest = Mux(stores & flop(m, index == index_1, "meets"), data, stored)
    return RegisterPort(flop(m, Mux(is_live_1, latest, 0), "row"), writes, written)
