"""Tells the workers where to keep their tunnels' sequence numbers, and keeps a copy in the store.

A worker relies on its own disk, so a tunnel needs no controller. The copy is for a worker on
another machine that takes the tunnel over.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from p4chain.base.errors import Failure
from p4chain.functions.base import Function
from p4chain.functions.ipsec.function import Ipsec
from p4chain.functions.ipsec.settings_pb2 import Answer, Marks, Update
from p4chain.functions.kinds import (
    of_kind,
)
from p4chain.functions.runtime import Context, Runtime, Updates
from p4chain.proto.values_pb2 import Empty

_KEPT_KEYS = 256


class SequenceNumbers(Runtime):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # A number that has been used and a bound on those that may be, the latest last.
        self._marks: dict[str, list[int]] = context.note("sequences") or {}
        self._faults: dict[int, str] = {}

    def prepare(self, functions: Sequence[Function]) -> Updates:
        return {
            function.index: Update(
                state_folder=bytes(self._context.state_folder or b""),
                marks={name: self._known(name) for name in function.tunnel.associations},
            )
            for function in of_kind(Ipsec, functions)
        }

    def tend(self) -> None:
        with (context := self._context).lock:
            functions, before = context.functions, dict(self._marks)
            for function in of_kind(Ipsec, functions):
                answers = [*map(Answer.FromString, context.consult(function.index, Empty()))]
                # Of several workers, one has the numbers.
                fault = min((answer.fault for answer in answers), default="")
                if fault and fault != self._faults.get(function.index):
                    news = f"the tunnel stops, as it cannot store its sequence numbers: {fault}"
                    context.tell("error", f"{function.where}: {news}")
                self._faults[function.index] = fault
                for answer in answers:
                    for name, marks in sorted(answer.marks.items()):
                        self._note(name, marks)
            if self._marks == before:
                return
            for index, update in self.prepare(functions).items():
                context.update(index, update)
        with contextlib.suppress(Failure):
            self._context.set_note("sequences", dict([*self._marks.items()][-_KEPT_KEYS:]))

    def _known(self, name: str) -> Marks:
        used, bound = self._marks.get(name, (0, 0))
        return Marks(used=used, bound=bound)

    def _note(self, name: str, marks: Marks) -> None:
        known = self._known(name)
        if marks.used >= known.used and marks.bound != known.bound:
            self._marks.pop(name, None)
            self._marks[name] = [marks.used, marks.bound]
