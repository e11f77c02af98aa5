"""The HTTP API of a running chain file. It only reads, and only on loopback."""

from __future__ import annotations

import socket
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from p4chain import __version__
from p4chain.errors import Failure, InputError, quoted
from p4chain.functions.base import Json
from p4chain.runtime.endpoints import is_loopback

DEFAULT_ADDRESS = "127.0.0.1:8080"


def listening_socket(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    if not is_loopback(host) or not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(
            f"{quoted(address)} is not a loopback address and port", f"write {DEFAULT_ADDRESS}"
        )
    try:
        return socket.create_server(
            (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Failure(
            f"cannot listen on {address}: {error.strerror}", "choose another with --listen"
        ) from None


def make_app(counters: Callable[[bool], Json]) -> FastAPI:
    app = FastAPI(title="p4chain", version=__version__, docs_url=None, redoc_url=None)

    @app.middleware("http")
    async def refuse_other_names(
        request: Request, serve: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Another site's page can reach loopback by pointing its own name there."""
        if is_loopback(request.url.hostname or ""):
            return await serve(request)
        problem = {"title": "The Host header must name loopback", "status": 403}
        return JSONResponse(problem, 403, media_type="application/problem+json")

    @app.get("/v1/counters")
    def read_counters(groups: bool = False) -> Json:
        """With `groups`, also the counts by session and address; each core pauses to list them."""
        return counters(groups)

    return app
