"""The grammar of a graph file, which is Click's with named ports."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from p4chain.base.document import Node
from p4chain.base.errors import InputError, Location, quoted

VERSION = "1"
MAX_TOKENS = 100_000

_COMMENT = r"(?://|\#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_TOKEN = re.compile(
    rf"""(?P<skip>[^\S\n]+|{_COMMENT})|(?P<end>[\n;])|(?P<word>[A-Za-z_][A-Za-z0-9_]*)
    |(?P<number>[0-9]+)|(?P<text>"[^"\n]*")|(?P<sign>->|::|[][@])
    |(?P<options>\()""",
    re.VERBOSE,
)
_OPTION_PART = re.compile(rf'"[^"\n]*"|{_COMMENT}|(?s:.)')


class _Token(NamedTuple):
    kind: str
    text: str
    where: Location


@dataclass
class Mention:
    """An element as one statement has it. Without a `kind`, the name may be a kind's."""

    where: Location
    name: str = ""
    kind: str = ""
    options: list[tuple[str, Node]] | None = None
    on_host: bool = False
    input: str = ""
    output: str = ""
    depth: int | None = None  # of the channel that leads to it


@dataclass
class Statements:
    headers: list[tuple[str, Location]] = field(default_factory=list)
    chains: list[list[Mention]] = field(default_factory=list)


def _tokens(text: str, file: str) -> Iterator[_Token]:
    at, line, count = 0, 1, 0
    while at < len(text):
        where = Location(file, line)
        if not (found := _TOKEN.match(text, at)):
            if text[at] == '"':
                raise InputError("the quotes are not closed", "close them on this line", where)
            raise InputError(f"unexpected {quoted(text[at])}", "join elements with ->", where)
        if found[0].startswith("/*") and not found[0][2:].endswith("*/"):
            raise InputError("the comment is not closed", "add */", where)
        if (count := count + 1) > MAX_TOKENS:
            raise InputError(f"more than {MAX_TOKENS:,} words", "split the graph", where)
        word = text[at : _closing(text, at, where)] if found[0] == "(" else found[0]
        if found.lastgroup != "skip":
            yield _Token(found.lastgroup or "", word, where)
        at, line = at + len(word), line + word.count("\n")
    yield _Token("eof", "", Location(file, line))


def _closing(text: str, start: int, where: Location) -> int:
    depth = 0
    for part in _OPTION_PART.finditer(text, start):
        if not (depth := depth + (part[0] == "(") - (part[0] == ")")):
            return part.end()
    raise InputError("'(' is not closed", "add ')'", where)


def _options(token: _Token) -> Iterator[tuple[str, Node]]:
    """Each is a key, and the rest up to a comma."""
    text, line, start = "", token.where.line, token.where.line
    for part in (*_OPTION_PART.findall(token.text[1:-1]), ","):
        if part == ",":
            if words := text.strip().split(maxsplit=1):
                value = words[1] if len(words) > 1 else None
                if value and re.fullmatch('"[^"]*"', value):
                    value = value[1:-1]
                yield words[0], Node(token.where._replace(line=start), value)
            text = ""
        elif len(part) == 1 or part[0] == '"':
            start = line if not text or text.isspace() else start
            text += part if part != "#" else ""
        line += part.count("\n")


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        tokens = list(_tokens(text, file))
        # A statement goes on over a line's end before and after an arrow.
        self._tokens: list[_Token] = []
        for token in tokens:
            last = self._tokens[-1].text if self._tokens else "\n"
            if token.text == "->" and last == "\n" and self._tokens:
                self._tokens.pop()
            if token.text != "\n" or last not in ("->", "\n"):
                self._tokens.append(token)
        self._tokens.reverse()

    def _take(self, kind: str, text: str = "") -> _Token | None:
        token = self._tokens[-1]
        fits = token.kind == kind and text in ("", token.text.lower())
        return self._tokens.pop() if fits else None

    def _need(self, kind: str, wanted: str, text: str = "") -> _Token:
        if token := self._take(kind, text):
            return token
        token = self._tokens[-1]
        found = {"eof": "the file's end", "end": "the line's end", "options": "'('"}
        raise InputError(
            f"expected {wanted}, not {found.get(token.kind) or quoted(token.text)}",
            "write it like: From(lan) -> name :: Kind(key value) -> [port]other",
            token.where,
        )

    def whole(self) -> Statements:
        statements = Statements()
        while not self._take("eof"):
            if self._take("end"):
                continue
            if self._tokens[-2].kind == "text" and self._take("word", "use"):
                name = self._tokens.pop()
                statements.headers.append((name.text[1:-1], name.where))
            elif self._tokens[-2].kind == "number" and self._take("word", "version"):
                if (number := self._tokens.pop()).text != VERSION:
                    cause = f"this p4chain reads version {VERSION}, not {quoted(number.text)}"
                    raise InputError(cause, "upgrade p4chain", number.where)
            else:
                statements.chains.append(self._chain())
            if self._tokens[-1].kind != "eof":
                self._need("end", "'->' or a new line")
        return statements

    def _chain(self) -> list[Mention]:
        chain = [self._mention()]
        while self._take("sign", "->"):
            if depth := self._take("number"):
                self._need("sign", "'->' after the depth", "->")
            chain.append(self._mention())
            chain[-1].depth = int(depth.text[:12]) if depth else None
        return chain

    def _port(self) -> str:
        if not self._take("sign", "["):
            return ""
        port = self._take("number") or self._need("word", "a port")
        self._need("sign", "']'", "]")
        return port.text

    def _mention(self) -> Mention:
        port, word = self._port(), self._need("word", "an element")
        mention = Mention(word.where, word.text, input=port)
        if self._take("sign", "::"):
            mention.kind = self._need("word", "a kind of element").text
        if options := self._take("options"):
            mention.options = list(_options(options))
        if self._take("sign", "@"):
            mention.on_host = bool(self._need("word", "'host' after '@'", "host"))
        mention.output = self._port()
        return mention


def parse(text: str, file: str) -> Statements:
    return _Parser(text, file).whole()
