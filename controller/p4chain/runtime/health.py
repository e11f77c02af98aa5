"""Checks a balancer's backends, through the kernel's own connections."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Callable

from p4chain.addresses import Endpoint
from p4chain.config.options import SECOND
from p4chain.functions.balance import Balance, HealthOptions


async def is_healthy(backend: Endpoint, options: HealthOptions) -> bool:
    """It takes a connection and, if there is a path, answers it with 2xx or 3xx."""
    try:
        async with asyncio.timeout(options.timeout / SECOND):
            port = options.port or backend.port
            reader, writer = await asyncio.open_connection(str(backend.address), port)
            with contextlib.closing(writer):
                if options.path is None:
                    return True
                writer.write(f"GET {options.path} HTTP/1.0\r\nHost: {backend}\r\n\r\n".encode())
                return bool(re.match(rb"HTTP/1\.\d [23]\d\d", await reader.readline()))
    except (OSError, ValueError):
        return False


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

    async def watch(self) -> None:
        if (options := self.balance.health) is not None:
            await asyncio.gather(*(self._watch(n, options) for n in range(len(self.is_up))))

    async def _watch(self, number: int, options: HealthOptions) -> None:
        backend, contrary = self.balance.backends[number], 0
        while True:
            healthy = await is_healthy(backend, options)
            contrary = 0 if healthy == self.is_up[number] else contrary + 1
            if contrary == (options.rise if healthy else options.fall):
                self.is_up[number], contrary = healthy, 0
                self._on_change(self, f"backend {backend} is {'up' if healthy else 'down'}")
            await asyncio.sleep(options.interval / SECOND)
