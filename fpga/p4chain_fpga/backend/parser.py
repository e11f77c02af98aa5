"""The parser as taps on the stream of beats.

A tap holds a packet's values back until the beat with a header's last byte comes by. It then shows
that beat and the bytes before it, from which plain logic shifts the header out.
"""

from __future__ import annotations

import functools
import graphlib
from collections.abc import Iterator
from typing import NamedTuple

from p4chain_fpga.backend.expressions import STANDARD, Scope, Unsupported
from p4chain_fpga.backend.flow import RUNNING, VALID, Edge, State, walk
from p4chain_fpga.backend.graph import Bits, Graph, Node, bytes_reversed, constant, resized, trimmed
from p4chain_fpga.backend.program import Header, Json, Program

MAX_PARSED_BYTES = 4096
LENGTH_BITS = 16
# A header's varbit, in the order of the bus and zero beyond its length; and that length in bytes.
VARBIT, VARBIT_BYTES = "$varbit", "$varbit bytes"
SKIPPED = "$skipped"
_OFFSET, _FURTHEST = ("$", "offset"), ("$", "furthest")


class Tap(NamedTuple):
    history_bytes: int
    earlier: frozenset[Node]


class Span(NamedTuple):
    """Bytes that the parser may take from the packet."""

    header: str  # or SKIPPED
    is_taken: int
    end: Bits
    earlier: frozenset[str]


