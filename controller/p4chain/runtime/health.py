"""Checks a balancer's backends, through the kernel's own connections."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from p4chain.addresses import Endpoint
from p4chain.config.options import SECOND
from p4chain.functions.balance import Balance, HealthOptions


class Check(NamedTuple):
    host: str
    port: int
    seconds: float
    request: str  # empty if a connection is enough

    @classmethod
    def of(cls, backend: Endpoint, options: HealthOptions) -> Check:
        request = f"GET {options.path} HTTP/1.0\r\nHost: {backend}\r\n\r\n" if options.path else ""
        port = options.port or backend.port
        return cls(str(backend.address), port, options.timeout / SECOND, request)


async def is_healthy(check: Check) -> bool:
    """It takes a connection and answers any request with 2xx or 3xx."""
    try:
        async with asyncio.timeout(check.seconds):
            reader, writer = await asyncio.open_connection(check.host, check.port)
            with contextlib.closing(writer):
                if not check.request:
                    return True
                writer.write(check.request.encode())
                return bool(re.match(rb"HTTP/1\.\d [23]\d\d", await reader.readline()))
    except (OSError, ValueError):
        return False


Checker = Callable[[Check], Awaitable[bool | None]]


class Backends:
    """Which of a balancer's backends take new sessions. All count as up until they fail."""

    def __init__(
        self, balance: Balance, down: set[Endpoint], on_change: Callable[[Backends, str], None]
    ) -> None:
        self.balance = balance
        self.down = down & set(balance.backends)
        self.known_down = self.down  # to the workers too
        self._on_change = on_change

    @property
    def choices(self) -> tuple[int, ...]:
        pairs = zip(self.balance.backends, self.balance.weights, strict=True)
        return self.balance.choices([weight * (b not in self.down) for b, weight in pairs])

    async def watch(self, check: Checker) -> None:
        if (options := self.balance.health) is not None:
            await asyncio.gather(*(self._watch(b, options, check) for b in self.balance.backends))

    async def _watch(self, backend: Endpoint, options: HealthOptions, check: Checker) -> None:
        contrary = 0
        while True:
            healthy = await check(Check.of(backend, options))
            contrary = 0 if healthy in (None, backend not in self.down) else contrary + 1
            if contrary == (options.rise if healthy else options.fall):
                self.down, contrary = self.down ^ {backend}, 0
                news = f"backend {backend} is {'up' if healthy else 'down'}"
                await asyncio.to_thread(self._on_change, self, news)
                self.known_down = self.known_down ^ {backend}
            await asyncio.sleep(options.interval / SECOND)
