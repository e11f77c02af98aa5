"""Gives the groups of the `count` functions in pages, or all in one stream."""

from __future__ import annotations

import json
import re
import secrets
import threading
from collections.abc import Callable, Iterator

from p4chain.base.errors import Conflict, InputError, quoted
from p4chain.functions.base import Json
from p4chain.workers.groups import Groups
from p4chain.workers.reports import group_record

KEPT_SNAPSHOTS = 4
KEPT_SECONDS = 600
_NAMED_AT_ONCE = 500


class GroupPages:
    """The order changes with every packet, so a cursor is a place in a snapshot."""

    def __init__(self) -> None:
        self._snapshots: dict[str, tuple[Groups, threading.Timer]] = {}
        self._lock = threading.RLock()

    def answer(
        self, counters: Json, take_snapshot: Callable[[], Groups], limit: int | None, cursor: str
    ) -> Iterator[str]:
        """The JSON text of the counters, with their `counts` filled in."""
        name, groups, start = self._find(cursor) if cursor else ("", take_snapshot(), 0)
        end = min(len(groups), start + limit) if limit else len(groups)
        following = f"{name or self._keep(groups)}.{end}" if end < len(groups) else None
        rest = {key: value for key, value in counters.items() if key != "counts"}
        return _text(rest | {"next": following}, groups, range(start, end))

    def _find(self, cursor: str) -> tuple[str, Groups, int]:
        if not (found := re.fullmatch(r"([0-9a-f]{8})\.([0-9]{1,10})", cursor)):
            raise InputError(f"{quoted(cursor)} is not a cursor", "pass on the 'next' of a page")
        if (kept := self._snapshots.get(found[1])) is None:
            raise Conflict("the cursor has expired", "begin again without one")
        return found[1], kept[0], int(found[2])

    def _keep(self, groups: Groups) -> str:
        expiry = threading.Timer(KEPT_SECONDS, self._forget, [name := secrets.token_hex(4)])
        expiry.daemon = True
        with self._lock:
            if len(self._snapshots) == KEPT_SNAPSHOTS:
                self._forget(next(iter(self._snapshots)))
            self._snapshots[name] = groups, expiry
        expiry.start()
        return name

    def _forget(self, name: str) -> None:
        with self._lock:
            if kept := self._snapshots.pop(name, None):
                kept[1].cancel()


def _text(rest: Json, groups: Groups, places: range) -> Iterator[str]:
    yield json.dumps(rest).removesuffix("}") + ', "counts": ['
    for first in range(0, len(places), _NAMED_AT_ONCE):
        named = groups.named(places[first : first + _NAMED_AT_ONCE])
        records = [group_record(groups.config, *group) for group in named]
        yield ", " * bool(first) + json.dumps(records)[1:-1]
    yield "]}"
