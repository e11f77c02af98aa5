"""Serves the workers' side of the switch; p4chain.runtime.worker_client is its client."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable
from typing import Any

import grpc

from p4chain.errors import Failure
from p4chain.runtime import kernel, records
from p4chain_dpdk._native import DataPlane


class WorkerService:
    def __init__(self, data_plane: DataPlane, lock: threading.Lock) -> None:
        self._data_plane = data_plane
        self._lock = lock
        self._taken = contextlib.ExitStack()

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Callable[[bytes], bytes]] = {
            "Configure": self._configure,
            "Start": self._start,
            "Replay": lambda frames: self._replay(frames, records_events=True),
            "ReplayQuietly": lambda frames: self._replay(frames, records_events=False),
            "Repeat": self._repeat,
            "Finish": lambda _: self._data_plane.finish_replay(),
            "Report": self._report,
            "Alerts": lambda _: self._data_plane.take_alerts(),
            "UpdateFunction": self._update_function,
        }
        handlers = {name: self._serve(method) for name, method in methods.items()}
        return grpc.method_handlers_generic_handler(records.WORKER_SERVICE, handlers)

    def _serve(self, method: Callable[[bytes], bytes]) -> grpc.RpcMethodHandler[bytes, bytes]:
        def serve(request: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                with self._lock:
                    return method(request)
            except (Failure, OSError, RuntimeError, ValueError, LookupError, MemoryError) as error:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))

        return grpc.unary_unary_rpc_method_handler(serve)

    def stop(self) -> None:
        self._data_plane.stop()
        self._taken.close()

    def _configure(self, request: bytes) -> bytes:
        """The first line lists the Linux interfaces to take from the kernel."""
        interfaces, _, plan = request.partition(b"\n")
        self.stop()
        for name in json.loads(interfaces):
            self._taken.enter_context(kernel.taken_over(name))
        self._data_plane.configure(plan.decode())
        return b""

    def _start(self, request: bytes) -> bytes:
        warnings = []
        for stand_in in map(kernel.StandIn._make, json.loads(request)):
            try:
                tap = kernel.open_stand_in(stand_in, *self._data_plane.links()[stand_in.port])
                self._data_plane.attach_kernel(stand_in.port, tap)
            except (Failure, OSError) as error:
                warnings.append(f"the kernel will not get port {stand_in.name}'s packets: {error}")
        self._data_plane.start()
        return json.dumps(warnings).encode()

    def _replay(self, frames: bytes, *, records_events: bool) -> bytes:
        seconds, events = self._data_plane.replay(frames, records_events)
        return records.SECONDS.pack(seconds) + events

    def _repeat(self, request: bytes) -> bytes:
        rounds, period = records.REPEAT.unpack_from(request)
        frames = request[records.REPEAT.size :]
        return records.SECONDS.pack(self._data_plane.repeat(frames, rounds, period))

    def _report(self, request: bytes) -> bytes:
        cores = self._data_plane.report(json.loads(request)["groups"])
        return json.dumps({"cores": cores, "missed": self._data_plane.missed()}).encode()

    def _update_function(self, request: bytes) -> bytes:
        update: dict[str, Any] = json.loads(request)
        self._data_plane.update_function(update["function"], json.dumps(update["options"]))
        return b""
