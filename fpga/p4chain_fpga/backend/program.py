"""Reads p4c's BMv2 JSON, and refuses what lies outside the subset by name and source line."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from p4chain.base.errors import InputError, Location
from p4chain.base.textfile import read_text

Json = dict[str, Any]
MAX_BYTES = 32 << 20

_OUTSIDE_THE_SUBSET = {
    "header_stacks": "header stack",
    "header_unions": "header union",
    "header_union_stacks": "header union stack",
    "parse_vsets": "value set",
    "meter_arrays": "meter",
    "learn_lists": "digest",
    "extern_instances": "extern",
}


class Field(NamedTuple):
    name: str
    bits: int
    is_signed: bool


class Header(NamedTuple):
    name: str
    fields: tuple[Field, ...]  # without the varbit
    is_metadata: bool
    most_varbit_bytes: int

    @property
    def fixed_bytes(self) -> int:
        return sum(field.bits for field in self.fields) // 8


def _places(part: object) -> Iterator[Json]:
    """Every source position in it, its own first."""
    if isinstance(part, dict) and "filename" in part.get("source_info", ()):
        yield part["source_info"]
    inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    for child in inner:
        yield from _places(child)


def _without_places(part: object) -> object:
    if isinstance(part, dict):
        return {key: _without_places(value) for key, value in part.items() if key != "source_info"}
    return list(map(_without_places, part)) if isinstance(part, list) else part


@contextlib.contextmanager
def damage_reported(file: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        fix = "compile it again with p4c-bm2-ss, and do not edit the JSON"
        raise InputError("this JSON is damaged", fix, Location(file)) from error


class Program:
    def __init__(self, text: str | bytes, file: str) -> None:
        self.file = file
        try:
            self.json: Json = json.loads(text)
            is_v1model = [p["name"] for p in self.json["pipelines"]] == ["ingress", "egress"]
            is_v1model &= len(self.json["parsers"]) == len(self.json["deparsers"]) == 1
        except (ValueError, LookupError, TypeError, RecursionError):
            is_v1model = False
        if not is_v1model:
            fix = "compile the P4 with: p4c-bm2-ss PROGRAM.p4 -o PROGRAM.json"
            raise InputError("this is not p4c's JSON for v1model", fix, Location(file))
        with damage_reported(file):
            self._read()

    def _read(self) -> None:
        for section, kind in _OUTSIDE_THE_SUBSET.items():
            for declared in self.json.get(section, ()):
                raise self.refusal(f"the {kind} {declared['name']}", declared)
        for counter in (c for c in self.json["counter_arrays"] if c["is_direct"]):
            raise self.refusal(f"the direct counter {counter['name']}", counter)
        types = {declared["name"]: declared for declared in self.json["header_types"]}
        self.headers = {
            declared["name"]: self._header(declared, types[declared["header_type"]])
            for declared in self.json["headers"]
        }
        self.fields = {(h.name, f.name): f for h in self.headers.values() for f in h.fields}
        self.actions = {action["id"]: action for action in self.json["actions"]}
        self.errors: dict[str, int] = dict(self.json["errors"])

    @classmethod
    def read(cls, path: Path) -> Program:
        return cls(read_text(path, MAX_BYTES), str(path))

    def _header(self, declared: Json, kind: Json) -> Header:
        fixed = [field for field in kind["fields"] if field[1] != "*"]
        if fixed != kind["fields"][: len(fixed)]:
            raise self.refusal(f"a varbit before the last field of {declared['name']}", declared)
        fields = tuple(Field(name, bits, any(signed)) for name, bits, *signed in fixed)
        header = Header(declared["name"], fields, declared["metadata"], 0)
        if fixed == kind["fields"]:
            return header
        return header._replace(most_varbit_bytes=kind["max_length"] - header.fixed_bytes)

    @property
    def essence(self) -> str:
        """The same for programs that differ only in comments, or in where they were compiled."""
        parts = {key: part for key, part in self.json.items() if key not in ("program", "__meta__")}
        return json.dumps(_without_places(parts), sort_keys=True)

    def refusal(self, what: str, *parts: object) -> InputError:
        """It is placed at the first of `parts` that p4c gave a line."""
        place = next(_places(list(parts)), None)
        where = Location(place["filename"], place["line"]) if place else Location(self.file)
        fix = "write it another way; docs/fpga-compiler.md lists the subset"
        return InputError(f"the FPGA back end does not support {what}", fix, where)


def plain_name(name: str) -> str:
    """What is left of a P4 name in a Verilog one."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
