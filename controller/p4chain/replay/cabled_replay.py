"""A replay through a switch and one server's workers, with this process as the cables."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import constant
from p4chain.compiler.entries import Server, Wiring, entries_of
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import server_plan
from p4chain.deploy.switch_process import SwitchProcess
from p4chain.functions.base import Json
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import tag
from p4chain.pipeline.compiled import Build
from p4chain.pipeline.traffic import MAX_FRAME, Event, Frame, Kind, Passing, Statistics
from p4chain.replay.targets import shifted
from p4chain.workers import counters
from p4chain.workers.client import WorkerClient, calls_over

WORKER_PORT = constant("SWITCH_PORT_FIRST_CORE")
_DROP_PORT = constant("SWITCH_PORT_DROPPED")
LEAVING = (Kind.SENT, Kind.MADE)

Outputs = dict[int, Passing | None]  # of the frames of a batch that could enter, by their places


class FramePath(Protocol):
    def pass_through(self, frames: Sequence[Passing]) -> list[Passing | None]:
        """How each frame comes out; None if the program drops it without showing it."""


class ReplaySwitch(Protocol):
    @property
    def endpoint(self) -> GrpcEndpoint: ...

    def open_frames(self) -> contextlib.AbstractContextManager[FramePath]: ...


class CabledTarget(contextlib.ExitStack):
    def __init__(
        self, switch: ReplaySwitch, cores: SwitchProcess, plan: Plan, build: Build
    ) -> None:
        super().__init__()
        self._plan = plan
        self._ports = plan.config.topology.ports
        self._by_switch_id = {port.switch_id: port.index for port in self._ports}
        self._seen = Statistics()
        self.seconds = 0.0
        servers = [Server(WORKER_PORT, cores.cores)]
        with contextlib.ExitStack() as stack:
            self._switch = SwitchClient(switch.endpoint, build)
            stack.callback(self._switch.close)
            self._switch.insert(entries_of(plan, Wiring(servers, _DROP_PORT)))
            channel = stack.enter_context(GrpcEndpoint(cores.address).connect())
            self._workers = WorkerClient(calls_over(channel))
            self._workers.configure(server_plan(plan, servers, 0))
            self._frames = stack.enter_context(switch.open_frames())
            self.push(stack.pop_all())

    def process(self, frames: Sequence[Frame]) -> list[Event]:
        start, first = time.perf_counter(), self._seen.received
        self._seen.received += len(frames)
        fitting = {n: f for n, f in enumerate(frames) if 0 < len(f.data) <= MAX_FRAME}
        entering = [(self._ports[f.port].switch_id, f.data) for f in fitting.values()]
        outputs = dict(zip(fitting, self._frames.pass_through(entering), strict=True))
        events = self._carry(frames, outputs, first)
        self.seconds += time.perf_counter() - start
        return self._noted(events)

    def _carry(self, frames: Sequence[Frame], outputs: Outputs, first: int) -> list[Event]:
        # The workers get an empty frame for each of the others, to keep time and order.
        tagged = [
            Frame(
                frame.time, 0, out[1] if (out := outputs.get(n)) and out[0] == WORKER_PORT else b""
            )
            for n, frame in enumerate(frames)
        ]
        events = list(self._workers.replay(tagged, record=True)[1])
        returning = [(WORKER_PORT, event.data) for event in events if event.kind in LEAVING]
        untagged = iter(self._frames.pass_through(returning))
        for position, event in enumerate(events):
            if event.kind in LEAVING:
                events[position] = self._fate(event, next(untagged))
            elif event.kind == Kind.PASSED_BY:
                events[position] = self._fate_in_switch(frames, outputs, first, event.cause - first)
        return events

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
        class_id = tag.unpack(data)["class_id"] if port == _DROP_PORT else 0
        return counters.explained(self._plan, Event(event.cause, Kind.DROPPED, case=class_id))

    def _noted(self, events: list[Event]) -> list[Event]:
        self._seen.sent += Counter(event.port for event in events if event.kind in LEAVING)
        self._seen.dropped += Counter(e.reason for e in events if e.kind == Kind.DROPPED)
        return events

    def repeat(self, frames: Sequence[Frame], rounds: int, period: int) -> None:
        for turn in range(1, rounds + 1):
            self.process(shifted(frames, turn * period))

    def finish(self) -> list[Event]:
        events = list(self._workers.finish())
        return self._noted([self._through_switch(e) if e.kind in LEAVING else e for e in events])

    def _through_switch(self, event: Event) -> Event:
        return self._fate(event, *self._frames.pass_through([(WORKER_PORT, event.data)]))

    def consult(self, function: int, question: Json) -> list[Json]:
        return self._workers.consult(function, question)

    def counted(self) -> Statistics:
        """What a live run would report."""
        return counters.gather(self._plan, self._switch, [self._workers.report(groups=True)])

    def statistics(self) -> Statistics:
        """Here every frame's fate was seen, even where a changed pipeline counts it otherwise."""
        statistics, seen = self.counted(), self._seen
        statistics.received, statistics.sent = seen.received, seen.sent.copy()
        statistics.dropped = seen.dropped.copy()
        return statistics
