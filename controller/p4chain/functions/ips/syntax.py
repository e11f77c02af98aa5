"""Cuts a rule file into rules, and a rule into its header's words and its options."""

from __future__ import annotations

import re
from collections.abc import Iterator

from p4chain.base.errors import InputError, Location, quoted

MAX_RULE_CHARACTERS = 65536
ACTIONS = {"alert": "alert", "pass": "pass", "drop": "drop", "block": "drop"}
ACTIONS |= dict.fromkeys(("reject", "rejectsrc", "rejectdst", "rejectboth"), "reject")
# Those that we lack, each with the nearest of ours.
OTHER_ACTIONS = dict.fromkeys(("log", "activate", "dynamic", "config"), "alert")
OTHER_ACTIONS |= {"sdrop": "drop", "react": "reject", "rewrite": "drop"}
FORM = 'write it like: alert tcp any any -> any 80 (msg:"..."; content:"..."; sid:1;)'

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_OPTION = re.compile(
    rf"\s*+([^\s:;]++)\s*+(?::\s*+((?:!?\s*+{_QUOTED})?(?:[^;\\]|\\.)*+))?(?:;|\Z)", re.S
)
_STARTS = re.compile(rf"({'|'.join([*ACTIONS, *OTHER_ACTIONS])})\s[^;]*?(\(|$)", re.I)
_CLOSES = re.compile(r"(?:(?<=;)\s*\)\s*#[^\"]*|\))$")


class Unsupported(Exception):
    """The rule is well formed, and uses what we lack."""


def statements(text: str, file: str) -> Iterator[tuple[Location, str]]:
    """A rule goes on after a backslash, and while its parenthesis is open."""
    parts: list[str] = []
    first, size, is_open, goes_on = 0, 0, False, False
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if (
            parts
            and not goes_on
            and not line.startswith("(")
            and (not is_open or _STARTS.match(line))
        ):
            yield Location(file, first), "".join(parts)
            parts = []
        if not parts:
            first, size, is_open = number, 0, False
        if (size := size + len(line)) > MAX_RULE_CHARACTERS:
            cause = f"a rule has at most {MAX_RULE_CHARACTERS:,} characters"
            raise InputError(cause, "shorten it", Location(file, first))
        goes_on = line.endswith("\\")
        closing = _CLOSES.search(line)
        is_open = (is_open or "(" in line) and not closing
        parts.append(
            line[:-1] if goes_on else (line[: closing.start()] + ")" if closing else line) + " "
        )
    if parts:
        yield Location(file, first), "".join(parts)


def header_words(text: str) -> list[str]:
    """Blanks within brackets, and after a '!', part nothing."""
    words, depth = [""], 0
    for letter in text:
        depth += (letter == "[") - (letter == "]")
        if not letter.isspace():
            words[-1] += letter
        elif depth <= 0 and words[-1] not in ("", "!"):
            words.append("")
    return [word for word in words if word]


def split_rule(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    header, opens, rest = text.strip().partition("(")
    if not opens or not rest.endswith(")"):
        raise InputError(f"{quoted(text.strip())} has no options in parentheses", FORM)
    options, body, at = [], rest[:-1].rstrip(), 0
    while at < len(body):
        if not (found := _OPTION.match(body, at)):
            raise InputError(
                f"cannot read the option {quoted(body[at:].strip())}", "end each with ';'"
            )
        options.append((found[1].lower(), (found[2] or "").strip()))
        at = found.end()
    return header_words(header), options


def unquoted(name: str, value: str) -> tuple[bool, str, str]:
    """Whether it is negated, what is in the quotes, and what follows them."""
    if not (found := re.fullmatch(rf"(!?)\s*({_QUOTED})(.*)", value, re.S)):
        raise InputError(f"{name} needs its text in double quotes", f'write {name}:"..."')
    return bool(found[1]), found[2][1:-1], found[3].strip()


def text_in_quotes(name: str, value: str) -> str:
    """For a msg or a pcre, which may hold bare quotes, unless one looks like its end."""
    found = re.fullmatch(r'"(.*)"', value, re.S)
    if not found or re.match(rf'{_QUOTED}\s+[\w.]+\s*:\s*!?\s*"', value, re.S):
        fix = f"""write {name}:"..."; with both quotes and the ';'"""
        raise InputError(f"cannot read the {name} {quoted(value)}", fix)
    return found[1]


def unescaped(text: str) -> str:
    return re.sub(r'\\([";:\\|])', r"\1", text)


def content_bytes(text: str) -> bytes:
    parts = re.findall(r"\|[^|]*\|?|(?:[^|\\]|\\.?)+", text, re.S)
    for part in (part for part in parts if part[0] == "|"):
        if not re.fullmatch(r"\|(?:\s*+[0-9a-fA-F]\s*+[0-9a-fA-F])*+\s*+\|", part):
            raise InputError(f"{quoted(part)} is not bytes in hex", "write it like |0d 0a|")
    return b"".join(
        bytes.fromhex("".join(part[1:-1].split()))
        if part[0] == "|"
        else unescaped(part).encode(errors="replace")
        for part in parts
    )
