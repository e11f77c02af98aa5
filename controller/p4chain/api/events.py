"""The route of the events."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from p4chain.api.changing import Running
from p4chain.service.events import Events

_STREAM = "text/event-stream"
_KEEPALIVE_POLLS = 150

router = APIRouter(tags=["data plane"])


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
