"""Reads the pipeline specification that p4c-dpdk writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from p4chain.base.errors import InputError, Location, quoted

# DPDK's pipeline keeps metadata offsets in a byte.
MAX_METADATA_BYTES = 256


@dataclass(frozen=True)
class Field:
    name: str
    bits: int
    offset: int  # in bytes
    is_varbit: bool = False


@dataclass(frozen=True)
class Instruction:
    label: str
    operation: str
    operands: tuple[str, ...]
    where: Location = field(repr=False)

    def __str__(self) -> str:
        return " ".join(
            [*([self.label, ":"] if self.label else []), self.operation, *self.operands]
        )

    def refusal(self, cause: str) -> InputError:
        return InputError(f"'{self}': {cause}", "change the P4 source", self.where)


@dataclass
class Action:
    name: str
    arguments: str  # the name of a struct, or ""
    body: list[Instruction]


@dataclass
class Table:
    name: str
    keys: list[tuple[str, str]] = field(default_factory=list)  # operand and kind of match
    actions: list[str] = field(default_factory=list)
    default_action: str = ""
    default_arguments: dict[str, int] = field(default_factory=dict)
    size: int = 0


@dataclass
class Spec:
    structs: dict[str, list[Field]] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)  # name to struct
    metadata: str = ""
    registers: dict[str, tuple[int, int]] = field(default_factory=dict)  # size and first value
    actions: dict[str, Action] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    program: list[Instruction] = field(default_factory=list)

    def field_of(self, operand: str) -> Field:
        """For `m.name` or `h.header.name`."""
        space, *header, name = operand.split(".")
        struct = self.metadata if space == "m" else self.headers[header[0]]
        return {field.name: field for field in self.structs[struct]}[name]

    def parameters(self, action: str) -> list[Field]:
        return self.structs.get(self.actions[action].arguments, [])

    def steps(self) -> list[Instruction]:
        """Of the program and of all actions."""
        return [*self.program, *(step for action in self.actions.values() for step in action.body)]

    def shared_registers(self) -> set[str]:
        """Those by which one packet can tell another something. The others are counters."""
        read = {name for s in self.steps() if s.operation == "regrd" for name in s.operands[1:2]}
        writes = (step for step in self.steps() if step.operation in ("regwr", "regadd"))
        return read & {name for step in writes for name in step.operands[:1]}

    def size_of(self, struct: str) -> int:
        return sum(field.bits for field in self.structs[struct]) // 8


_Line = tuple[Location, list[str]]


def parse_spec(text: str, file: str = "pipeline spec") -> Spec:
    numbered = enumerate(text.splitlines(), start=1)
    lines = ((Location(file, number), line.partition(";")[0].split()) for number, line in numbered)
    reader = _Reader((where, words) for where, words in lines if words)
    try:
        spec = reader.read()
        size = spec.size_of(spec.metadata)
        _give_the_parser_its_port(spec)
    except (ValueError, LookupError, StopIteration):
        raise InputError("this is not p4c-dpdk's output", "compile again", reader.where) from None
    if size > MAX_METADATA_BYTES:
        raise InputError(
            f"the metadata takes {size} bytes; DPDK breaks beyond {MAX_METADATA_BYTES}",
            "use fewer fields and temporaries; see p4src/workarounds.p4",
            Location(file),
        )
    return spec


def _give_the_parser_its_port(spec: Spec) -> None:
    """p4c keeps that apart from the control's, and leaves filling it to the switch."""
    name = "pna_main_parser_input_metadata_input_port"
    if any(field.name == name for field in spec.structs[spec.metadata]):
        first = spec.program[0]
        spec.program.insert(
            1, Instruction("", "mov", (f"m.{name}", first.operands[0]), first.where)
        )


class _Reader:
    def __init__(self, lines: Iterator[_Line]) -> None:
        self._lines = lines
        self.where: Location | None = None

    def _next(self) -> list[str]:
        self.where, words = next(self._lines)
        return words

    def _block(self) -> list[_Line]:
        block = []
        while (words := self._next()) != ["}"]:
            assert self.where is not None
            block.append((self.where, words))
        return block

    def read(self) -> Spec:
        spec = Spec()
        for self.where, words in self._lines:  # noqa: B020
            match words:
                case ["struct", name, "{"]:
                    spec.structs[name] = self._fields()
                case ["header", name, "instanceof", struct]:
                    spec.headers[name] = struct
                case ["metadata", "instanceof", struct]:
                    spec.metadata = struct
                case ["regarray", name, "size", size, "initval", first]:
                    spec.registers[name] = int(size, 0), int(first, 0)
                case ["action", name, "args", *kind, "{"]:
                    arguments = "" if kind == ["none"] else kind[1]
                    spec.actions[name] = Action(name, arguments, self._instructions())
                case ["table", name, "{"]:
                    spec.tables[name] = self._table(name)
                case ["apply", "{"]:
                    spec.program = self._instructions()
                case _:
                    cause = f"the DPDK switch does not support {quoted(words[0])}"
                    raise InputError(cause, "change the P4 source", self.where)
        return spec

    def _fields(self) -> list[Field]:
        fields, offset = [], 0
        for where, (kind, name) in self._block():
            bits = int(kind[kind.index("<") + 1 : -1])
            if bits % 8:
                raise InputError(f"{name} is not whole bytes", "widen it in the P4 source", where)
            fields.append(Field(name, bits, offset, kind.startswith("varbit")))
            offset += bits // 8
        return fields

    def _instructions(self) -> list[Instruction]:
        result = []
        for where, words in self._block():
            label, _, operation, *operands = words if words[1:2] == [":"] else ["", "", *words]
            result.append(Instruction(label, operation, tuple(operands), where))
        return result

    def _table(self, name: str) -> Table:
        table = Table(name)
        while (words := self._next()) != ["}"]:
            match words:
                case ["key", "{"]:
                    table.keys = [(operand, kind) for _, (operand, kind) in self._block()]
                case ["actions", "{"]:
                    table.actions = [line[0] for _, line in self._block()]
                case ["default_action", action, "args", *rest]:
                    given = [word for word in rest if word not in ("none", "const")]
                    values = (int(value, 0) for value in given[1::2])
                    table.default_action = action
                    table.default_arguments = dict(zip(given[::2], values, strict=True))
                case ["size", size]:
                    table.size = int(size, 0)
                case _:
                    raise ValueError(words)
        return table
