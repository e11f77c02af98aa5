"""Entries as P4Runtime messages. Tables, keys and actions are found by their P4Info names."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from finsy.proto import p4i, p4r

from p4chain.base import wire
from p4chain.base.errors import Failure, InputError, Location
from p4chain.base.layout import KEY_RECORD
from p4chain.compiler.entries import Entry
from p4chain.match.ternary import Match, Pattern
from p4chain.pipeline.p4info import own_fields, read_p4info

_HALF = 64
_REMEMBERED = 1 << 12
_ALL_BUT_THE_MATCH = attrgetter("table", "action", "parameters", "priority")
_UPDATE_TYPE, _UPDATE_ENTITY = p4r.Update.TYPE_FIELD_NUMBER, p4r.Update.ENTITY_FIELD_NUMBER
_TABLE_ENTRY, _MATCH = p4r.Entity.TABLE_ENTRY_FIELD_NUMBER, p4r.TableEntry.MATCH_FIELD_NUMBER


class EncodedEntry(NamedTuple):
    """An entry in a form that is quick to compare. Each of the bytes is a part of a TableEntry."""

    table: str
    match: bytes
    priority: int
    action: bytes


def _shorten(part: Any) -> None:
    for name in ("value", "mask"):
        if hasattr(part, name):
            setattr(part, name, getattr(part, name).lstrip(b"\0") or b"\0")


def _canonical(value: int, bits: int, name: str) -> bytes:
    if value >> bits:
        raise Failure(f"{value} does not fit the {bits} bits of {name}")
    return wire.shortest_bytes(value)


class Encoder:
    def __init__(self, p4info_file: Path) -> None:
        self.info = info = read_p4info(p4info_file)
        self._where = Location(str(p4info_file))
        self._own_fields = {field.slot: field for field in own_fields(p4info_file).values()}
        self.tables = {table.preamble.alias: table for table in info.tables}
        self.counters = {counter.preamble.alias: counter.preamble.id for counter in info.counters}
        self._actions = {action.preamble.alias: action for action in info.actions}
        self._action_names = {action.preamble.id: name for name, action in self._actions.items()}
        self._signatures = {
            name: (action.preamble.id, sorted((p.id, p.name, p.bitwidth) for p in action.params))
            for name, action in self._actions.items()
        }
        self._names = {table.preamble.id: name for name, table in self.tables.items()}
        self._keys = {
            name: {field.name: field for field in table.match_fields}
            for name, table in self.tables.items()
        }
        # The entries of a large table have most of their parts in common.
        self._pattern = lru_cache(_REMEMBERED)(self._encode_pattern)
        self._rest_of_entry = lru_cache(_REMEMBERED)(self._encode_rest_of_entry)
        self._generation_fields = {
            name: field.id
            for name, table in self.tables.items()
            for field in table.match_fields
            if field.name == "generation"
        }

    def has_generations(self, table: str) -> bool:
        return table in self._generation_fields

    def insertion(self, entry: Entry) -> p4r.Update:
        return self.update(p4r.Update.INSERT, self.encode(entry))

    def encode(self, entry: Entry) -> EncodedEntry:
        return self.encode_each(entry, [entry.match])[0]

    def encode_all(self, entries: Iterable[Entry]) -> list[EncodedEntry]:
        encoded = []
        for _, run in itertools.groupby(entries, _ALL_BUT_THE_MATCH):
            alike = list(run)
            encoded += self.encode_each(alike[0], [entry.match for entry in alike])
        return encoded

    def encode_each(self, entry: Entry, matches: Iterable[Match]) -> list[EncodedEntry]:
        """The entry with each of these in place of its own match."""
        try:
            action = self._action(entry)
            return [
                EncodedEntry(entry.table, self._match(entry.table, m), entry.priority, action)
                for m in matches
            ]
        except KeyError as name:
            cause = f"the pipeline and the controller disagree on {name} in {entry.table}"
            fix = "keep the names of the tables, keys, actions and parameters"
            raise InputError(cause, fix, self._where) from None

    def update(self, kind: Any, entry: EncodedEntry, generation: int | None = None) -> p4r.Update:
        return p4r.Update.FromString(self.serialized_update(kind, entry, generation))

    def serialized_update(
        self, kind: int, entry: EncodedEntry, generation: int | None = None
    ) -> bytes:
        rest = self._rest_of_entry(entry.table, entry.priority, generation)
        return wire.number(_UPDATE_TYPE, kind) + wire.nested(
            _UPDATE_ENTITY, wire.nested(_TABLE_ENTRY, entry.match + entry.action + rest)
        )

    def _encode_rest_of_entry(self, table: str, priority: int, generation: int | None) -> bytes:
        message = p4r.TableEntry(table_id=self.tables[table].preamble.id, priority=priority)
        if generation is not None:
            match = message.match.add(field_id=self._generation_fields[table])
            match.ternary.value, match.ternary.mask = bytes([generation]), b"\xff"
        return message.SerializeToString()

    def from_message(self, message: p4r.TableEntry) -> tuple[EncodedEntry, int | None]:
        """What a switch has read back, and the one generation that it matches, if not all."""
        table, generation, fields = self._names[message.table_id], None, []
        for match in sorted(message.match, key=lambda match: match.field_id):
            part = getattr(match, match.WhichOneof("field_match_type") or "exact")
            _shorten(part)
            if match.field_id == self._generation_fields.get(table) and part.mask == b"\xff":
                generation = int.from_bytes(part.value)
            else:
                fields.append(match)
        message.action.action.params.sort(key=lambda parameter: parameter.param_id)
        for parameter in message.action.action.params:
            _shorten(parameter)
        parts = p4r.TableEntry(match=fields), p4r.TableEntry(action=message.action)
        match_bytes, action = (part.SerializeToString() for part in parts)
        return EncodedEntry(table, match_bytes, message.priority, action), generation

    def tests_beyond(self, entry: EncodedEntry, masks: Mapping[str, int]) -> bool:
        """Whether it tests a bit of a ternary key that is not in that key's mask."""
        names = {field.id: field.name for field in self.tables[entry.table].match_fields}
        matches = p4r.TableEntry.FromString(entry.match).match
        return any(int.from_bytes(m.ternary.mask) & ~masks[names[m.field_id]] for m in matches)

    def action_name(self, entry: EncodedEntry) -> str:
        return self._action_names[p4r.TableEntry.FromString(entry.action).action.action.action_id]

    def exact_key(self, entry: EncodedEntry) -> dict[str, int]:
        names = {field.id: field.name for field in self.tables[entry.table].match_fields}
        matches = p4r.TableEntry.FromString(entry.match).match
        return {names[match.field_id]: int.from_bytes(match.exact.value) for match in matches}

    def parameters(self, entry: EncodedEntry) -> dict[str, int]:
        given = p4r.TableEntry.FromString(entry.action).action.action
        _, signature = self._signatures[self._action_names[given.action_id]]
        pairs = zip(signature, given.params, strict=True)
        return {name: int.from_bytes(own.value) for (_, name, _), own in pairs}

    def text_of(self, entry: EncodedEntry) -> str:
        message = p4r.TableEntry.FromString(entry.match + entry.action)
        keys = {field.id: field for field in self.tables[entry.table].match_fields}
        words = [f"priority {entry.priority}"] * bool(entry.priority)
        for match in message.match:
            value, mask = match.exact.value or match.ternary.value, match.ternary.mask
            is_whole = not mask or int.from_bytes(mask) == (1 << keys[match.field_id].bitwidth) - 1
            words.append(
                f"{keys[match.field_id].name}=0x{value.hex()}" + f"/0x{mask.hex()}" * (not is_whole)
            )
        given = message.action.action
        action = self._actions[name := self._action_names[given.action_id]]
        pairs = zip(sorted(action.params, key=lambda p: p.id), given.params, strict=True)
        arguments = ", ".join(f"{p.name}={int.from_bytes(q.value)}" for p, q in pairs)
        return f"{' '.join(words)} -> {name}({arguments})"

    def _action(self, entry: Entry) -> bytes:
        message = p4r.TableEntry()
        action = message.action.action
        action.action_id, parameters = self._signatures[entry.action]
        for number, name, bits in parameters:
            action.params.add(param_id=number, value=_canonical(entry.parameters[name], bits, name))
        return message.SerializeToString()

    def _match(self, table: str, match: Match) -> bytes:
        parts: list[tuple[int, bytes]] = []
        for pattern in match:
            parts += self._pattern(table, pattern)
        parts.sort()
        return b"".join([part for _, part in parts])

    def _encode_pattern(self, table: str, pattern: Pattern) -> list[tuple[int, bytes]]:
        return [
            (field.field_id, wire.nested(_MATCH, field.SerializeToString()))
            for field in self._field_matches(table, *pattern)
        ]

    def _field_matches(self, table: str, name: str, value: int, mask: int) -> list[p4r.FieldMatch]:
        if f"{name}_high" in KEY_RECORD:
            (high, low), (high_mask, low_mask) = divmod(value, 1 << _HALF), divmod(mask, 1 << _HALF)
            halves = ((f"{name}_high", high, high_mask), (f"{name}_low", low, low_mask))
            return [
                match for half in halves if half[2] for match in self._field_matches(table, *half)
            ]
        if own := self._own_fields.get(name):
            name, value, mask = own.name, value >> own.shift, mask >> own.shift
        field = self._keys[table][name]
        match = p4r.FieldMatch(field_id=field.id)
        if field.match_type == p4i.MatchField.EXACT:
            match.exact.value = _canonical(value, field.bitwidth, name)
        else:
            match.ternary.value = _canonical(value, field.bitwidth, name)
            match.ternary.mask = _canonical(mask, field.bitwidth, name)
        return [match]
