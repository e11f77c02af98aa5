"""Entries as P4Runtime messages. Tables, keys and actions are found by their P4Info names."""

from __future__ import annotations

from pathlib import Path

from finsy.proto import p4i, p4r

from p4chain.compiler.entries import Entry
from p4chain.compiler.ternary import Pattern
from p4chain.errors import Failure, InputError, Location
from p4chain.layout import KEY_RECORD
from p4chain.p4info import own_fields, read_p4info

_HALF = 64


def _canonical(value: int, bits: int, name: str) -> bytes:
    if value >> bits:
        raise Failure(f"{value} does not fit the {bits} bits of {name}")
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


class Encoder:
    def __init__(self, p4info_file: Path) -> None:
        self.info = info = read_p4info(p4info_file)
        self._where = Location(str(p4info_file))
        self._own_fields = {field.slot: field for field in own_fields(p4info_file).values()}
        self.tables = {table.preamble.alias: table for table in info.tables}
        self.counters = {counter.preamble.alias: counter.preamble.id for counter in info.counters}
        self._actions = {action.preamble.alias: action for action in info.actions}
        self._matches: dict[tuple[str, Pattern], list[p4r.FieldMatch]] = {}

    def insertion(self, entry: Entry) -> p4r.Update:
        try:
            return self._insertion(entry)
        except KeyError as name:
            cause = f"the pipeline and the controller disagree on {name} in {entry.table}"
            fix = "keep the names of the tables, keys, actions and parameters"
            raise InputError(cause, fix, self._where) from None

    def _insertion(self, entry: Entry) -> p4r.Update:
        update = p4r.Update(type=p4r.Update.INSERT)
        message = update.entity.table_entry
        message.table_id, message.priority = self.tables[entry.table].preamble.id, entry.priority
        for pattern in entry.match:
            if (entry.table, pattern) not in self._matches:
                self._matches[entry.table, pattern] = self._field_matches(entry.table, *pattern)
            message.match.extend(self._matches[entry.table, pattern])
        action = self._actions[entry.action]
        message.action.action.action_id = action.preamble.id
        for parameter in action.params:
            value = _canonical(entry.parameters[parameter.name], parameter.bitwidth, parameter.name)
            message.action.action.params.add(param_id=parameter.id, value=value)
        return update

    def _field_matches(self, table: str, name: str, value: int, mask: int) -> list[p4r.FieldMatch]:
        if f"{name}_high" in KEY_RECORD:
            (high, low), (high_mask, low_mask) = divmod(value, 1 << _HALF), divmod(mask, 1 << _HALF)
            halves = ((f"{name}_high", high, high_mask), (f"{name}_low", low, low_mask))
            return [
                match for half in halves if half[2] for match in self._field_matches(table, *half)
            ]
        if own := self._own_fields.get(name):
            name, value, mask = own.name, value >> own.shift, mask >> own.shift
        field = {field.name: field for field in self.tables[table].match_fields}[name]
        match = p4r.FieldMatch(field_id=field.id)
        if field.match_type == p4i.MatchField.EXACT:
            match.exact.value = _canonical(value, field.bitwidth, name)
        else:
            match.ternary.value = _canonical(value, field.bitwidth, name)
            match.ternary.mask = _canonical(mask, field.bitwidth, name)
        return [match]
