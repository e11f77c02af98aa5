"""Ingress and egress: conditions, tables, actions and checksums."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from p4chain_fpga.backend.expressions import STANDARD, Scope, Unsupported
from p4chain_fpga.backend.flow import RUNNING, VALID, Edge, Place, State, merged, walk
from p4chain_fpga.backend.graph import Bits, Graph, constant, resized, trimmed, value_of
from p4chain_fpga.backend.program import Json, Program
from p4chain_fpga.backend.register_arrays import RegisterArrays
from p4chain_fpga.backend.stores import COUNT_BITS, Cells, bits_for
from p4chain_fpga.backend.tables import Tables

PORT_BITS = 9
DROP_PORT = 511
# BMv2's names for what P4 calls otherwise.
_P4_NAMES = {
    "modify_field_with_hash_based_offset": "hash",
    "modify_field_rng_uniform": "random",
    "clone_ingress_pkt_to_egress": "clone",
    "clone_egress_pkt_to_egress": "clone",
    "assign_VL": "assigning a varbit",
}


class Controls:
    def __init__(self, program: Program, graph: Graph, tables: Tables, length: Bits) -> None:
        self._program = program
        self._graph = graph
        self._tables = tables
        self._length = length
        self.registers = RegisterArrays(program, graph, tables)

    @contextlib.contextmanager
    def _within(self, *parts: object) -> Iterator[None]:
        try:
            yield
        except Unsupported as what:
            raise self._program.refusal(str(what), *parts) from None

    def run(self, pipeline: Json, state: State) -> State:
        places = {p["name"]: p for p in (*pipeline["tables"], *pipeline["conditionals"])}

        def successors(name: str) -> list[Place]:
            if "expression" in (place := places[name]):
                return [place["true_next"], place["false_next"]]
            return list(place["next_tables"].values())

        def step(name: str, state: State) -> list[Edge]:
            scope, place = Scope(self._program, self._graph, state), places[name]
            with self._within(place, pipeline):
                if "expression" not in place:
                    return self._apply(scope, place)
                return self._fork(state, scope.test(place["expression"]), *successors(name))

        state = walk(self._graph, pipeline["init_table"], state, successors, step)
        state.values[RUNNING] = (1,)
        return state

    def _fork(self, state: State, holds: int, then: Place, otherwise: Place) -> list[Edge]:
        return [(holds, state, then), (self._graph.not_(holds), state, otherwise)]

    def _apply(self, scope: Scope, declared: Json) -> list[Edge]:
        graph, following, edges = self._graph, declared["next_tables"], list[Edge]()
        table, hit, data = self._tables.look_up(scope, declared)
        for number, action in enumerate(table.actions):
            is_chosen = graph.equal(data[: table.number_bits], constant(number, table.number_bits))
            rest, parameters, state = data[table.number_bits :], [], scope.state.copy()
            for bits in action.parameter_bits:
                parameters.append(rest[:bits])
                rest = rest[bits:]
            state.reached = graph.all(state.reached, is_chosen)
            body = self._program.actions[declared["action_ids"][number]]
            state = self._act(body, parameters, state, declared)
            edges.append((is_chosen, state, following.get(action.name)))
        if "__HIT__" not in following:
            return edges
        state = merged(graph, [edge[:2] for edge in edges], scope.state.reached)
        return self._fork(state, hit, following["__HIT__"], following["__MISS__"])

    def _act(self, action: Json, parameters: Sequence[Bits], state: State, table: Json) -> State:
        """An `if` within an action comes as jumps between its primitives."""
        primitives = action["primitives"]

        def place_of(position: int) -> Place:
            return str(position) if position < len(primitives) else None

        def successors(place: str) -> list[Place]:
            op, given = primitives[int(place)]["op"], primitives[int(place)]["parameters"]
            ways = [] if op == "_jump" else [int(place) + 1]
            ways += [int(given[-1]["value"], 16)] if op.startswith("_jump") else []
            return list(map(place_of, ways))

        def step(place: str, state: State) -> list[Edge]:
            primitive, ways = primitives[int(place)], successors(place)
            scope = Scope(self._program, self._graph, state, parameters)
            with self._within(primitive, table):
                if primitive["op"] == "_jump_if_zero":
                    return self._fork(state, scope.test(primitive["parameters"][0]), *ways)
                self._perform(scope, primitive["op"], primitive["parameters"])
            return [(1, state, ways[0])]

        return walk(self._graph, place_of(0), state, successors, step)

    def _perform(self, scope: Scope, op: str, given: list[Json]) -> None:
        graph, state = self._graph, scope.state
        match op:
            case "assign":
                scope.assign(*given)
            case "add_header":
                header = self._program.headers[given[0]["value"]]
                (was_valid,) = state.values[header.name, VALID]
                for variable in ((header.name, field.name) for field in header.fields):
                    old = scope.read(variable)
                    state.assign(graph, variable, graph.mux(was_valid, old, constant(0, len(old))))
                state.assign(graph, (header.name, VALID), (1,))
            case "remove_header":
                state.assign(graph, (given[0]["value"], VALID), (0,))
            case "assign_header":
                for (name, field), value in list(state.values.items()):
                    if name == given[1]["value"]:
                        state.assign(graph, (given[0]["value"], field), value)
            case "mark_to_drop" | "drop":
                state.assign(graph, (STANDARD, "egress_spec"), constant(DROP_PORT, PORT_BITS))
            case "count":
                self._count(state, given[0]["value"], trimmed(scope.whole(given[1])))
            case "register_read":
                value = self.registers.read(
                    state, given[1]["value"], trimmed(scope.whole(given[2]))
                )
                variable, width = scope.variable(given[0]["value"])
                state.assign(graph, variable, resized(value, width))
            case "register_write":
                name, index = given[0]["value"], trimmed(scope.whole(given[1]))
                value = scope.evaluate(given[2], self.registers.width(name))
                self.registers.write(state, name, index, value)
            case "exit":
                state.values[RUNNING] = (0,)
            case _ if op != "_jump":
                raise Unsupported(_P4_NAMES.get(op, op))

    def _count(self, state: State, name: str, index: Bits) -> None:
        graph = self._graph
        (declared,) = (c for c in self._program.json["counter_arrays"] if c["name"] == name)
        size = self._tables.sizes.cells(name) or declared["size"]
        counts = graph.all(
            state.reached, *state.values[RUNNING], graph.less(index, constant(size, 33))
        )
        first, depth = value_of(index), min(size, 1 << len(index))
        if first is not None:
            index, depth = (), 1
        cells = self._tables.add_store(Cells, name, depth, 2 * COUNT_BITS, name, first or 0)
        graph.node("count", [(counts,), resized(index, bits_for(depth)), self._length], 0, (cells,))

    def checksums(self, state: State, purpose: str) -> None:
        """`purpose` is "verify" or "update"."""
        graph, scope = self._graph, Scope(self._program, self._graph, state)
        calculations = {c["name"]: c for c in self._program.json["calculations"]}
        for checksum in (c for c in self._program.json["checksums"] if c[purpose]):
            calculation, target = calculations[checksum["calculation"]], checksum["target"]
            with self._within(checksum, calculation):
                applies = scope.test(checksum["if_cond"]) if checksum["if_cond"] else 1
                stored, right = scope.read(target), self._internet_checksum(scope, calculation)
            variable, value = scope.variable(target)[0], resized(right, len(stored))
            if purpose == "verify":
                applies = graph.all(applies, graph.not_(graph.equal(stored, right)))
                variable, value = (STANDARD, "checksum_error"), (1,)
            state.values[variable] = graph.mux(applies, value, scope.read(variable))

    def _internet_checksum(self, scope: Scope, calculation: Json) -> Bits:
        graph, data = self._graph, Bits()
        if calculation["algo"] != "csum16":
            raise Unsupported(f"the checksum algorithm {calculation['algo']}")
        for part in calculation["input"]:
            if part["type"] not in ("field", "hexstr"):
                raise Unsupported(f"a checksum over a {part['type']}")
            bits = scope.whole(part)
            data = resized(bits, part.get("bitwidth", len(bits))) + data
        data = (0,) * (-len(data) % 16) + data
        sums = [data[start : start + 16] for start in range(0, len(data), 16)]
        while len(sums) > 1:
            sums = [*sums[2:], graph.add(sums[0], sums[1], 32)]
        total = graph.add(sums[0][:16], sums[0][16:], 17)
        return graph.invert(graph.add(total[:16], total[16:], 16))
