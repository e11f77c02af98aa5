"""Tells of each trouble once, and of its end."""

from __future__ import annotations

from p4chain.base.errors import Failure
from p4chain.base.output import Tell


class Troubles:
    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self._told: dict[object, str] = {}

    def note(self, subject: object, text: str) -> None:
        self._tell_once("trouble", subject, text)

    def note_failed_repair(self, subject: object, failure: Failure) -> None:
        self._tell_once("trouble", (subject, "repair"), str(failure))

    def note_repair(self, subject: object, text: str) -> None:
        self._tell_once("repair", subject, text)
        self._told.pop((subject, "repair"), None)

    def _tell_once(self, kind: str, subject: object, text: str) -> None:
        if self._told.get(subject) != text:
            self._tell(kind, text)
        self._told[subject] = text
