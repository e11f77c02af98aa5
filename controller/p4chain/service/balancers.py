"""Runs the health checks of a plan's balancers. They go on through changes, and their verdicts are
stored for the next controller or data plane.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future

from google.protobuf.message import Message

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import Failure
from p4chain.config.chains import Config
from p4chain.functions.balance.function import Balance, HealthOptions
from p4chain.functions.balance.health import Backends, Checker, Probe
from p4chain.functions.balance.settings_pb2 import Update
from p4chain.functions.base import Json
from p4chain.service.store import AnyStore

Groups = dict[str, Backends]  # by the function's identity


def _subject(backend: Endpoint, options: HealthOptions) -> str:
    """What a verdict is about, whichever balancer asked."""
    return f"{backend} {options.port or backend.port}{options.path or ''}"


class Balancers:
    def __init__(
        self, store: AnyStore, is_healthy: Checker, on_change: Callable[[Probe], None]
    ) -> None:
        self.groups: Groups = {}
        self._store = store
        self._is_healthy = is_healthy
        self._on_change = on_change
        self._stored_down: set[str] = set()
        self._running: dict[Probe, Future[None]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def recall(self) -> None:
        self._stored_down = set(self._store.note("backends_down") or ())

    def remember(self) -> None:
        down = {_subject(own.backend, own.options) for own in self._running if own.is_down}
        if down != self._stored_down:
            self._stored_down = down
            with contextlib.suppress(Failure):  # the checks would find them again
                self._store.set_notes(backends_down=sorted(down))

    def successors(self, config: Config) -> Groups:
        """A backend that is down stays down. A new one counts as up until it fails."""
        groups, probes = {}, {(own.backend, own.options): own for own in self._running}
        for identity, function in zip(config.identities, config.functions, strict=True):
            if not isinstance(function, Balance):
                continue
            groups[identity] = group = Backends(function, [])
            if (options := function.health) is None:
                continue
            down = earlier.down if (earlier := self.groups.get(identity)) else set()
            for backend in function.backends:
                is_down = backend in down or _subject(backend, options) in self._stored_down
                fresh = Probe(backend, options, is_down=is_down)
                group.probes.append(probes.setdefault((backend, options), fresh))
        return groups

    def watch(self, groups: Groups) -> None:
        wanted = {probe for group in groups.values() for probe in group.probes}
        for probe in self._running.keys() - wanted:
            self._running.pop(probe).cancel()
        self.groups = groups
        for probe in wanted - self._running.keys():
            checks = probe.run(self._is_healthy, self._on_change)
            self._running[probe] = asyncio.run_coroutine_threadsafe(checks, self._loop)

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


def updates_for(groups: Groups) -> dict[int, Message]:
    return {g.balance.index: Update(choices=g.choices) for g in groups.values() if g.balance.health}
