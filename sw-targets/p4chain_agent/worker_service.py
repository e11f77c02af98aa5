"""The workers' side of a data plane; p4chain.workers.client makes these calls."""

from __future__ import annotations

import contextlib
import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import grpc

from p4chain.base.errors import Failure
from p4chain.host import interfaces
from p4chain.host.links import Links
from p4chain.workers import records
from p4chain.workers.records import NO_CONFIG_VERSION, ConfigVersion
from p4chain_agent import heap
from p4chain_agent._native import DataPlane
from p4chain_agent.bucket_service import BucketService
from p4chain_agent.linux_side import LinuxSide
from p4chain_agent.markers import Markers
from p4chain_xdp.guard import Guard

if TYPE_CHECKING:  # loading the functions would double the time that a data plane takes to start
    from p4chain.functions.base import Json

# A controller that dies between two servers' commits must not leave the cores waiting.
_LONGEST_HOLD_SECONDS = 2
_PATIENCE_SECONDS = 0.5


class _Staged(NamedTuple):
    config_version: ConfigVersion
    host: Json | None


def _with_bytes(answer: object) -> bytes:
    return json.dumps(answer, default=bytes.hex).encode()


class WorkerService:
    def __init__(
        self, data_plane: DataPlane, lock: threading.Lock, uplinks: Sequence[Json] = ()
    ) -> None:
        """With `uplinks`, those are the devices, whatever a plan says."""
        self._data_plane = data_plane
        self._lock = lock
        self._uplinks = uplinks
        self._buckets = BucketService(data_plane, self.call)
        self._linux: LinuxSide | None = None
        self._held = contextlib.ExitStack()  # the uplinks
        self._one_at_a_time = threading.Lock()
        self._config_version = self._next_config_version = NO_CONFIG_VERSION
        self._staged: _Staged | None = None
        self._watchdog: threading.Timer | None = None
        self._methods: dict[str, Callable[[bytes], bytes]] = {
            "Configure": self._configure,
            "ConfigVersion": lambda _: json.dumps(self._config_version).encode(),
            "Stage": self._stage,
            "Commit": self._commit,
            "TakeIn": self._take_in,
            "FindSessions": self._find_sessions,
            "EndSession": lambda flow: b"ended" * data_plane.end_session(flow),
            "Watch": self._watch,
            "TraceRecords": lambda _: _with_bytes(data_plane.take_trace_records()),
            "Start": self._start,
            "Stop": self._stop,
            "Replay": lambda frames: self._replay(frames, records_events=True),
            "ReplayQuietly": lambda frames: self._replay(frames, records_events=False),
            "Repeat": self._repeat,
            "Finish": lambda _: data_plane.finish_replay(),
            "Report": self._report,
            "Alerts": lambda _: data_plane.take_alerts(),
            "UpdateFunction": self._update_function,
            "Consult": self._consult,
            "Ports": lambda _: json.dumps(self._linux and self._linux.state()).encode(),
            "StandIn": self._stand_in,
            **self._buckets.methods,
        }

    def call(self, method: str, request: bytes) -> bytes:
        try:
            # Building a plan takes long, and can overlap with the pipeline's writes.
            with self._one_at_a_time, contextlib.nullcontext() if method == "Stage" else self._lock:
                return self._methods[method](request)
        except (OSError, RuntimeError, ValueError, LookupError, TypeError, MemoryError) as error:
            raise Failure(str(error)) from None

    def handler(self, *only: str) -> grpc.GenericRpcHandler:
        def serve(method: str, request: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                return self.call(method, request)
            except Failure as failure:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(failure))

        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.unary_unary_rpc_method_handler(functools.partial(serve, name))
            for name in only or self._methods
        }
        return grpc.method_handlers_generic_handler(records.WORKER_SERVICE, handlers)

    @property
    def _guard(self) -> Guard | None:
        return self._linux.guard if self._linux else None

    def _stop(self, _: bytes = b"") -> bytes:
        self._config_version, self._staged = NO_CONFIG_VERSION, None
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
        setup, plan = records.head_and_body(request)
        self._stop()
        least_mtu = setup.get("uplink_mtu", 0)
        if self._uplinks:
            setup["devices"] = [link | {"mtu": least_mtu, "ports": []} for link in self._uplinks]
            self._buckets.start_afresh(Markers(self._data_plane, len(self._uplinks), least_mtu))
        try:
            self._open(setup, plan, least_mtu)
        except BaseException:
            self._stop()
            raise
        heap.trim_after(len(plan))
        self._next_config_version = ConfigVersion(*setup["config_version"])
        if "devices" not in setup:
            self._config_version = self._next_config_version
        return b""

    def _open(self, setup: Json, plan: memoryview, least_mtu: int) -> None:
        if host := setup.pop("host", None):
            self._linux = LinuxSide(self._data_plane, self._lock, host)
        if self._guard and self._guard.presence >= 0:
            setup["presence"] = self._guard.presence
        for uplink in (link["name"] for link in self._uplinks if not link["is_dpdk"]):
            self._held.enter_context(interfaces.claim(uplink))
            self._held.enter_context(interfaces.prepared(Links.read()[uplink], least_mtu))
        self._data_plane.configure(records.joined_objects(setup, plan).decode())
        if self._linux:
            self._linux.start(0 if self._uplinks else least_mtu)

    def _stage(self, request: bytes) -> bytes:
        (config_version, host), plan = records.head_and_body(request)
        self._staged = None
        self._data_plane.stage(str(plan, "utf-8"))
        if self._guard:
            self._guard.stage(host["guard"])
        heap.trim_after(len(plan))
        self._staged = _Staged(ConfigVersion(*config_version), host)
        threading.Thread(
            target=self._commit_if_forgotten, args=(self._staged,), daemon=True
        ).start()
        return b""

    def _commit_if_forgotten(self, staged: _Staged) -> None:
        """A controller that dies just after it has flipped the pipeline leaves the rest to us."""
        was_due = False
        while self._staged is staged:
            time.sleep(_PATIENCE_SECONDS)
            with self._one_at_a_time, self._lock:
                if self._staged is staged and was_due:
                    self._commit(b"")
                was_due = self._data_plane.is_staged_plan_due()

    def _commit(self, holds: bytes) -> bytes:
        staged, self._staged = self._staged, None
        if staged is None:
            return b""
        snapshots = self._data_plane.commit(bool(holds))
        self._config_version = staged.config_version
        if holds:
            self._watchdog = threading.Timer(_LONGEST_HOLD_SECONDS, self.call, ("TakeIn", b""))
            self._watchdog.start()
        if self._linux and staged.host:
            self._linux.commit(staged.host)
        return snapshots

    def _take_in(self, snapshots: bytes) -> bytes:
        if self._watchdog:
            self._watchdog.cancel()
        try:
            if snapshots:
                self._data_plane.take_in(snapshots)
        finally:
            self._data_plane.release()
        return b""

    def _find_sessions(self, request: bytes) -> bytes:
        classifier, *rest = json.loads(request)
        return _with_bytes(self._data_plane.find_sessions(json.dumps(classifier), *rest))

    def _watch(self, request: bytes) -> bytes:
        classifier, seconds = json.loads(request)
        until = time.time_ns() + round(seconds * 1e9) if seconds else 0
        self._data_plane.set_watch(json.dumps(classifier), until)
        if self._guard:
            self._guard.keep_quiet(seconds)
        return b""

    def _start(self, _: bytes) -> bytes:
        self._data_plane.start()
        self._config_version = self._next_config_version
        return b""

    def _stand_in(self, request: bytes) -> bytes:
        warnings = self._linux.stand_for_box(is_wanted=json.loads(request)) if self._linux else []
        return json.dumps(warnings).encode()

    def _consult(self, request: bytes) -> bytes:
        function, question = json.loads(request)
        answers = self._data_plane.consult(function, json.dumps(question))
        if "block" in question and self._linux:
            self._linux.tell_blocks()
        return answers.encode()

    def _replay(self, frames: bytes, *, records_events: bool) -> bytes:
        seconds, events = self._data_plane.replay(frames, records_events)
        return records.SECONDS.pack(seconds) + events

    def _repeat(self, request: bytes) -> bytes:
        rounds, period = records.REPEAT.unpack_from(request)
        frames = request[records.REPEAT.size :]
        return records.SECONDS.pack(self._data_plane.repeat(frames, rounds, period))

    def _report(self, request: bytes) -> bytes:
        cores = self._data_plane.report(json.loads(request)["groups"])
        report = {"cores": cores, "missed": self._data_plane.missed()}
        if self._guard:
            report |= {"guard": self._guard.counts()}
        return json.dumps(report).encode()

    def _update_function(self, request: bytes) -> bytes:
        update = json.loads(request)
        self._data_plane.update_function(update["function"], json.dumps(update["options"]))
        return b""
