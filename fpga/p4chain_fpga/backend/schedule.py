"""Drops what nothing reads, and cuts the rest into clock cycles of about equal logic depth."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from p4chain_fpga.backend.graph import ARITHMETIC, LANEWISE, Bits, Graph, Node

# In levels of six-input LUTs.
DEPTH_OF_A_CYCLE = 4.0
_DEPTH_OF_A_RAM = 2.0
_GATE_DEPTHS = {"not": 0.0, "and": 0.34, "or": 0.34, "xor": 0.34, "mux": 0.5}
# These are in the hardware whether or not anything reads them.
_STORES = ("lookup", "default", "count")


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


def _depth(step: Step) -> float:
    op = step.node.op
    if op in _GATE_DEPTHS:
        # Once routed, the condition of a wide multiplexer is slower to reach its bits than a LUT.
        return _GATE_DEPTHS[op] + 1.25 * (op == "mux" and len(step.outputs) > 64)
    if op == "eq":
        return max(0.5, math.log(len(step.reads), 6))
    if op == "mul":
        return DEPTH_OF_A_CYCLE
    if op in ("add", "sub", "lt"):
        return 1.25 + len(step.args[0]) / 32
    return 1.0 if op in ("lookup", "count") else 0.0


def schedule(graph: Graph, results: Iterable[Bits]) -> Schedule:
    final = {bit for bits in results for bit in bits if bit > 1}
    steps = {step.node: step for step in _living(graph, set(final))}
    after_taps = 0  # from this cycle on, no packet waits
    for node, step in steps.items():
        sources = [steps[source] for source in {graph.owners[bit] for bit in step.reads}]
        start, depth = max(((s.ready, s.depth) for s in sources), default=(0, 0.0))
        if node.op == "tap":
            earlier = [steps[tap].start + 1 for tap in node.subject.earlier if tap in steps]
            start, depth = max([start + bool(sources), *earlier]), 0
            after_taps = max(after_taps, start + 1)
        elif node.op in _STORES and start < after_taps:
            start, depth = after_taps, 0
        elif depth and depth + _depth(step) > DEPTH_OF_A_CYCLE:
            start, depth = start + 1, 0
        step.start, step.ready, step.depth = start, start, depth + _depth(step)
        if node.op == "lookup":
            step.ready += max(store.latency for store in node.subject)
            step.depth = _DEPTH_OF_A_RAM
    cycles = max(after_taps, *(step.ready + 1 for step in steps.values()))
    last_read = dict.fromkeys(final, cycles)
    for step in steps.values():
        for bit in step.reads:
            last_read[bit] = max(last_read.get(bit, 0), step.start)
    return Schedule(list(steps.values()), cycles, last_read)
