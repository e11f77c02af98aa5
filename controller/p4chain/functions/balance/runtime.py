"""Runs the health checks of a plan's balancers. They go on through changes, and their verdicts are
stored for the next controller or data plane.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import Failure
from p4chain.functions.balance.function import Balance, HealthOptions
from p4chain.functions.balance.health import Backends, Probe
from p4chain.functions.balance.settings_pb2 import Update
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import of_kind
from p4chain.functions.runtime import Context, LiveView, Metric, Runtime, Updates


def _subject(backend: Endpoint, options: HealthOptions) -> str:
    """What a verdict is about, whichever balancer asked."""
    return f"{backend} {options.port or backend.port}{options.path or ''}"


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Balancers(Runtime):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # By the function's identity.
        self._groups: dict[str, Backends] = {}
        self._coming: dict[str, Backends] = {}
        self._stored_down: set[str] = set(context.note("backends_down") or ())
        self._running: dict[Probe, Future[None]] = {}

    def known_down(self, balance: Balance) -> set[Endpoint]:
        return group.known_down if (group := self._groups.get(balance.identity)) else set()

    def prepare(self, functions: Sequence[Function]) -> Updates:
        """A backend that is down stays down. A new one counts as up until it fails."""
        self._coming, probes = {}, {(own.backend, own.options): own for own in self._running}
        for balance in of_kind(Balance, functions):
            self._coming[balance.identity] = group = Backends(balance, [])
            if (options := balance.health) is None:
                continue
            down = earlier.down if (earlier := self._groups.get(balance.identity)) else set()
            for backend in balance.backends:
                is_down = backend in down or _subject(backend, options) in self._stored_down
                fresh = Probe(backend, options, is_down=is_down)
                group.probes.append(probes.setdefault((backend, options), fresh))
        return _updates_for(self._coming.values())

    def commit(self) -> None:
        self._watch(self._coming)
        self._remember()

    def close(self) -> None:
        self._watch({})

    def _watch(self, groups: dict[str, Backends]) -> None:
        wanted = {probe for group in groups.values() for probe in group.probes}
        for probe in self._running.keys() - wanted:
            self._running.pop(probe).cancel()
        self._groups = groups
        for probe in wanted - self._running.keys():
            checks = probe.run(self._context.is_healthy, self._publish)
            self._running[probe] = asyncio.run_coroutine_threadsafe(checks, _loop())

    def _remember(self) -> None:
        down = {_subject(own.backend, own.options) for own in self._running if own.is_down}
        if down != self._stored_down:
            self._stored_down = down
            with contextlib.suppress(Failure):  # the checks would find them again
                self._context.set_note("backends_down", sorted(down))

    def _publish(self, probe: Probe) -> None:
        with self._context.between_changes:
            groups = [group for group in self._groups.values() if probe in group.probes]
            for index, update in _updates_for(groups).items():
                with contextlib.suppress(Failure):  # a worker gets it when it is programmed again
                    self._context.update(index, update)
            if groups:
                self._remember()
        news = f"backend {probe.backend} is {'down' if probe.is_down else 'up'}"
        for group in groups:
            self._context.tell("backend", f"{group.balance.where}: {news}")

    def counters(self) -> Json:
        backends = [
            group.balance.labels
            | {
                "line": group.balance.where.line,
                "address": str(backend),
                "weight": weight,
                "up": backend not in group.known_down,
            }
            for group in self._groups.values()
            for backend, weight in zip(group.balance.backends, group.balance.weights, strict=True)
        ]
        return {"backends": backends}

    def metrics(self) -> Iterator[Metric]:
        backends, labels = self.counters()["backends"], ("chain", "function", "address")
        yield Metric("backend_up", "Whether it passes its health check", backends, labels, "up")

    def live_views(self) -> Iterator[LiveView]:
        for balance in of_kind(Balance, self._context.functions):
            if down := self.known_down(balance):
                yield _live_view(balance, down)


def _live_view(balance: Balance, down: set[Endpoint]) -> LiveView:
    running = copy.copy(balance)
    running.weights = balance.weights_without(down)
    return LiveView(running, lambda _: f"down: {', '.join(map(str, sorted(down)))}")


def _updates_for(groups: Iterable[Backends]) -> Updates:
    return {g.balance.index: Update(choices=g.choices) for g in groups if g.balance.health}
