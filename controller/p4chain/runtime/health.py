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


Checker = Callable[[Endpoint, HealthOptions], Awaitable[bool | None]]


class Backends:
    """Which of a balancer's backends take new sessions. All count as up until they fail."""

    def __init__(self, balance: Balance, on_change: Callable[[Backends, str], None]) -> None:
        self.balance = balance
        self.weights = balance.weights
        self.is_up = [True] * len(balance.backends)
        self._on_change = on_change

    @property
    def choices(self) -> tuple[int, ...]:
        return self.balance.choices(
            [w * up for w, up in zip(self.weights, self.is_up, strict=True)]
        )

    def reweigh(self, weights: tuple[int, ...]) -> None:
        if weights != self.weights:
            self.weights = weights
            self._on_change(self, f"weights are now {', '.join(map(str, weights))}")

    async def watch(self, check: Checker) -> None:
        if (options := self.balance.health) is not None:
            await asyncio.gather(*(self._watch(n, options, check) for n in range(len(self.is_up))))

    async def _watch(self, number: int, options: HealthOptions, check: Checker) -> None:
        backend, contrary = self.balance.backends[number], 0
        while True:
            healthy = await check(backend, options)
            contrary = 0 if healthy in (None, self.is_up[number]) else contrary + 1
            if contrary == (options.rise if healthy else options.fall):
                self.is_up[number], contrary = bool(healthy), 0
                self._on_change(self, f"backend {backend} is {'up' if healthy else 'down'}")
            await asyncio.sleep(options.interval / SECOND)
