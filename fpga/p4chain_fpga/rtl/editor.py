"""The packet buffer, and what reads frames out of it with their new first bytes.

It reads any two neighbouring beats at once, so it makes one beat in every cycle whether the frame
has grown or shrunk.
"""

from __future__ import annotations

from collections.abc import Mapping

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered

from p4chain_fpga.backend.design import POINTER_BITS
from p4chain_fpga.registers import Register
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import Frames, delayed, flop, join, ram, split, wire
from p4chain_fpga.rtl.pipeline import Beat

BUFFER_BEATS = 512
_OUTPUT_BEATS = 16
# For beats that are under way when a buffer is seen to be full.
_SLACK = 8


def _is_before(m: Module, one: Value, other: Value, name: str) -> Value:
    return wire(m, (one - other)[POINTER_BITS - 1], name)


def editor(
    m: Module, beat: Beat, is_due: Value, orders: Mapping[str, Value], host: Host, has_room: Signal
) -> Frames:
    size = len(beat.data) // 8
    low = size.bit_length() - 1
    written, needed = Signal(POINTER_BITS, name="written"), Signal(POINTER_BITS, name="needed")
    m.d.sync += written.eq(written + beat.valid)
    m.d.sync += has_room.eq(_is_before(m, written, needed + (BUFFER_BEATS - _SLACK), "fits"))

    # Every frame in the buffer takes a beat there, so this never overflows.
    fields = dict(orders)
    m.submodules.orders = queue = SyncFIFOBuffered(width=len(join(fields)), depth=BUFFER_BEATS + 1)
    m.d.comb += [queue.w_data.eq(join(fields)), queue.w_en.eq(is_due)]
    following = split(queue.r_data, fields)
    now = {n: Signal(len(v), name=f"now_{n}", reset_less=True) for n, v in fields.items()}
    has_order, may_send = Signal(name="has_order"), Signal(name="may_send")
    is_last, address = Signal(name="is_last", reset_less=True), now["source"][low:]
    # It needs that beat and the next, as far as they are the frame's.
    has_beats = _is_before(m, address, flop(m, written - 1, "newest", resets=True), "has_two")
    has_beats |= _is_before(m, now["final"], written, "has_all")
    reads = wire(m, has_order & may_send & has_beats, "reads")
    m.d.comb += queue.r_en.eq(~has_order | (reads & is_last))
    with m.If(queue.r_en):
        m.d.sync += [has_order.eq(queue.r_rdy), is_last.eq(following["more_beats"] == 0)]
        m.d.sync += [now[name].eq(value) for name, value in following.items()]
    with m.Elif(reads):
        m.d.sync += [address.eq(address + 1), is_last.eq(now["more_beats"] == 1)]
        m.d.sync += now["more_beats"].eq(now["more_beats"] - 1)
        m.d.sync += now["prefix"].eq(now["prefix"].shift_right(8 * size))
        left = now["prefix_bytes"]
        m.d.sync += left.eq(Mux(left[low:].any(), left - size, 0))
    with m.If(reads):
        m.d.sync += needed.eq(address)
    host.tally(Register.DROPPED, reads & is_last & ~now["is_sent"])

    pair = ram(m, BUFFER_BEATS, beat.valid, written, beat.data, [address, address + 1])
    shifted = _shifted(m, Cat(*pair), flop(m, now["source"][:low], "shift"), size)
    late = {
        "prefix": now["prefix"][: 8 * size],
        "is_new": _first_bytes(now["prefix_bytes"], size),
        "is_used": _first_bytes(now["last_byte"] + 1, size) | Mux(is_last, 0, (1 << size) - 1),
        "last": is_last,
        **{name: now[name] for name in ("length", "port", "user")},
    }
    late = {name: delayed(m, value, 3, name) for name, value in late.items()}
    prefix = Cat(late["prefix"], Const(0, 8 * size - len(late["prefix"])))
    # What lies beyond a frame's end is another frame, which a MAC's padding must not show.
    data = Cat(
        Mux(is_used, Mux(is_new, prefix.word_select(n, 8), shifted.word_select(n, 8)), 0)
        for n, (is_new, is_used) in enumerate(zip(late["is_new"], late["is_used"], strict=True))
    )
    sends = reads & now["is_sent"]
    for cycle in range(3):
        sends = flop(m, sends, f"sends_{cycle}", resets=True)
    made = Frames(sends, None, data, *(late[name] for name in Frames._fields[3:]))
    m.submodules.output = output = SyncFIFOBuffered(
        width=len(join(made.payload)), depth=_OUTPUT_BEATS + 1
    )
    m.d.comb += [output.w_data.eq(join(made.payload)), output.w_en.eq(sends)]
    m.d.sync += may_send.eq(output.level < _OUTPUT_BEATS - _SLACK)
    leaving = made.holding(output.r_rdy, output.r_en, output.r_data)
    host.tally(Register.SENT, leaving.valid & leaving.ready & leaving.last)
    return leaving


def _first_bytes(count: Value, size: int) -> Value:
    return ~(Const(-1, size).as_unsigned() << count)[:size]


def _shifted(m: Module, pair: Value, amount: Value, size: int) -> Value:
    """By bytes, in two cycles."""
    for place in reversed(range(len(amount))):
        kept = 8 * (size + (1 << place) - 1)
        pair = Mux(amount[place], pair[8 << place :][:kept], pair[:kept])
        if place in (0, 3):
            pair, amount = flop(m, pair, f"shifted_{place}"), flop(m, amount, f"shift_{place}")
        else:
            pair = wire(m, pair, f"shifting_{place}")
    return pair
