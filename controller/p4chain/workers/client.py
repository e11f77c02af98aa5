"""The controller's calls to a data plane's workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from p4chain.base import wire
from p4chain.base.errors import Failure, Unreachable
from p4chain.base.memo import fingerprint
from p4chain.base.watchdog import CALL_SECONDS
from p4chain.compiler.bucket_map import BucketMap
from p4chain.pipeline.traffic import Event, Frame
from p4chain.proto import workers_pb2 as pb
from p4chain.proto.host_pb2 import Host, PortStates
from p4chain.proto.plan_pb2 import Plan
from p4chain.proto.switch_cache_pb2 import FlowNews, FlowOrders, NextHopQuery, NextHops
from p4chain.proto.values_pb2 import Classifier, Empty
from p4chain.workers.protocol import (
    ERROR_TRAILER,
    NO_CONFIG_VERSION,
    WORKERS,
    CallFailed,
    ConfigVersion,
    pack_frames,
    read_events,
)

# Takes the name of one of the service's methods and its request, and gives the response.
Call = Callable[[str, bytes], bytes]
M = TypeVar("M", bound=Message)

_NOTHING = Empty()


def calls_over(channel: grpc.Channel) -> Call:
    def call(method: str, request: bytes) -> bytes:
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        try:
            stub = channel.unary_unary(f"/{WORKERS.full_name}/{method}")
            return stub(request, timeout=CALL_SECONDS)
        except ValueError:  # the channel is closed
            raise Unreachable("the data plane has stopped") from None
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise Unreachable("the data plane has stopped") from None
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise Unreachable("the data plane does not answer") from None
            trailers: Any = error.trailing_metadata() or ()
            if told := dict(trailers).get(ERROR_TRAILER):
                raise CallFailed(pb.Error.FromString(told)) from None
            raise Failure(str(error.details())) from None

    return call


def _stamp(request: pb.Setup | pb.Change, version: ConfigVersion) -> None:
    request.version.CopyFrom(version.message())
    request.plan.generation = version.generation or 0
    request.plan.digest = fingerprint(version.plan)


def _for_function(function: int, content: Message) -> pb.FunctionMessage:
    return pb.FunctionMessage(function=function, content=content.SerializeToString())


class WorkerClient:
    """workers.proto tells what each call does."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def _tell(self, method: str, request: Message = _NOTHING) -> None:
        self._call(method, request.SerializeToString())

    def _ask(self, method: str, response: type[M], request: Message = _NOTHING) -> M:
        return response.FromString(self._call(method, request.SerializeToString()))

    def configure(self, setup: pb.Setup, version: ConfigVersion = NO_CONFIG_VERSION) -> None:
        _stamp(setup, version)
        self._tell("Configure", setup)

    def start(self) -> None:
        self._tell("Start")

    def stop(self) -> None:
        self._tell("Stop")

    def config_version(self) -> ConfigVersion:
        return ConfigVersion.read(self._ask("GetVersion", pb.ConfigVersion))

    def stage(
        self,
        plan: Plan,
        version: ConfigVersion,
        updates: Mapping[int, Message],
        host: Host | None = None,
    ) -> None:
        change = pb.Change(updates=map(_for_function, updates, updates.values()), host=host)
        _stamp(change, version)
        # A field that comes twice is merged, which spares a copy of the plan.
        whole = wire.nested(pb.Change.PLAN_FIELD_NUMBER, plan.SerializeToString())
        self._call("Stage", whole + change.SerializeToString())

    def commit(self, *, holds: bool) -> bytes:
        return self._ask("Commit", pb.Transfer, pb.CommitRequest(holds=holds)).batches

    def take_in(self, batches: bytes) -> None:
        self._tell("TakeIn", pb.Transfer(batches=batches))

    def expect(self, heirs: Sequence[tuple[int, int]]) -> None:
        """These buckets' packets wait for these cores, until the next bucket map."""
        self._tell("Expect", pb.Heirs(by_bucket=dict(heirs)))

    def yield_buckets(self, heirs: Sequence[tuple[int, int]], *, waits: bool = True) -> bytes:
        """Gives the buckets' sessions, for these servers."""
        return self._ask("Yield", pb.Transfer, pb.Heirs(by_bucket=dict(heirs), waits=waits)).batches

    def set_bucket_map(self, bucket_map: BucketMap, batches: bytes = b"") -> None:
        self._tell("SetBucketMap", pb.MapChange(bucket_map=bucket_map.message(), batches=batches))

    def bucket_map(self) -> BucketMap:
        message = self._ask("GetBucketMap", pb.BucketMap)
        return BucketMap.read(message) if message.servers else BucketMap()

    def heartbeat(self) -> pb.Heartbeat:
        return self._ask("GetHeartbeat", pb.Heartbeat)

    def pinned_sessions(self) -> int:
        return self._ask("CountPinned", pb.Count).count

    def update_function(self, function: int, update: Message) -> None:
        self._tell("UpdateFunction", _for_function(function, update))

    def consult(self, function: int, question: Message) -> list[bytes]:
        """Its answer, if it takes questions."""
        answer = self._ask("Consult", pb.FunctionAnswer, _for_function(function, question))
        return [answer.content] if answer.HasField("content") else []

    def report(self, *, groups: bool) -> pb.Report:
        return self._ask("GetReport", pb.Report, pb.ReportRequest(with_groups=groups))

    def alerts(self) -> Iterator[Event]:
        """Each one's `cause` is its time."""
        return read_events(self._ask("TakeAlerts", pb.Events).events)

    def find_sessions(
        self, wanted: Classifier, most: int, start: pb.Cursor | None = None, *, ends_them: bool
    ) -> pb.Sessions:
        query = pb.SessionQuery(filter=wanted, ends_them=ends_them, most=most, start=start)
        return self._ask("FindSessions", pb.Sessions, query)

    def end_session(self, flow: bytes) -> bool:
        return self._ask("EndSession", pb.Flag, pb.Flow(packed=flow)).is_set

    def watch(self, wanted: Classifier | None, seconds: float) -> None:
        self._tell("Watch", pb.WatchRequest(filter=wanted, seconds=seconds))

    def trace_records(self) -> pb.TraceRecords:
        return self._ask("TakeTraceRecords", pb.TraceRecords)

    def next_hops(self, query: NextHopQuery) -> NextHops:
        return self._ask("GetNextHops", NextHops, query)

    def exchange_flows(self, orders: FlowOrders) -> FlowNews:
        return self._ask("ExchangeFlows", FlowNews, orders)

    def ports(self) -> PortStates:
        return self._ask("GetPorts", PortStates)

    def stand_in(self, *, is_wanted: bool) -> Sequence[str]:
        return self._ask("StandIn", pb.Warnings, pb.Flag(is_set=is_wanted)).warnings

    def replay(self, frames: Iterable[Frame], *, record: bool) -> tuple[float, Iterator[Event]]:
        request = pb.ReplayRequest(frames=pack_frames(frames), records_events=record)
        response = self._ask("Replay", pb.Events, request)
        return response.seconds, read_events(response.events)

    def repeat(self, frames: Iterable[Frame], rounds: int, period: int) -> float:
        request = pb.ReplayRequest(frames=pack_frames(frames), rounds=rounds, period=period)
        return self._ask("Repeat", pb.Events, request).seconds

    def finish(self) -> Iterator[Event]:
        return read_events(self._ask("Finish", pb.Events).events)
