"""The program's straight paths, on which every header leaves where it came, as a loop of their own.

A step is copied for each set of things that can be known on reaching it, so that the compiler sees
fixed offsets and few variables. Nothing is written before a path's end, so a packet that turns off
them can start anew in the code for the whole program.
"""

from __future__ import annotations

import graphlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from p4chain_codegen.flow_graph import FlowGraph, emitted_headers
from p4chain_codegen.spec import Instruction, Spec, Table
from p4chain_codegen.statements import Statements, loaded

# Beyond these the code would take long to compile, and not fit the processor's cache.
_MOST_EXPLORED, _MOST_KEPT = 20_000, 5000
_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "mov": lambda _, right: right,
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda left, right: left << right % 64,
    "shr": lambda left, right: left >> right % 64,
}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "jmpeq": operator.eq,
    "jmpneq": operator.ne,
    "jmplt": operator.lt,
    "jmpgt": operator.gt,
}


class _TurnsOff(Exception):
    """The step is on no straight path."""


class _Place(NamedTuple):
    number: int  # of the program's step
    action: str = ""  # that this step's table runs
    position: int = 0  # in that


class _Version(NamedTuple):
    place: _Place
    numbers: frozenset[tuple[str, int]]  # the variables whose values are known
    offsets: frozenset[tuple[str, int]] = frozenset()  # of the valid headers
    written: frozenset[str] = frozenset()  # their fields that are now in variables
    cursor: int = 0


@dataclass
class _Block:
    text: str = ""
    # Each with its condition. The first that holds is taken, and with none the packet turns off.
    exits: list[tuple[str, _Version]] = field(default_factory=list)
    sends: bool = False


