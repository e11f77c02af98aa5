"""Tells the workers where to keep their tunnels' sequence numbers, and keeps a copy in the store.

A worker relies on its own disk, so a tunnel needs no controller. The copy is for a worker on
another machine that takes the tunnel over.
"""

from __future__ import annotations

import contextlib

from p4chain.base.errors import Failure
from p4chain.config.chains import Config
from p4chain.deploy.desired_state import Updates
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.ipsec.settings_pb2 import Answer, Marks, Update
from p4chain.functions.kinds import (
    PortTransform,
    of_kind,
)
from p4chain.proto.values_pb2 import Empty
from p4chain.service.store import AnyStore

_KEPT_KEYS = 256


class Tunnels:
    def __init__(self, reconciler: Reconciler, store: AnyStore) -> None:
        self._reconciler = reconciler
        self._store = store
        # A number that has been used and a bound on those that may be, the latest last.
        self._marks: dict[str, list[int]] = store.note("sequences") or {}
        self._faults: dict[int, str] = {}

    def updates_for(self, config: Config) -> Updates:
        is_local = self._reconciler.deployment.target.switch is None
        return {
            function.index: Update(
                state_folder=bytes(self._store.folder.absolute()) if is_local else b"",
                marks={name: self._known(name) for name in tunnel.associations},
            )
            for function in of_kind(PortTransform, config.functions)
            if (tunnel := function.tunnel)
        }

    def tend(self) -> None:
        with (reconciler := self._reconciler).lock:
            config, before = reconciler.plan.config, dict(self._marks)
            for function in of_kind(PortTransform, config.functions):
                answers = [*map(Answer.FromString, reconciler.consult(function.index, Empty()))]
                # Of several workers, one has the numbers.
                fault = min((answer.fault for answer in answers), default="")
                if fault and fault != self._faults.get(function.index):
                    news = f"the tunnel stops, as it cannot store its sequence numbers: {fault}"
                    reconciler.tell("error", f"{function.where}: {news}")
                self._faults[function.index] = fault
                for answer in answers:
                    for name, marks in sorted(answer.marks.items()):
                        self._note(name, marks)
            if self._marks == before:
                return
            for index, update in self.updates_for(config).items():
                reconciler.update_function(index, update)
        with contextlib.suppress(Failure):
            self._store.set_notes(sequences=dict([*self._marks.items()][-_KEPT_KEYS:]))

    def _known(self, name: str) -> Marks:
        used, bound = self._marks.get(name, (0, 0))
        return Marks(used=used, bound=bound)

    def _note(self, name: str, marks: Marks) -> None:
        known = self._known(name)
        if marks.used >= known.used and marks.bound != known.bound:
            self._marks.pop(name, None)
            self._marks[name] = [marks.used, marks.bound]
