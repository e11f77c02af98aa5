"""The routes of the `monitor` function."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from p4chain.base.addresses import Address, Network
from p4chain.functions.base import Json
from p4chain.functions.monitor.records import DEFAULT_TOP
from p4chain.functions.monitor.runtime import Monitors
from p4chain.functions.routes import Api, Given

Chain = Annotated[str | None, Query(description="Only the monitors of this chain")]
MOST_SECONDS = 30 * 86400


class Time(Given):
    seconds: float = Field(default=60, ge=0.001, le=MOST_SECONDS)


class Block(BaseModel):
    address: str
    until: str
    cause: str = Field(description='The name of an analysis, or "request"')


class MonitorBlock(Block):
    chain: str
    function: str
    line: int


class Analysis(BaseModel):
    name: str
    kind: str
    when: str
    running: bool
    started: str | None = Field(description="When a condition or a request last started it")
    total: dict[str, int]
    top: dict[str, list[dict[str, str | int]]]


class Monitor(BaseModel):
    chain: str
    function: str
    line: int
    interval_seconds: float
    protocols: dict[str, dict[str, int]]
    flows: int | None = Field(description="An estimate, since the monitor began")
    rates: dict[str, float] = Field(description="In the latest whole interval")
    analyses: list[Analysis]
    blocks: list[Block]


def routes(api: Api) -> APIRouter:
    router = APIRouter(tags=["monitors"], dependencies=[api.waiting])

    @router.get("/monitors", response_model=list[Monitor])
    def list_monitors(top: Annotated[int, Query(ge=1, le=1 << 17)] = DEFAULT_TOP) -> list[Json]:
        return api.runtime(Monitors).records(top)

    @router.put("/analyses/{name:path}", status_code=204)
    def run_analysis(name: str, body: Time | None = None, chain: Chain = None) -> None:
        """For a time, whatever its 'when' says."""
        api.runtime(Monitors).run(name, (body or Time()).seconds, chain)

    @router.delete("/analyses/{name:path}", status_code=204)
    def withdraw_analysis(name: str, chain: Chain = None) -> None:
        """Its 'when' holds again."""
        api.runtime(Monitors).run(name, 0, chain)

    @router.get("/blocks", response_model=list[MonitorBlock])
    def list_blocks(
        chain: Chain = None,
        address: Annotated[str, Query(description="Only this address, or those of a network")] = "",
        limit: Annotated[int | None, Query(ge=1)] = None,
    ) -> list[Json]:
        """The one that lasts longest first."""
        network = Network.parse(address) if address.strip() else None
        blocks = [
            b
            for b in api.runtime(Monitors).blocks(chain)
            if not network or network.holds(b.address)
        ]
        return [block.record() for block in blocks[:limit]]

    @router.put("/blocks/{address}", status_code=204)
    def block_source(address: str, body: Time | None = None, chain: Chain = None) -> None:
        api.runtime(Monitors).block(Address.parse(address), (body or Time()).seconds, chain)

    @router.delete("/blocks/{address}", status_code=204)
    def lift_block(address: str, chain: Chain = None) -> None:
        api.runtime(Monitors).block(Address.parse(address), 0, chain)

    return router
