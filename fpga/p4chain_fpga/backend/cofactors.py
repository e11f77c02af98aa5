"""What a graph's bits come to once some of them are known."""

from __future__ import annotations

from collections.abc import Mapping

from p4chain_fpga.backend.graph import Bits, Graph, Node


class Cofactor:
    def __init__(self, graph: Graph, known: Mapping[int, int]) -> None:
        self._same_as = {bit: value for bit, value in known.items() if bit > 1}
        for node in graph.nodes:
            inputs = (*node.args, (node.subject,)) if node.op == "mux" else node.args
            if not all(map(self._same_as.keys().isdisjoint, inputs)):
                for bit, same in zip(node.bits, self._folded(node), strict=False):
                    if same is not None:
                        self._same_as.setdefault(bit, same)

    def of(self, bits: Bits) -> Bits:
        return tuple(self._same_as.get(bit, bit) for bit in bits)

    def _folded(self, node: Node) -> list[int | None]:
        """For each output, the constant or the earlier bit that it equals, if that is plain."""
        lanes = zip(*map(self.of, node.args), strict=True)
        match node.op:
            case "not":
                return [1 - a if a < 2 else None for (a,) in lanes]
            case "and" | "or":
                deciding = int(node.op == "or")
                return [
                    deciding if deciding in lane else max(lane) if min(lane) < 2 else None
                    for lane in lanes
                ]
            case "mux":
                (holds,) = self.of((node.subject,))
                return [a if holds == 1 or a == b else b if holds == 0 else None for a, b in lanes]
            case "eq":
                differing = [lane for lane in lanes if lane[0] != lane[1]]
                return [0 if any(max(lane) < 2 for lane in differing) else None if differing else 1]
        return []
