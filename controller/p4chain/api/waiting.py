"""Keeps requests that wait for the data plane from holding up the others."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from fastapi import Depends, Request

from p4chain.base.errors import Failure, Unreachable

T = TypeVar("T")
# Together they leave some of FastAPI's 40 threads to the routes that need no data plane.
_THREADS = {"changing": 8, "looking": 16}
# Any user may ask for the metrics, and each reading holds up the controller and the cores.
_PAUSE_SECONDS = 0.1


def thread_limits() -> dict[str, asyncio.Semaphore]:
    return {kind: asyncio.Semaphore(threads) for kind, threads in _THREADS.items()}


def in_turn(kind: str) -> Any:
    """A dependency. Requests beyond the kind's threads wait without one."""

    async def take_turn(request: Request) -> AsyncIterator[None]:
        limit: asyncio.Semaphore = request.app.state.thread_limits[kind]
        has_to_wait = limit.locked()
        async with limit:
            if has_to_wait and not request.state.connection.is_open:
                raise Unreachable("the client has left")
            yield

    return Depends(take_turn)


class Reading(Generic[T]):
    """Something that is read on one thread, however many ask, and that may take any time."""

    def __init__(self, read: Callable[[], T], blank: T) -> None:
        self._read = read
        self._latest = blank, time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._next: Future[None] | None = None

    async def within(self, seconds: float) -> tuple[T, float]:
        """A fresh value if it comes in time, or else the last one. Also gives its age."""
        # One that has begun may have missed what the asker did just now.
        if self._next is None or self._next.running() or self._next.done():
            self._next = self._thread.submit(self._renew)
            self._thread.submit(time.sleep, _PAUSE_SECONDS)
        done, _ = await asyncio.wait([asyncio.wrap_future(self._next)], timeout=seconds)
        for reading in done:
            reading.result()
        value, since = self._latest
        return value, time.monotonic() - since

    def _renew(self) -> None:
        with contextlib.suppress(Failure):
            self._latest = self._read(), time.monotonic()
