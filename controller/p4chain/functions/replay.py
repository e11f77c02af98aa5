"""What a function's `replay.py` adds to the results of a replay."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from p4chain import functions
from p4chain.functions.base import Function, Json
from p4chain.functions.runtime import Consult
from p4chain.pipeline.traffic import Statistics


class ReplayPart:
    files: Sequence[str] = ()  # the names of those that it writes

    def __init__(self, functions: Sequence[Function]) -> None:
        self._functions = functions

    def write(self, folder: Path, consult: Consult, now: int, *, is_last: bool) -> None:
        """Called after each batch of frames. `now` is the capture's time, in nanoseconds."""

    def record(self, statistics: Statistics, consult: Consult) -> Json:
        """Its keys in the summary."""
        return {}


def replay_parts(replayed: Sequence[Function]) -> list[ReplayPart]:
    return [part(replayed) for part in functions.classes("replay", ReplayPart)]
