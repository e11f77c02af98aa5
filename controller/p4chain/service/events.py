"""What happens, for the log and for the API's stream."""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable

from p4chain.base.output import timestamp
from p4chain.functions.base import Json

KEPT_EVENTS = 2000  # of each kind, so that a flood of alerts pushes out nothing else
_LEVELS = {"warning": "warning", "trouble": "warning", "error": "error"}


class Events:
    def __init__(self, log: Callable[[Json], None]) -> None:
        self._log = log
        self._kept = defaultdict[str, deque[Json]](lambda: deque(maxlen=KEPT_EVENTS))
        self._lock = threading.Lock()
        self.last_id = 0

    def tell(self, kind: str, message: str, **details: object) -> None:
        with self._lock:
            self.last_id += 1
            event = {"id": self.last_id, "time": timestamp(), "level": _LEVELS.get(kind, "info")}
            self._kept[kind].append(event | {"kind": kind, "message": message} | details)
            self._log(self._kept[kind][-1])

    def after(self, last_seen: int) -> list[Json]:
        """An id from before a restart, which may be higher than any since, counts as none."""
        with self._lock:
            last_seen = last_seen if last_seen <= self.last_id else 0
            new = [
                event
                for kept in self._kept.values()
                for event in itertools.takewhile(lambda e: e["id"] > last_seen, reversed(kept))
            ]
        return sorted(new, key=lambda event: event["id"])
