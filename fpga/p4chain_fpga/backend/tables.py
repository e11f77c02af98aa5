"""Gives each table its stores, and builds its lookup."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from p4chain.base.errors import InputError
from p4chain.config.hardware import HardwareSizes
from p4chain_fpga.backend import stores
from p4chain_fpga.backend.expressions import Scope, Unsupported
from p4chain_fpga.backend.graph import Bits, Graph, constant
from p4chain_fpga.backend.program import Json, Program, plain_name
from p4chain_fpga.backend.stores import PRIORITY_BITS, Action, Bank, Default, Key, Store, Table, Way
from p4chain_fpga.registers import MAX_STORES, STAGED_BITS

S = TypeVar("S", bound=Store)
_KINDS = ("exact", "lpm", "ternary", "optional")
# Several times what the largest FPGAs hold.
MAX_TERNARY_BITS = 1 << 23
MAX_BANK_DEPTH = 8192
MAX_RAM_DEPTH = 1 << 18


class Tables:
    def __init__(self, program: Program, graph: Graph, sizes: HardwareSizes) -> None:
        self._program = program
        self._graph = graph
        self.sizes = sizes
        self.stores: list[Store] = []
        self.tables: dict[str, Table] = {}

    def add_store(self, kind: Callable[..., S], name: str, *details: Any) -> S:
        store = kind(len(self.stores), plain_name(name), *details)
        if store.number == MAX_STORES:
            raise Unsupported(f"more than {MAX_STORES} memories for tables, counters and registers")
        if store.data_bits > STAGED_BITS and not isinstance(store, stores.RegisterRam):
            raise Unsupported(f"more than {STAGED_BITS} bits of action data in {name}")
        most = MAX_RAM_DEPTH
        if isinstance(store, Bank):
            most = min(MAX_BANK_DEPTH, MAX_TERNARY_BITS // len(store.places))
        if store.depth > most:
            cause = f"{name} would take {store.depth:,} rows of memory; the limit is {most:,}"
            raise InputError(cause, "give it fewer in the sizes file", self.sizes.where)
        self.stores.append(store)
        return store

    def look_up(self, scope: Scope, declared: Json) -> tuple[Table, int, Bits]:
        """Whether it hits, and the action's data."""
        graph, fields = self._graph, [self._field(scope, key) for key in declared["key"]]
        table = self._describe(declared, fields)
        key = tuple(bit for field in fields for bit in field)
        data = constant(table.action_data(*table.first_default), table.action_bits)
        if not declared["default_entry"].get("action_entry_const"):
            table.default = self.add_store(Default, f"{table.name} default", 1, table.action_bits)
            data = tuple(graph.node("default", (), len(data), (table.default,)).bits)
        if declared.get("entries"):
            hit, found = self._constant_entries(table, declared, fields)
        elif not key:
            hit, found = 0, data
        else:
            table.size = self.sizes.entries(table.name) or declared["max_size"]
            is_exact = all(key.kind == "exact" for key in table.keys)
            hit, found = self._exact(table, key) if is_exact else self._ternary(table, key)
        if table.default or key:
            self.tables[table.name] = table
        return table, hit, graph.mux(hit, found, data)

    def _field(self, scope: Scope, key: Json) -> Bits:
        if key["match_type"] not in _KINDS:
            raise Unsupported(f"the {key['match_type']} match on {key.get('name')}")
        bits = scope.read(key["target"])
        return self._graph.and_(bits, constant(int(key["mask"] or "-1", 16), len(bits)))

    def _describe(self, declared: Json, fields: Sequence[Bits]) -> Table:
        name = declared["name"]
        if declared["type"] != "simple" or declared["support_timeout"]:
            feature = "idle timeout" if declared["support_timeout"] else "action profile"
            raise Unsupported(f"the {feature} of the table {name}")
        if sum(map(len, fields)) > STAGED_BITS:
            raise Unsupported(f"more than {STAGED_BITS} bits of key in the table {name}")
        keys = [
            Key(key.get("name", ".".join(key["target"])), key["match_type"], len(bits))
            for key, bits in zip(declared["key"], fields, strict=True)
        ]
        actions = [
            Action(action["name"], tuple(given["bitwidth"] for given in action["runtime_data"]))
            for action in map(self._program.actions.__getitem__, declared["action_ids"])
        ]
        return Table(name, keys, actions, _action_of(declared, declared["default_entry"]))

    def _read(self, chosen: Sequence[Store], keys: Sequence[Bits], extra: int = 0) -> list[Bits]:
        """Each result starts with whether it is an entry. All are read in the same cycle, so that
        a packet finds an entry that is moving from one to another."""
        width = 1 + chosen[0].data_bits + extra
        bits = tuple(self._graph.node("lookup", keys, width * len(chosen), tuple(chosen)).bits)
        return [bits[start : start + width] for start in range(0, len(bits), width)]

    def _exact(self, table: Table, key: Bits) -> tuple[int, Bits]:
        graph = self._graph
        # Cuckoo hashing with four ways fills to over 90%, and these are at most half full.
        address_bits = stores.bits_for(-(-2 * table.size // stores.WAYS))
        is_direct = len(key) <= max(stores.DIRECT_KEY_BITS, address_bits + 2)
        count, address_bits = (1, len(key)) if is_direct else (stores.WAYS, address_bits)
        kept = 0 if is_direct else len(key)
        table.ways = [
            self.add_store(
                Way,
                f"{table.name} way {number}",
                *(1 << address_bits, table.action_bits, kept),
                stores.parities(number, len(key), address_bits),
            )
            for number in range(count)
        ]

        def parity(mask: int) -> int:
            return graph.reduce(graph.xor, (b for n, b in enumerate(key) if mask >> n & 1), 0)

        addresses = [tuple(map(parity, way.parities)) for way in table.ways]
        found = []
        for row in self._read(table.ways, addresses, kept):
            data, stored_key = row[1 : 1 + table.action_bits], row[1 + table.action_bits :]
            found.append((graph.all(row[0], graph.equal(stored_key, key[:kept])), data))
        return graph.any(*(hit for hit, _ in found)), graph.choose(found)

    def _ternary(self, table: Table, key: Bits) -> tuple[int, Bits]:
        graph, shapes = self._graph, [("", table.size, tuple(range(len(key))))]
        if narrow := self.sizes.narrow(table.name):
            masks = narrow.masks({key.name: key.bits for key in table.keys})
            mask = stores.packed(list(masks.values()), [key.bits for key in table.keys])
            places = tuple(place for place in range(len(key)) if mask >> place & 1)
            wide = table.size - narrow.entries
            shapes = [("narrow", narrow.entries, places), ("wide", wide, shapes[0][2])]
        data_bits = table.action_bits + PRIORITY_BITS * (len(shapes) > 1)
        table.banks = [
            self.add_store(Bank, f"{table.name} {name}", depth, data_bits, places)
            for name, depth, places in shapes
        ]
        keys = [tuple(key[place] for place in bank.places) for bank in table.banks]
        (hit, *best), *others = self._read(table.banks, keys)
        data, rank = tuple(best[: table.action_bits]), tuple(best[table.action_bits :])
        for row in others:
            outranks = graph.less(rank, row[1 + len(data) :])
            wins = graph.all(row[0], graph.any(graph.not_(hit), outranks))
            hit, data = graph.any(hit, row[0]), graph.mux(wins, row[1 : 1 + len(data)], data)
        return hit, data

    def _constant_entries(
        self, table: Table, declared: Json, fields: Sequence[Bits]
    ) -> tuple[int, Bits]:
        graph, entries = self._graph, declared["entries"]
        if all(key.kind in ("exact", "lpm") for key in table.keys):
            ranks = [-sum(key.get("prefix_length", 0) for key in e["match_key"]) for e in entries]
        else:
            ranks = [entry["priority"] for entry in entries]
        choices: list[tuple[int, Bits]] = []
        for _, position in sorted(zip(ranks, range(len(entries)), strict=True)):
            tests = []
            for given, bits in zip(entries[position]["match_key"], fields, strict=True):
                free = len(bits) - given.get("prefix_length", len(bits))
                mask = int(given.get("mask", "-1"), 16) >> free << free
                wanted = constant(int(given["key"], 16) & mask, len(bits))
                tests.append(graph.equal(graph.and_(bits, constant(mask, len(bits))), wanted))
            data = table.action_data(*_action_of(declared, entries[position]["action_entry"]))
            choices.append((graph.all(*tests), constant(data, table.action_bits)))
        while len(choices) > 1:
            pairs = zip(choices[::2], choices[1::2], strict=False)
            joined = [(graph.any(a, b), graph.mux(a, one, other)) for (a, one), (b, other) in pairs]
            choices = joined + choices[2 * len(joined) :]
        return choices[0]


def _action_of(declared: Json, entry: Json) -> tuple[int, list[int]]:
    arguments = [int(argument, 16) for argument in entry["action_data"]]
    return declared["action_ids"].index(entry["action_id"]), arguments
