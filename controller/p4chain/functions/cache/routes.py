"""The routes of the `cache` function."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from p4chain.functions.base import Json
from p4chain.functions.cache.runtime import Caches
from p4chain.functions.routes import Api

Chain = Annotated[str | None, Query(description="Only the caches of this chain")]
Url = Annotated[
    str, Query(max_length=8192, description="A last * stands for any rest, and alone for all")
]


class Cache(BaseModel):
    chain: str
    function: str
    line: int
    memory: int = Field(description="The limit on each server")
    entries: int
    bytes: int
    hits: int
    misses: int
    revalidated: int
    bypassed: int = Field(description="Requests that a cache may not answer")
    evictions: int


class Purge(BaseModel):
    purged: int


def routes(api: Api) -> APIRouter:
    router = APIRouter(tags=["caches"], dependencies=[api.waiting])

    @router.get("/caches", response_model=list[Cache])
    def list_caches(chain: Chain = None) -> list[Json]:
        return api.runtime(Caches).records(chain)

    @router.delete("/caches")
    def purge_caches(url: Url, chain: Chain = None) -> Purge:
        """With all its variants, schemes and ports."""
        return Purge(purged=api.runtime(Caches).purge(url, chain))

    return router
