"""Plays captures into a target in time order."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from p4chain.base.errors import InputError
from p4chain.base.options import SECOND
from p4chain.captures.reader import Capture
from p4chain.pipeline.traffic import Event, Frame, Kind
from p4chain.replay.conversations import Conversation, Conversations
from p4chain.replay.targets import ReplayTarget, shifted

BATCH_FRAMES = 4096
BATCH_BYTES = 8 << 20
MAX_LOOPED_BYTES = 512 << 20
_GAP_BETWEEN_ROUNDS = 1000

Recorder = Callable[[Event, Frame], None]


class Input(NamedTuple):
    capture: Capture
    port: int
    answering_port: int | None = None


class Player:
    """The target must give events if there is a recorder or a two-way input."""

    def __init__(
        self,
        target: ReplayTarget,
        recorder: Recorder | None,
        progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._target = target
        self._recorder = recorder
        self._progress = progress
        self._batch: list[Frame] = []
        self._batch_bytes = 0
        self._position = 0
        self._kept = -1
        self._unfinished: dict[int, Frame] = {}
        self._learners: dict[int, Conversation] = {}

    def play(self, inputs: Sequence[Input], rounds: int = 1) -> None:
        kept: list[Frame] = []
        kept_bytes = 0
        for frame in self._frames(inputs):
            self._add(frame)
            if rounds > 1:
                kept.append(frame)
                if (kept_bytes := kept_bytes + len(frame.data) + 100) > MAX_LOOPED_BYTES:
                    cause = (
                        f"--loop keeps the captures in memory, up to {MAX_LOOPED_BYTES >> 20} MiB"
                    )
                    raise InputError(cause, "loop a shorter capture")
        self._flush()
        if kept:
            self._repeat(kept, rounds - 1)
        self._deliver(self._target.finish())

    def _frames(self, inputs: Sequence[Input]) -> Iterator[Frame]:
        def tagged(source: Input) -> Iterator[tuple[int, bytes, int, Conversations | None]]:
            capture, port, other = source
            two_way = None if other is None else Conversations(capture, port, other)
            return ((time, data, port, two_way) for time, data in capture)

        for time, data, port, two_way in heapq.merge(
            *map(tagged, inputs), key=lambda item: item[0]
        ):
            frame, learner = (
                two_way.place(time, data, self._flush)
                if two_way
                else (Frame(time, port, data), None)
            )
            if learner is not None:
                self._learners[self._position] = learner
            yield frame

    def _repeat(self, frames: list[Frame], rounds: int) -> None:
        first, last = min(frame.time for frame in frames), max(frame.time for frame in frames)
        period = last - first + _GAP_BETWEEN_ROUNDS
        if last + rounds * period >= (2**32 - 1) * SECOND:
            raise InputError("that many rounds would run past the year 2106", "lower --loop")
        if self._recorder is None:
            self._target.repeat(frames, rounds, period)
            return
        for turn in range(1, rounds + 1):
            for frame in shifted(frames, turn * period):
                self._add(frame)
        self._flush()

    def _add(self, frame: Frame) -> None:
        if self._recorder is not None:
            self._unfinished[self._position] = frame
        self._position += 1
        self._batch.append(frame)
        self._batch_bytes += len(frame.data)
        if len(self._batch) == BATCH_FRAMES or self._batch_bytes > BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        self._deliver(self._target.process(batch))
        for conversation in self._learners.values():
            conversation.is_unsettled = False
        self._learners.clear()
        self._progress()

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            if event.kind == Kind.SENT and event.cause in self._learners:
                self._learners[event.cause].learn(event)
            if self._recorder is not None:
                self._recorder(event, self._unfinished[event.cause])
        # Only a held fragment has no event yet. What streams send at the end is the last one's.
        for cause in {event.cause for event in events} | {self._kept}:
            if cause != self._position - 1:
                self._unfinished.pop(cause, None)
            else:
                self._kept = cause
