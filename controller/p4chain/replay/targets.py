"""What a replay needs of its target, and the model as one."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Protocol

from google.protobuf.message import Message

from p4chain.compiler.plan import Plan
from p4chain.model.box import Model
from p4chain.pipeline.traffic import Event, Frame, Statistics


class ReplayTarget(Protocol):
    seconds: float  # spent on packets

    def process(self, frames: Sequence[Frame]) -> list[Event]: ...

    def repeat(self, frames: Sequence[Frame], rounds: int, period: int) -> None:
        """Runs the frames `rounds` more times, each `period` nanoseconds after the one before."""

    def finish(self) -> list[Event]: ...

    def statistics(self) -> Statistics: ...

    def consult(self, function: int, question: Message) -> list[bytes]: ...


def shifted(frames: Iterable[Frame], nanoseconds: int) -> list[Frame]:
    return [Frame(frame.time + nanoseconds, frame.port, frame.data) for frame in frames]


class ModelTarget:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._model = Model(plan.config, plan.steering.seed)
        self.seconds = 0.0

    def process(self, frames: Sequence[Frame]) -> list[Event]:
        events, start = [], time.perf_counter()
        for frame in frames:
            events += self._model.receive(frame)
            # The model has no cores. This is what the plan would give them.
            if (packet := self._model.arrived) is not None:
                self._model.statistics.to_cores += packet.is_fragment or self._plan.needs_core(
                    packet.key, is_icmp_error=packet.is_icmp_error
                )
        self.seconds += time.perf_counter() - start
        return events

    def repeat(self, frames: Sequence[Frame], rounds: int, period: int) -> None:
        for turn in range(1, rounds + 1):
            self.process(shifted(frames, turn * period))

    def finish(self) -> list[Event]:
        return self._model.finish()

    def statistics(self) -> Statistics:
        return self._model.statistics

    def consult(self, function: int, question: Message) -> list[bytes]:
        return []
