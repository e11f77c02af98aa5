"""What happens, for the log and for the API's stream."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from p4chain.functions.base import Json

KEPT_EVENTS = 2000
_LEVELS = {"warning": "warning", "trouble": "warning", "error": "error"}


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds")


class Events:
    def __init__(self, log: Callable[[Json], None]) -> None:
        self._log = log
        self._kept: deque[Json] = deque(maxlen=KEPT_EVENTS)
        self._lock = threading.Lock()

    def tell(self, kind: str, message: str, **details: object) -> None:
        with self._lock:
            event = {
                "id": self.last_id + 1,
                "time": timestamp(),
                "level": _LEVELS.get(kind, "info"),
            }
            self._kept.append(event | {"kind": kind, "message": message} | details)
            self._log(self._kept[-1])

    @property
    def last_id(self) -> int:
        return int(self._kept[-1]["id"]) if self._kept else 0

    def after(self, last_seen: int) -> list[Json]:
        """An id from before a restart, which may be higher than any since, counts as none."""
        with self._lock:
            last_seen = last_seen if last_seen <= self.last_id else 0
            return [event for event in self._kept if event["id"] > last_seen]
