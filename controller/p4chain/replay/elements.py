"""The links of a replay between the simulated core, the elements behind it, and the workers.

A frame, and all that the elements and the workers tell each other because of it, is finished before
the next one starts. That is a live system whose round trips take no time.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from p4chain.base.options import SECOND
from p4chain.compiler.plan import Plan
from p4chain.functions.streaming import StreamFunction
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import (
    ELEMENT_EXIT,
    ELEMENT_PORT,
    MESSAGE_CLASSES,
    TICK,
    WORKER_PORT,
    Event,
    Frame,
    Kind,
)
from p4chain.replay.links import LEAVING, FramePath, Links, Outputs
from p4chain.replay.switch_cache import ReplayCache
from p4chain.workers.client import WorkerClient
from p4chain_hls.chain import CORE
from p4chain_hls.simulator import Signal, Simulator

_FLUSH = Signal(0)
# What the elements give in place of a function that has dropped a frame.
_OWN_DROPS = {0xFFFF: "ipsec_exhausted", 0xFFFE: "queue_full"}
_NO_CAUSE = Event(0, Kind.RELAYED)


class ElementLinks(Links):
    def __init__(
        self,
        switch: FramePath,
        worker: WorkerClient,
        plan: Plan,
        cache: ReplayCache | None,
        elements: Simulator,
    ) -> None:
        super().__init__(switch, worker, plan, cache)
        self._elements = elements
        self._second = self._tick = -1
        self._has_streams = any(
            isinstance(function, StreamFunction) for function in plan.config.functions
        )

    def _carry(self, frames: Sequence[Frame], outputs: Outputs, first: int) -> list[Event]:
        events: list[Event] = []
        finished = set()
        for n, frame in enumerate(frames):
            events += self._advance(frame.time, first + n)
            if (output := outputs.get(n)) and output[0] == ELEMENT_PORT:
                events += self._to_elements(Event(first + n, Kind.SENT), output[1])
            else:
                finished.add(len(events))
                events.append(self._fate_in_switch(frames, outputs, first, n))
        # Nothing depends on the last way through the core, so those frames take it together.
        places = [
            n for n, event in enumerate(events) if event.kind in LEAVING and n not in finished
        ]
        returning = [(events[n].port, events[n].data) for n in places]
        for n, output in zip(places, self._switch.pass_through(returning), strict=True):
            events[n] = self._fate(events[n], output)
        return events

    def _advance(self, time: int, cause: int) -> list[Event]:
        """The workers learn which sessions were active before they end any."""
        is_new_second = time // SECOND > self._second
        if is_new_second:
            self.flush()
            self._second = time // SECOND
        self._elements.set_time(time)
        is_due = is_new_second or (self._has_streams and time // TICK > self._tick)
        self._tick = max(self._tick, time // TICK)
        return list(self._to_workers(cause, b"")) if is_due else []

    def flush(self) -> None:
        order = _FLUSH.packed(self._elements.graph.named("cache"))
        label = tag.pack(class_id=MESSAGE_CLASSES["ORDER"])
        if self._second >= 0 and (events := list(self._to_elements(_NO_CAUSE, label + order))):
            raise AssertionError(f"reports caused {events}")

    def _to_elements(self, event: Event, data: bytes) -> Iterator[Event]:
        self._elements.send(CORE, data)
        self._elements.run(self._elements.now)
        for port, frame, _, _ in self._elements.take():
            if port == CORE:
                yield from self._to_switch(event, ELEMENT_PORT, frame)
            elif (function := int.from_bytes(frame)) in _OWN_DROPS:
                yield Event(event.cause, Kind.DROPPED, reason=_OWN_DROPS[function])
            else:
                yield Event(event.cause, Kind.DROPPED, reason="limit", function=function)

    def _to_switch(self, event: Event, port: int, data: bytes) -> Iterator[Event]:
        if tag.unpack(data)["egress_port"] < ELEMENT_EXIT:
            yield event._replace(port=port, data=data)
            return
        (output,) = self._switch.pass_through([(port, data)])
        if output and output[0] == ELEMENT_PORT:
            yield from self._to_elements(event, output[1])
        elif output and output[0] == WORKER_PORT:
            yield from self._to_workers(event.cause, output[1])
        else:
            yield Event(event.cause, Kind.DROPPED, reason="pipeline")

    def _to_workers(self, cause: int, data: bytes) -> Iterator[Event]:
        self._causes.append(cause)
        frame = Frame(self._elements.now, 0, data)
        return self._from_workers(self._worker.replay([frame], record=True)[1])

    def _from_workers(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            event = event._replace(cause=self._causes[event.cause])
            if event.kind in (*LEAVING, Kind.RELAYED):
                yield from self._to_switch(event, WORKER_PORT, event.data)
            elif event.kind != Kind.PASSED_BY:
                yield event

    def finish(self) -> list[Event]:
        events = list(self._from_workers(self._worker.finish()))
        last = self.seen.received - 1
        for n, event in enumerate(events):
            if event.kind in LEAVING:
                (output,) = self._switch.pass_through([(event.port, event.data)])
                events[n] = self._fate(event._replace(cause=last), output)
        return self._noted(events)
