"""Sends a frame back into the core once for each bit of its first 8 bytes.

Byte 8 of a copy is its bit's number: see copy_h in p4src/fabric. It never holds up the core, which
it waits for itself, and so drops the frames that it has no room for.
"""

from __future__ import annotations

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib.fifo import SyncFIFOBuffered

from p4chain_fpga.registers import Register
from p4chain_fpga.rtl import streams
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import Frames, flop, join, ram, submodule, wire

_SET_BYTES = 8
_OUTPUT_BEATS, _UNDER_WAY = 8, 4


def copier(m: Module, frames: Frames, host: Host) -> Frames:
    handed = frames.valid & frames.last
    taken, drops = streams.lossy(submodule(m, "waiting"), frames)
    ports, number = Signal(8 * _SET_BYTES, name="ports"), Signal(8, name="number")
    at, final = (Signal(range(streams.LOSSY_BEATS), name=name) for name in ("at", "final"))
    is_holding, may_send = Signal(name="is_holding"), Signal(name="may_send")

    m.d.comb += taken.ready.eq(~is_holding)
    loads = wire(m, taken.valid & ~is_holding, "loads")
    with m.If(loads):
        m.d.sync += [at.eq(Mux(taken.last, 0, at + 1)), final.eq(at)]
        m.d.sync += [is_holding.eq(taken.last), number.eq(0)]
        with m.If(at == 0):
            in_order = (taken.data.word_select(n, 8) for n in reversed(range(_SET_BYTES)))
            m.d.sync += ports.eq(Cat(*in_order))
    length, user = (flop(m, getattr(taken, name), name, when=loads) for name in ("length", "user"))

    reads = wire(m, is_holding & ports[0] & may_send, "reads")
    is_last, ends = wire(m, at == final, "is_last"), wire(m, is_holding & (ports == 0), "ends")
    with m.If(reads):
        m.d.sync += at.eq(Mux(is_last, 0, at + 1))
    with m.If(is_holding & (~ports[0] | (reads & is_last))):
        m.d.sync += [ports.eq(ports >> 1), number.eq(number + 1)]
    with m.If(ends):
        m.d.sync += is_holding.eq(0)
    host.tally(Register.COPIER_BEGUN, handed + (reads & is_last))
    host.tally(Register.COPIER_ENDED, ends)
    host.tally(Register.COPIER_DROPS, drops)

    (data,) = ram(m, streams.LOSSY_BEATS, loads, at, taken.data, [at])
    place = 8 * _SET_BYTES
    byte = Mux(flop(m, at == 0, "is_first"), flop(m, number, "bit"), data[place : place + 8])
    data = Cat(data[:place], byte, data[place + 8 :])
    made = Frames(None, None, data, flop(m, is_last, "last"), length, Const(0, 0), user)
    m.submodules.output = output = SyncFIFOBuffered(
        width=len(join(made.payload)), depth=_OUTPUT_BEATS + 1
    )
    m.d.comb += output.w_data.eq(join(made.payload))
    m.d.comb += output.w_en.eq(flop(m, reads, "sends", resets=True))
    m.d.sync += may_send.eq(output.level < _OUTPUT_BEATS - _UNDER_WAY)
    return made.holding(output.r_rdy, output.r_en, output.r_data)
