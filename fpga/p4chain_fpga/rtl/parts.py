"""Small pieces that the rest of the hardware shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib.memory import Memory


def flop(
    m: Module, value: Value, name: str, *, when: Value | None = None, resets: bool = False
) -> Signal:
    """Only control resets. Without a reset, a chain of these becomes one shift-register LUT."""
    held = Signal(len(value), name=name, reset_less=not resets)
    if when is None:
        m.d.sync += held.eq(value)
    else:
        with m.If(when):
            m.d.sync += held.eq(value)
    return held


def wire(m: Module, value: Value, name: str) -> Signal:
    """Amaranth builds an expression again for each use, unless it has a name."""
    named = Signal(len(value), name=name)
    m.d.comb += named.eq(value)
    return named


def delayed(m: Module, value: Value, cycles: int, name: str) -> Value:
    for cycle in range(cycles):
        value = flop(m, value, f"{name}_{cycle + 1}")
    return value


def submodule(m: Module, name: str) -> Module:
    m.submodules[name] = inner = Module()
    return inner


def ram(
    m: Module,
    depth: int,
    writes: Value,
    index: Value,
    data: Value,
    addresses: Sequence[Value],
    *,
    is_transparent: bool = False,
) -> list[Value]:
    """It starts as zeros. Gives what was at each address a cycle before: before that cycle's write,
    or after it if it `is_transparent`."""
    m.submodules.ram = memory = Memory(shape=len(data), depth=max(2, depth), init=[])
    writer = memory.write_port()
    readers = [memory.read_port(transparent_for=[writer] * is_transparent) for _ in addresses]
    m.d.comb += [writer.en.eq(writes), writer.addr.eq(index), writer.data.eq(data)]
    m.d.comb += [port.addr.eq(address) for port, address in zip(readers, addresses, strict=True)]
    return [port.data for port in readers]


def join(fields: dict[str, Value]) -> Value:
    return Cat(*fields.values())


def split(value: Value, like: dict[str, Value]) -> dict[str, Value]:
    """The reverse of `join`."""
    fields, start = {}, 0
    for name, field in like.items():
        fields[name] = value[start : start + len(field)]
        start += len(field)
    return fields


class Frames(NamedTuple):
    """A stream of beats. Every beat of a frame has the same length, port and user."""

    valid: Value
    ready: Value
    data: Value
    last: Value
    length: Value
    port: Value
    user: Value

    @property
    def payload(self) -> dict[str, Value]:
        return dict(zip(self._fields[2:], self[2:], strict=True))

    def holding(self, valid: Value, ready: Value, payload: Value) -> Frames:
        fields: dict[str, Any] = split(payload, self.payload)
        return Frames(valid, ready, **fields)
