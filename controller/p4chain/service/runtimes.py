"""Runs the functions' own work in the controller."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from google.protobuf.message import Message

from p4chain import functions
from p4chain.base.health_check import Check
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.base import Function
from p4chain.functions.runtime import Runtime, Updates
from p4chain.pipeline.traffic import Statistics
from p4chain.service.store import AnyStore


def make_runtimes(
    reconciler: Reconciler, store: AnyStore, between_changes: AbstractContextManager[object]
) -> list[Runtime]:
    context = _Context(reconciler, store, between_changes)
    return [kind(context) for kind in functions.classes("runtime", Runtime)]


def prepare_all(runtimes: Sequence[Runtime], coming: Sequence[Function]) -> Updates:
    return {index: update for own in runtimes for index, update in own.prepare(coming).items()}


class _Context:
    def __init__(
        self,
        reconciler: Reconciler,
        store: AnyStore,
        between_changes: AbstractContextManager[object],
    ) -> None:
        self._reconciler = reconciler
        self._store = store
        self.lock: AbstractContextManager[object] = reconciler.lock
        self.between_changes = between_changes
        self.state_folder = None if reconciler.deployment.target.switch else store.folder.absolute()

    @property
    def functions(self) -> Sequence[Function]:
        return self._reconciler.plan.config.functions

    @property
    def worker_count(self) -> int:
        return len(self._reconciler.workers.all)

    @property
    def has_ready_worker(self) -> bool:
        return any(self._reconciler.workers.ready())

    def statistics(self) -> Statistics:
        return self._reconciler.statistics(groups=False)

    def consult(self, function: int, question: Message) -> list[bytes]:
        return self._reconciler.consult(function, question)

    def update(self, function: int, options: Message) -> None:
        self._reconciler.update_function(function, options)

    def update_later(self, updates: Updates) -> None:
        self._reconciler.updates |= updates

    async def is_healthy(self, check: Check) -> bool | None:
        return await self._reconciler.workers.is_healthy(
            check, self._reconciler.migrator.bucket_map
        )

    def tell(self, kind: str, message: str) -> None:
        self._reconciler.tell(kind, message)

    def note(self, name: str) -> Any:
        return self._store.note(name)

    def set_note(self, name: str, value: object) -> None:
        self._store.set_notes(**{name: value})
