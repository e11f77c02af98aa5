"""The failures that a user sees as a message instead of a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Location(NamedTuple):
    """A place in a user's file. Line 0 stands for the file as a whole."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Failure(Exception):
    """Something went wrong that is not the fault of the user's input."""

    exit_status = 1

    def __init__(self, cause: str, fix: str = "", where: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.where = where

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.cause}" + (f"\n  fix: {self.fix}" if self.fix else "")


class Unreachable(Failure):
    """The other end has stopped, or the way to it is cut."""


class Missing(Failure):
    """What was asked for is not there."""

    exit_status = 2


class Conflict(Failure):
    """What was asked is well formed, and cannot be done as things stand."""

    exit_status = 2


class InputError(Failure):
    """A fault in a chain file, a rule, a capture or an argument."""

    exit_status = 2

    def at(self, where: Location) -> InputError:
        """This error, placed at `where` unless it already knows better."""
        self.where = self.where or where
        return self


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning about input that is legal but probably not what was meant."""

    where: Location
    text: str

    def __str__(self) -> str:
        return f"{self.where}: {self.text}"


def quoted(text: object, limit: int = 60) -> str:
    """A user's text, short and with control characters escaped, for use in a message."""
    spelled = str(text)
    return repr(spelled if len(spelled) <= limit else spelled[:limit] + "...")


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The likely fix for a misspelt `word`."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word.lower()[:60], known, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}?"
    return otherwise or f"use one of: {', '.join(known)}"
