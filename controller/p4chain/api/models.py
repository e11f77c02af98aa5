"""What the API takes and gives."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from p4chain.base.flow_places import FlowPlace
from p4chain.base.layout import MAX_BUCKETS
from p4chain.config.source import MAX_FILES
from p4chain.functions.routes import Given
from p4chain.functions.status import status_parts

FileName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,1024}$")]


class Bundle(Given):
    """A chain file and the rule files that it names."""

    name: FileName = Field("chains.yaml", description="For messages only")
    text: str
    files: dict[FileName, str] = Field({}, max_length=MAX_FILES)


class Rollback(Given):
    revision: int | None = Field(None, description="The one before the current, unless given")


class TableChange(BaseModel):
    added: int
    removed: int


class EntryChange(BaseModel):
    change: Literal["added", "removed"]
    table: str
    entry: str


class Fate(BaseModel):  # a verdict; clients know the schema by this name
    outcome: str
    rule: str
    file: str | None
    line: int | None


class Example(BaseModel):
    """A first packet of a kind of traffic whose fate changes."""

    port: str = Field(alias="from")
    packet: str
    fields: dict[str, int] = Field(description="What else the packet must have")
    before: Fate
    after: Fate


class Change(BaseModel):
    revision: int = Field(description="The one in force afterwards")
    changed: bool
    tables: dict[str, TableChange]
    warnings: list[str]
    confirm_by: str | None = None
    diff: list[str] | None = Field(None, description="Only in a dry run, like the rest")
    entries: list[EntryChange] | None = None
    examples: list[Example] | None = None
    examples_complete: bool | None = None


class Revision(BaseModel):
    revision: int
    time: str
    origin: str
    author: str = Field(description="Who made it; empty if that is not known")


class Table(BaseModel):
    used: int
    size: int


class Switch(BaseModel):
    address: str
    device_id: int
    connected: bool
    generation: int
    updates_written: int = Field(description="On this connection")
    tables: dict[str, Table]


class Worker(BaseModel):
    name: str
    version: str
    switch_port: int
    cores: int
    queues: int
    dispatch: list[str]
    connected: bool
    link_works: bool = Field(description="Whether its frames come back from the switches")
    drained: bool
    buckets: int
    pinned_sessions: int = Field(description="Open, and left here when their buckets went")
    replicas: int = Field(description="The copies that it keeps of other workers' sessions")


class Core(BaseModel):
    worker: str
    switch_port: int
    core: int
    connected: bool
    packets: int = Field(description="That it took from a device")
    sessions: int
    busy_seconds: float
    buckets: int = Field(description="0 if it is parked")
    chain: str | None = Field(description="That has it for itself")


class CoreCount(Given):
    cores: int = Field(ge=1, le=MAX_BUCKETS)


class Scale(BaseModel):
    chain: str | None = Field(description="None for the chains that have no cores of their own")
    cores: int = Field(description="In use")
    min: int
    max: int
    by_hand: bool
    buckets: int
    load: float = Field(description="In busy cores")


class Bucket(BaseModel):
    bucket: int
    chain: str | None
    switch_port: int
    core: int
    standby: int | None = Field(description="Its switch port")
    load: float


class Trial(BaseModel):
    fallback: int
    deadline: str


class Leader(BaseModel):
    leads: bool = Field(description="False while it stands by for another controller")
    leader: str | None = Field(description="If several controllers share a store")


class Link(BaseModel):
    name: str = Field(description="The port's")
    device: str
    state: Literal["up", "down", "missing"]
    mac: str
    mtu: int
    driver: str = Field(description="xdp, packet or dpdk; empty while the device is not open")
    why_not_xdp: str
    hook: str = Field(
        description="Where the kernel runs the guard and cached flows: xdp, tc or empty"
    )
    why_not_in_kernel: str = Field(description="Why some or all cached flows run on the cores")


class _ControllerStatus(Revision, Leader):
    version: str
    file: str
    target: str
    started: str
    uptime_seconds: int
    incarnation: str | None = Field(description="Another whenever a worker has come or come back")
    ready: bool
    troubles: list[str]
    trial: Trial | None
    ports: list[str]
    links: list[Link] = Field(description="Of the ports that are on this machine")
    chains: list[str]


class _DataPlaneStatus(BaseModel):
    switches: list[Switch]
    workers: list[Worker]
    scale: list[Scale]


# The last base's fields come first.
_STATUS_PARTS: tuple[type[BaseModel], ...] = (_DataPlaneStatus, *status_parts(), _ControllerStatus)
Status = create_model("Status", __base__=_STATUS_PARTS)


class Places(BaseModel):
    """Where each direction's packets are finished."""

    forward: FlowPlace
    reply: FlowPlace


class Session(BaseModel):
    id: str
    chain: str
    port: str = Field(alias="from")
    to: str
    original: str
    translated: str
    state: Literal["opening", "established", "closed"]
    idle_seconds: int
    expires_in_seconds: int
    packets: int | None = Field(description="If the chain counts per session")
    bytes: int | None
    worker: str
    bucket: int
    runs_on: Places


class Sessions(BaseModel):
    sessions: list[Session]
    next: str | None = Field(description="The cursor of the next page")


class Step(BaseModel):
    where: str
    what: str
    text: str


class Journey(BaseModel):
    title: str
    steps: list[Step]
    outcomes: list[str]


Object = dict[str, Any]
