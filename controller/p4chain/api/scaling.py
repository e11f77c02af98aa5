"""The routes that show and decide where the buckets are."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query

from p4chain.api import models
from p4chain.api.changing import Running
from p4chain.functions.base import Json
from p4chain.service import scaling

router = APIRouter(tags=["cores and workers"])
Chain = Annotated[str | None, Query(description="One that has cores of its own")]


@router.get("/buckets", response_model=list[models.Bucket])
def list_buckets(running: Running) -> list[Json]:
    return scaling.buckets(running)


@router.get("/scale", response_model=list[models.Scale])
def read_scale(running: Running) -> list[Json]:
    return scaling.groups(running)


@router.put("/scale", response_model=list[models.Scale])
def set_scale(running: Running, body: models.CoreCount, chain: Chain = None) -> list[Json]:
    """Fixes the number of cores in use. It answers when the buckets have moved."""
    scaling.scale(running, chain, body.cores)
    return scaling.groups(running)


@router.delete("/scale", response_model=list[models.Scale])
def release_scale(running: Running, chain: Chain = None) -> list[Json]:
    """The chain file's limits hold again."""
    scaling.scale(running, chain, None)
    return scaling.groups(running)


@router.put("/drains/{worker:path}", response_model=models.Worker)
def drain_worker(running: Running, worker: str) -> Json:
    """By its name or its switch port. It gets no buckets until it is restarted."""
    scaling.drain(running, member := scaling.find_worker(running, worker))
    return scaling.worker_record(running, member)


@router.delete("/drains/{worker:path}", response_model=models.Worker)
def undo_drain(running: Running, worker: str) -> Json:
    scaling.drain(running, member := scaling.find_worker(running, worker), undoes=True)
    return scaling.worker_record(running, member)
