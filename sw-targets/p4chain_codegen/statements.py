"""C++ for single instructions of a spec.

Metadata, and the fields of headers that the deparser has to move, become local variables. The
other headers are read and written where they lie in the packet.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from p4chain_codegen.flow_graph import FlowGraph, emitted_headers, headers_left_in_place
from p4chain_codegen.spec import Field, Instruction, Spec, Table
from p4chain_codegen.table_layout import tuned_layout

_ARITHMETIC = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
_COMPARISONS = {"jmpeq": "==", "jmpneq": "!=", "jmplt": "<", "jmpgt": ">"}


@dataclass
class Statement:
    text: str = ""
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)  # those that it always overwrites
    constants: dict[str, str] = field(default_factory=dict)  # those of them set to a number


class Statements:
    def __init__(self, spec: Spec, graph: FlowGraph) -> None:
        self._spec = spec
        self._in_place = headers_left_in_place(spec, graph)
        self._moved = [name for name in emitted_headers(spec) if name not in self._in_place]
        self._shared = spec.shared_registers()
        self.variables: set[str] = set()
        self._current = Statement()
        self._action = ""

    def translate(self, step: Instruction, label: str, action: str = "") -> Statement:
        """`label` is where the instruction jumps to, if it does."""
        self._current, self._action = Statement(), action
        try:
            self._current.text = self._text(step, label)
        except (LookupError, ValueError):
            raise step.refusal("the operands are wrong, or wider than 64 bits") from None
        return self._current

    def condition(self, step: Instruction, action: str) -> str:
        self._action = action
        return self._condition(step)

    def key(self, table: Table) -> Statement:
        """The table's key as one expression a line, each for a word."""
        self._current = Statement()
        layout = tuned_layout(self._spec, table).key
        words: list[list[str]] = [[] for _ in range(layout.size // 8)]
        for (operand, _), place in zip(table.keys, layout.places, strict=True):
            words[place.offset // 8].append(f"{self._value(operand)} << {place.offset % 8 * 8}")
        self._current.text = "\n".join(" | ".join(word) or "0" for word in words)
        return self._current

    def _read(self, variable: str) -> str:
        self.variables.add(variable)
        if variable not in self._current.writes:
            self._current.reads.add(variable)
        return variable

    def _write(self, variable: str, value: str) -> str:
        self.variables.add(variable)
        self._current.writes.add(variable)
        if value.isdigit():
            self._current.constants[variable] = value
        return f"{variable} = {value};"

    def _narrow_field(self, operand: str) -> Field:
        found = self._spec.field_of(operand)
        if found.bits > 64 or found.is_varbit:
            raise ValueError(operand)
        return found

    def _in_packet(self, operand: str) -> str:
        """Where the field lies, if its header stays in place."""
        space, header, *_ = operand.split(".")
        if space != "h" or header not in self._in_place:
            return ""
        return f"data + {self._read(f'at_{header}')} + {self._spec.field_of(operand).offset}"

    def _value(self, operand: str) -> str:
        if operand[0].isdigit():
            return f"uint64_t{{{int(operand, 0):#x}U}}"
        if operand.startswith("t."):
            parameters = self._spec.parameters(self._action)
            position = [f.name for f in parameters if f.bits <= 64].index(operand[2:])
            return f"entry[{1 + position}]"
        size = self._narrow_field(operand).bits // 8
        address = self._in_packet(operand)
        return loaded(size, address) if address else self._read(operand.replace(".", "_"))

    def _fits(self, parameter: str, target: str) -> bool:
        widths = {each.name: each.bits for each in self._spec.parameters(self._action)}
        return widths[parameter[2:]] <= self._narrow_field(target).bits

    def _assign(self, operand: str, value: str, *, fits: bool = False) -> str:
        bits = self._narrow_field(operand).bits
        if address := self._in_packet(operand):
            return f"store<{bits // 8}>({address}, {value});"
        return self._write(
            operand.replace(".", "_"), value if fits else f"({value}) & {(1 << bits) - 1:#x}U"
        )

    def _register(self, name: str, index: str, *, peeks: bool = False) -> str:
        number, size = list(self._spec.registers).index(name), self._spec.registers[name][0]
        slot = f"{self._value(index)} & {register_slots(size) - 1}U"
        if name not in self._shared:
            return f"context.registers[{number}][{slot}]"
        if peeks:
            return f"peek(context, {number}, {slot})"
        return f"shared_registers(context)[{number}][{slot}]"

    def _text(self, step: Instruction, label: str) -> str:
        operation, operands = step.operation, step.operands
        if operation.startswith("jmp"):
            return f"if ({self._condition(step)}) goto {label};"
        if operation == "shl" and operands[1][0].isdigit():
            # The compiler joins products, but not shifts.
            factor = 1 << int(operands[1], 0) % 64
            return self._assign(operands[0], f"{self._value(operands[0])} * {factor}U")
        if operation in _ARITHMETIC:
            left, right = map(self._value, operands)
            right = f"({right} & 63U)" if operation in ("shl", "shr") else right
            return self._assign(operands[0], f"{left} {_ARITHMETIC[operation]} {right}")
        match [operation, *operands]:
            case ["mov", target, source] if target.startswith("m.") and source[0].isdigit():
                number = int(source, 0) & (1 << self._narrow_field(target).bits) - 1
                return self._write(target.replace(".", "_"), str(number))
            case ["mov", target, source] if source.startswith("t.") and self._fits(source, target):
                return self._assign(target, self._value(source), fits=True)
            case ["mov", target, source]:
                return self._assign(target, self._value(source))
            case ["rx", target]:
                start = [self._write("cursor", "0"), self._write("kept_from", "0")]
                start += [self._write(f"valid_{name}", "0") for name in self._spec.headers]
                return " ".join([*start, self._assign(target, "packet.port")])
            case ["extract" | "lookahead", header, *length]:
                return " ".join(self._extract(header[2:], length, advances=operation == "extract"))
            case ["validate" | "invalidate", header]:
                return self._write(f"valid_{header[2:]}", str(int(operation == "validate")))
            case ["regrd", target, name, index]:
                peeks = target.startswith("h.peek.")
                return self._assign(target, self._register(name, index, peeks=peeks))
            case ["regwr" | "regadd", name, index, source]:
                sign = "+=" if operation == "regadd" else "="
                return f"{self._register(name, index)} {sign} {self._value(source)};"
            case ["regprefetch", name, index]:
                return f"__builtin_prefetch(&{self._register(name, index)});"
            case ["emit", _]:
                return ""
            case ["tx", port]:
                leave = f"packet.port = switch_port({self._value(port)}); continue;"
                return f"{{ {' '.join(self._deparse())} {leave} }}"
            case ["drop"]:
                return "packet.port = DISCARD; continue;"
            case ["return"]:
                return f"goto {label};"
        raise step.refusal("the translator does not know this instruction")

    def _condition(self, step: Instruction) -> str:
        negation = "!" if step.operation in ("jmpnv", "jmpnh", "jmpna") else ""
        match [step.operation, *step.operands[1:]]:
            case ["jmp"]:
                return "true"
            case ["jmpv" | "jmpnv", header]:
                return negation + self._read(f"valid_{header[2:]}")
            case ["jmph" | "jmpnh"]:
                return negation + self._read("hit")
            case ["jmpa" | "jmpna", action]:
                number = list(self._spec.actions).index(action)
                return f"{negation}({self._read('action')} == {number})"
            case [operation, left, right] if operation in _COMPARISONS:
                return f"{self._value(left)} {_COMPARISONS[operation]} {self._value(right)}"
        raise step.refusal("the translator does not know this instruction")

    def _pieces(self, header: str) -> Iterator[tuple[str, int, int]]:
        """The variable, offset and size of each fixed part of a moved header."""
        for found in self._spec.structs[self._spec.headers[header]]:
            for start in range(0, 0 if found.is_varbit else found.bits // 8, 8):
                name = f"h_{header}_{found.name}" + (f"_{start}" if start else "")
                yield name, found.offset + start, min(8, found.bits // 8 - start)

    def _sizes(self, header: str) -> tuple[int, int]:
        """The header's fixed size, and the most that its varbit field adds."""
        struct = self._spec.headers[header]
        last = self._spec.structs[struct][-1]
        most = last.bits // 8 if last.is_varbit else 0
        return self._spec.size_of(struct) - most, most

    def _extract(self, header: str, length: list[str], *, advances: bool) -> Iterator[str]:
        fixed, most = self._sizes(header)
        cursor, size = self._read("cursor"), str(fixed)
        yield self._write(f"valid_{header}", "1")
        yield self._write(f"at_{header}", cursor)
        if length:
            yield self._write(f"extra_{header}", f"at_most({self._value(length[0])}, {most})")
            size += f" + extra_{header}"
        if header not in self._in_place:
            for name, offset, piece in self._pieces(header):
                yield self._write(name, loaded(piece, f"data + cursor + {offset}"))
        if advances:
            yield self._write("cursor", f"cursor + {size}")
        if advances and header not in self._in_place:
            yield self._write("kept_from", "cursor")

    def _deparse(self) -> Iterator[str]:
        """Writes the moved headers backwards from where the kept part of the packet starts."""
        for header in self._moved:
            fixed, most = self._sizes(header)
            if most:
                source = f"data + {self._read(f'at_{header}')} + {fixed}"
                extra = self._read(f"extra_{header}")
                yield f"uint8_t saved_{header}[{most}]; memcpy(saved_{header}, {source}, {extra});"
        yield f"uint8_t* start = data + {self._read('kept_from')};"
        for header in reversed(self._moved):
            fixed, most = self._sizes(header)
            yield f"if ({self._read(f'valid_{header}')}) {{"
            if most:
                yield f"start -= extra_{header}; memcpy(start, saved_{header}, extra_{header});"
            yield f"start -= {fixed};"
            for name, offset, size in self._pieces(header):
                yield f"store<{size}>(start + {offset}, {self._read(name)});"
            yield "}"
        yield "packet.size += static_cast<uint32_t>(data - start); packet.data = start;"


def loaded(size: int, address: str) -> str:
    """A buffer has room after its frame, so one wider load does for an odd size."""
    wider = 1 << (size - 1).bit_length()
    return f"(load<{wider}>({address}) >> {8 * (wider - size)})"


def register_slots(size: int) -> int:
    """A power of two, as in DPDK's pipeline, so that a mask keeps every index inside."""
    return 1 << (size - 1).bit_length()
