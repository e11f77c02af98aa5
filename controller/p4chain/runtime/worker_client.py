"""The controller's calls to a data plane's workers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import grpc

from p4chain.errors import Failure
from p4chain.functions.base import Json
from p4chain.runtime import records
from p4chain.runtime.kernel import StandIn
from p4chain.traffic import Event, Frame

Call = Callable[[str, bytes], bytes]


class Unreachable(Failure):
    """The other end has stopped, or the way to it is cut."""


def calls_over(channel: grpc.Channel) -> Call:
    def call(method: str, request: bytes) -> bytes:
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        stub = channel.unary_unary(f"/{records.WORKER_SERVICE}/{method}")
        try:
            return stub(request)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise Unreachable("the data plane has stopped") from None
            raise Failure(str(error.details())) from None

    return call


class WorkerClient:
    def __init__(self, call: Call) -> None:
        self._call = call

    def _ask(self, method: str, request: object) -> Any:
        return json.loads(self._call(method, json.dumps(request).encode()) or "null")

    def configure(self, plan: Json) -> None:
        self._ask("Configure", plan)

    def start(self, stand_ins: Sequence[StandIn]) -> list[str]:
        """Gives warnings."""
        return list(self._ask("Start", stand_ins))

    def stop(self) -> None:
        self._call("Stop", b"")

    def replay(self, frames: Iterable[Frame], *, record: bool) -> tuple[float, Iterator[Event]]:
        response = self._call("Replay" if record else "ReplayQuietly", records.pack_frames(frames))
        (seconds,) = records.SECONDS.unpack_from(response)
        return seconds, records.unpack_events(response, records.SECONDS.size)

    def repeat(self, frames: Iterable[Frame], rounds: int, period: int) -> float:
        request = records.REPEAT.pack(rounds, period) + records.pack_frames(frames)
        return float(records.SECONDS.unpack(self._call("Repeat", request))[0])

    def finish(self) -> Iterator[Event]:
        return records.unpack_events(self._call("Finish", b""))

    def alerts(self) -> Iterator[Event]:
        """Each one's `cause` is its time."""
        return records.unpack_events(self._call("Alerts", b""))

    def report(self, *, groups: bool) -> dict[str, Any]:
        return dict(self._ask("Report", {"groups": groups}))

    def update_function(self, function: int, options: Json) -> None:
        self._ask("UpdateFunction", {"function": function, "options": options})

    def probe(self, bucket: int, size: int) -> None:
        """Sends a frame through the switch and back. `report` tells the longest that came."""
        self._ask("Probe", {"bucket": bucket, "size": size})
