"""The routes that answer promptly whatever the data plane does."""

from __future__ import annotations

import asyncio

from fastapi import APIRouter, Response

from p4chain.api import metrics, models, problems
from p4chain.api.waiting import Reading
from p4chain.functions.base import Json
from p4chain.service import views
from p4chain.service.controller import Controller

_STATUS_PATIENCE_SECONDS, _METRICS_PATIENCE_SECONDS = 1, 2


def routes_for(controller: Controller) -> APIRouter:
    router = APIRouter(tags=["monitoring"])
    usage = Reading(lambda: views.usage(controller), views.Usage())
    traffic = Reading(lambda: metrics.of_traffic(controller), b"")

    @router.get("/v1/status", response_model=models.Status)
    async def read_status() -> Json:
        return views.status(controller, (await usage.within(_STATUS_PATIENCE_SECONDS))[0])

    @router.get("/v1/leader", response_model=models.Leader)
    async def read_leader() -> Json:
        return views.leader(controller)

    @router.get("/v1/switches", response_model=list[models.Switch])
    async def list_switches() -> object:
        return (await read_status())["switches"]

    @router.get("/v1/workers", response_model=list[models.Worker])
    async def list_workers() -> object:
        return (await read_status())["workers"]

    @router.get("/healthz")
    async def check_health() -> dict[str, bool]:
        """The controller is running."""
        return {"healthy": True}

    @router.get("/readyz", response_model=dict[str, bool])
    async def check_readiness() -> Response | dict[str, bool]:
        """The switch and all workers run the configuration. Otherwise 503."""
        if views.troubles(controller):
            return problems.problem(503, "not ready", fix="see /v1/status")
        return {"ready": True}

    @router.get(
        "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def read_metrics() -> Response:
        (used, _), (counted, age) = await asyncio.gather(
            usage.within(_STATUS_PATIENCE_SECONDS), traffic.within(_METRICS_PATIENCE_SECONDS)
        )
        text = metrics.of_status(views.status(controller, used), age)
        text += counted if controller.is_attached else b""
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    return router
