"""The binary records that carry frames and events between the controller and the data plane."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator

from p4chain.traffic import DROP_REASONS, Event, Frame, Kind

WORKER_SERVICE = "p4chain.Workers"
MAX_MESSAGE_BYTES = 1 << 30
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
)

SECONDS = struct.Struct("<d")
REPEAT = struct.Struct("<QQ")  # rounds and period
_FRAME = struct.Struct("<QHI")
_EVENT = struct.Struct("<QBBBiII")
_REASONS = ("", *DROP_REASONS)
_KINDS = tuple(Kind)


def pack_frames(frames: Iterable[Frame]) -> bytes:
    return b"".join(_FRAME.pack(time, port, len(data)) + data for time, port, data in frames)


def unpack_events(data: bytes, offset: int = 0) -> Iterator[Event]:
    """A drop with no reason is the pipeline's, and its `case` is the class."""
    while offset < len(data):
        cause, kind, port, reason, function, case, size = _EVENT.unpack_from(data, offset)
        offset += _EVENT.size + size
        payload = data[offset - size : offset]
        yield Event(cause, _KINDS[kind], port, payload, _REASONS[reason], function, case)
