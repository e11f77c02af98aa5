"""Reads a pipeline's P4Info, and the classifier keys that a user has added to it."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from p4chain.base.errors import InputError, Location
from p4chain.base.layout import OWN_BITS
from p4chain.base.textfile import plain_text
from p4chain.match.fields import OwnField, OwnFields

if TYPE_CHECKING:
    from finsy.proto import p4i

MAX_BYTES = 16 << 20
ANNOTATION = "@rule_field"


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"cannot read it: {reason}", "check the path", Location(str(path))
        ) from None
    if len(data) > MAX_BYTES:
        cause = f"a P4Info can have at most {MAX_BYTES >> 20} MiB"
        raise InputError(cause, "check the path", Location(str(path)))
    return data


def read_p4info(path: Path) -> p4i.P4Info:
    """In any of the three forms that p4c writes: text, JSON or binary."""
    from finsy.proto import p4i

    info = p4i.P4Info.FromString(_as_binary(_contents(path)))
    if not info.tables:
        fix = "name the file that p4c wrote for --p4runtime-files"
        raise InputError("this is not a P4Info with tables", fix, Location(str(path)))
    return info


@lru_cache(maxsize=1)
def _as_binary(data: bytes) -> bytes:
    """Nothing if it is no P4Info. The text form is slow to read, and is asked for several times."""
    from finsy.proto import p4i
    from google.protobuf import json_format, message, text_format

    info = p4i.P4Info()
    try:
        if b"\x10" in data:  # the tag of a table's first field, and in no text
            info.ParseFromString(data)
        elif (text := plain_text(data, Location("the P4Info"))).lstrip().startswith("{"):
            json_format.Parse(text, info, ignore_unknown_fields=True)
        else:
            text_format.Parse(text, info, allow_unknown_field=True)
    except (
        InputError,
        message.Error,
        text_format.Error,
        json_format.Error,
        ValueError,
        RecursionError,
    ):
        return b""
    return info.SerializeToString()


def has_initial_entries(table: p4i.Table) -> bool:
    """Older versions of p4c mark only the constant tables."""
    return table.has_initial_entries or table.is_const_table


def is_for_controller(table: p4i.Table) -> bool:
    return bool(table.match_fields) and not has_initial_entries(table)


def own_fields(path: Path) -> OwnFields:
    """They lie in the tag in the order in which the classifier lists them."""
    if ANNOTATION.encode() not in _contents(path):
        return {}  # without the wait for protobuf to load
    fields: dict[str, OwnField] = {}
    offset, where = 0, Location(str(path))
    for table in read_p4info(path).tables:
        for key in (key for key in table.match_fields if ANNOTATION in key.annotations):
            if table.preamble.alias != "classes" or key.match_type != key.TERNARY:
                cause = f"{key.name} has {ANNOTATION}, and is no ternary key of the table classes"
                raise InputError(cause, "list it in classify.p4", where)
            if not re.fullmatch(r"[A-Za-z]\w*", key.name) or key.name.lower() in fields:
                cause = f"a rule could not name the key {key.name}"
                raise InputError(cause, 'give it a word of its own, as in @name("vni")', where)
            if key.bitwidth % 8 or offset + key.bitwidth > OWN_BITS:
                cause = f"the key {key.name} does not fit the tag"
                raise InputError(cause, f"use whole bytes, and {OWN_BITS} bits for all keys", where)
            fields[key.name.lower()] = OwnField(key.name, offset, key.bitwidth)
            offset += key.bitwidth
    return fields
