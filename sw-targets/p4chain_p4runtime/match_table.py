"""One table's entries: P4Runtime's rules for writing them, and their image for a back end."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from finsy.proto import p4i, p4r
from grpc import StatusCode

from p4chain_p4runtime.entry_parts import EntryParts, parts_of
from p4chain_p4runtime.layout import TableLayout
from p4chain_p4runtime.refusal import Refusal, invalid

_KINDS = {
    p4i.MatchField.EXACT: "exact",
    p4i.MatchField.LPM: "lpm",
    p4i.MatchField.TERNARY: "ternary",
    p4i.MatchField.OPTIONAL: "optional",
}
_REMEMBERED = 1 << 12
# Looking these up in their messages is slow, and every update needs them.
_INSERT, _DELETE, _DEFAULT_ONLY = p4r.Update.INSERT, p4r.Update.DELETE, p4i.ActionRef.DEFAULT_ONLY


class BoundAction(NamedTuple):
    info: p4i.Action
    name: str  # in the device config
    number: int
    scope: int


class _Stored(NamedTuple):
    rank: int  # the higher wins
    pattern: bytes
    action: bytes
    message: bytes

    @property
    def record(self) -> bytes:
        return self.pattern + self.action


class _FieldMatch(NamedTuple):
    flag: int  # a bit for each field
    pattern: int  # its part of the entry's key and mask
    prefix_length: int
    name: str


def _number(value: bytes, bits: int, what: str) -> int:
    number = int.from_bytes(value)
    if not value or number >> bits:
        raise Refusal(StatusCode.OUT_OF_RANGE, f"{what} is empty or wider than {bits} bits")
    return number


class MatchTable:
    def __init__(
        self, info: p4i.Table, layout: TableLayout, actions: dict[int, BoundAction], default: bytes
    ) -> None:
        self.info = info
        self.layout = layout
        self.size = info.size
        self._actions = actions
        self._signatures = {
            number: (a.info.preamble.name, {p.id: (p.bitwidth, p.name) for p in a.info.params})
            for number, a in actions.items()
        }
        self._fields = {}
        for position, field in enumerate(info.match_fields):
            if field.match_type not in _KINDS:
                raise invalid(
                    f"{info.preamble.name}: this switch cannot match {field.name} that way"
                )
            self._fields[field.id] = position, _KINDS[field.match_type], field.bitwidth, field.name
        self._exact_flags = sum(1 << f[0] for f in self._fields.values() if f[1] == "exact")
        # The entries of a large table have most of their parts in common.
        self._decoded_match = lru_cache(_REMEMBERED)(self._decode_match)
        self._decoded_action = lru_cache(_REMEMBERED)(self._decode_action)
        self._has_priorities = any(f[1] in ("ternary", "optional") for f in self._fields.values())
        self._program_default = _Stored(0, bytes(2 * layout.key.size), default, b"")
        # The default action has the key None.
        self.entries: dict[tuple[bytes, int] | None, _Stored] = {None: self._program_default}
        self._constant: set[tuple[bytes, int] | None] = set()

    def image(self) -> bytes:
        ordinary = [stored for key, stored in self.entries.items() if key is not None]
        ordinary.sort(key=attrgetter("rank"), reverse=True)
        records = map(attrgetter("pattern", "action"), [*ordinary, self.entries[None]])
        return b"".join(itertools.chain.from_iterable(records))

    def write(self, kind: int, entry: p4r.TableEntry) -> None:
        if (
            entry.HasField("meter_config")
            or entry.HasField("counter_data")
            or entry.idle_timeout_ns
        ):
            raise invalid("the table has no direct counter, meter or idle timeout")
        if entry.is_default_action:
            self._write_default(kind, entry)
            return
        if self.info.is_const_table:
            raise Refusal(StatusCode.PERMISSION_DENIED, "the table is constant")
        if entry.is_const:
            raise invalid("only the P4 program can make an entry constant")
        self._write_entry(kind, entry)

    def preload(self, entry: p4r.TableEntry) -> None:
        """One that the P4 program lists."""
        self._write_entry(_INSERT, entry)
        if entry.is_const:
            self._constant.add(next(reversed(self.entries)))

    def _write_entry(self, kind: int, entry: p4r.TableEntry) -> None:
        parts = parts_of(message := entry.SerializeToString())
        pattern, rank = self._pattern(parts)
        key = pattern, parts.priority
        action = b"" if kind == _DELETE else self._decoded_action(parts.action, _DEFAULT_ONLY)
        if kind == _INSERT:
            if key in self.entries:
                raise Refusal(StatusCode.ALREADY_EXISTS, "the entry exists")
            self.check_room(pattern + action)
        elif key not in self.entries:
            raise Refusal(StatusCode.NOT_FOUND, "there is no such entry")
        elif key in self._constant:
            raise Refusal(StatusCode.PERMISSION_DENIED, "the entry is constant")
        if kind == _DELETE:
            del self.entries[key]
        else:
            self.entries[key] = _Stored(rank, pattern, action, message)

    def check_room(self, record: bytes) -> None:
        if len(self.entries) > self.size:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, f"the table holds {self.size} entries")

    def _write_default(self, kind: int, entry: p4r.TableEntry) -> None:
        if kind != p4r.Update.MODIFY or entry.match or entry.priority:
            raise invalid("a default action is only modified, with no match and no priority")
        if self.info.const_default_action_id:
            raise Refusal(StatusCode.PERMISSION_DENIED, "the default action is constant")
        stored = self._program_default
        if entry.HasField("action"):
            action = self._decode_action(entry.action.SerializeToString(), p4i.ActionRef.TABLE_ONLY)
            stored = stored._replace(action=action, message=entry.SerializeToString())
        self.entries[None] = stored

    def read(self, wanted: p4r.TableEntry) -> Iterator[p4r.TableEntry]:
        if wanted.is_default_action:
            yield self._default_entry()
            return
        keys = [key for key in self.entries if key and wanted.priority in (0, key[1])]
        if wanted.match:
            key = self._pattern(parts_of(wanted.SerializeToString()))[0], wanted.priority
            keys = [key] if key in self.entries else []
        for key in keys:
            yield _canonical(p4r.TableEntry.FromString(self.entries[key].message))

    def _default_entry(self) -> p4r.TableEntry:
        stored = self.entries[None]
        if stored.message:
            return _canonical(p4r.TableEntry.FromString(stored.message))
        entry = p4r.TableEntry(table_id=self.info.preamble.id, is_default_action=True)
        data = stored.action
        number = int.from_bytes(data[:4], "little")
        bound = next(action for action in self._actions.values() if action.number == number)
        entry.action.action.action_id = bound.info.preamble.id
        for info, place in zip(bound.info.params, self.layout.data[bound.name].places, strict=True):
            value = data[4 + place.offset :][: place.size][::-1]
            entry.action.action.params.add(param_id=info.id, value=value)
        return _canonical(entry)

    def _pattern(self, entry: EntryParts) -> tuple[bytes, int]:
        rank = priority = entry.priority
        if (priority <= 0) if self._has_priorities else priority:
            raise invalid(f"the priority must be {'above 0' if self._has_priorities else '0'}")
        matched = pattern = 0
        for flag, part, prefix_length, name in map(self._decoded_match, entry.match[:]):
            if matched & flag:
                raise invalid(f"{name} is matched twice")
            matched |= flag
            pattern |= part
            if prefix_length and not priority:
                rank = prefix_length
        if self._exact_flags & ~matched:
            raise invalid("an exact field is missing")
        return pattern.to_bytes(2 * self.layout.key.size, "little"), rank

    def _decode_match(self, text: bytes) -> _FieldMatch:
        match = p4r.FieldMatch.FromString(text)
        if match.field_id not in self._fields:
            raise invalid(f"the table has no field {match.field_id}")
        position, kind, bits, name = self._fields[match.field_id]
        if match.WhichOneof("field_match_type") != kind:
            raise invalid(f"{name} takes one {kind} match")
        value, mask, length = _number(getattr(match, kind).value, bits, name), (1 << bits) - 1, 0
        if kind == "ternary":
            mask = _number(match.ternary.mask, bits, f"the mask of {name}")
        elif kind == "lpm":
            length = match.lpm.prefix_len
            mask = mask ^ mask >> length if 0 <= length <= bits else 0
        if not mask:
            raise invalid(f"{name} needs a mask or a prefix length; leave it out to match all")
        if value & ~mask:
            raise invalid(f"{name} has bits set outside its mask")
        key = self.layout.key
        part = key.placed(position, value) | key.placed(position, mask) << 8 * key.size
        return _FieldMatch(1 << position, part, length, name)

    def _decode_action(self, text: bytes, forbidden_scope: int) -> bytes:
        action = p4r.TableAction.FromString(text).action
        bound = self._actions.get(action.action_id)
        if bound is None:
            raise invalid("the entry needs one of the table's actions")
        name, parameters = self._signatures[action.action_id]
        if bound.scope == forbidden_scope:
            raise Refusal(StatusCode.PERMISSION_DENIED, f"{name} cannot be used there")
        given = {parameter.param_id: parameter.value for parameter in action.params}
        if len(action.params) != len(given) or given.keys() != parameters.keys():
            raise invalid(f"{name} takes each of its {len(parameters)} parameters once")
        values = [_number(given[number], *parameter) for number, parameter in parameters.items()]
        return self.layout.action(bound.number, bound.name, values)


def _canonical(entry: p4r.TableEntry) -> p4r.TableEntry:
    """With every byte string in its shortest form."""
    parts = [getattr(match, match.WhichOneof("field_match_type") or "") for match in entry.match]
    for part in (*parts, *entry.action.action.params):
        for name in ("value", "mask"):
            if hasattr(part, name):
                setattr(part, name, getattr(part, name).lstrip(b"\0") or b"\0")
    return entry