class Parser:
    def __init__(self, program: Program, graph: Graph, beat_bytes: int, length: Bits) -> None:
        self._program = program
        self._graph = graph
        self._beat_bits = beat_bytes.bit_length() - 1
        self._length = length
        (self._parser,) = program.json["parsers"]
        self._states = {state["name"]: state for state in self._parser["parse_states"]}
        self.spans: list[Span] = []
        self.written: set[str] = set()  # headers that it changes

    def run(self, state: State) -> State:
        def successors(name: str) -> list[str | None]:
            transitions = self._states[name]["transitions"]
            has_default = any(_is_default(transition) for transition in transitions)
            return [t["next_state"] for t in transitions] + [None] * (not has_default)

        state.values[_OFFSET] = state.values[_FURTHEST] = constant(0, LENGTH_BITS)
        try:
            state = walk(self._graph, self._parser["init_state"], state, successors, self._step)
        except graphlib.CycleError as loop:
            name = loop.args[1][0]
            what = f"the loop through the parser state {name}"
            raise self._program.refusal(what, self._states[name], self._parser) from None
        state.values[RUNNING] = (1,)
        return state

    def _step(self, name: str, state: State) -> list[Edge]:
        declared = self._states[name]
        look_ahead = functools.partial(self._look_ahead, state)
        scope = Scope(self._program, self._graph, state, look_ahead=look_ahead)
        try:
            for operation in declared["parser_ops"]:
                self._perform(scope, operation["op"], operation["parameters"])
            return list(self._transitions(scope, declared))
        except Unsupported as what:
            cause = f"{what}, in the parser state {name}"
            raise self._program.refusal(cause, declared, self._parser) from None

    def _perform(self, scope: Scope, op: str, parameters: list[Json]) -> None:
        state, first = scope.state, parameters[0]
        if op == "set":
            scope.assign(*parameters)
            self.written.add(first["value"][0])
        elif op == "verify":
            self._require(state, scope.test(first), scope.evaluate(parameters[1], 32))
        elif op == "advance":
            size = self._in_bytes(state, scope.whole(first))
            self._take(state, SKIPPED, size, (1 << len(size)) - 1)
        elif op in ("extract", "extract_VL") and first["type"] == "regular":
            size = self._in_bytes(state, scope.whole(parameters[1])) if parameters[1:] else ()
            self._extract(state, self._program.headers[first["value"]], size)
        elif op == "primitive" and first["op"] in ("add_header", "remove_header"):
            variable = first["parameters"][0]["value"], VALID
            state.assign(self._graph, variable, (int(first["op"] == "add_header"),))
            self.written.add(variable[0])
        else:
            raise Unsupported(first["op"] if op == "primitive" else op)

    def _require(self, state: State, holds: int, error: str | Bits) -> None:
        graph, variable = self._graph, (STANDARD, "parser_error")
        code = constant(self._program.errors[error], 32) if isinstance(error, str) else error
        (running,) = state.values[RUNNING]
        fails = graph.all(running, graph.not_(holds))
        state.values[variable] = graph.mux(fails, code, state.values[variable])
        state.values[RUNNING] = (graph.all(running, holds),)

    def _in_bytes(self, state: State, bits: Bits) -> Bits:
        self._require(state, self._graph.equal(bits[:3], ()), "ParserInvalidArgument")
        return trimmed(bits[3:])

    def _beyond(self, state: State, size: Bits, most: int) -> Bits:
        """The offset after `size` more bytes, which are at most `most` unless there is an error."""
        if (deepest := state.most_offset + most) > MAX_PARSED_BYTES:
            raise Unsupported(f"parsing {deepest:,} bytes deep; the limit is {MAX_PARSED_BYTES:,}")
        end = self._graph.add(state.values[_OFFSET], size, deepest.bit_length())
        return resized(end, LENGTH_BITS)

    def _require_bytes(self, state: State, size: Bits) -> None:
        end = self._graph.add(state.values[_OFFSET], size, max(LENGTH_BITS, len(size)) + 1)
        is_whole = self._graph.not_(self._graph.less(self._length, end))
        self._require(state, is_whole, "PacketTooShort")

    def _take(self, state: State, name: str, size: Bits, most: int) -> None:
        self._require_bytes(state, size)
        if name != SKIPPED and self._program.headers[name].most_varbit_bytes:
            fits = self._graph.less(size, constant(most + 1, LENGTH_BITS))
            self._require(state, fits, "HeaderTooShort")
        state.values[_OFFSET] = end = self._beyond(state, size, most)
        state.most_offset += most
        is_taken = self._graph.all(state.reached, *state.values[RUNNING])
        self.spans.append(Span(name, is_taken, end, state.spans))
        state.spans |= {name}

    def _extract(self, state: State, header: Header, varbit_bytes: Bits) -> None:
        graph, fixed, spare = self._graph, header.fixed_bytes, header.most_varbit_bytes
        values = {VALID: constant(1, 1)}
        rest = bytes_reversed(self._read(state, constant(fixed, LENGTH_BITS), fixed, fixed))
        for field in header.fields:
            rest, values[field.name] = rest[: -field.bits], rest[-field.bits :]
        size = graph.add(
            varbit_bytes, constant(fixed, LENGTH_BITS), len(varbit_bytes) + LENGTH_BITS
        )
        if spare:
            count = values[VARBIT_BYTES] = resized(varbit_bytes, spare.bit_length())
            unused = graph.subtract(constant(spare, len(count)), count, len(count))
            ending = self._read(state, size, fixed + spare, spare)
            values[VARBIT] = graph.shift_down(ending, unused, 8 * spare, unit=8)
        self._take(state, header.name, trimmed(size), fixed + spare)
        state.most_ahead = max(0, state.most_ahead - fixed)
        for name, value in values.items():
            state.assign(graph, (header.name, name), value)

    def _look_ahead(self, state: State, start: int, bits: int) -> Bits:
        count = (start + bits + 7) // 8
        data = bytes_reversed(self._read(state, constant(count, LENGTH_BITS), count, count))
        self._require_bytes(state, constant(count, LENGTH_BITS))
        state.most_ahead = max(state.most_ahead, count)
        return data[8 * count - start - bits :][:bits]

    def _read(self, state: State, size: Bits, most: int, count: int) -> Bits:
        """The last `count` of the next `size` bytes."""
        if not count:
            return ()
        graph, low, ahead = self._graph, self._beat_bits, state.most_ahead
        last = self._beyond(state, graph.subtract(size, (1,), LENGTH_BITS), most)
        furthest, place = last, last[:low]
        if ahead:  # a lookahead may have let the beat with that byte go by already
            earlier = state.values[_FURTHEST]
            furthest = graph.mux(graph.less(last, earlier), earlier, last)
            place = graph.subtract(last, (0,) * low + furthest[low:], LENGTH_BITS)
            width = (ahead + (1 << low)).bit_length()
            place = graph.add(place, constant(ahead, width), width)
        state.values[_FURTHEST] = furthest
        tap = Tap(count - 1 + ahead, state.taps)
        width = 8 * (tap.history_bytes + (1 << low))
        node = graph.node("tap", [(state.reached,), trimmed(furthest[low:])], width, tap)
        state.taps |= {node}
        return graph.shift_down(tuple(node.bits), place, 8 * count, unit=8)

    def _transitions(self, scope: Scope, declared: Json) -> Iterator[Edge]:
        graph, key = self._graph, Bits()
        for part in declared["transition_key"]:
            bits = scope.whole(part)
            key = resized(bits, len(bits) + -len(bits) % 8) + key
        earlier: list[tuple[int, int, int]] = []  # value, mask, and whether it matches
        for transition in [*declared["transitions"], {"value": "default", "next_state": None}]:
            value, mask = _pattern(transition, len(key))
            masked = graph.and_(key, constant(mask, len(key)))
            matches = graph.equal(masked, constant(value, len(key)))
            rivals = (bit for v, m, bit in earlier if not (v ^ value) & m & mask)
            is_chosen = graph.all(matches, graph.not_(graph.any(*rivals)))
            yield is_chosen, scope.state, transition["next_state"]
            if _is_default(transition):
                return
            earlier.append((value, mask, matches))


def _is_default(transition: Json) -> bool:
    return "default" in (transition.get("type"), transition["value"])


def _pattern(transition: Json, width: int) -> tuple[int, int]:
    if _is_default(transition):
        return 0, 0
    mask = int(transition["mask"], 16) if transition["mask"] else (1 << width) - 1
    return int(transition["value"], 16) & mask, mask
