"""Serves the API on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import threading
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from p4chain.api.access import Access
from p4chain.api.access_control import AccessControl
from p4chain.api.connections import Connection, Connections

_GRACE_SECONDS = 2


@contextlib.contextmanager
def serving(app: FastAPI, access: Access, listener: socket.socket) -> Iterator[None]:
    settings = uvicorn.Config(
        AccessControl(app, access),
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ssl_certfile=access.certificate,
        ssl_keyfile=access.key,
    )
    settings.load()
    server = uvicorn.Server(settings)

    def protocol_for(connection: Connection) -> asyncio.Protocol:
        return H11Protocol(settings, server.server_state, {"connection": connection})

    async def serve() -> None:
        # Uvicorn would accept without limit, and before the peer is known.
        accepting = asyncio.create_task(
            Connections(access.owners).accept(listener, settings.ssl, protocol_for)
        )
        await server.serve(sockets=[])
        accepting.cancel()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        app.state.is_stopping = server.should_exit = True
        thread.join(_GRACE_SECONDS + 1)  # a request may be waiting for a hung data plane
