"""`http`: blocks hosts and URLs, and edits header fields."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field

from p4chain.base.errors import InputError, Location, Notice, quoted
from p4chain.base.options import OneOrMore, Options, parsed_by
from p4chain.functions.base import FunctionOptions, Place, read_beside
from p4chain.functions.http.settings_pb2 import Settings
from p4chain.functions.streaming import Level, StreamFilter, Unreadable
from p4chain.functions.tls.function import decrypted_before
from p4chain.match.rules import rule_lines
from p4chain.match.tree import ANY_IP, any_of

MAX_FIELD_BYTES = 8192
_FRAMING = ("content-length", "transfer-encoding")
_ENTRY = re.compile(
    r"(?:https?://)?(?:\*?\.)?(\[[0-9a-f:.]+\]|[\w.-]*)(?::[0-9]{1,5})?(/[^\s*]*)?\*?", re.I
)


def _field_name(text: str) -> str:
    if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]{1,256}", text):
        raise InputError(f"{quoted(text)} is not a field's name", "write it like X-Forwarded-By")
    if text.lower() in _FRAMING:
        raise InputError(f"{text} says where the message ends", "leave it to p4chain")
    return text


def _field_value(text: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]", text) or len(text) > MAX_FIELD_BYTES:
        fix = f"write one line of up to {MAX_FIELD_BYTES:,} characters"
        raise InputError(f"{quoted(text)} is not a field's value", fix)
    return text.strip()


FieldName = Annotated[str, parsed_by(_field_name)]
Fields = dict[FieldName, Annotated[str, parsed_by(_field_value)]]


class Edits(Options):
    remove: OneOrMore[FieldName] = []
    set: Fields = {}
    add: Fields = {}

    def described(self) -> Settings.Edits:
        def fields(values: dict[str, str]) -> list[Settings.Field]:
            return [Settings.Field(name=name, value=value) for name, value in values.items()]

        return Settings.Edits(removed=self.remove, set=fields(self.set), added=fields(self.add))


class HttpOptions(FunctionOptions):
    block: OneOrMore[str] = []
    file: str = ""
    status: int = Field(403, ge=400, le=599)
    message: str = Field("Blocked\n", max_length=MAX_FIELD_BYTES)
    request: Edits = Edits()
    response: Edits = Edits()
    unreadable: Unreadable = "reject"


class Http(StreamFilter):
    kind = "http"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._options = options = HttpOptions.read(place.node)
        self._blocked: dict[str, list[str]] = {}
        for where, text in self._entries():
            host, path = _entry(text, where)
            self._blocked.setdefault(host, []).append(path)
        self.serve(options, "block and edit HTTP" if self._blocked else "edit HTTP", Level.RESIZED)
        if self._blocked and options.unreadable == "reject":
            if any("" in paths for paths in self._blocked.values()):
                self.refuse_quic(ANY_IP)
            elif decrypted := decrypted_before(place):
                self.refuse_quic(any_of(*decrypted))

    def _entries(self) -> Iterator[tuple[Location, str]]:
        place, options = self.place, self._options
        yield from ((place.where("block", n), text) for n, text in enumerate(options.block))
        if options.file:
            text = read_beside(place.files.read, options.file, place.where("file"))
            lines = rule_lines(text, str(place.files.folder / options.file))
            if not lines:
                place.warnings.append(Notice(place.where("file"), f"{options.file} blocks nothing"))
            yield from ((where, re.split(r"\s#", line)[0]) for where, line in lines)

    def worker_options(self) -> Settings:
        options = self._options
        phrase = next((s.phrase for s in HTTPStatus if s == options.status), "Blocked")
        return Settings(
            stream=self.stream_options(),
            blocked=[
                Settings.Block(domain=host, path_starts=paths)
                for host, paths in self._blocked.items()
            ],
            passes_unreadable=options.unreadable == "pass",
            status=f"{options.status} {phrase}",
            message=options.message.encode(errors="replace").decode(),
            request=options.request.described(),
            response=options.response.described(),
        )


def _entry(text: str, where: Location) -> tuple[str, str]:
    """A domain, or "" for any, and the start of a path in the form that requests are brought to."""
    fix = "write example.com, example.com/path or /path"
    found = _ENTRY.fullmatch(text.strip())
    try:
        host = found[1].rstrip(".").lower().encode("idna").decode() if found else ""
        path, mark, query = (found[2] or "" if found else "").partition("?")
        path, query = (unquote(part, errors="strict") for part in (path, query))
        (path + query).encode()
    except UnicodeError:
        host = path = ""
    if not host and not path:
        raise InputError(f"{quoted(text)} is not a host or a URL", fix, where)
    plain = posixpath.normpath("/" + path.lstrip("/")).rstrip("/") + "/" * path.endswith("/")
    return host, "" if host and plain + mark == "/" else plain + mark + query
