"""What both ends of workers.proto share, beside its messages."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from p4chain.base.errors import Failure
from p4chain.functions.reasons import DROP_REASONS
from p4chain.pipeline.traffic import Event, Frame, Kind
from p4chain.proto import workers_pb2
from p4chain.proto.workers_pb2 import Advert, Error

WORKERS = workers_pb2.DESCRIPTOR.services_by_name["Workers"]
REGISTRY = workers_pb2.DESCRIPTOR.services_by_name["Registry"]
TERM_HEADER, ERROR_TRAILER = "term", "error-bin"
# Raise it with any change to the calls, the plan, or what servers send each other.
PROTOCOL = 6
# The most that a move of buckets may take. Soon after, the workers undo it by themselves.
MOVE_SECONDS = 2.5

_FRAME = struct.Struct("<QHI")
_REASONS = ("", *DROP_REASONS)
_KINDS = tuple(Kind)
_FIXES = {
    Error.BAD_REQUEST: "run the same version of p4chain on the controller and the workers",
    Error.OUT_OF_MEMORY: "lower sessions.limit or streams.memory, or give the server more memory",
}


class CallFailed(Failure):
    """A worker has answered a call with an error."""

    def __init__(self, error: Error, who: str = "") -> None:
        super().__init__(
            f"{who}: {error.cause}" if who else error.cause, _FIXES.get(error.code, "")
        )
        self.error = error


class ConfigVersion(NamedTuple):
    """What a worker runs."""

    setup: str  # a digest of what only a fresh start can change
    plan: str  # a digest
    generation: int | None

    @classmethod
    def read(cls, message: workers_pb2.ConfigVersion) -> ConfigVersion:
        generation = message.generation if message.HasField("generation") else None
        return cls(message.setup, message.plan, generation)

    def message(self) -> workers_pb2.ConfigVersion:
        return workers_pb2.ConfigVersion(**self._asdict())


NO_CONFIG_VERSION = ConfigVersion("", "", None)


def advert_text(advert: Advert) -> str:
    how = "software picks the core, as the device cannot steer by MAC address"
    if advert.dispatch[:1] == ["mac"]:
        how = "the device picks the core by MAC address"
    cores = f"{advert.cores} cores on {advert.queues} queue{'s' * (advert.queues != 1)}; {how}"
    return f"{advert.name} on switch port {advert.switch_port}: " + (
        cores if advert.cores > 1 else "1 core"
    )


def pack_frames(frames: Iterable[Frame]) -> bytes:
    return b"".join(_FRAME.pack(time, port, len(data)) + data for time, port, data in frames)


def read_events(events: Iterable[workers_pb2.Event]) -> Iterator[Event]:
    """A drop with no reason is the pipeline's, and its `case` is the class."""
    for own in events:
        kind, reason = _KINDS[own.kind], _REASONS[own.reason]
        yield Event(
            own.cause, kind, own.port, own.data, reason, own.function, own.rule, own.generation
        )
