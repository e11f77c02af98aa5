"""A bank of ternary entries in LUT RAM.

The key is cut into slices of six bits. Each is the address of a row that says which entries accept
it, and an entry matches if all its rows do. Writing an entry takes 64 cycles that no packet needs,
and it matches nothing until the last of them.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Mux, Signal, Value

from p4chain_fpga.backend.stores import AND_INPUTS, ENCODER_INPUTS, SLICE_BITS, Bank, bits_for
from p4chain_fpga.registers import Operation
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import flop, ram, wire

_Found = tuple[Value, Value]  # whether there is a match, and where


def ternary_bank(m: Module, bank: Bank, host: Host, key: Value, is_free: Value) -> Value:
    """Gives whether it hit, and the data, after the bank's latency."""
    start, index = host.start(bank), host.index[: bits_for(bank.depth)]
    row, is_sweeping = Signal(SLICE_BITS, name="row"), Signal(name="is_sweeping")
    writes = wire(m, is_sweeping & is_free, "writes")
    with m.If(start & (host.operation == Operation.WRITE)):
        m.d.sync += is_sweeping.eq(1)
    with m.If(writes):
        m.d.sync += [row.eq(row + 1), is_sweeping.eq(~row.all())]
    is_ending = (writes & row.all()) | (start & (host.operation != Operation.WRITE))
    is_done = flop(m, flop(m, is_ending, "is_ending", resets=True), "is_done", resets=True)
    host.finish(is_done)

    chosen = flop(m, _one_hot(m, index, bank.depth), "chosen")
    is_writing = flop(m, writes, "is_writing", resets=True)
    columns = wire(m, Mux(is_writing, chosen, 0), "columns")
    valid = Signal(bank.depth, name="valid")
    clears = flop(m, host.operation == Operation.CLEAR, "clears")
    with m.If(is_done):
        m.d.sync += valid.eq(Mux(clears, valid & ~chosen, valid | chosen))

    terms = [valid]
    for number in range(bank.slices):
        part = slice(number * SLICE_BITS, min(len(key), (number + 1) * SLICE_BITS))
        # A last slice that is short looks only at its low rows.
        differences = (row[: len(key[part])] ^ host.key[part]) & host.mask[part]
        address = Signal(SLICE_BITS, name=f"address_{number}", reset_less=True)
        address.attrs["max_fanout"] = 128
        m.d.sync += address.eq(Mux(is_free, row, key[part]))
        terms.append(Signal(bank.depth, name=f"row_{number}"))
        m.submodules[f"slice_{number}"] = Instance(
            "p4chain_match_ram",
            p_ENTRIES=bank.depth,
            i_clk=ClockSignal(),
            i_address=address,
            i_columns=columns,
            i_is_writing=is_writing,
            i_bit_in=flop(m, ~differences.any(), f"accepts_{number}"),
            o_row=terms[-1],
        )
    hit, slot = _lowest(m, _all_of(m, terms))
    # A packet that has just matched a cleared entry still reads its data.
    (data,) = ram(m, bank.depth, is_done & ~clears, index, host.data[: bank.data_bits], [slot])
    return Cat(flop(m, hit, "hit"), data)


def _one_hot(m: Module, index: Value, count: int) -> Value:
    low = min(len(index), 5)
    word = wire(m, Const(1, 1) << index[:low], "column_in_word")
    if count <= len(word):
        return word[:count]
    return Cat(Mux(index[low:] == n, word, 0) for n in range(-(-count >> low)))[:count]


def _all_of(m: Module, terms: Sequence[Value]) -> Value:
    groups = [
        flop(m, functools.reduce(operator.and_, terms[n : n + AND_INPUTS]), f"partial_{n}")
        for n in range(0, len(terms), AND_INPUTS)
    ]
    return flop(m, functools.reduce(operator.and_, groups), "matches") if groups[1:] else groups[0]


def _lowest(m: Module, matches: Value) -> _Found:
    size, found = ENCODER_INPUTS, list[_Found]()
    for start in range(0, len(matches), size):
        group = matches[start : start + size]
        place = _lowest_bit(m, group, size, f"group_{start}")
        found.append((flop(m, group.any(), f"hit_{start}"), flop(m, place, f"place_{start}")))
    while len(found) > 1:
        level = []
        for start in range(0, len(found), size):
            hits, places = zip(*found[start : start + size], strict=True)
            name, group = f"{len(places[0])}_{start}", Cat(*hits)
            which = wire(m, _lowest_bit(m, group, size, f"group_{name}"), f"which_{name}")
            place = Cat(_picked(places, which), which)
            level.append((flop(m, group.any(), f"hit_{name}"), flop(m, place, f"place_{name}")))
        found = level
    return found[0]


def _lowest_bit(m: Module, bits: Value, size: int, name: str) -> Value:
    bits, number = Cat(bits, Const(0, size - len(bits))), list[Value]()
    while (size := size // 2) > 0:
        number.insert(0, wire(m, ~bits[:size].any(), f"{name}_is_above_{size}"))
        if size > 1:
            bits = wire(m, Mux(number[0], bits[size:], bits[:size]), f"{name}_half_{size}")
    return Cat(*number)


def _picked(values: Sequence[Value], which: Value) -> Value:
    for bit in which:
        values = [
            Mux(bit, values[n + 1], values[n]) if n + 1 < len(values) else values[n]
            for n in range(0, len(values), 2)
        ]
    return values[0]
