"""A scheduled graph as a pipeline that never stalls.

A token marks the cycle in which a packet's values are. It travels beside one of the packet's beats,
at first the first; a tap lets it fall back to a later one. So each beat carries at most one token,
and a packet can start in every cycle.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from p4chain_fpga.backend.design import Design
from p4chain_fpga.backend.graph import Bits
from p4chain_fpga.backend.schedule import Step
from p4chain_fpga.backend.stores import Bank, RegisterRam
from p4chain_fpga.rtl import rams
from p4chain_fpga.rtl.control import Host
from p4chain_fpga.rtl.parts import delayed, flop, submodule, wire
from p4chain_fpga.rtl.ternary import ternary_bank

_OPERATORS: dict[str, Callable[..., Value]] = {
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "eq": operator.eq,
    "lt": operator.lt,
}


class Beat(NamedTuple):
    valid: Value
    last: Value
    number: Value  # within its frame
    data: Value


class Pipeline:
    def __init__(self, m: Module, design: Design, host: Host) -> None:
        self._m = submodule(m, "pipeline")
        self._design, self._schedule, self._host = design, design.schedule, host
        # For each bit that exists in this cycle, a signal and the place in it.
        self._now: dict[int, tuple[Signal, int]] = {}
        self._registers: dict[RegisterRam, rams.RegisterPort] = {}

    def run(
        self, beat: Beat, starts: Value, inputs: Mapping[str, Value]
    ) -> tuple[Value, dict[str, Value]]:
        """The inputs must hold for the whole frame. Gives the results, and when they are due."""
        m, steps, token = self._m, self._schedule.steps, starts
        taps = [step for step in steps if step.node.op == "tap"]
        coming: dict[int, list[tuple[Step, Value]]] = {}
        for cycle in range(self._schedule.cycles):
            if here := [step for step in taps if step.start == cycle]:
                token = self._wait(cycle, token, beat, here)
                self._show(cycle, beat, here)
            for step, value in coming.pop(cycle, ()):
                self._define(step, value, cycle)
            for step in (step for step in steps if step.start == cycle and step not in here):
                value = self._build(step, token, inputs)
                if step.ready > cycle:
                    coming.setdefault(step.ready, []).append((step, value))
                elif step.outputs:
                    self._define(step, value, cycle)
            holds = any(step.start == cycle + 1 for step in taps)
            self._clock(cycle + 1, token if holds else None)
            token = flop(m, token, f"token_{cycle + 1}", resets=True)
            if any(step.start > cycle for step in taps):
                parts = zip(Beat._fields, beat, strict=True)
                beat = Beat(
                    *(flop(m, v, f"{n}_{cycle + 1}", resets=n == "valid") for n, v in parts)
                )
        results = self._design.results.items()
        return token, {name: wire(m, self._value(bits), name) for name, bits in results}

    def _value(self, bits: Sequence[int]) -> Value:
        def run_of(pair: tuple[int, int]) -> tuple[int, int] | None:
            position, bit = pair
            return None if bit < 2 else (id(self._now[bit][0]), self._now[bit][1] - position)

        parts = []
        for run, pairs in itertools.groupby(enumerate(bits), run_of):
            members = [bit for _, bit in pairs]
            if run is None:
                parts.append(Const(sum(bit << n for n, bit in enumerate(members)), len(members)))
            else:
                signal, first = self._now[members[0]]
                parts.append(signal[first : first + len(members)])
        return Cat(*parts)

    def _place(self, bits: Sequence[int], signal: Signal) -> None:
        self._now.update({bit: (signal, place) for place, bit in enumerate(bits)})

    def _define(self, step: Step, value: Value, cycle: int) -> None:
        """`value` has the outputs that are read, or else all of them."""
        name = f"c{cycle}_{step.node.op}_{step.node.bits.start}"
        bits = step.outputs if len(value) == len(step.outputs) else step.node.bits
        self._place(bits, wire(self._m, value, name))

    def _clock(self, cycle: int, token: Value | None) -> None:
        """Carries into `cycle` what is still needed. Before a tap, it must stay there."""
        kept = (bit for bit in self._now if self._schedule.last_read.get(bit, 0) >= cycle)
        registers = []
        for node, group in itertools.groupby(sorted(kept), self._design.graph.owners.__getitem__):
            bits = list(group)
            name = f"r{cycle}_{node.op}_{node.bits.start}"
            registers.append((bits, Signal(len(bits), name=name, reset_less=True)))
        loads = [register.eq(self._value(bits)) for bits, register in registers]
        with self._m.If(Const(1) if token is None else token):
            self._m.d.sync += loads
        self._now = {}
        for bits, register in registers:
            self._place(bits, register)

    def _wait(self, cycle: int, token: Value, beat: Beat, taps: Sequence[Step]) -> Value:
        m, is_held = self._m, Signal(name=f"is_held_{cycle}")
        has_come = [
            ~self._value(is_wanted) | (beat.number == self._value(number or (0,)))
            for is_wanted, number in (tap.args for tap in taps)
        ]
        is_due = wire(m, beat.valid & (beat.last | Cat(*has_come).all()), f"is_due_{cycle}")
        m.d.sync += is_held.eq((token | is_held) & ~is_due)
        return wire(m, (token | is_held) & is_due, f"goes_on_{cycle}")

    def _show(self, cycle: int, beat: Beat, taps: Sequence[Step]) -> None:
        m, window = self._m, beat.data
        if bits := 8 * max(tap.node.subject.history_bytes for tap in taps):
            history = Signal(bits, name=f"history_{cycle}", reset_less=True)
            window = Cat(history, beat.data)
            with m.If(beat.valid):
                m.d.sync += history.eq(window[-bits:])
        for tap in taps:
            self._define(tap, window[-len(tap.node.bits) :], cycle)

    def _build(self, step: Step, token: Value, inputs: Mapping[str, Value]) -> Value:
        node, args = step.node, [self._value(arg) for arg in step.args]
        if node.op == "input":
            return inputs[node.subject]
        if node.op == "mux":
            return Mux(self._value(Bits((node.subject,))), *args)
        if node.op in _OPERATORS:
            return _OPERATORS[node.op](*args)[: len(step.outputs)]
        if node.op == "read":
            return self._read(node.subject[0], node.subject[1], token, args)
        if node.op == "write":
            port = self._registers[node.subject]
            self._m.d.comb += [port.writes.eq(args[0]), port.written.eq(args[1])]
            return Cat()
        rows = []
        for number, store in enumerate(node.subject):
            inner = submodule(self._m, f"{store.name}_{store.number}")
            if node.op == "count":
                rams.cells(inner, store, self._host, ~token, *args)
            elif node.op == "default":
                rows.append(rams.default(inner, store, self._host))
            elif isinstance(store, Bank):
                row = ternary_bank(inner, store, self._host, args[number], ~token)
                rows.append(delayed(inner, row, step.ready - step.start - store.latency, "found"))
            else:
                rows.append(rams.way(inner, store, self._host, args[number]))
        return Cat(*rows)

    def _read(self, store: RegisterRam, position: int, token: Value, args: list[Value]) -> Value:
        if store not in self._registers:
            inner = submodule(self._m, f"{store.name}_{store.number}")
            self._registers[store] = rams.registers(inner, store, self._host, ~token, *args)
        start = sum(store.widths[:position])
        return self._registers[store].row[start : start + store.widths[position]]
