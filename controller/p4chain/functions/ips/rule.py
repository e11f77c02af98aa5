"""A rule, and the meaning of its options."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.layout import TCP
from p4chain.functions import pcre
from p4chain.functions.ips import buffers, syntax
from p4chain.functions.ips.buffers import BOTH, PAYLOAD, RAW, TO_CLIENT, TO_SERVER, Buffer
from p4chain.functions.ips.header import Header, Headers
from p4chain.functions.ips.syntax import Unsupported

MAX_CONDITIONS = 64
_NUMBERS = ("sid", "rev", "gid", "priority")
_POSITIONS = ("offset", "depth", "distance", "within")
_CONTENT_FLAGS = ("nocase", "startswith", "endswith", "fast_pattern", "rawbytes")
_NOTES = ("reference", "metadata", "target", "rem")
_DIRECTIONS = dict.fromkeys(("to_server", "from_client"), TO_SERVER)
_DIRECTIONS |= dict.fromkeys(("to_client", "from_server"), TO_CLIENT)


@dataclass
class Condition:
    buffer: Buffer
    text: bytes
    is_negated: bool
    regex_flags: int | None = None  # None for a content
    marks: set[str] = field(default_factory=set)  # of _CONTENT_FLAGS, and "relative" for a pcre
    positions: dict[str, int] = field(default_factory=dict)

    @property
    def is_relative(self) -> bool:
        return "relative" in self.marks or bool(self.positions.keys() & {"distance", "within"})

    @property
    def start(self) -> int:
        return self.positions.get("distance", self.positions.get("offset", 0))

    @property
    def reach(self) -> int | None:
        """From its start, to where the match must have ended."""
        if "startswith" in self.marks:
            return len(self.text)
        return self.positions.get("within", self.positions.get("depth"))


@dataclass
class Rule:
    where: Location = field(compare=False)
    action: str
    header: Header
    is_http: bool
    directions: int = BOTH
    is_established: bool | None = None
    conditions: list[Condition] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    message: str = ""
    category: str = ""

    @property
    def blocks(self) -> bool:
        return self.action in ("drop", "reject")

    @property
    def passes_packets(self) -> bool:
        """As in Suricata, a `pass` that tests only `flow` exempts no more than it matches."""
        tests_flow = self.is_established is not None or self.directions != BOTH
        return self.action == "pass" and tests_flow and not self.conditions and not self.is_http

    @property
    def name(self) -> tuple[int, int]:
        return self.numbers.get("gid", 1), self.numbers["sid"]


def parse_rule(text: str, where: Location, headers: Headers) -> Rule:
    words, options = syntax.split_rule(text)
    action = words[0].lower() if words else ""
    if action in syntax.OTHER_ACTIONS:
        raise Unsupported(f"the action {quoted(action)}")
    if action not in syntax.ACTIONS:
        raise InputError(f"{quoted(action)} is not an action", suggest(action, syntax.ACTIONS))
    rule = Rule(where, syntax.ACTIONS[action], *headers.read(words[1:]))
    reader = _Options(rule, options)
    for name, value in options:
        reader.read(name, value)
    reader.finish()
    return rule


class _Options:
    def __init__(self, rule: Rule, options: list[tuple[str, str]]) -> None:
        self._rule = rule
        self._buffer = PAYLOAD
        # In Snort 3 they all come before their contents, which take their own options after commas.
        named = [
            name for name, _ in options if name in (*buffers.MODIFIERS, "content", "uricontent")
        ]
        self._are_all_sticky = (bool(named) and named[0] in buffers.MODIFIERS) or any(
            name == "content" and syntax.unquoted(name, value)[2] for name, value in options
        )

    def read(self, name: str, value: str) -> None:
        rule = self._rule
        if name in ("content", "uricontent"):
            self._content(name, value)
        elif name == "pcre":
            self._pcre(value)
        elif name in (*_POSITIONS, *_CONTENT_FLAGS):
            self._modify(name, value)
        elif name in buffers.MODIFIERS or name in buffers.STICKY:
            self._choose_buffer(name, value)
        elif name == "flow":
            self._flow(value)
        elif name in _NUMBERS:
            if not re.fullmatch(r"[0-9]{1,10}", value := value.strip('"')):
                raise InputError(f"{name} is not a number: {quoted(value)}", "is a ';' missing?")
            rule.numbers[name] = int(value)
        elif name == "msg":
            text = syntax.text_in_quotes(name, value) if '"' in value else value
            rule.message = syntax.unescaped(text)
        elif name == "classtype":
            rule.category = value
        elif name == "service" and value.lower() == "http":
            rule.is_http = True
        elif name not in _NOTES:
            raise Unsupported(f"the keyword {quoted(name)}")

    def _content(self, name: str, value: str) -> None:
        is_negated, text, rest = syntax.unquoted(name, value)
        if not (data := syntax.content_bytes(text)):
            raise InputError("the content is empty", "give it at least one byte")
        if rest and not rest.startswith(","):
            raise InputError(f"{quoted(rest)} follows the content", "put a ';' before it")
        buffer = self._buffer if name == "content" else buffers.STICKY["http.uri"]
        self._rule.conditions.append(Condition(buffer, data, is_negated))
        for option in rest.split(",")[1:]:
            word, _, number = option.strip().replace(":", " ").partition(" ")
            if word not in (*_POSITIONS, *_CONTENT_FLAGS):
                raise Unsupported(f"the keyword {quoted(word)}")
            self._modify(word, number.strip())

    def _last_content(self, name: str) -> Condition:
        contents = [c for c in self._rule.conditions if c.regex_flags is None]
        if not contents:
            raise InputError(f"{name} has no content before it", "move it after one")
        return contents[-1]

    def _modify(self, name: str, value: str) -> None:
        content = self._last_content(name)
        if name in _CONTENT_FLAGS:
            content.marks.add(name)
        elif re.fullmatch(r"[A-Za-z_]\w*", value):
            raise Unsupported(f"a variable for {name}")
        elif re.fullmatch(r"-?[0-9]{1,7}", value) and (name == "distance" or int(value) >= 0):
            content.positions[name] = int(value)
        else:
            raise InputError(f"{quoted(value)} is not a valid value for {name}", "write a number")

    def _choose_buffer(self, name: str, value: str) -> None:
        if value:
            raise Unsupported(f"options of {name}")
        if name in buffers.STICKY or self._are_all_sticky:
            self._buffer = buffers.STICKY.get(name) or buffers.MODIFIERS[name]
        else:
            self._last_content(name).buffer = buffers.MODIFIERS[name]

    def _pcre(self, value: str) -> None:
        is_negated = value.startswith("!")
        text = syntax.text_in_quotes("pcre", value.removeprefix("!").lstrip())
        if not (found := re.fullmatch(r"/(.*)/([A-Za-z]*)", text, re.S)):
            raise InputError("the pcre is not /pattern/flags", 'write it like pcre:"/^GET /i";')
        condition = Condition(self._buffer, found[1].encode(errors="replace"), is_negated)
        flags = 0
        for letter in found[2]:
            if letter in pcre.FLAGS:
                flags |= pcre.FLAGS[letter]
            elif letter in buffers.LETTERS:
                condition.buffer = buffers.LETTERS[letter]
            elif letter == "R":
                condition.marks.add("relative")
            elif letter not in "BO":
                raise Unsupported(f"the pcre flag {letter}")
        try:
            pcre.group_count(condition.text, flags)
        except InputError as error:
            raise Unsupported(f"its pcre, since {error.cause}") from None
        condition.regex_flags = flags
        self._rule.conditions.append(condition)

    def _flow(self, value: str) -> None:
        for word in (word.strip().lower() for word in value.split(",")):
            if word in _DIRECTIONS:
                self._rule.directions &= _DIRECTIONS[word]
            elif word in ("established", "not_established"):
                self._rule.is_established = word == "established"
            elif word not in ("stateless", "only_stream"):
                raise Unsupported(f"flow:{quoted(word)}")

    def finish(self) -> None:
        rule = self._rule
        if "sid" not in rule.numbers:
            raise InputError("the rule has no sid", "add one, like sid:1000001;")
        if len(rule.conditions) > MAX_CONDITIONS:
            raise Unsupported(f"more than {MAX_CONDITIONS} of content and pcre")
        for condition in rule.conditions:
            is_absolute = "startswith" in condition.marks or condition.positions.keys() & {
                "offset",
                "depth",
            }
            if is_absolute and condition.is_relative:
                raise Unsupported("offset or depth on one content with distance or within")
            if condition.buffer.name == "host":
                condition.marks.add("nocase")
            rule.directions &= condition.buffer.directions
            rule.is_http |= condition.buffer.name != RAW
        if not rule.directions:
            raise Unsupported("looking at a request and at its response")
        if rule.is_http:
            if TCP not in (rule.header.protocols or (TCP,)):
                raise Unsupported("HTTP over anything but TCP")
            rule.header = rule.header._replace(protocols=(TCP,))
