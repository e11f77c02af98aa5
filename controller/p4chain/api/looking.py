"""The routes that show the running data plane and its traffic."""

from __future__ import annotations

import asyncio
import io
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from p4chain.api import models
from p4chain.api.changing import Running
from p4chain.api.group_pages import GroupPages
from p4chain.captures.writers import PcapWriter
from p4chain.functions.base import Json
from p4chain.service import explaining, sessions, tracing, views

MAX_CAPTURE_BYTES = 64 << 20
_LINES, _PCAP = "application/x-ndjson", "application/vnd.tcpdump.pcap"

router = APIRouter(tags=["data plane"])
Filter = Annotated[str, Query(alias="filter", description="An expression, or an address")]


def _gives(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {kind: {}}}}}


@router.get("/cores", response_model=list[models.Core])
def list_cores(running: Running) -> list[Json]:
    return views.cores(running)


@router.get("/counters", response_model=models.Object)
def read_counters(
    running: Running,
    request: Request,
    groups: Annotated[
        bool, Query(description="Also by session and address; cores pause to list them")
    ] = False,
    top: Annotated[
        int | None, Query(ge=0, description="Only this many of the busiest rules")
    ] = None,
    limit: Annotated[
        int | None, Query(ge=1, le=10000, description="Groups on a page; all unless given")
    ] = None,
    cursor: Annotated[str, Query(description="The `next` of the page before")] = "",
) -> Response | Json:
    """All pages of groups are of the moment at which the first was asked for."""
    record = views.counters(running, top=top)
    if not (groups or cursor):
        return record
    pages: GroupPages = request.app.state.group_pages
    text = pages.answer(record, lambda: views.counted_groups(running), limit, cursor)
    return StreamingResponse(text, media_type="application/json")


@router.get("/explain", response_model=list[models.Journey])
def explain_packet(
    running: Running,
    port: Annotated[str, Query(alias="from")],
    packet: Annotated[
        str, Query(max_length=1000, examples=["tcp 10.0.0.5:40000 > 198.51.100.7:80"])
    ],
) -> list[Json]:
    """The way of a session's first packet and of its reply, as things stand now."""
    return [journey.record() for journey in explaining.explain(running, port, packet)]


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


async def _trace_records(
    request: Request, watch: tracing.Watch
) -> AsyncIterator[tracing.TraceRecord]:
    try:
        while not (watch.is_over or request.app.state.is_stopping):
            await asyncio.sleep(tracing.POLL_SECONDS)
            for trace_record in await run_in_threadpool(watch.read):
                yield trace_record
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
        async for trace_record in _trace_records(request, watch):
            yield json.dumps(tracing.trace_record(trace_record)) + "\n"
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
        async for trace_record in _trace_records(request, watch):
            file.seek(0)
            file.truncate()
            for own_side, frame in tracing.frames_of(trace_record):
                if side in (own_side, "both") and sent < MAX_CAPTURE_BYTES:
                    writer.write(trace_record.time, frame)
            if (sent := sent + file.tell()) >= MAX_CAPTURE_BYTES:
                watch.end()
            yield file.getvalue()

    headers = {"Content-Disposition": 'attachment; filename="capture.pcap"'}
    return StreamingResponse(parts(), headers=headers, media_type=_PCAP)