class _Statements(Statements):
    """For one version at a time."""

    version: _Version

    def address(self, operand: str) -> str:
        offset = dict(self.version.offsets).get(operand.split(".")[1])
        if offset is None:
            raise _TurnsOff
        return f"data + {offset + self._spec.field_of(operand).offset}"

    def _in_packet(self, operand: str) -> str:
        return ""

    def _value(self, operand: str) -> str:
        if operand.startswith("h.") and operand not in self.version.written:
            return loaded(self._narrow_field(operand).bits // 8, self.address(operand))
        return super()._value(operand)

    def leave(self, port: str) -> str:
        start, offsets = self.version.cursor, dict(self.version.offsets)
        for header in (name for name in reversed(emitted_headers(self._spec)) if name in offsets):
            start -= self._sizes(header)[0]
            if start != offsets[header]:
                raise _TurnsOff
        parts = [f"packet.port = switch_port({self._value(port)});"]
        for operand in sorted(self.version.written):
            size = self._spec.field_of(operand).bits // 8
            parts.append(f"store<{size}>({self.address(operand)}, {self._value(operand)});")
        return " ".join(
            [*parts, f"packet.size -= {start}; packet.data = data + {start}; continue;"]
        )


class StraightPaths:
    def __init__(
        self,
        spec: Spec,
        graph: FlowGraph,
        live_after: Sequence[set[str]],
        lookups: Mapping[int, Callable[[Statements], str]],
    ) -> None:
        """`lookups` set `entry`, for the steps whose tables are searched in line."""
        self._spec, self._graph, self._live_after, self._lookups = spec, graph, live_after, lookups
        self._statements = _Statements(spec, graph)
        self._actions = {name: FlowGraph(action.body) for name, action in spec.actions.items()}
        zeros = frozenset((f"m_{each.name}", 0) for each in spec.structs[spec.metadata])
        self._first = _Version(_Place(0), zeros)
        blocks = self._explore()
        self._lengths = self._longest_ways_out(blocks)
        self._blocks = {version: blocks[version] for version in blocks if version in self._lengths}

    def __bool__(self) -> bool:
        return 0 < len(self._blocks) <= _MOST_KEPT

    def lines(self) -> Iterator[str]:
        """The body of a loop, which goes to `turn_off` or continues."""
        names = sorted(self._statements.variables | {"hit", "action"})
        yield f"const uint64_t* entry; uint64_t {', '.join(f'{name} = 0' for name in names)};"
        labels = {version: f"version{number}" for number, version in enumerate(self._blocks)}
        for version, block in self._blocks.items():
            yield f"{labels[version]}: {block.text}"
            for when, to in block.exits:
                # Most traffic is of the kinds that a program has most to do with.
                is_usual = self._lengths.get(to) == self._lengths[version] - 1
                yield f"if (__builtin_expect_with_probability({when}, {is_usual:d}, 0.7))"
                yield f"goto {labels.get(to, 'turn_off')};"
            yield "goto turn_off;"

    def _explore(self) -> dict[_Version, _Block]:
        blocks: dict[_Version, _Block] = {}
        waiting = [self._first]
        while waiting and len(blocks) < _MOST_EXPLORED:
            if (version := waiting.pop()) not in blocks:
                try:
                    blocks[version] = self._block(version)
                except _TurnsOff:
                    blocks[version] = _Block()
                waiting += [to for _, to in blocks[version].exits]
        return {} if waiting else blocks

    @staticmethod
    def _longest_ways_out(blocks: dict[_Version, _Block]) -> dict[_Version, int]:
        """In steps, for those that have one."""
        following = {version: [to for _, to in block.exits] for version, block in blocks.items()}
        lengths: dict[_Version, int] = {}
        for version in graphlib.TopologicalSorter(following).static_order():
            onward = [lengths[to] for to in following[version] if to in lengths]
            if onward or blocks[version].sends:
                lengths[version] = 1 + max(onward, default=0)
        return lengths

    def _block(self, version: _Version) -> _Block:
        self._statements.version = version
        place = version.place
        graph = self._actions[place.action] if place.action else self._graph
        step = graph.code[place.position if place.action else place.number]
        if step.operation.startswith("jmp"):
            return self._branch(version, step, graph.target(step))
        match [step.operation, *step.operands]:
            case ["tx", port]:
                return _Block(self._statements.leave(port), sends=True)
            case ["table", name] if place.number in self._lookups:
                return self._lookup(version, self._spec.tables[name])
            case ["emit", _]:
                text, after = "", version
            case ["return"]:
                return _Block(
                    exits=[("true", self._go(version._replace(place=_Place(place.number))))]
                )
            case ["extract" | "invalidate", header]:
                text, after = (
                    "",
                    self._with_header(version, header[2:], step.operation == "extract"),
                )
            case ["rx", target] | [_, target, _] if step.operation in ("rx", *_OPERATIONS):
                text = self._statements.translate(step, "", place.action).text
                after = self._assigned(version, step, target)
            case _:
                raise _TurnsOff
        return _Block(text, [("true", self._go(after))])

    def _go(self, version: _Version, target: int | None = None) -> _Version:
        """To a step of the same code, which is the next unless given."""
        number, action, position = version.place
        if action:
            return version._replace(
                place=_Place(number, action, position + 1 if target is None else target)
            )
        live = self._live_after[number]
        return version._replace(
            place=_Place(number + 1 if target is None else target),
            numbers=frozenset(pair for pair in version.numbers if pair[0] in live),
        )

    def _branch(self, version: _Version, step: Instruction, target: int) -> _Block:
        operands = step.operands[1:]
        outcome: bool | None = None
        if step.operation == "jmp":
            outcome = True
        elif step.operation in ("jmpv", "jmpnv"):
            outcome = (operands[0][2:] in dict(version.offsets)) == (step.operation == "jmpv")
        elif step.operation in _COMPARISONS:
            left, right = (_number(version, operand) for operand in operands)
            if left is not None and right is not None:
                outcome = _COMPARISONS[step.operation](left, right)
        if outcome is not None:
            return _Block(exits=[("true", self._go(version, target if outcome else None))])
        condition = self._statements.condition(step, version.place.action)
        return _Block(exits=[(condition, self._go(version, target)), ("true", self._go(version))])

    def _lookup(self, version: _Version, table: Table) -> _Block:
        number, actions = version.place.number, list(self._spec.actions)
        text = self._lookups[number](self._statements)
        text += " hit = entry[0] & 1U; action = entry[0] >> 1U;"

        def condition(name: str) -> str:
            # It takes one instruction to know a hit. A miss with a changed default turns off.
            word = "(entry[0] | 1U)" if name == table.default_action else "entry[0]"
            return f"{word} == {2 * actions.index(name) + 1}"

        return _Block(
            text,
            [
                (condition(name), version._replace(place=_Place(number, name)))
                for name in table.actions
            ],
        )

    def _with_header(self, version: _Version, header: str, is_extracted: bool) -> _Version:
        offsets = {pair for pair in version.offsets if pair[0] != header}
        size = self._spec.size_of(self._spec.headers[header]) if is_extracted else 0
        return version._replace(
            offsets=frozenset(offsets | {(header, version.cursor)} if is_extracted else offsets),
            written=frozenset(name for name in version.written if name.split(".")[1] != header),
            cursor=version.cursor + size,
        )

    def _assigned(self, version: _Version, step: Instruction, target: str) -> _Version:
        if target.startswith("h."):
            self._statements.address(target)
            return version._replace(written=version.written | {target})
        name = target.replace(".", "_")
        numbers = {pair for pair in version.numbers if pair[0] != name}
        if step.operation != "rx":
            left = 0 if step.operation == "mov" else _number(version, target)
            right = _number(version, step.operands[1])
            if left is not None and right is not None:
                value = _OPERATIONS[step.operation](left, right)
                numbers.add((name, value % (1 << self._spec.field_of(target).bits)))
        return version._replace(numbers=frozenset(numbers))


def _number(version: _Version, operand: str) -> int | None:
    if operand[0].isdigit():
        return int(operand, 0)
    return dict(version.numbers).get(operand.replace(".", "_"))
