"""Drops what nothing reads, and cuts the rest into clock cycles of about equal logic depth."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from p4chain_fpga.backend.graph import ARITHMETIC, LANEWISE, Bits, Graph, Node

# In levels of six-input LUTs.
DEPTH_OF_A_CYCLE = 4.0
_DEPTH_OF_A_RAM = 2.0
_GATE_DEPTHS = {"not": 0.0, "and": 0.34, "or": 0.34, "xor": 0.34, "mux": 0.5}
# Once routed, a wide multiplexer is slower than a LUT, above all for its condition.
_WIDE_DATA, _WIDE_CONDITION = 0.25, 1.0
# These are in the hardware whether or not anything reads them.
_STORES = ("lookup", "default", "count", "read", "write")


@dataclass
class Step:
    node: Node
    outputs: Bits  # those that something reads
    args: tuple[Bits, ...]  # cut down to what these need
    start: int = 0  # the cycle in which it reads its arguments
    ready: int = 0
    depth: float = 0  # of the logic before its outputs, in the cycle `ready`

    @property
    def reads(self) -> set[int]:
        bits = {bit for arg in self.args for bit in arg if bit > 1}
        return bits | {self.node.subject} if self.node.op == "mux" else bits


@dataclass
class Schedule:
    steps: list[Step]
    cycles: int  # the results are registers in this cycle
    last_read: dict[int, int]  # for each bit


def _living(graph: Graph, wanted: set[int]) -> list[Step]:
    steps = []
    for node in reversed(graph.nodes):
        lanes = [lane for lane, bit in enumerate(node.bits) if bit in wanted]
        if not lanes and node.op not in _STORES:
            continue
        args = node.args
        if node.op in ARITHMETIC:
            lanes = list(range(lanes[-1] + 1))
        if node.op in (*LANEWISE, *ARITHMETIC):
            args = tuple(tuple(arg[lane] for lane in lanes) for arg in args)
        steps.append(Step(node, tuple(node.bits[lane] for lane in lanes), args))
        wanted |= steps[-1].reads
    return steps[::-1]


def _is_wide_mux(step: Step) -> bool:
    return step.node.op == "mux" and len(step.outputs) > 64


def _depth(step: Step) -> float:
    op = step.node.op
    if op in _GATE_DEPTHS:
        return _GATE_DEPTHS[op] + _WIDE_DATA * _is_wide_mux(step)
    if op == "eq":
        return max(0.5, math.log(len(step.reads), 6))
    if op == "mul":
        return DEPTH_OF_A_CYCLE
    if op in ("add", "sub", "lt"):
        return 1.25 + len(step.args[0]) / 32
    return 1.0 if op in ("lookup", "count", "read") else 0.0


def _read_cycle(
    steps: Mapping[Node, Step], sources: Mapping[Node, list[Step]], one_cycle: Collection[Node]
) -> int:
    """The first in which the registers' cells, and all else that their new values need, are there
    as flip-flops."""
    reads = [step for step in steps.values() if step.node.op == "read"]
    others = (s for node in one_cycle for s in sources.get(node, ()) if s.node not in one_cycle)
    return max(step.ready + (step.depth > 0) for step in (*reads, *others))


def schedule(graph: Graph, results: Iterable[Bits], one_cycle: Collection[Node]) -> Schedule:
    """`one_cycle` has the registers' writes, and the logic that leads to them from the reads."""
    final = {bit for bits in results for bit in bits if bit > 1}
    steps = {step.node: step for step in _living(graph, set(final))}
    sources = {
        node: [steps[source] for source in {graph.owners[bit] for bit in step.reads}]
        for node, step in steps.items()
    }
    after_taps = 0  # from this cycle on, no packet waits

    def place(step: Step, registers_depth: float = 0) -> None:
        nonlocal after_taps
        node = step.node
        start, depth = max(((s.ready, s.depth) for s in sources[node]), default=(0, 0.0))
        first_depth = _WIDE_CONDITION * _is_wide_mux(step)  # at the start of a cycle
        if first_depth:
            condition = steps[graph.owners[node.subject]]
            depth = max(depth, first_depth + condition.depth * (condition.ready == start))
        # The registers' cycle is deeper than the others anyway, and has room for a few more gates.
        has_room = registers_depth > 0 and start == read_cycle and len(step.outputs) == 1
        most_depth = max(DEPTH_OF_A_CYCLE, registers_depth * has_room)
        if node.op == "tap":
            earlier = [steps[tap].start + 1 for tap in node.subject.earlier if tap in steps]
            start, depth = max([start + bool(sources[node]), *earlier]), 0
            after_taps = max(after_taps, start + 1)
        elif node in one_cycle:
            start, depth = max((start, depth), (read_cycle, 0))
        elif node.op in _STORES and start < after_taps:
            start, depth = after_taps, 0
        elif depth and depth + _depth(step) > most_depth:
            start, depth = start + 1, first_depth
        step.start, step.ready, step.depth = start, start, depth + _depth(step)
        if node.op == "lookup":
            step.ready += max(store.latency for store in node.subject)
            step.depth = _DEPTH_OF_A_RAM
        elif node.op == "read":
            step.ready, step.depth = start + node.subject[0].latency, 0

    after_reads: dict[Node, Step] = {}
    for node, step in steps.items():
        if node in one_cycle or any(
            s.node.op == "read" or s.node in after_reads for s in sources[node]
        ):
            after_reads[node] = step
        else:
            place(step)
    read_cycle = _read_cycle(steps, sources, one_cycle) if one_cycle else 0
    for step in (step for step in steps.values() if step.node.op == "read"):
        step.start, step.ready = step.start + read_cycle - step.ready, read_cycle
    inside = [step for node, step in after_reads.items() if node in one_cycle]
    for step in inside:
        place(step)
    deepest = max((step.depth for step in inside), default=0)
    for step in (step for node, step in after_reads.items() if node not in one_cycle):
        place(step, deepest)
    cycles = max(after_taps, *(step.ready + 1 for step in steps.values()))
    last_read = dict.fromkeys(final, cycles)
    for step in steps.values():
        for bit in step.reads:
            last_read[bit] = max(last_read.get(bit, 0), step.start)
    return Schedule(list(steps.values()), cycles, last_read)
