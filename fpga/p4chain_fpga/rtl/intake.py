"""Lets beats in while the buffer has room, and makes each frame as long as it says that it is."""

from __future__ import annotations

from typing import NamedTuple

from amaranth.hdl import Module, Mux, Signal, Value

from p4chain_fpga.backend.design import POINTER_BITS
from p4chain_fpga.backend.parser import LENGTH_BITS
from p4chain_fpga.registers import Register
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import Frames, flop, wire
from p4chain_fpga.rtl.pipeline import Beat

# While a command waits, after this many one-beat frames in a row there is a cycle for it.
LONGEST_STREAK = 15


class Taken(NamedTuple):
    beat: Beat
    starts: Value
    inputs: dict[str, Value]  # of the graph


def intake(m: Module, frames: Frames, host: Host, has_room: Value) -> Taken:
    low = (len(frames.data) // 8).bit_length() - 1
    is_first, is_padding = Signal(name="is_first", init=1), Signal(name="is_padding")
    is_skipping, streak = (
        Signal(name="is_skipping"),
        Signal(range(LONGEST_STREAK + 1), name="streak"),
    )
    left = Signal(LENGTH_BITS - low, name="left", reset_less=True)
    number = Signal(LENGTH_BITS - low, name="number")
    pointer = Signal(POINTER_BITS, name="pointer")

    is_open = wire(m, has_room & ~(host.is_busy & (streak == LONGEST_STREAK)), "is_open")
    m.d.comb += frames.ready.eq(is_skipping | (is_open & ~is_padding))
    moves = wire(m, is_open & ~is_skipping & (frames.valid | is_padding), "moves")
    starts = wire(m, moves & is_first, "starts")
    ends = wire(m, Mux(is_first, frames.length <= 1 << low, left == 1), "ends")
    is_misframed = wire(m, moves & ~is_padding & (ends != frames.last), "is_misframed")
    with m.If(moves):
        m.d.sync += [
            is_first.eq(ends),
            number.eq(Mux(ends, 0, number + 1)),
            pointer.eq(pointer + 1),
        ]
        m.d.sync += left.eq(Mux(is_first, (frames.length - 1)[low:LENGTH_BITS], left - 1))
        m.d.sync += is_padding.eq(~ends & (is_padding | frames.last))
        m.d.sync += is_skipping.eq(ends & is_misframed)
    with m.If(is_skipping & frames.valid & frames.last):
        m.d.sync += is_skipping.eq(0)
    m.d.sync += streak.eq(Mux(starts, streak + (streak != LONGEST_STREAK), 0))
    host.tally(Register.RECEIVED, starts)
    host.tally(Register.MISFRAMED, is_misframed)

    beat = Beat(
        flop(m, moves, "valid_0", resets=True),
        flop(m, ends, "last_0"),
        flop(m, number, "number_0"),
        flop(m, Mux(is_padding, 0, frames.data), "data_0"),
    )
    inputs = {"length": frames.length, "port": frames.port, "user": frames.user, "start": pointer}
    inputs["is_admitted"] = host.is_enabled & frames.length.any()
    held = {name: flop(m, value, f"{name}_0", when=starts) for name, value in inputs.items()}
    return Taken(beat, flop(m, starts, "token_0", resets=True), held)
