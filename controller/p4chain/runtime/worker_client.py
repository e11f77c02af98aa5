"""The controller's calls to a data plane's workers."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import grpc

from p4chain.errors import Failure
from p4chain.functions.base import Json
from p4chain.runtime import records
from p4chain.runtime.kernel import StandIn
from p4chain.traffic import Event, Frame


class WorkerClient:
    def __init__(self, address: str) -> None:
        self._channel = grpc.insecure_channel(address, records.CHANNEL_OPTIONS)

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: str, request: bytes = b"") -> bytes:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/{records.WORKER_SERVICE}/{method}")
        try:
            return call(request)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise Failure("the data plane has stopped") from None
            raise Failure(str(error.details())) from None

    def configure(self, plan: Json, interfaces: Sequence[str] = ()) -> None:
        self._call("Configure", f"{json.dumps(interfaces)}\n{json.dumps(plan)}".encode())

    def start(self, stand_ins: Sequence[StandIn]) -> list[str]:
        """Gives warnings."""
        return list(json.loads(self._call("Start", json.dumps(stand_ins).encode())))

    def replay(self, frames: Iterable[Frame], *, record: bool) -> tuple[float, Iterator[Event]]:
        response = self._call("Replay" if record else "ReplayQuietly", records.pack_frames(frames))
        (seconds,) = records.SECONDS.unpack_from(response)
        return seconds, records.unpack_events(response, records.SECONDS.size)

    def repeat(self, frames: Iterable[Frame], rounds: int, period: int) -> float:
        request = records.REPEAT.pack(rounds, period) + records.pack_frames(frames)
        return float(records.SECONDS.unpack(self._call("Repeat", request))[0])

    def finish(self) -> Iterator[Event]:
        return records.unpack_events(self._call("Finish"))

    def alerts(self) -> Iterator[Event]:
        """Each one's `cause` is its time."""
        return records.unpack_events(self._call("Alerts"))

    def report(self, *, groups: bool) -> dict[str, Any]:
        return dict(json.loads(self._call("Report", json.dumps({"groups": groups}).encode())))

    def update_function(self, function: int, options: Json) -> None:
        self._call(
            "UpdateFunction", json.dumps({"function": function, "options": options}).encode()
        )
