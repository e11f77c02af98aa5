"""Which of a balancer's backends are up, by its health checks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from p4chain.base.addresses import Endpoint
from p4chain.base.health_check import Check
from p4chain.base.options import SECOND
from p4chain.functions.balance.function import Balance, HealthOptions


def _check_of(backend: Endpoint, options: HealthOptions) -> Check:
    request = f"GET {options.path} HTTP/1.0\r\nHost: {backend}\r\n\r\n" if options.path else ""
    port = options.port or backend.port
    return Check(str(backend.address), port, options.timeout / SECOND, request)


Checker = Callable[[Check], Awaitable[bool | None]]


class Probe:
    """The checks of one backend, and their verdict."""

    def __init__(self, backend: Endpoint, options: HealthOptions, *, is_down: bool) -> None:
        self.backend = backend
        self.options = options
        self.is_down = is_down
        self.is_known_down = is_down  # to the workers too

    async def run(self, check: Checker, on_change: Callable[[Probe], None]) -> None:
        options, contrary = self.options, 0
        while True:
            healthy = await check(_check_of(self.backend, options))
            contrary = 0 if healthy in (None, not self.is_down) else contrary + 1
            if contrary == (options.rise if healthy else options.fall):
                self.is_down, contrary = not healthy, 0
                await asyncio.to_thread(on_change, self)
                self.is_known_down = self.is_down
            await asyncio.sleep(options.interval / SECOND)


class Backends(NamedTuple):
    """Which of a balancer's backends take new sessions."""

    balance: Balance
    probes: list[Probe]  # none if it has no checks

    @property
    def down(self) -> set[Endpoint]:
        return {probe.backend for probe in self.probes if probe.is_down}

    @property
    def known_down(self) -> set[Endpoint]:
        return {probe.backend for probe in self.probes if probe.is_known_down}

    @property
    def choices(self) -> tuple[int, ...]:
        return self.balance.choices(self.balance.weights_without(self.down))
