"""A chain file's text together with the files that it names. It is all that a controller reads."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from p4chain.base.document import Node, parse_document
from p4chain.base.errors import InputError, Location, quoted
from p4chain.base.textfile import read_text
from p4chain.config.chains import Config
from p4chain.config.loader import MAX_FILE_BYTES, parse_config
from p4chain.functions import NAMES
from p4chain.functions.base import Function, function_class, read_beside
from p4chain.match import rules
from p4chain.match.fields import OwnFields

MAX_FILES = 256


@dataclass(frozen=True)
class Source:
    name: str  # for messages only
    text: str
    files: Mapping[str, str] = field(default_factory=dict)  # by the names in the text
    # It was accepted once, so it is spared the checks that have become stricter since.
    is_stored: bool = field(default=False, compare=False)

    @classmethod
    def read(cls, path: Path) -> Source:
        text = read_text(path, MAX_FILE_BYTES)

        def read(name: str) -> str:
            return read_text(path.parent / name, rules.MAX_FILE_BYTES)

        try:
            named = _named_files(parse_document(text, str(path)))
        except InputError:  # `parse` finds it again, where a controller can note the refusal
            return cls(str(path), text)
        return cls(str(path), text, {name: read_beside(read, name, where) for name, where in named})

    @property
    def digest(self) -> str:
        contents = json.dumps([self.text, sorted(self.files.items())])
        return hashlib.sha256(contents.encode()).hexdigest()

    def is_at(self, path: Path) -> bool:
        """Whether `read` would give these texts."""
        try:
            return read_text(path, MAX_FILE_BYTES) == self.text and all(
                read_text(path.parent / name, rules.MAX_FILE_BYTES) == text
                for name, text in self.files.items()
            )
        except InputError:
            return False

    def parse(self, fields: OwnFields, earlier: Config | None = None) -> tuple[Config, Source]:
        """Also gives itself without the files that it does not name."""
        used: dict[str, str] = {}

        def read(name: str) -> str:
            if name not in self.files:
                fix = "send it along, as 'p4chain apply' and PUT /v1/bundle do"
                raise InputError(f"the file {quoted(name)} was not sent", fix)
            return used.setdefault(name, self.files[name])

        config = parse_config(
            self.text, Path(self.name), fields, read=read, earlier=earlier, is_stored=self.is_stored
        )
        if len(used) > MAX_FILES:
            raise InputError(f"more than {MAX_FILES} files", "join some", Location(self.name))
        return config, replace(self, files=used)


def _named_files(root: Node) -> Iterator[tuple[str, Location]]:
    for chain in root.at("chains").children.values():
        for item in chain.at("functions").children.values():
            for key, options in item.children.items():
                kind = function_class(name) if (name := str(key).lower()) in NAMES else Function
                for named in map(options.at, kind.file_options):
                    files = [] if named is options else named.children.values() or [named]
                    yield from ((file.text, file.where) for file in files if file.text)
