"""BMv2's expressions, which work on unbounded integers, as logic of just the needed width."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p4chain_fpga.backend.flow import VALID, State, Variable
from p4chain_fpga.backend.graph import Bits, Graph, constant, resized
from p4chain_fpga.backend.program import Json, Program

STANDARD = "standard_metadata"
STANDARD_FIELDS = (
    *("ingress_port", "egress_spec", "egress_port", "instance_type", "packet_length"),
    *("parser_error", "checksum_error"),
)
_TESTS = ("==", "!=", "<", ">", "<=", ">=", "and", "or", "not", "d2b", "b2d", "valid")


class Unsupported(Exception):
    """Whoever knows the source line catches it."""


class _Size(NamedTuple):
    """What holds every value that an expression can have."""

    bits: int
    is_signed: bool = False

    def beside(self, other: _Size) -> _Size:
        is_signed = self.is_signed or other.is_signed
        return _Size(max(s.bits + (s.is_signed != is_signed) for s in (self, other)), is_signed)


def _bare(expression: Json) -> Json:
    while expression.get("type") == "expression":
        expression = expression["value"]
    return expression


def _number(expression: Json) -> int | None:
    expression = _bare(expression)
    if expression.get("type") == "bool":
        return int(expression["value"])
    return int(expression["value"], 16) if expression.get("type") == "hexstr" else None


@dataclass
class Scope:
    program: Program
    graph: Graph
    state: State
    parameters: Sequence[Bits] = ()
    look_ahead: Callable[[int, int], Bits] | None = None

    def variable(self, name: Sequence[str]) -> tuple[Variable, int]:
        """With its width."""
        header, field = name
        if header == STANDARD and field not in STANDARD_FIELDS:
            raise Unsupported(f"{header}.{field}")
        if field != VALID and (header, field) not in self.program.fields:
            raise Unsupported(f"the varbit {header}.{field} as a value")
        return (header, field), 1 if field == VALID else self.program.fields[header, field].bits

    def read(self, name: Sequence[str]) -> Bits:
        variable, width = self.variable(name)
        return self.state.values.get(variable, constant(0, width))

    def assign(self, target: Json, expression: Json) -> None:
        if target["type"] != "field":
            raise Unsupported(f"assigning to a {target['type']}")
        variable, width = self.variable(target["value"])
        self.state.assign(self.graph, variable, self.evaluate(expression, width))

    def whole(self, expression: Json) -> Bits:
        return self.evaluate(expression, self._size(expression).bits)

    def test(self, expression: Json) -> int:
        return self.graph.not_(self.graph.equal(self.whole(expression), ()))

    def _leaf(self, expression: Json) -> tuple[Bits, bool]:
        kind, value = expression["type"], expression["value"]
        if (number := _number(expression)) is not None:
            return constant(number, max(1, number.bit_length()) + (number < 0)), number < 0
        if kind == "field":
            return self.read(value), value[1] != VALID and self.program.fields[*value].is_signed
        if kind in ("runtime_data", "local"):
            return self.parameters[value], False
        if kind == "lookahead" and self.look_ahead:
            return self.look_ahead(*value), False
        raise Unsupported(f"a {kind} in an expression")

    def _size(self, expression: Json) -> _Size:
        expression = _bare(expression)
        if (op := expression.get("op")) is None:
            if expression["type"] == "lookahead":
                return _Size(expression["value"][1])
            bits, is_signed = self._leaf(expression)
            return _Size(len(bits), is_signed)
        if op in _TESTS:
            return _Size(1)
        right, known = self._size(expression["right"]), _number(expression["right"])
        left = self._size(expression["left"]) if expression["left"] else _Size(1, True)
        both = left.beside(right)
        match op:
            case "&" if not (left.is_signed and right.is_signed):
                return min(side for side in (left, right) if not side.is_signed)
            case "+" | "-":
                return _Size(both.bits + 1, both.is_signed or op == "-")
            case "*":
                return _Size(left.bits + right.bits, both.is_signed)
            case "<<":
                return _Size(left.bits + (known or (1 << right.bits) - 1), left.is_signed)
            case ">>":
                return left
            case "two_comp_mod" | "sat_cast" | "usat_cast":
                return _Size(known or 0, op != "usat_cast")
        return both

    def evaluate(self, expression: Json, width: int) -> Bits:
        """The low bits of its value, in two's complement."""
        expression, graph = _bare(expression), self.graph
        if (op := expression.get("op")) is None:
            bits, is_signed = self._leaf(expression)
            return resized(bits, width, signed=is_signed)
        left, right = expression["left"], expression["right"]
        if op in _TESTS:
            return resized((self._decide(op, left, right),), width)
        if op in ("<<", ">>"):
            return self._shift(op, left, right, width)
        if op in ("two_comp_mod", "sat_cast", "usat_cast"):
            bits = self._cast(op, left, _number(right) or 0)
            return resized(bits, width, signed=op != "usat_cast")
        used = min(width, self._size(expression).bits) if op == "&" else width
        a, b = self.evaluate(left, used) if left else (), self.evaluate(right, used)
        if op in ("+", "-", "*"):
            return {"+": graph.add, "-": graph.subtract, "*": graph.multiply}[op](a, b, width)
        if op in ("&", "|", "^"):
            bits = {"&": graph.and_, "|": graph.or_, "^": graph.xor}[op](a, b)
            return resized(bits, width, signed=self._size(expression).is_signed)
        if op == "~":
            return graph.invert(b)
        if op == "?":
            return graph.mux(self.test(expression["cond"]), a, b)
        raise Unsupported(f"the operator {op}")

    def _shift(self, op: str, left: Json, right: Json, width: int) -> Bits:
        amount, size = self.whole(right), self._size(left)
        if op == "<<":
            return self.graph.shift_up(self.evaluate(left, width), amount, width)
        bits = self.whole(left)
        return self.graph.shift_down(bits, amount, width, fill=bits[-1] if size.is_signed else 0)

    def _cast(self, op: str, operand: Json, width: int) -> Bits:
        bits = self.evaluate(operand, width)
        if op != "two_comp_mod":
            lowest = -(1 << width - 1) if op == "sat_cast" else 0
            for test, bound in (("<", lowest), (">", lowest + (1 << width) - 1)):
                is_beyond = self._decide(test, operand, {"type": "hexstr", "value": hex(bound)})
                bits = self.graph.mux(is_beyond, constant(bound, width), bits)
        return bits

    def _decide(self, op: str, left: Json, right: Json) -> int:
        graph = self.graph
        if op == "valid":
            return self.read((right["value"], VALID))[0]
        if op in ("not", "d2b", "b2d"):
            return graph.not_(self.test(right)) if op == "not" else self.test(right)
        if op in ("and", "or"):
            return (graph.all if op == "and" else graph.any)(self.test(left), self.test(right))
        size = self._size(left).beside(self._size(right))
        a, b = (self.evaluate(side, size.bits) for side in (left, right))
        if op in ("==", "!="):
            result = graph.equal(a, b)
        else:
            if size.is_signed:  # with the signs swapped, they compare as unsigned numbers
                a, b = a[:-1] + b[-1:], b[:-1] + a[-1:]
            result = graph.less(a, b) if op in ("<", ">=") else graph.less(b, a)
        return graph.not_(result) if op in ("!=", "<=", ">=") else result
