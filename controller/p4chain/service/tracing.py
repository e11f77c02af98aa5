"""Watches live packets that match an expression.

The pipeline sends them to the cores for the while, even those that it would have finished. A core
gives each the same fate, and can tell how.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from p4chain.base.errors import Conflict, Failure, Location
from p4chain.base.layout import TAG_SIZE
from p4chain.base.options import SECOND
from p4chain.base.output import timestamp
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import classifier
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.base import Json
from p4chain.functions.reasons import DROP_REASONS
from p4chain.match import ternary
from p4chain.match.boxes import Box
from p4chain.match.fields import describe
from p4chain.match.parser import Expression
from p4chain.model.packet import Dropped, parse_frame
from p4chain.model.sessions import REPLY
from p4chain.pipeline.traffic import NO_FUNCTION, Event, Kind, unpack_key
from p4chain.proto import workers_pb2
from p4chain.service.filters import parse_filter
from p4chain.service.sessions import identity_of
from p4chain.workers.protocol import read_events

POLL_SECONDS = 0.05
_MAX_ENTRIES = 64
# A reader that has been away for this long has gone.
_PATIENCE_SECONDS = 5


class TraceRecord(NamedTuple):
    plan: Plan
    time: int
    frame: bytes
    key: bytes
    service_path: int
    direction: int
    session: bytes
    steps: list[tuple[int, int]]
    events: list[Event]  # their frames bear no tag
    to_kernel: bool


def _read(plan: Plan, record: workers_pb2.TraceRecord) -> TraceRecord:
    tag = 0 if plan.has_port_layer else TAG_SIZE
    events = [
        event._replace(data=event.data[tag:]) if event.kind in (Kind.SENT, Kind.MADE) else event
        for event in read_events(record.events)
    ]
    steps = [(step.function, step.rule) for step in record.steps]
    return TraceRecord(
        plan,
        record.time,
        record.frame,
        record.key,
        record.service_path,
        record.direction,
        record.session,
        steps,
        events,
        record.to_kernel,
    )


class Watch:
    def __init__(self, reconciler: Reconciler, seconds: float, most: int) -> None:
        self._reconciler = reconciler
        self._deadline = time.monotonic() + seconds
        self._last_read = time.monotonic()
        self._left = most
        self.missed = 0
        self.is_closed = False

    def begin(self, expression: Expression) -> None:
        seconds = self._deadline - time.monotonic() + 1
        for worker in self._reconciler.workers.ready():
            worker.client.trace_records()
            worker.client.watch(classifier([expression]), seconds)
        # On a wire, the pipeline does not know `to` yet.
        region = [{f: v for f, v in box.items() if f != "to"} for box in expression.boxes]
        target = self._reconciler.deployment.target
        room = min(_MAX_ENTRIES, target.sizes["classes"] - self._reconciler.plan.entry_count)
        choices: list[list[Box]] = [region, [ternary.coarsened(box) for box in region], [{}]]
        if narrowness := target.narrowness:  # the workers test the rest
            choices = [list(map(narrowness.around, choice)) for choice in choices]
        self._reconciler.divert(
            ternary.matches(next(r for r in choices if ternary.entry_count(r) <= room))
        )

    @property
    def is_over(self) -> bool:
        deadline = min(self._deadline, self._last_read + _PATIENCE_SECONDS)
        return self.is_closed or not self._left or time.monotonic() > deadline

    def end(self) -> None:
        self._left = 0

    def read(self) -> list[TraceRecord]:
        found = []
        with self._reconciler.lock:
            for worker in self._reconciler.workers.ready():
                with contextlib.suppress(Failure):
                    taken, recent = worker.client.trace_records(), self._reconciler.recent
                    self.missed += taken.missed
                    found += [
                        _read(recent[own.generation], own)
                        for own in taken.records
                        if own.generation in recent
                    ]
        found = sorted(found, key=lambda trace_record: trace_record.time)[: self._left]
        self._left, self._last_read = self._left - len(found), time.monotonic()
        return found

    def close(self) -> None:
        with self._reconciler.lock:
            if not self.is_closed:
                self.is_closed = True
                with contextlib.suppress(Failure):
                    self._reconciler.divert([])
                for worker in self._reconciler.workers.ready():
                    with contextlib.suppress(Failure):
                        worker.client.watch(None, 0)


class Watches:
    """One at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Watch | None = None

    def start(self, reconciler: Reconciler, text: str, seconds: float, most: int) -> Watch:
        expression = parse_filter(reconciler.plan.config.topology, text)
        self.tend()
        with self._lock, reconciler.lock:
            if self._latest is not None and not self._latest.is_closed:
                raise Conflict("another trace or capture is running", "wait for it to end")
            self._latest = watch = Watch(reconciler, seconds, most)
            try:
                watch.begin(expression)
            except Failure:
                watch.close()
                raise
            return watch

    def tend(self) -> None:
        with self._lock:
            if self._latest is not None and self._latest.is_over:
                self._latest.close()


