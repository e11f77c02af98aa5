"""The workers' side of a data plane; p4chain.workers.client makes these calls."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import grpc
from google.protobuf.message import DecodeError

from p4chain.base.errors import Failure
from p4chain.host import interfaces
from p4chain.host.links import Links
from p4chain.host.losses import InterfaceLosses
from p4chain.proto import workers_pb2 as pb
from p4chain.proto.host_pb2 import Device, Host, PortStates
from p4chain.workers.protocol import ERROR_TRAILER, WORKERS, CallFailed
from p4chain_agent import heap
from p4chain_agent._native import DamagedMessage, DataPlane
from p4chain_agent.bucket_service import BucketService
from p4chain_agent.linux_side import LinuxSide
from p4chain_agent.markers import Markers
from p4chain_xdp.guard import Guard

# A controller that dies between two servers' commits must not leave the cores waiting.
_LONGEST_HOLD_SECONDS = 2
_PATIENCE_SECONDS = 0.5


class _Staged(NamedTuple):
    version: bytes  # a ConfigVersion
    host: Host | None


def _host_in(request: pb.Setup | pb.Change) -> Host | None:
    """A copy, since any part of a message keeps all of it in memory."""
    return copy.deepcopy(request.host) if request.HasField("host") else None


class WorkerService:
    def __init__(
        self, data_plane: DataPlane, lock: threading.Lock, uplinks: Sequence[Device] = ()
    ) -> None:
        """With `uplinks`, those are the devices, whatever a plan says."""
        self._data_plane = data_plane
        self._lock = lock
        self._uplinks = uplinks
        self._buckets = BucketService(data_plane, self._locked)
        self._linux: LinuxSide | None = None
        self._losses: InterfaceLosses | None = None
        self._held = contextlib.ExitStack()  # the uplinks, and the losses
        self._one_at_a_time = threading.Lock()
        self._version = self._next_version = b""  # each a ConfigVersion
        self._staged: _Staged | None = None
        self._watchdog: threading.Timer | None = None
        self._methods: dict[str, Callable[[bytes], bytes]] = {
            "Configure": self._configure,
            "Start": self._start,
            "Stop": self._stop,
            "GetVersion": lambda _: self._version,
            "Stage": self._stage,
            "Commit": self._commit,
            "TakeIn": self._take_in,
            "UpdateFunction": data_plane.update_function,
            "Consult": self._consult,
            "GetReport": self._report,
            "TakeAlerts": data_plane.take_alerts,
            "FindSessions": data_plane.find_sessions,
            "EndSession": data_plane.end_session,
            "Watch": self._watch,
            "TakeTraceRecords": data_plane.take_trace_records,
            "GetNextHops": data_plane.next_hops,
            "ExchangeFlows": data_plane.exchange_flows,
            "GetPorts": self._ports,
            "StandIn": self._stand_in,
            "Replay": data_plane.replay,
            "Repeat": data_plane.repeat,
            "Finish": data_plane.finish,
            **self._buckets.methods,
        }

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._one_at_a_time, self._lock:
            yield

    def call(self, method: str, request: bytes) -> bytes:
        """Raises `CallFailed`."""
        if method not in self._methods:
            raise CallFailed(
                pb.Error(code=pb.Error.BAD_REQUEST, cause=f"there is no call {method}")
            )
        try:
            # Building a plan takes long, and can overlap with the pipeline's writes.
            with self._one_at_a_time if method == "Stage" else self._locked():
                return self._methods[method](request)
        except (DecodeError, DamagedMessage) as error:
            code, cause = pb.Error.BAD_REQUEST, str(error)
        except MemoryError:
            code, cause = pb.Error.OUT_OF_MEMORY, "the data plane is out of memory"
        except (Failure, OSError, RuntimeError, ValueError, LookupError) as error:
            code, cause = pb.Error.FAILED, str(error)
        raise CallFailed(pb.Error(code=code, cause=cause.encode(errors="replace").decode()))

    def handler(self, *only: str) -> grpc.GenericRpcHandler:
        def serve(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                return self.call(method, request)
            except CallFailed as failure:
                context.set_trailing_metadata(((ERROR_TRAILER, failure.error.SerializeToString()),))
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(failure))

        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.unary_unary_rpc_method_handler(functools.partial(serve, name))
            for name in only or self._methods
        }
        return grpc.method_handlers_generic_handler(WORKERS.full_name, handlers)

    @property
    def _guard(self) -> Guard | None:
        return self._linux.guard if self._linux else None

    def _stop(self, _: bytes = b"") -> bytes:
        self._version, self._staged, self._losses = b"", None, None
        self._buckets.start_afresh()
        try:
            if linux := self._linux:
                self._linux = None
                linux.close()
        finally:
            self._data_plane.stop()
            self._held.close()
        return b""

    def _configure(self, request: bytes) -> bytes:
        setup = pb.Setup.FromString(request)
        self._stop()
        if self._uplinks:
            del setup.devices[:]
            for uplink in self._uplinks:
                setup.devices.add(name=uplink.name, kind=uplink.kind, mtu=setup.uplink_mtu)
            markers = Markers(self._data_plane, len(self._uplinks), setup.uplink_mtu)
            self._buckets.start_afresh(markers)
        try:
            self._open(setup)
        except BaseException:
            self._stop()
            raise
        self._next_version = setup.version.SerializeToString()
        if not setup.devices:
            self._version = self._next_version
        del setup
        heap.trim_after(len(request))
        return b""

    def _open(self, setup: pb.Setup) -> None:
        if host := _host_in(setup):
            self._linux = LinuxSide(self._data_plane, self._lock, host)
        if self._guard and self._guard.presence >= 0:
            setup.presence, setup.flow_table = self._guard.presence, self._guard.flow_table
        uplinks = {link.name for link in self._uplinks if link.kind != Device.DPDK}
        if names := uplinks | {port.interface for port in setup.host.ports if port.interface}:
            self._losses = self._held.enter_context(contextlib.closing(InterfaceLosses(names)))
        for uplink in uplinks:
            self._held.enter_context(interfaces.claim(uplink))
            self._held.enter_context(interfaces.prepared(Links.read()[uplink], setup.uplink_mtu))
        self._data_plane.configure(setup.SerializeToString())
        if self._linux:
            self._linux.start(0 if self._uplinks else setup.uplink_mtu)

    def _stage(self, request: bytes) -> bytes:
        self._staged = None
        self._data_plane.stage(request)
        change = pb.Change.FromString(request)
        staged = _Staged(change.version.SerializeToString(), _host_in(change))
        del change
        if self._guard and staged.host:
            self._guard.stage(staged.host.guard)
        heap.trim_after(len(request))
        self._staged = staged
        threading.Thread(target=self._commit_if_forgotten, args=(staged,), daemon=True).start()
        return b""

    def _commit_if_forgotten(self, staged: _Staged) -> None:
        """A controller that dies just after it has flipped the pipeline leaves the rest to us."""
        was_due = False
        while self._staged is staged:
            time.sleep(_PATIENCE_SECONDS)
            with self._locked():
                if self._staged is staged and was_due:
                    self._commit(b"")
                was_due = self._data_plane.is_staged_plan_due()

    def _commit(self, request: bytes) -> bytes:
        staged, self._staged = self._staged, None
        if staged is None:
            return b""
        transfer = self._data_plane.commit(request)
        self._version = staged.version
        if pb.CommitRequest.FromString(request).holds:
            self._watchdog = threading.Timer(_LONGEST_HOLD_SECONDS, self.call, ("TakeIn", b""))
            self._watchdog.start()
        if self._linux and staged.host:
            self._linux.commit(staged.host)
        return transfer

    def _take_in(self, request: bytes) -> bytes:
        if self._watchdog:
            self._watchdog.cancel()
        try:
            return self._data_plane.take_in(request)
        finally:
            self._data_plane.release()

    def _watch(self, request: bytes) -> bytes:
        self._data_plane.watch(request)
        if self._guard:
            self._guard.keep_quiet(pb.WatchRequest.FromString(request).seconds)
        return b""

    def _start(self, _: bytes) -> bytes:
        self._data_plane.start()
        self._version = self._next_version
        return b""

    def _ports(self, _: bytes) -> bytes:
        return (self._linux.state() if self._linux else PortStates()).SerializeToString()

    def _stand_in(self, request: bytes) -> bytes:
        is_wanted = pb.Flag.FromString(request).is_set
        warnings = self._linux.stand_for_box(is_wanted=is_wanted) if self._linux else []
        return pb.Warnings(warnings=warnings).SerializeToString()

    def _consult(self, request: bytes) -> bytes:
        answer = self._data_plane.consult(request)
        if self._linux:
            self._linux.tell_blocks()  # a lifted one must end before the call does
        return answer

    def _report(self, request: bytes) -> bytes:
        # Two messages that are joined read as one, so the cores' long part need not be parsed.
        more = pb.Report(interface_losses=self._losses.counts() if self._losses else None)
        for name, tally in self._guard.counts().items() if self._guard else ():
            more.guard[name].packets, more.guard[name].bytes = tally
        return self._data_plane.report(request) + more.SerializeToString()
