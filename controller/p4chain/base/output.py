"""Printing. Users' text is never read as markup, and cannot send the terminal commands."""

from __future__ import annotations

import atexit
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from p4chain.base.errors import Notice
from p4chain.base.log_stream import LogStream, unblock

Tell = Callable[[str, str], None]  # takes a kind of news and its text

MAX_WARNINGS = 50
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_logs: list[LogStream] = []


def drop_notice(lines: int) -> str:
    return f"dropped {counted(lines, 'line')} that the log could not take"


def start_logging(notice: Callable[[int], str] = lambda n: f"warning: {drop_notice(n)}") -> None:
    """From now until the exit, what cannot be printed is dropped, and later told of by `notice`."""
    by_file: dict[tuple[int, int], LogStream] = {}  # so that lines for one file keep their order
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None:
            unblock(descriptor := stream.fileno())
            status = os.fstat(descriptor)
            if (file := (status.st_dev, status.st_ino)) not in by_file:
                by_file[file] = LogStream(descriptor, stream.encoding, notice)
                atexit.register(by_file[file].drain)
            setattr(sys, name, by_file[file])
    _logs.extend(by_file.values())


def dropped_lines() -> int:
    return sum(log.dropped for log in _logs)


def _harmless(text: object) -> str:
    return _CONTROL.sub("?", str(text))


def say(text: object = "") -> None:
    print(_harmless(text), flush=True)


def complain(kind: str, text: object) -> None:
    print(f"{kind}: {_harmless(text)}", file=sys.stderr, flush=True)


def show_warnings(warnings: Sequence[Notice]) -> None:
    for notice in warnings[:MAX_WARNINGS]:
        complain("warning", notice)
    if len(warnings) > MAX_WARNINGS:
        complain("warning", f"and {len(warnings) - MAX_WARNINGS} more")


def say_table(rows: Iterable[Sequence[object]], indent: int = 2) -> None:
    """Numbers line up on the right and text on the left."""
    table = list(rows)
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    is_numeric = [
        any(isinstance(cell, int) for cell in column) for column in zip(*table, strict=True)
    ]
    for row in cells:
        padded = (
            c.rjust(w) if n else c.ljust(w) for c, w, n in zip(row, widths, is_numeric, strict=True)
        )
        say(" " * indent + "  ".join(padded).rstrip())


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def short_time(stamp: str) -> str:
    """Of a time in ISO 8601's form."""
    return stamp[:19].replace("T", " ") + " UTC"


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds")
