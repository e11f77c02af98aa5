"""A whole program as one graph, from a frame's first beat to the edit that it leaves with."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from p4chain.config.hardware import HardwareSizes
from p4chain.pipeline.fabric_profile import COPIER_PORT
from p4chain_fpga.backend.controls import DROP_PORT, PORT_BITS, Controls
from p4chain_fpga.backend.deparser import Edit, deparse
from p4chain_fpga.backend.expressions import STANDARD
from p4chain_fpga.backend.flow import RUNNING, VALID, State
from p4chain_fpga.backend.graph import Bits, Graph, constant, resized
from p4chain_fpga.backend.parser import LENGTH_BITS, Parser
from p4chain_fpga.backend.program import Program, damage_reported
from p4chain_fpga.backend.schedule import Schedule, schedule
from p4chain_fpga.backend.stores import Cells
from p4chain_fpga.backend.tables import Tables
from p4chain_fpga.registers import INTERFACE_VERSION

# Counts beats. Twice the longest frame fits, so that the sign of a difference tells which is ahead.
POINTER_BITS = 14
_COPY_HEADER = [("ports", 64), ("port", 8), ("came_by", 8)]


@dataclass(frozen=True)
class Shape:
    """What a board asks of the core."""

    beat_bytes: int
    user_bits: int  # that pass through untouched
    ports: Collection[int] | None = None  # a frame for any other is dropped


class Design:
    def __init__(self, program: Program, sizes: HardwareSizes, shape: Shape) -> None:
        self.program, self.shape = program, shape
        self.graph = Graph()
        copy = program.headers.get("copy")
        self.has_copier = copy is not None and [f[:2] for f in copy.fields] == _COPY_HEADER
        self._tables = Tables(program, self.graph, sizes)
        with damage_reported(program.file):
            self.results = self._lower()
            self.counters = {
                counter["name"]: sizes.cells(counter["name"]) or counter["size"]
                for counter in program.json["counter_arrays"]
            }
        self.stores, self.tables = self._tables.stores, self._tables.tables
        sizes.check_names(
            {name: bool(table.banks) for name, table in self.tables.items() if table.size},
            self.counters,
        )

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.graph, self.results.values(), self._one_cycle)

    @cached_property
    def digest(self) -> int:
        """Of all that the driver relies on. The hardware shows it in two registers."""
        text = repr((INTERFACE_VERSION, self.program.essence, self.stores))
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])

    def cells_of(self, counter: str) -> list[Cells]:
        return [s for s in self.stores if isinstance(s, Cells) and s.counter == counter]

    def _lower(self) -> dict[str, Bits]:
        program, graph = self.program, self.graph
        length = graph.input("length", LENGTH_BITS)
        parser = Parser(program, graph, self.shape.beat_bytes, length)
        controls = Controls(program, graph, self._tables, length)
        parsed = parser.run(self._first_state(length))
        state, (ingress, egress) = parsed.copy(), program.json["pipelines"]
        (is_admitted,) = (state.reached,) = graph.input("is_admitted", 1)
        controls.registers.start(state)
        controls.checksums(state, "verify")
        state = controls.run(ingress, state)
        after_ingress = state.copy()
        port = state.values[STANDARD, "egress_port"] = state.values[STANDARD, "egress_spec"]
        state.reached = self._is_kept(state)
        state.values[STANDARD, "egress_spec"] = constant(0, PORT_BITS)
        state = controls.run(egress, state)
        self._one_cycle = controls.registers.write_back(after_ingress, state, is_admitted)
        controls.checksums(state, "update")
        is_sent = self._is_kept(state)
        if self.shape.ports is not None:
            ports = (*self.shape.ports, *[COPIER_PORT] * self.has_copier)
            tests = (graph.equal(port, constant(n, PORT_BITS)) for n in ports)
            is_sent = graph.all(is_sent, graph.any(*tests))
        edit = deparse(program, graph, parser, parsed, state)
        return self._orders(edit, length, is_sent) | {"port": port}

    def _first_state(self, length: Bits) -> State:
        values = {RUNNING: constant(1, 1)}
        for header in self.program.headers.values():
            values[header.name, VALID] = (int(header.is_metadata),)
            for field in header.fields if header.is_metadata else ():
                values[header.name, field.name] = constant(0, field.bits)
        values[STANDARD, "ingress_port"] = self.graph.input("port", PORT_BITS)
        values[STANDARD, "packet_length"] = resized(length, 32)
        values[STANDARD, "parser_error"] = constant(self.program.errors["NoError"], 32)
        return State(values)

    def _is_kept(self, state: State) -> int:
        spec, graph = state.values[STANDARD, "egress_spec"], self.graph
        is_dropped = graph.equal(spec, constant(DROP_PORT, PORT_BITS))
        return graph.all(state.reached, graph.not_(is_dropped))

    def _orders(self, edit: Edit, length: Bits, is_sent: int) -> dict[str, Bits]:
        """What the editor needs, worked out here where there is time."""
        graph, low = self.graph, self.shape.beat_bytes.bit_length() - 1
        start = (0,) * low + graph.input("start", POINTER_BITS)
        width, beats = len(start), slice(low, None)
        last_byte = graph.subtract(length, (1,), LENGTH_BITS + 1)
        # An empty frame takes a beat too.
        last_byte = graph.mux(last_byte[-1], constant(0, LENGTH_BITS), last_byte[:-1])
        growth = graph.subtract(edit.prefix_bytes, edit.cut_bytes, width)
        last_out = graph.add(last_byte, growth, LENGTH_BITS + 1)
        leaving = graph.add(length, growth, LENGTH_BITS + 1)
        is_sent = graph.all(is_sent, *graph.invert((last_out[-1], leaving[-1])))
        # A dropped frame is read out of the buffer as it came, and goes nowhere.
        return {
            "is_sent": (is_sent,),
            "source": graph.mux(is_sent, graph.subtract(start, growth, width), start),
            "final": graph.add(start, last_byte, width)[beats],
            "more_beats": graph.mux(is_sent, last_out[:-1], last_byte)[beats],
            "last_byte": last_out[:low],
            "length": leaving[:-1],
            "prefix": edit.prefix or (0,),
            "prefix_bytes": edit.prefix_bytes or (0,),
            "user": graph.input("user", self.shape.user_bits),
        }
