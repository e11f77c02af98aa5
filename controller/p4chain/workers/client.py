"""The controller's calls to a data plane's workers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import grpc

from p4chain.base.errors import Failure, Unreachable
from p4chain.base.memo import fingerprint
from p4chain.base.watchdog import CALL_SECONDS
from p4chain.compiler.bucket_map import Deal
from p4chain.functions.base import Json
from p4chain.pipeline.traffic import Event, Frame
from p4chain.workers import records
from p4chain.workers.records import NO_STANDING, Standing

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

    def standing(self) -> Standing:
        return Standing(*self._ask("Standing", None))

    def configure(self, plan: Json, standing: Standing = NO_STANDING) -> None:
        """Starts afresh, with no sessions."""
        setup = {name: plan[name] for name in _FIXTURES if name in plan}
        setup |= {"standing": standing, "generation": standing.generation or 0}
        setup |= {"digest": fingerprint(standing.plan)}
        rest = {name: part for name, part in plan.items() if name not in setup}
        self._call("Configure", f"{json.dumps(setup)}\n{records.compact(rest)}".encode())

    def stage(
        self,
        plan: str,
        standing: Standing,
        updates: Mapping[int, Json],
        host: Json | None = None,
    ) -> None:
        """`plan` is JSON text. It changes nothing until `commit`."""
        more = {"generation": standing.generation, "updates": list(updates.items())}
        more |= {"digest": fingerprint(standing.plan)}
        head = json.dumps([standing, host])
        self._call("Stage", f"{head}\n".encode() + records.joined_objects(more, plan.encode()))

    def commit(self, *, holds: bool) -> bytes:
        """Gives the sessions that go to other servers. If it `holds`, it waits for `take_in`."""
        return self._call("Commit", b"holds" * holds)

    def take_in(self, migrants: bytes) -> None:
        self._call("TakeIn", migrants)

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

    def sightings(self) -> tuple[list[list[Any]], int]:
        """Also gives how many were lost."""
        found, missed = self._ask("Sightings", None)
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

    def pulse(self) -> dict[str, Any]:
        """The load since the last one, and how many links have brought its markers back."""
        return dict(self._ask("Pulse", None))

    def pinned_sessions(self) -> int:
        return int(self._ask("Pinned", None))

    def dealt(self) -> Deal:
        record = self._ask("Dealt", None)
        return Deal.read(record) if record else Deal()

    def expect(self, heirs: Sequence[tuple[int, int]]) -> None:
        """These buckets' packets wait for these cores, until the next deal."""
        self._ask("Expect", heirs)

    def yield_buckets(self, heirs: Sequence[tuple[int, int]], *, waits: bool = True) -> bytes:
        """Gives the buckets' sessions, for these servers. It `waits` for the packets under way."""
        return self._call("Yield", json.dumps([heirs, waits]).encode())

    def deal(self, deal: Deal, shipments: bytes = b"") -> None:
        self._call("Deal", f"{records.compact(deal._asdict())}\n".encode() + shipments)
