"""P4's registers. A packet reads one cell of each, and writes it back in the same cycle.

So the next packet finds what it left, however closely it follows. The price is that all the logic
from the reads to the writes lies in that one cycle.
"""

from __future__ import annotations

from typing import NamedTuple

from p4chain_fpga.backend.expressions import Unsupported
from p4chain_fpga.backend.flow import State, Variable
from p4chain_fpga.backend.graph import Bits, Graph, Node, constant, resized
from p4chain_fpga.backend.program import Json, Program
from p4chain_fpga.backend.stores import RegisterRam, bits_for
from p4chain_fpga.backend.tables import Tables


class _Cell(NamedTuple):
    address: Bits
    size: int
    read: Node


def _written(name: str) -> Variable:
    return "$is written", name


def _value(name: str) -> Variable:
    return "$register", name


class RegisterArrays:
    def __init__(self, program: Program, graph: Graph, tables: Tables) -> None:
        self._program, self._graph, self._tables = program, graph, tables
        self._declared = {array["name"]: array for array in program.json.get("register_arrays", ())}
        self._cells: dict[str, _Cell] = {}

    def start(self, state: State) -> None:
        state.values.update({_written(name): (0,) for name in self._declared})

    def _stored(self, name: str, index: Bits) -> Bits:
        if name not in self._cells:
            declared, graph = self._declared[name], self._graph
            exists = graph.less(index, constant(declared["size"], 33))
            args = [(exists,), resized(index, bits_for(declared["size"]))]
            read = graph.node("read", args, declared["bitwidth"])
            self._cells[name] = _Cell(index, declared["size"], read)
        if self._cells[name].address != index:
            raise Unsupported(f"the second index into the register {name}")
        return tuple(self._cells[name].read.bits)

    def width(self, name: str) -> int:
        return int(self._declared[name]["bitwidth"])

    def read(self, state: State, name: str, index: Bits) -> Bits:
        stored = self._stored(name, index)
        (is_written,) = state.values[_written(name)]
        return self._graph.mux(is_written, state.values.get(_value(name), stored), stored)

    def write(self, state: State, name: str, index: Bits, value: Bits) -> None:
        self._stored(name, index)
        state.assign(self._graph, _value(name), value)
        state.assign(self._graph, _written(name), (1,))

    def write_back(self, ingress: State, egress: State, is_admitted: int) -> frozenset[Node]:
        """From the states at the ends of both. Gives the nodes that must share one cycle.

        Registers of one size and index are side by side in one memory.
        """
        graph, rows = self._graph, dict[tuple[Bits, int], list[str]]()
        for name, cell in self._cells.items():
            rows.setdefault((cell.address, cell.size), []).append(name)
        for (_, size), names in rows.items():
            changes = [self._change(name, ingress, egress) for name in names]
            writes = graph.any(*dict.fromkeys(is_written for is_written, _ in changes))
            reads, row = [self._cells[name].read for name in names], Bits()
            for read, (is_written, value) in zip(reads, changes, strict=True):
                row += graph.mux(1 if is_written == writes else is_written, value, tuple(read.bits))
            widths = tuple(len(read.bits) for read in reads)
            store = self._tables.add_store(RegisterRam, names[0], size, len(row), widths)
            for position, read in enumerate(reads):
                read.subject = store, position
            graph.node("write", [(graph.all(writes, is_admitted),), row], 0, store)
        return self._one_cycle()

    def _change(self, name: str, ingress: State, egress: State) -> tuple[int, Bits]:
        """Egress has not run on a packet that ingress has dropped."""
        graph, stored = self._graph, tuple(self._cells[name].read.bits)
        early, late = (
            state.values[_written(name)] + state.values.get(_value(name), stored)
            for state in (ingress, egress)
        )
        is_written, *value = graph.mux(egress.reached, late, early)
        return is_written, tuple(value)

    def _one_cycle(self) -> frozenset[Node]:
        graph, after_reads = self._graph, set[Node]()
        for node in graph.nodes if self._cells else ():
            follows = not after_reads.isdisjoint(graph.sources(node))
            if node.op == "read" and follows:
                raise self._refusal("the index of the register {}, which depends on another", node)
            if node.op == "read" or follows:
                after_reads.add(node)
        shared = {node for node in graph.nodes if node.op == "write"}
        for node in reversed(graph.nodes):
            if node in shared:
                shared |= graph.sources(node) & after_reads
        if any(node.op == "lookup" for node in shared):
            read = next(node for node in graph.nodes if node in shared and node.op == "read")
            raise self._refusal("the table between a read of the register {} and a write", read)
        return frozenset(node for node in shared if node.op != "read")

    def _refusal(self, what: str, read: Node) -> Exception:
        declared: Json = next(self._declared[n] for n, c in self._cells.items() if c.read is read)
        return self._program.refusal(what.format(declared["name"]), declared)
