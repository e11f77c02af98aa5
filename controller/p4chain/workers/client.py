"""The controller's calls to a data plane's workers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import grpc

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.memo import fingerprint
from p4chain.base.watchdog import CALL_SECONDS
from p4chain.compiler.bucket_map import BucketMap
from p4chain.functions.base import Json
from p4chain.pipeline.traffic import Event, Frame
from p4chain.workers import records
from p4chain.workers.records import NO_CONFIG_VERSION, ConfigVersion

Call = Callable[[str, bytes], bytes]

# The data plane's Python reads these, on a line of their own. The rest can be very long.
_FIXTURES = ("devices", "uplink_mtu", "host")


def calls_over(channel: grpc.Channel) -> Call:
    def call(method: str, request: bytes) -> bytes:
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        try:
            stub = channel.unary_unary(f"/{records.WORKER_SERVICE}/{method}")
            return stub(request, timeout=CALL_SECONDS)
        except ValueError:  # the channel is closed
            raise Unreachable("the data plane has stopped") from None
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise Unreachable("the data plane has stopped") from None
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise Unreachable("the data plane does not answer") from None
            raise Failure(str(error.details())) from None

    return call


class WorkerClient:
    def __init__(self, call: Call) -> None:
        self._call = call

    def _ask(self, method: str, request: object) -> Any:
        return json.loads(self._call(method, json.dumps(request).encode()) or "null")

    def config_version(self) -> ConfigVersion:
        return ConfigVersion(*self._ask("ConfigVersion", None))

    def configure(self, plan: Json, config_version: ConfigVersion = NO_CONFIG_VERSION) -> None:
        """Starts afresh, with no sessions."""
        setup = {name: plan[name] for name in _FIXTURES if name in plan}
        setup |= {"config_version": config_version, "generation": config_version.generation or 0}
        setup |= {"digest": fingerprint(config_version.plan)}
        rest = {name: part for name, part in plan.items() if name not in setup}
        self._call("Configure", f"{json.dumps(setup)}\n{records.compact(rest)}".encode())

    def stage(
        self,
        plan: str,
        config_version: ConfigVersion,
        updates: Mapping[int, Json],
        host: Json | None = None,
    ) -> None:
        """`plan` is JSON text. It changes nothing until `commit`."""
        more = {"generation": config_version.generation, "updates": list(updates.items())}
        more |= {"digest": fingerprint(config_version.plan)}
        head = json.dumps([config_version, host])
        self._call("Stage", f"{head}\n".encode() + records.joined_objects(more, plan.encode()))

    def commit(self, *, holds: bool) -> bytes:
        """Gives the sessions that go to other servers. If it `holds`, it waits for `take_in`."""
        return self._call("Commit", b"holds" * holds)

    def take_in(self, snapshots: bytes) -> None:
        self._call("TakeIn", snapshots)

    def find_sessions(
        self, classifier: object, most: int, place: Sequence[int], *, ends_them: bool
    ) -> tuple[list[list[Any]], tuple[int, int]]:
        """`place` is a core and a place in its table, and so is the second thing that it gives."""
        found, (core, slot) = self._ask("FindSessions", [classifier, ends_them, most, *place])
        return found, (core, slot)

    def end_session(self, flow: bytes) -> bool:
        return bool(self._call("EndSession", flow))

    def watch(self, classifier: object, seconds: float) -> None:
        self._ask("Watch", [classifier, seconds])

    def trace_records(self) -> tuple[list[list[Any]], int]:
        """Also gives how many were lost."""
        found, missed = self._ask("TraceRecords", None)
        return found, missed

    def start(self) -> None:
        self._call("Start", b"")

    def ports(self) -> Json:
        return dict(self._ask("Ports", None))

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

    def consult(self, function: int, question: Json) -> list[Json]:
        """Its answer, if it takes questions."""
        return [answer for _, answer in self._ask("Consult", [function, question])]

    def stand_in(self, *, is_wanted: bool) -> list[str]:
        """Whether its kernel gets what is addressed to the box. Gives warnings."""
        return list(self._ask("StandIn", is_wanted))

    def heartbeat(self) -> dict[str, Any]:
        """The load since the last one, and how many links have brought its markers back."""
        return dict(self._ask("Heartbeat", None))

    def pinned_sessions(self) -> int:
        return int(self._ask("Pinned", None))

    def mapped(self) -> BucketMap:
        record = self._ask("Mapped", None)
        return BucketMap.read(record) if record else BucketMap()

    def expect(self, heirs: Sequence[tuple[int, int]]) -> None:
        """These buckets' packets wait for these cores, until the next bucket map."""
        self._ask("Expect", heirs)

    def yield_buckets(self, heirs: Sequence[tuple[int, int]], *, waits: bool = True) -> bytes:
        """Gives the buckets' sessions, for these servers. It `waits` for the packets under way."""
        return self._call("Yield", json.dumps([heirs, waits]).encode())

    def bucket_map(self, bucket_map: BucketMap, transfer_batches: bytes = b"") -> None:
        self._call(
            "BucketMap", f"{records.compact(bucket_map._asdict())}\n".encode() + transfer_batches
        )
