"""The records that carry frames, events and calls between the controller and the data plane."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from p4chain.base.layout import MAX_CORES
from p4chain.pipeline.traffic import DROP_REASONS, Event, Frame, Kind

WORKER_SERVICE = "p4chain.Workers"
REGISTRY_SERVICE = "p4chain.Registry"
ACCEPTED = "accepted"  # the header with which the registry takes a worker; its value is the term
# Raise it with any change to the calls, the plan, or what servers send each other.
PROTOCOL = 4
# The most that a move of buckets may take. Soon after, the workers undo it by themselves.
MOVE_SECONDS = 2.5

SECONDS = struct.Struct("<d")
REPEAT = struct.Struct("<QQ")  # rounds and period
_FRAME = struct.Struct("<QHI")
_EVENT = struct.Struct("<QBBBBiII")
_REASONS = ("", *DROP_REASONS)
_KINDS = tuple(Kind)


class ConfigVersion(NamedTuple):
    """What a worker runs."""

    setup: str  # a digest of what only a fresh start can change
    plan: str  # a digest
    generation: int | None


NO_CONFIG_VERSION = ConfigVersion("", "", None)


class Advert(BaseModel):
    """What a worker says of itself when it registers."""

    version: str
    name: str = Field(max_length=255)
    switch_port: int
    cores: int = Field(ge=1, le=MAX_CORES)
    queues: int
    # Best first: "mac" if the device can pick a core's queue, and "software".
    dispatch: list[str]
    instance: str = Field(default="", max_length=64)  # another for each process
    protocol: int = PROTOCOL

    def __str__(self) -> str:
        how = {"mac": "the device picks the core by MAC address"}.get(
            self.dispatch[0] if self.dispatch else "",
            "software picks the core, as the device cannot steer by MAC address",
        )
        cores = f"{self.cores} cores on {self.queues} queue{'s' * (self.queues != 1)}; {how}"
        return f"{self.name} on switch port {self.switch_port}: " + (
            cores if self.cores > 1 else "1 core"
        )


def pack_call(number: int, word: str, body: bytes) -> bytes:
    """`word` is a call's method. In an answer it is empty, unless the body tells of a fault."""
    return f"{number} {word}\n".encode() + body


def unpack_call(message: bytes) -> tuple[int, str, bytes]:
    head, _, body = message.partition(b"\n")
    number, _, word = head.decode().partition(" ")
    return int(number), word, body


def pack_frames(frames: Iterable[Frame]) -> bytes:
    return b"".join(_FRAME.pack(time, port, len(data)) + data for time, port, data in frames)


def unpack_events(data: bytes, offset: int = 0) -> Iterator[Event]:
    """A drop with no reason is the pipeline's, and its `case` is the class."""
    while offset < len(data):
        cause, kind, port, reason, generation, function, case, size = _EVENT.unpack_from(
            data, offset
        )
        offset += _EVENT.size + size
        payload = data[offset - size : offset]
        yield Event(
            cause, _KINDS[kind], port, payload, _REASONS[reason], function, case, generation
        )


def compact(value: object) -> str:
    return json.dumps(value, check_circular=False, separators=(",", ":"))


def joined_objects(members: Mapping[str, object], text: bytes | memoryview) -> bytes:
    """The JSON object `text` with more members, without reading it. Neither may be empty."""
    return b",".join([json.dumps(members).encode()[:-1], memoryview(text)[1:]])


def head_and_body(request: bytes) -> tuple[Any, memoryview]:
    """The JSON on its first line, and the rest, which is too long to copy lightly."""
    end = request.index(b"\n")
    return json.loads(request[:end]), memoryview(request)[end + 1 :]
