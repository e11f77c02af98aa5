"""This process as the links of a replay, between the ports, a switch and the worker behind it."""

from __future__ import annotations

import contextlib
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import constant
from p4chain.compiler.plan import Plan
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import MAX_FRAME, WORKER_PORT, Event, Frame, Kind, Passing, Statistics
from p4chain.replay.switch_cache import ReplayCache
from p4chain.workers import counters
from p4chain.workers.client import WorkerClient

DROP_PORT = constant("SWITCH_PORT_DROPPED")
LEAVING = (Kind.SENT, Kind.MADE)

Outputs = dict[int, Passing | None]  # of the frames of a batch that could enter, by their places


class FramePath(Protocol):
    def pass_through(self, frames: Sequence[Passing]) -> list[Passing | None]:
        """How each frame comes out; None if the program drops it without showing it."""


class ReplaySwitch(Protocol):
    @property
    def endpoint(self) -> GrpcEndpoint: ...

    def open_frames(self) -> contextlib.AbstractContextManager[FramePath]: ...


class Links:
    def __init__(
        self, switch: FramePath, worker: WorkerClient, plan: Plan, cache: ReplayCache | None
    ) -> None:
        self.seen = Statistics()
        self._switch, self._worker, self._plan, self._cache = switch, worker, plan, cache
        self._ports = plan.config.topology.ports
        self._by_switch_id = {port.switch_id: port.index for port in self._ports}
        self._causes = array("Q")  # of each frame that the workers have had

    def process(self, frames: Sequence[Frame]) -> list[Event]:
        if (cache := self._cache) is None:
            return self._noted(self._play(frames))
        events, done = list[Event](), 0
        while done < len(frames):
            # The workers learn which sessions were active before they end any.
            if cache.has_flows and cache.starts_second(frames[done]):
                cache.tend(counts=True)
                events += self._exchange_nothing(frames[done].time, self.seen.received)
            done += len(run := cache.take_frames(frames, done))
            events += self._play(run)
            if cache.is_due:
                cache.tend()
                events += (
                    self._exchange_nothing(0, self.seen.received - 1) if cache.has_flows else []
                )
        return self._noted(events)

    def _play(self, frames: Sequence[Frame]) -> list[Event]:
        first = self.seen.received
        self.seen.received += len(frames)
        fitting = {n: f for n, f in enumerate(frames) if 0 < len(f.data) <= MAX_FRAME}
        entering = [(self._ports[f.port].switch_id, f.data) for f in fitting.values()]
        outputs = dict(zip(fitting, self._switch.pass_through(entering), strict=True))
        return self._carry(frames, outputs, first)

    def _carry(self, frames: Sequence[Frame], outputs: Outputs, first: int) -> list[Event]:
        # The workers get an empty frame for each of the others, to keep time and order.
        tagged = [
            Frame(
                frame.time, 0, out[1] if (out := outputs.get(n)) and out[0] == WORKER_PORT else b""
            )
            for n, frame in enumerate(frames)
        ]
        return [
            self._fate_in_switch(frames, outputs, first, event.cause - first)
            if event.kind == Kind.PASSED_BY
            else event
            for event in self._exchange(tagged, range(first, first + len(frames)))
        ]

    def _exchange(self, frames: Sequence[Frame], causes: Iterable[int]) -> list[Event]:
        """Gives the workers frames, and carries what they and the switch then tell each other."""
        self._causes.extend(causes)
        found = list(self._worker.replay(frames, record=True)[1])
        returning = [(WORKER_PORT, e.data) for e in found if e.kind in (*LEAVING, Kind.RELAYED)]
        outputs, events, answers = iter(self._switch.pass_through(returning)), [], []
        for event in found:
            if event.kind != Kind.RELAYED:
                own = event._replace(cause=self._causes[event.cause])
                events.append(self._fate(own, next(outputs)) if own.kind in LEAVING else own)
            elif (output := next(outputs)) and output[0] == WORKER_PORT:
                answers.append(Frame(0, 0, output[1]))
        if answers:
            events += self._exchange(answers, [self._causes[-1]] * len(answers))
        return events

    def _exchange_nothing(self, time: int, cause: int) -> list[Event]:
        """Lets the workers see the time, and send their orders."""
        events = self._exchange([Frame(time, 0, b"")], [cause])
        return [event for event in events if event.kind != Kind.PASSED_BY]

    def _fate_in_switch(
        self, frames: Sequence[Frame], outputs: Outputs, first: int, n: int
    ) -> Event:
        if n in outputs:
            return self._fate(Event(first + n, Kind.SENT), outputs[n])
        return Event(first + n, Kind.DROPPED, reason="oversize" if frames[n].data else "truncated")

    def _fate(self, event: Event, output: Passing | None) -> Event:
        port, data = output or (None, b"")
        if port in self._by_switch_id:
            return event._replace(port=self._by_switch_id[port], data=data)
        class_id = tag.unpack(data)["class_id"] if port == DROP_PORT else 0
        return counters.explained(self._plan, Event(event.cause, Kind.DROPPED, case=class_id))

    def _noted(self, events: list[Event]) -> list[Event]:
        self.seen.sent += Counter(event.port for event in events if event.kind in LEAVING)
        self.seen.dropped += Counter(e.reason for e in events if e.kind == Kind.DROPPED)
        return events

    def finish(self) -> list[Event]:
        found = (event for event in self._worker.finish() if event.kind != Kind.RELAYED)
        events = [event._replace(cause=self._causes[event.cause]) for event in found]
        return self._noted([self._through_switch(e) if e.kind in LEAVING else e for e in events])

    def _through_switch(self, event: Event) -> Event:
        return self._fate(event, *self._switch.pass_through([(WORKER_PORT, event.data)]))

    def flush(self) -> None:
        """Brings the worker all counts that are kept on the way to it."""
        if self._cache:
            self._cache.tend(counts=True)
