"""`replace`: puts other bytes in the place of each match."""

from __future__ import annotations

import re

from pydantic import Field

from p4chain.base.errors import InputError, quoted
from p4chain.functions import pcre
from p4chain.functions.base import FunctionOptions, Place
from p4chain.functions.replace.settings_pb2 import Settings
from p4chain.functions.streaming import Direction, Layer, Level, StreamFilter, Uploads, Window

MAX_TEXT_BYTES = 16384

_ESCAPE = re.compile(rb"\$([0-9])|\$\{([0-9])\}|\$(\$)|\\x([0-9a-fA-F]{2})|\\([\\nrt])")
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"\\": b"\\"}


class ReplaceOptions(FunctionOptions):
    find: str = Field(min_length=1)
    substitute: str = Field(alias="with")
    layer: Layer = Field("tcp", alias="in")
    direction: Direction = "both"
    regex: bool = False
    nocase: bool = False
    window: Window = 4096
    uploads: Uploads = "sized"


class Replace(StreamFilter):
    kind = "replace"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = ReplaceOptions.read(place.node)
        self.layer, self.direction, self._window = options.layer, options.direction, options.window
        self.uploads = options.uploads
        self._find, substitute = (
            t.encode(errors="replace") for t in (options.find, options.substitute)
        )
        for key, text in (("find", self._find), ("with", substitute)):
            if len(text) > MAX_TEXT_BYTES:
                raise InputError(
                    f"'{key}' has over {MAX_TEXT_BYTES:,} bytes", "shorten it", place.where(key)
                )
        self._flags = pcre.CASELESS * options.nocase if options.regex or options.nocase else None
        self._parts: list[tuple[bytes, int | None]] = [(substitute, None)]
        if options.nocase and not options.regex:
            self._window = max(self._window, len(self._find))
            self._find = re.sub(rb"[^0-9A-Za-z\x80-\xff]", lambda m: b"\\" + m[0], self._find)
        if self._flags is not None:
            try:
                groups = pcre.group_count(self._find, self._flags)
            except InputError as error:
                raise error.at(place.where("find")) from None
            self._parts = self._template(substitute, groups) if options.regex else self._parts
        work = f"replace {quoted(options.find)} with {quoted(options.substitute)} in {self.layer}"
        self.serve(options, work, Level.RESIZED)

    def _template(self, text: bytes, groups: int) -> list[tuple[bytes, int | None]]:
        parts: list[tuple[bytes, int | None]] = []
        plain, at = b"", 0
        for escape in _ESCAPE.finditer(text):
            plain, at = plain + text[at : escape.start()], escape.end()
            if not (number := escape[1] or escape[2]):
                plain += escape[3] or _CONTROLS.get(escape[5]) or bytes.fromhex(escape[4].decode())
            elif int(number) > groups:
                fix = "put that part of 'find' in parentheses, or write $$ for a dollar"
                raise InputError(f"there is no group {int(number)}", fix, self.place.where("with"))
            else:
                parts.append((plain, int(number)))
                plain = b""
        return [*parts, (plain + text[at:], None)]

    def worker_options(self) -> Settings:
        return Settings(
            stream=self.stream_options(),
            find=self._find,
            regex_flags=self._flags,
            parts=[Settings.Part(text=text, group=group) for text, group in self._parts],
            window=self._window,
        )
