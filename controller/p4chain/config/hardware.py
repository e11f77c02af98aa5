"""The sizes file: how large a program's tables and counters are built on an FPGA."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

from p4chain.base.document import Node, parse_document
from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.layout import P4_SOURCE
from p4chain.base.options import OneOrMore, Options
from p4chain.base.textfile import read_text
from p4chain.config.loader import check_version

T = TypeVar("T")
FILE_NAME = "fpga.yaml"
MAX_FILE_BYTES = 1 << 20
Count = Annotated[int, Field(ge=1, le=1 << 24)]

# Of p4chain's own pipeline. Unless the file names the first, it has the size of the second.
_SIZED_LIKE = {"next_hops": "routes", "vlan_counter": "class_counter"}


class NarrowOptions(Options):
    entries: Count
    fields: OneOrMore[str] = Field(min_length=1)


class TableOptions(Options):
    entries: Count
    narrow: NarrowOptions | None = None


def _spelled_out(given: object) -> object:
    return {"entries": given} if isinstance(given, str) else given


class SizeOptions(Options):
    version: str = ""
    tables: dict[str, Annotated[TableOptions, BeforeValidator(_spelled_out)]] = {}
    counters: dict[str, Count] = {}


@dataclass(frozen=True)
class Narrow:
    """The part of a table whose entries can test only some of the key, and so cost less."""

    entries: int
    fields: tuple[str, ...]
    where: Location

    def masks(self, widths: Mapping[str, int]) -> dict[str, int]:
        """For each of the table's fields, the bits that it can test."""
        masks, names = dict.fromkeys(widths, 0), {name.lower(): name for name in widths}
        for text in self.fields:
            found = re.fullmatch(r"(.*?)(?: */ *([0-9]{1,4}))?", text.strip(), re.DOTALL)
            assert found is not None
            if (name := names.get(found[1].lower())) is None:
                cause = f"the table has no key {quoted(found[1])}"
                raise InputError(cause, suggest(found[1], widths), self.where)
            if not 0 < (length := int(found[2] or widths[name])) <= widths[name]:
                cause = f"{quoted(text)}: {name} has {widths[name]} bits"
                raise InputError(cause, f"write {name}/N for its top N bits", self.where)
            masks[name] |= (1 << length) - 1 << widths[name] - length
        return masks


def _means(written: str, name: str) -> bool:
    """A name can leave out its control's."""
    return f".{name.lower()}".endswith(f".{written.lower()}")


def _find(sizes: Mapping[str, T], name: str) -> tuple[str, T | None]:
    return next(((key, size) for key, size in sizes.items() if _means(key, name)), ("", None))


def _size_of(sizes: Mapping[str, T], name: str) -> T | None:
    return _find(sizes, name)[1] or _find(sizes, _SIZED_LIKE.get(name, name))[1]


class HardwareSizes:
    """Without a file, and for what it leaves out, the sizes are those in the P4 source."""

    def __init__(self, path: Path | None = None) -> None:
        self.where = Location(str(path or FILE_NAME))
        self._root = Node(self.where, kind="map")
        if path is not None:
            self._root = parse_document(read_text(path, MAX_FILE_BYTES), str(path))
        if self._root.kind != "map":
            raise InputError("this is not a sizes file", "give it 'tables: ...'", self._root.where)
        self._options = SizeOptions.read(self._root)
        if self._options.version:
            check_version(self._root.at("version"))
        for name, table in self._options.tables.items():
            if table.narrow and table.narrow.entries >= table.entries:
                where = self._root.at("tables", name, "narrow").where
                cause = f"the narrow entries count among the {table.entries:,} of {name}"
                raise InputError(cause, "leave some for entries that test other fields", where)

    def entries(self, table: str) -> int | None:
        found = _size_of(self._options.tables, table)
        return found.entries if found else None

    def narrow(self, table: str) -> Narrow | None:
        key, found = _find(self._options.tables, table)
        if found is None or found.narrow is None:
            return None
        where = self._root.at("tables", key, "narrow", "fields").where
        return Narrow(found.narrow.entries, tuple(found.narrow.fields), where)

    def cells(self, counter: str) -> int | None:
        return _size_of(self._options.counters, counter)

    def check_names(self, tables: Mapping[str, bool], counters: Collection[str]) -> None:
        """`tables` tells of each whether it has a key that is not exact."""
        for kind, given, known in (
            ("table", self._options.tables, tables),
            ("counter", self._options.counters, counters),
        ):
            for written in given:
                where = self._root.at(f"{kind}s", written).where
                if not (meant := [name for name in known if _means(written, name)]):
                    short = [name.rpartition(".")[2] for name in known]
                    fix = suggest(written, short, "" if known else "remove it")
                    raise InputError(f"the program has no {kind} {quoted(written)}", fix, where)
                if kind == "table" and self.narrow(meant[0]) and not tables[meant[0]]:
                    raise InputError(f"{meant[0]} has only exact keys", "remove 'narrow'", where)


def sizes_in(folder: Path) -> HardwareSizes:
    """Of a folder laid out like p4src."""
    return HardwareSizes((folder if (folder / FILE_NAME).exists() else P4_SOURCE) / FILE_NAME)