def frames_of(trace_record: TraceRecord) -> Iterator[tuple[str, bytes]]:
    yield "in", trace_record.frame
    yield from (("out", e.data) for e in trace_record.events if e.kind in (Kind.SENT, Kind.MADE))


def _place(where: Location | None) -> Json:
    return {"file": where.file if where else None, "line": where.line if where else None}


def _rule(plan: Plan, function: int, case: int) -> Json:
    own = plan.config.functions[function]
    return {"function": own.name, "rule": own.cases[case].text} | _place(own.cases[case].where)


def trace_record(trace_record: TraceRecord) -> Json:
    plan, key = trace_record.plan, unpack_key(trace_record.key)
    service_path = (
        plan.service_paths[trace_record.service_path] if trace_record.service_path >= 0 else None
    )
    session, needs_core = None, True
    if trace_record.session:
        direction = {-1: "new", REPLY: "reply"}.get(trace_record.direction, "forward")
        session = identity_of(plan, trace_record.session) | {"direction": direction}
    with contextlib.suppress(Dropped):
        packet = parse_frame(trace_record.frame)
        needs_core = packet.is_fragment or plan.needs_core(key, is_icmp_error=packet.is_icmp_error)
    verdict = _verdict(trace_record)
    left_as = verdict.pop("as", None)
    return {
        "time": timestamp(trace_record.time / SECOND),
        "from": plan.config.topology.name_of(key["port"]),
        "packet": describe(key),
        "length": len(trace_record.frame),
        "decided_by": "core" if needs_core else "pipeline",
        "chain": {"name": service_path.name} | _place(service_path.chain.where)
        if service_path and service_path.chain
        else None,
        "session": session,
        "steps": [
            _rule(plan, function, case)
            for function, case in trace_record.steps
            if not plan.config.functions[function].cases[case].skips
        ],
        "rewritten": left_as if left_as != describe(key) else None,
        "verdict": verdict,
    }


def _verdict(trace_record: TraceRecord) -> Json:
    plan = trace_record.plan
    for event in trace_record.events:
        if event.kind == Kind.DROPPED:
            verdict = {
                "action": "dropped",
                "reason": event.reason,
                "detail": DROP_REASONS[event.reason],
            }
            is_ruled = event.function != NO_FUNCTION
            return verdict | (_rule(plan, event.function, event.case) if is_ruled else {})
        if event.kind == Kind.SENT:
            verdict = {"action": "sent", "to": plan.config.topology.name_of(event.port)}
            with contextlib.suppress(Dropped):
                if not (packet := parse_frame(event.data)).is_fragment:
                    verdict["as"] = describe(packet.key)
            return verdict
        if event.kind == Kind.ANSWERED:
            return {"action": "answered by the box"}
    if trace_record.to_kernel or any(event.kind == Kind.RELAYED for event in trace_record.events):
        return {"action": "given to the kernel"}
    if any(event.kind == Kind.TAKEN for event in trace_record.events):
        return {"action": "taken in by the stream functions"}
    return {"action": "held until the next hop answers"}
