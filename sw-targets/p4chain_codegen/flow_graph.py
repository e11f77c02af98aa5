"""What the translator needs to know about a program's paths."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Sequence

from p4chain_codegen.spec import Instruction, Spec

_ENDS = ("tx", "drop", "return")


class FlowGraph:
    def __init__(self, code: Sequence[Instruction]) -> None:
        self.code = code
        self._labels = {step.label: number for number, step in enumerate(code) if step.label}
        self.successors = [self._successors(number) for number in range(len(code))]
        try:
            # Each instruction comes before all that can follow it.
            self.order = [
                *graphlib.TopologicalSorter(dict(enumerate(self.successors))).static_order()
            ][::-1]
        except graphlib.CycleError as cycle:
            raise code[cycle.args[1][0]].refusal("the program loops") from None

    def target(self, step: Instruction) -> int:
        if not step.operands or step.operands[0] not in self._labels:
            raise step.refusal("there is no such label")
        return self._labels[step.operands[0]]

    def _successors(self, number: int) -> list[int]:
        step = self.code[number]
        result = [self.target(step)] if step.operation.startswith("jmp") else []
        if step.operation not in (*_ENDS, "jmp"):
            if number + 1 == len(self.code):
                raise step.refusal("the program runs past its end")
            result.append(number + 1)
        return result

    def reachable(self, start: int, stops: Callable[[int], bool]) -> list[int]:
        """The instructions that can run from `start` on, up to and including the stops."""
        found = {start}
        for number in self.order:
            if number in found and not stops(number):
                found.update(self.successors[number])
        return sorted(found)

    def live_after(self, reads: Sequence[set[str]], writes: Sequence[set[str]]) -> list[set[str]]:
        """For each instruction, the variables whose values may be read after it."""
        after: list[set[str]] = [set() for _ in self.code]
        for number in reversed(self.order):
            for following in self.successors[number]:
                after[number] |= reads[following] | (after[following] - writes[following])
        return after

    def constants_before(
        self, at_start: dict[str, str], changes: Sequence[set[str]], sets: Sequence[dict[str, str]]
    ) -> dict[int, dict[str, str]]:
        """For each instruction, the variables that hold the same number however it is reached."""
        before = {0: at_start}
        for number in (number for number in self.order if number in before):
            kept = {name: v for name, v in before[number].items() if name not in changes[number]}
            after = kept | sets[number]
            for following in self.successors[number]:
                before[following] = dict(before.get(following, after).items() & after.items())
        return before


def emitted_headers(spec: Spec) -> list[str]:
    program = spec.program
    first = next(
        (n for n, step in enumerate(program) if step.operation == "emit"), len(program) - 1
    )
    *emits, last = program[first:]
    for step in (*emits, last):
        is_expected = step.operation == ("tx" if step is last else "emit")
        if not is_expected or (step.label and step is not program[first]):
            raise step.refusal("the deparser must be a plain list of emits")
    return [step.operands[0].removeprefix("h.") for step in emits]


def headers_left_in_place(spec: Spec, graph: FlowGraph) -> set[str]:
    """The last headers emitted, as far back as they are sure to lie in the packet as they leave.

    They need no work in the deparser.
    """
    emitted = emitted_headers(spec)
    disturbed = {
        step.operands[0].removeprefix("h.")
        for step in spec.steps()
        if step.operation in ("validate", "invalidate", "lookahead")
    }
    # For each header, those that can be extracted after it.
    later: dict[str, set[str]] = {name: set() for name in spec.headers}
    ahead: list[set[str]] = [set() for _ in graph.code]
    for number in reversed(graph.order):
        ahead[number] = set().union(*(ahead[n] for n in graph.successors[number]))
        if graph.code[number].operation == "extract":
            name = graph.code[number].operands[0].removeprefix("h.")
            later[name] |= ahead[number]
            ahead[number].add(name)
    in_place: set[str] = set()
    for name in reversed(emitted):
        if name in disturbed or not later[name] <= in_place or emitted.count(name) > 1:
            break
        in_place.add(name)
    return in_place
