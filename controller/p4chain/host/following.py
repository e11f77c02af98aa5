"""Runs a step again whenever the kernel announces a change, on a thread of its own."""

from __future__ import annotations

import contextlib
import select
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from p4chain.host import netlink

# A step that computes for long is followed by a pause, so that churn costs only part of a core.
_QUICK_SECONDS, _LEAST_PAUSE_SECONDS = 0.5, 0.05
_RETRY_SECONDS = 1


class Follower:
    def __init__(self, groups: Mapping[int, Sequence[int]]) -> None:
        """By netlink protocol. It hears from now on, so nothing is missed before `start`."""
        self._is_stopped = False
        self._sockets = []
        for protocol, own in groups.items():
            with contextlib.suppress(OSError):  # a kernel without it has nothing to tell
                self._sockets.append(netlink.subscribe(protocol, own))

    def start(self, step: Callable[[], bool], period: float | None = None) -> None:
        """It also runs each `period`, and again soon if it gives False."""
        threading.Thread(target=self._run, args=(step, period), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True

    def _run(self, step: Callable[[], bool], period: float | None) -> None:
        is_done = True
        while not self._is_stopped:
            select.select(self._sockets, [], [], period or _RETRY_SECONDS)
            has_news = any([netlink.drain(own) for own in self._sockets])  # noqa: C419
            if has_news or period or not is_done:
                start = time.thread_time()
                is_done = step()
                time.sleep(max(_LEAST_PAUSE_SECONDS, time.thread_time() - start - _QUICK_SECONDS))
        for own in self._sockets:
            own.close()
