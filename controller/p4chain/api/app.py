"""Puts the API together, and serves it on a thread of its own."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import prometheus_client
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from p4chain import __version__
from p4chain.api import caching, changing, looking, monitoring, problems, scaling
from p4chain.api.access import Access
from p4chain.api.guard import Guard
from p4chain.api.metrics import Metrics
from p4chain.service import views
from p4chain.service.controller import Controller
from p4chain.service.tracing import Watches

WEB = Path(__file__).parents[1] / "service" / "web"
_PROBLEM = {"content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}}}
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": _PROBLEM | {"description": "The request was refused, and nothing has changed"},
    "5XX": _PROBLEM | {"description": "The switch, a worker or the store failed"},
}


def make_app(controller: Controller, watches: Watches) -> FastAPI:
    app = FastAPI(
        title="p4chain",
        version=__version__,
        openapi_url="/v1/openapi.json",
        docs_url=None,  # these pages load scripts from elsewhere
        redoc_url=None,
        responses=_PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.controller, app.state.watches, app.state.is_stopping = controller, watches, False
    problems.answer_with_problems(app)
    for routes in (changing, looking, scaling, monitoring, caching):
        app.include_router(routes.router, prefix="/v1")
    app.mount("/static", StaticFiles(directory=WEB))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(WEB / "index.html")

    @app.get("/openapi.json", include_in_schema=False)
    def where_tools_look_first() -> dict[str, Any]:
        return app.openapi()

    @app.get("/healthz", tags=["monitoring"])
    async def check_health() -> dict[str, bool]:
        """The controller is running."""
        return {"healthy": True}

    @app.get("/readyz", tags=["monitoring"], response_model=dict[str, bool])
    async def check_readiness() -> Response | dict[str, bool]:
        """The switch and all workers run the configuration. Otherwise 503."""
        if views.troubles(controller):
            return problems.problem(503, "not ready", fix="see /v1/status")
        return {"ready": True}

    @app.get(
        "/metrics",
        tags=["monitoring"],
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}},
    )
    def read_metrics() -> Response:
        text = prometheus_client.generate_latest(Metrics(controller))
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    return app


@contextlib.contextmanager
def serving(app: FastAPI, access: Access, listener: socket.socket) -> Iterator[None]:
    settings = uvicorn.Config(
        Guard(app, access),
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=access.certificate,
        ssl_keyfile=access.key,
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        app.state.is_stopping = server.should_exit = True
        thread.join()
