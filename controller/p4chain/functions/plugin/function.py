"""`plugin`: a stream function or a service of your own.

A chain file names it, and gives no path: whoever may change chains cannot thereby run any file.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
import tempfile
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_uint8, c_uint32, c_void_p
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from p4chain.base.build_cache import cache_folder
from p4chain.base.errors import InputError, quoted
from p4chain.base.options import OneOrMore, ServiceText, parsed_by
from p4chain.functions.base import FunctionOptions, Place
from p4chain.functions.plugin.settings_pb2 import Settings
from p4chain.functions.streaming import (
    Direction,
    Layer,
    Level,
    Proxy,
    StreamFilter,
    StreamFunction,
    Uploads,
)

INTERFACE_VERSION = 1
SYSTEM_FOLDER = Path("/usr/local/lib/p4chain")
_ERROR_BYTES = 256


class _Export(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("level", c_uint8),
        ("make", CFUNCTYPE(c_void_p, POINTER(c_char_p), c_char_p)),
        ("destroy", CFUNCTYPE(None, c_void_p)),
    )


class _ServiceExport(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("make", CFUNCTYPE(c_void_p, POINTER(c_char_p), c_char_p)),
        ("destroy", CFUNCTYPE(None, c_void_p)),
    )


def folders() -> list[Path]:
    """Where libraries are looked for, in order."""
    given = os.environ.get("P4CHAIN_FUNCTIONS", "").split(os.pathsep)
    own = Path("~/.local/lib/p4chain").expanduser()
    return [*(Path(name).absolute() for name in given if name), own, SYSTEM_FOLDER]


def parse_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", text):
        raise InputError(f"{quoted(text)} is not a function's name", "use letters, digits, _ and -")
    return text


class PluginOptions(FunctionOptions):
    load: Annotated[str, parsed_by(parse_name)]
    layer: Layer = Field("tcp", alias="in")
    direction: Direction = "both"
    uploads: Uploads = "sized"
    service: OneOrMore[ServiceText] = []
    options: dict[str, str] = {}


class _Library(NamedTuple):
    path: Path
    digest: str
    export: _Export | _ServiceExport


class Plugin(StreamFunction):
    """Its library tells whether it is a filter or a service."""

    kind = "plugin"

    _level: Level

    @classmethod
    def read(cls, place: Place) -> Plugin:
        options = PluginOptions.read(place.node)
        try:
            path = _find(options.load)
            library = _Library(path, hashlib.sha256(path.read_bytes()).hexdigest(), _load(path))
        except InputError as error:
            raise error.at(place.where("load")) from None
        except (OSError, ValueError) as error:
            fix = "build it with: p4chain function build"
            raise InputError(
                f"cannot load {options.load}: {error}", fix, place.where("load")
            ) from None
        kind = _Service if isinstance(library.export, _ServiceExport) else _Filter
        return kind(
            place, options.model_copy(update={"name": options.name or options.load}), library
        )

    def __init__(self, place: Place, options: PluginOptions, library: _Library) -> None:
        super().__init__(place)
        self._words = [
            word.encode(errors="replace") for item in options.options.items() for word in item
        ]
        self._path, self._digest, export = library
        self._try_options(export, options.load)

    def _try_options(self, export: _Export | _ServiceExport, name: str) -> None:
        words = (c_char_p * (len(self._words) + 1))(*self._words, None)
        if made := export.make(words, error := ctypes.create_string_buffer(_ERROR_BYTES)):
            export.destroy(made)
            return
        cause = f"{name} refuses its options: {error.value.decode(errors='replace')}"
        raise InputError(cause, "correct 'options'", self.place.where("options"))

    def worker_options(self) -> Settings:
        return Settings(
            stream=self.stream_options(),
            path=bytes(self._path),
            digest=self._digest,
            level=self._level,
            is_service=isinstance(self, Proxy),
            words=self._words,
        )


class _Filter(Plugin, StreamFilter):
    def __init__(self, place: Place, options: PluginOptions, library: _Library) -> None:
        super().__init__(place, options, library)
        if options.service:
            cause = f"{options.load} is a stream function, and cannot be a server"
            raise InputError(cause, "choose its traffic with 'match'", place.where("service"))
        self.layer, self.direction, self.uploads = options.layer, options.direction, options.uploads
        self._level = Level(library.export.level)
        level = Level.RESIZED if self.layer == "http" else self._level
        self.serve(options, f"{options.load} in {self.layer}", level)


class _Service(Plugin, Proxy):
    dials = True
    _level = Level.RESIZED

    def __init__(self, place: Place, options: PluginOptions, library: _Library) -> None:
        super().__init__(place, options, library)
        if (options.layer, options.direction) != ("tcp", "both"):
            cause = f"{options.load} is a service, and takes whole TCP connections"
            raise InputError(cause, "remove 'in' and 'direction'", self.where)
        if options.service:
            self.listen(options, options.load, options.service)
        else:
            self.end_connections(options, options.load)


def _find(name: str) -> Path:
    if path := next((p for folder in folders() if (p := folder / f"{name}.so").is_file()), None):
        return path
    cause = f"there is no {name}.so in {', '.join(map(str, folders()))}"
    raise InputError(cause, f"build it with: p4chain function build {name}.cpp")


def _load(path: Path) -> _Export | _ServiceExport:
    # The loader would take a new build under the old name for the one that it has.
    with tempfile.NamedTemporaryFile(suffix=".so", dir=cache_folder()) as copy:
        library = ctypes.CDLL(str(shutil.copyfile(path, copy.name)))
    export = (
        _ServiceExport.in_dll(library, "p4chain_service")
        if hasattr(library, "p4chain_service")
        else _Export.in_dll(library, "p4chain_function")
    )
    if export.version != INTERFACE_VERSION or getattr(export, "level", 0) > Level.RESIZED:
        raise ValueError("it is for another version of p4chain")
    return export
