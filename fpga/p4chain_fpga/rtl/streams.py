"""Joins, parts and buffers streams of frames, with no idle cycle between two frames."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered

from p4chain_fpga.rtl.parts import Frames, flop, join, submodule, wire

LOSSY_BEATS = 512
_UNDER_WAY = 2


def cut(m: Module, frames: Frames) -> Frames:
    """A register in every path, `ready` included."""
    payload = join(frames.payload)
    valid, ready, is_full = Signal(name="valid"), Signal(name="ready"), Signal(name="is_full")
    spare = flop(m, payload, "spare", when=~is_full)
    moves = wire(m, ready | ~valid, "moves")
    m.d.comb += frames.ready.eq(~is_full)
    m.d.sync += is_full.eq(~moves & (is_full | frames.valid))
    with m.If(moves):
        m.d.sync += valid.eq(is_full | frames.valid)
    return frames.holding(valid, ready, flop(m, Mux(is_full, spare, payload), "beat", when=moves))


def merged(m: Module, inputs: Sequence[Frames]) -> Frames:
    """Takes whole frames in turn."""
    sources = [cut(submodule(m, f"input_{n}"), frames) for n, frames in enumerate(inputs)]
    count, ready = len(sources), Signal(name="ready")
    turn, is_within = Signal(count, name="turn", init=1), Signal(name="is_within")
    present = Cat(source.valid for source in sources)
    waiting = wire(m, present | Cat(frames.valid for frames in inputs), "waiting")
    valid = wire(m, (turn & present).any(), "valid")
    payloads = (Mux(turn[n], join(source.payload), 0) for n, source in enumerate(sources))
    result = sources[0].holding(
        valid, ready, wire(m, functools.reduce(operator.or_, payloads), "beat")
    )
    m.d.comb += [source.ready.eq(turn[n] & ready) for n, source in enumerate(sources)]
    with m.If(valid & ready):
        m.d.sync += is_within.eq(~result.last)
    # The next turn is settled a cycle ahead, so that it steers the data from a register.
    with m.If(Mux(valid, ready & result.last, ~is_within & ~(turn & waiting).any())):
        for now in range(count):
            for later in reversed([(now + step) % count for step in range(1, count)]):
                with m.If(turn[now] & waiting[later]):
                    m.d.sync += turn.eq(1 << later)
    return result


def by_port(m: Module, frames: Frames, ports: Sequence[int]) -> list[Frames]:
    """Every frame must be for one of these."""
    is_for = [wire(m, frames.port == port, f"is_for_{port}") for port in ports]
    readies = [Signal(name=f"ready_{port}") for port in ports]
    m.d.comb += frames.ready.eq((Cat(*is_for) & Cat(*readies)).any())
    return [
        frames._replace(valid=frames.valid & chosen, ready=ready)
        for chosen, ready in zip(is_for, readies, strict=True)
    ]


def branched(m: Module, frames: Frames, port: int) -> tuple[Frames, Frames]:
    """Those for the port, which cannot be held back, and the rest."""
    is_for_port, ready = frames.port == port, Signal(name=f"ready_beside_{port}")
    m.d.comb += frames.ready.eq(is_for_port | ready)
    return (
        frames._replace(valid=frames.valid & is_for_port, ready=Signal(name=f"unheeded_{port}")),
        frames._replace(valid=frames.valid & ~is_for_port, ready=ready),
    )


def lossy(m: Module, frames: Frames) -> tuple[Frames, Value]:
    """Never pushes back: it drops a frame that it has no room for, and tells when it does."""
    low = (len(frames.data) // 8).bit_length() - 1
    m.d.comb += frames.ready.eq(1)
    payload = flop(m, join(frames.payload), "beat")
    frames = frames.holding(flop(m, frames.valid, "valid", resets=True), None, payload)
    m.submodules.queue = queue = SyncFIFOBuffered(width=len(payload), depth=LOSSY_BEATS + 1)
    is_first, was_kept = Signal(name="is_first", init=1), Signal(name="was_kept")
    fits = frames.length[low:] + queue.level < LOSSY_BEATS - _UNDER_WAY
    is_kept = wire(m, Mux(is_first, fits, was_kept), "is_kept")
    with m.If(frames.valid):
        m.d.sync += [is_first.eq(frames.last), was_kept.eq(is_kept)]
    m.d.comb += queue.w_en.eq(flop(m, frames.valid & is_kept, "writes", resets=True))
    m.d.comb += queue.w_data.eq(flop(m, payload, "written"))
    return frames.holding(queue.r_rdy, queue.r_en, queue.r_data), frames.valid & is_first & ~is_kept


def keep(frames: Frames) -> Value:
    """AXI's tkeep."""
    size = len(frames.data) // 8
    rest = frames.length[: size.bit_length() - 1]
    every = Const((1 << size) - 1, size)
    return Mux(frames.last & rest.any(), ~(every << rest)[:size], every)
