"""Puts the API together."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from starlette.exceptions import HTTPException

from p4chain import __version__
from p4chain.api import chains, changing, events, health, looking, problems, scaling
from p4chain.api.group_pages import GroupPages
from p4chain.api.waiting import in_turn, thread_limits
from p4chain.service.controller import Controller
from p4chain.service.tracing import Watches

WEB = Path(__file__).with_name("web")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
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
    app.state.thread_limits, app.state.group_pages = thread_limits(), GroupPages()
    problems.answer_with_problems(app)
    for routes in (changing, events):
        app.include_router(routes.router, prefix="/v1")
    app.include_router(health.routes_for(controller))
    for routes in (looking, scaling):
        app.include_router(routes.router, prefix="/v1", dependencies=[in_turn("looking")])
    for router in chains.routers_for(controller):
        app.include_router(router, prefix="/v1")
    # From memory, since anyone may ask for them, and reading a file would take a thread.
    files = {
        path.name: (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in WEB.iterdir()
        if path.suffix in _MEDIA_TYPES
    }

    @app.api_route("/static/{name}", methods=["GET", "HEAD"], include_in_schema=False)
    async def static_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name][0], media_type=files[name][1])

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return await static_file("index.html")

    @app.get("/openapi.json", include_in_schema=False)
    def where_tools_look_first() -> dict[str, Any]:
        return app.openapi()

    return app
