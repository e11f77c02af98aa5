"""Runs the health checks of a plan's balancers, and keeps their verdicts across changes."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from p4chain.config.chains import Config
from p4chain.functions.balance import Balance
from p4chain.functions.base import Json
from p4chain.runtime.health import Backends, Check

Groups = dict[str, Backends]  # by the function's identity


class Balancers:
    def __init__(
        self,
        is_healthy: Callable[[Check], Awaitable[bool | None]],
        on_change: Callable[[Backends, str], None],
    ) -> None:
        self.groups: Groups = {}
        self._is_healthy = is_healthy
        self._on_change = on_change
        self._watching: list[Future[None]] = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def successors(self, config: Config) -> Groups:
        """A backend that is down stays down."""
        groups = {}
        for identity, function in zip(config.identities, config.functions, strict=True):
            if isinstance(function, Balance):
                earlier = self.groups.get(identity)
                down = earlier.down if earlier and function.health else set()
                groups[identity] = Backends(function, down, self._on_change)
        return groups

    def watch(self, groups: Groups) -> None:
        for watching in self._watching:
            watching.cancel()
        self.groups = groups
        self._watching = [
            asyncio.run_coroutine_threadsafe(group.watch(self._is_healthy), self._loop)
            for group in groups.values()
        ]

    def records(self) -> list[Json]:
        return [
            {
                "chain": group.balance.place.chain,
                "function": group.balance.name,
                "line": group.balance.where.line,
                "address": str(backend),
                "weight": weight,
                "up": backend not in group.known_down,
            }
            for group in self.groups.values()
            for backend, weight in zip(group.balance.backends, group.balance.weights, strict=True)
        ]


def updates_for(groups: Groups) -> dict[int, Json]:
    return {g.balance.index: {"choices": g.choices} for g in groups.values() if g.balance.health}
