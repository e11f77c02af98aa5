"""Passes frames through BMv2 over its gRPC data plane, which needs no root and loses none."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain.base.layout import NO_PORT, constant
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import Passing
from p4chain_bmv2 import DEVICE_ID

_MARKER = constant("SWITCH_PORT_FIRST_CORE"), tag.pack(egress_port=NO_PORT) + bytes(60)
# BMv2 drops what does not fit the 64 places of a port's queue.
_WINDOW = 48
_QUIET_SECONDS = 1.0
_Field = descriptor_pb2.FieldDescriptorProto


def _message_class() -> Any:
    """p4.bm.PacketStreamRequest and its response, which have the same fields."""
    file = descriptor_pb2.FileDescriptorProto(name="frames.proto", syntax="proto3")
    message = file.message_type.add(name="Frame")
    for number, name in enumerate(("id", "device_id", "port", "packet"), start=1):
        kind = _Field.TYPE_BYTES if name == "packet" else _Field.TYPE_UINT64
        message.field.add(name=name, number=number, type=kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Frame"))


_Message = _message_class()


class FrameStream(contextlib.ExitStack):
    def __init__(self, endpoint: GrpcEndpoint, marker: Passing = _MARKER) -> None:
        """`marker` is a frame that always comes out again, and that nothing counts."""
        super().__init__()
        self._marker = marker
        self._ids = itertools.count(1)
        self._going: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._coming: queue.SimpleQueue[Any] = queue.SimpleQueue()
        stream = self.enter_context(endpoint.connect()).stream_stream(
            "/p4.bm.DataplaneInterface/PacketStream",
            request_serializer=_Message.SerializeToString,
            response_deserializer=_Message.FromString,
        )
        call = stream(iter(self._going.get, None))
        listener = threading.Thread(target=self._listen, args=(call,), daemon=True)
        listener.start()
        # BMv2 takes one client at a time, so wait until it has let this one go.
        self.callback(listener.join, 10)
        self.callback(self._going.put, None)

    def _listen(self, call: Any) -> None:
        with contextlib.suppress(grpc.RpcError):
            for message in call:
                self._coming.put(message)
        self._coming.put(None)

    def _send(self, frame: Passing) -> int:
        number = next(self._ids)
        self._going.put(_Message(id=number, device_id=DEVICE_ID, port=frame[0], packet=frame[1]))
        return number

    def pass_through(self, frames: Sequence[Passing]) -> list[Passing | None]:
        results: list[Passing | None] = [None] * len(frames)
        under_way: dict[int, int] = {}
        for position, frame in enumerate(frames):
            self._collect(under_way, results, _WINDOW - 1)
            under_way[self._send(frame)] = position
        self._collect(under_way, results, 0)
        return results

    def _collect(self, under_way: dict[int, int], results: list[Passing | None], most: int) -> None:
        marker, is_overtaken = 0, False
        while len(under_way) > most:
            try:
                message = self._coming.get(timeout=_QUIET_SECONDS)
            except queue.Empty:
                # Silence alone may be a slow lookup. After a later frame it means a drop.
                if is_overtaken:
                    under_way.clear()
                marker = marker or self._send(self._marker)
                continue
            if message is None:
                raise Failure("BMv2 has stopped")
            is_overtaken |= message.id == marker
            if message.id in under_way:
                results[under_way.pop(message.id)] = message.port, message.packet
