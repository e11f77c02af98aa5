"""The routes that show the running data plane and its traffic."""

from __future__ import annotations

import asyncio
import io
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from p4chain.api import models
from p4chain.api.changing import Running
from p4chain.captures.writers import PcapWriter
from p4chain.explanation import explanation
from p4chain.functions.base import Json
from p4chain.service import sessions, tracing, views
from p4chain.service.events import Events

MAX_CAPTURE_BYTES = 64 << 20
_STREAM, _LINES, _PCAP = "text/event-stream", "application/x-ndjson", "application/vnd.tcpdump.pcap"
_KEEPALIVE_POLLS = 150

router = APIRouter(tags=["data plane"])
Filter = Annotated[str, Query(alias="filter", description="An expression, as in rules")]


def _gives(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {kind: {}}}}}


@router.get("/status", response_model=models.Status)
def read_status(running: Running) -> Json:
    return views.status(running)


@router.get("/leader", response_model=models.Leader)
async def read_leader(running: Running) -> Json:
    return views.leader(running)


@router.get("/switches", response_model=list[models.Switch])
def list_switches(running: Running) -> list[Json]:
    return views.switches(running)


@router.get("/workers", response_model=list[models.Worker])
def list_workers(running: Running) -> list[Json]:
    return views.workers(running)


@router.get("/cores", response_model=list[models.Core])
def list_cores(running: Running) -> list[Json]:
    return views.cores(running)


@router.get("/counters")
def read_counters(
    running: Running,
    groups: Annotated[
        bool, Query(description="Also by session and address; cores pause to list them")
    ] = False,
    top: Annotated[
        int | None, Query(ge=0, description="Only this many of the busiest rules")
    ] = None,
) -> models.Object:
    return views.counters(running, groups=groups, top=top)


@router.get("/explain")
def explain_packet(
    running: Running,
    port: Annotated[str, Query(alias="from")],
    packet: Annotated[
        str, Query(max_length=1000, examples=["tcp 10.0.0.5:40000 > 198.51.100.7:80"])
    ],
) -> list[models.Journey]:
    """The way of a packet that belongs to no session, and of its reply."""
    return [
        models.Journey(
            title=title, steps=[models.Step(**row._asdict()) for row in rows], outcomes=outcomes
        )
        for title, rows, outcomes in explanation(running.current.plan, port, packet)
    ]


@router.get("/sessions", response_model=models.Sessions)
def list_sessions(
    running: Running,
    expression: Filter = "",
    limit: Annotated[int, Query(ge=1, le=10000)] = 100,
    cursor: str = "",
) -> Json:
    """A session fits if a packet of either direction does, as it comes or as it leaves."""
    return sessions.page(running.reconciler, expression, limit, cursor)


@router.delete("/sessions")
def end_sessions(
    running: Running, expression: Annotated[Filter, Query(pattern=r"\S")]
) -> dict[str, int]:
    """The filter `all` ends every session."""
    ended = sessions.end_matching(running.reconciler, expression)
    running.events.tell("sessions", f"ended {ended:,} that matched: {expression[:200]}")
    return {"ended": ended}


@router.delete("/sessions/{session}", status_code=204)
def end_session(session: str, running: Running) -> None:
    sessions.end_one(running.reconciler, session)


@router.get("/events", responses={200: {"content": {_STREAM: {}}}})
async def read_events(
    running: Running,
    request: Request,
    after: Annotated[int | None, Query(ge=0, description="The id of the last one seen")] = None,
    accept: Annotated[str, Header()] = "",
    last_event_id: Annotated[int | None, Header()] = None,
) -> Response:
    """The latest events as a list, or for `Accept: text/event-stream` the new ones as they come."""
    after = after if last_event_id is None else last_event_id
    if _STREAM not in accept:
        return JSONResponse(running.events.after(after or 0))
    last_seen = running.events.last_id if after is None else after
    return StreamingResponse(_event_stream(request, running.events, last_seen), media_type=_STREAM)


async def _event_stream(request: Request, events: Events, last_seen: int) -> AsyncIterator[str]:
    while not request.app.state.is_stopping:
        yield ": alive\n\n"
        for _ in range(_KEEPALIVE_POLLS):
            if request.app.state.is_stopping:
                return
            for event in events.after(last_seen) if last_seen != events.last_id else ():
                last_seen = event["id"]
                yield f"id: {last_seen}\ndata: {json.dumps(event)}\n\n"
            await asyncio.sleep(0.1)


async def _sightings(request: Request, watch: tracing.Watch) -> AsyncIterator[tracing.Sighting]:
    try:
        while not (watch.is_over or request.app.state.is_stopping):
            await asyncio.sleep(tracing.POLL_SECONDS)
            for sighting in await asyncio.to_thread(watch.read):
                yield sighting
    finally:
        # Not awaited, since a reader that has gone cancels every wait.
        asyncio.get_running_loop().run_in_executor(None, watch.close)
        watch.end()


@router.post("/trace", **_gives(_LINES))
def trace_packets(
    running: Running,
    request: Request,
    expression: Filter = "",
    seconds: Annotated[float, Query(gt=0, le=3600)] = 5,
    count: Annotated[int, Query(ge=1, le=1_000_000)] = 1000,
) -> Response:
    """A line of JSON for each matching packet, and `{"missed": N}` if the reader fell behind."""
    watch = request.app.state.watches.start(running.reconciler, expression, seconds, count)

    async def lines() -> AsyncIterator[str]:
        async for sighting in _sightings(request, watch):
            yield json.dumps(tracing.trace_record(sighting)) + "\n"
        if watch.missed:
            yield json.dumps({"missed": watch.missed}) + "\n"

    return StreamingResponse(lines(), media_type=_LINES)


@router.post("/capture", **_gives(_PCAP))
def capture_packets(
    running: Running,
    request: Request,
    expression: Filter = "",
    seconds: Annotated[float, Query(gt=0, le=60)] = 5,
    count: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    side: Annotated[
        Literal["in", "out", "both"], Query(description="As they came, or left")
    ] = "in",
) -> Response:
    watch = request.app.state.watches.start(running.reconciler, expression, seconds, count)

    async def parts() -> AsyncIterator[bytes]:
        writer, sent = PcapWriter(file := io.BytesIO()), 0
        yield file.getvalue()
        async for sighting in _sightings(request, watch):
            file.seek(0)
            file.truncate()
            for own_side, frame in tracing.frames_of(sighting):
                if side in (own_side, "both") and sent < MAX_CAPTURE_BYTES:
                    writer.write(sighting.time, frame)
            if (sent := sent + file.tell()) >= MAX_CAPTURE_BYTES:
                watch.end()
            yield file.getvalue()

    headers = {"Content-Disposition": 'attachment; filename="capture.pcap"'}
    return StreamingResponse(parts(), headers=headers, media_type=_PCAP)
