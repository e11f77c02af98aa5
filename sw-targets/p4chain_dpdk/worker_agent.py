"""`p4chain worker`: a server's cores behind a switch, at the call of a controller."""

from __future__ import annotations

import asyncio
import json
import queue
import threading
from concurrent.futures import Future

import grpc

from p4chain import __version__
from p4chain.commands.output import complain, say
from p4chain.compiler.entries import Server
from p4chain.errors import Failure, InputError
from p4chain.runtime import devices, health, kernel, records
from p4chain.runtime.children import Stopping
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.runtime.records import Advert
from p4chain.runtime.switch_process import LIVE_BUFFERS
from p4chain_dpdk.launch import start_data_plane
from p4chain_dpdk.worker_service import WorkerService

_RETRY_SECONDS = 0.5


def run_worker(controller: GrpcEndpoint, device: str, server: Server, name: str) -> None:
    stopping, links = Stopping(), kernel.interfaces()
    devices.check_device(device, links)
    if device in links:
        devices.check_privileges()
    data_plane = start_data_plane(server.cores, LIVE_BUFFERS, huge_pages=devices.is_pci(device))
    device, queues, steers = devices.full_name(device), 1, False
    if device not in links:
        try:
            queues, steers = data_plane.inspect_uplink(device, server.first_mac)
        except RuntimeError as error:
            raise Failure(str(error)) from None
    uplink = {"name": device, "is_dpdk": device not in links}
    service = WorkerService(data_plane, threading.Lock(), uplink)
    advert = Advert(
        version=__version__,
        name=name,
        switch_port=server.switch_port,
        cores=server.cores,
        queues=queues,
        dispatch=["mac", "software"] if steers else ["software"],
    )
    say(f"Worker {advert}")
    agent = _Agent(controller, service, advert, stopping)
    threading.Thread(target=agent.keep_registered, daemon=True).start()
    stopping.wait_for_signal()
    service.call("Stop", b"")
    if agent.refusal:
        raise InputError(f"the controller refuses this worker: {agent.refusal}")


class _Agent:
    def __init__(
        self, controller: GrpcEndpoint, service: WorkerService, advert: Advert, stopping: Stopping
    ) -> None:
        self._controller = controller
        self._service = service
        self._advert = advert
        self._stopping = stopping
        self._checks = asyncio.new_event_loop()
        self._trouble = ""
        self.refusal = ""
        threading.Thread(target=self._checks.run_forever, daemon=True).start()

    def keep_registered(self) -> None:
        """The cores go on with their plan while the controller is away."""
        with self._controller.connect(keepalive=True) as channel:
            while not self._stopping.is_set():
                answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
                try:
                    self._serve(channel, answers)
                except grpc.RpcError as error:
                    self._note(error)
                answers.put(None)
                self._stopping.wait(_RETRY_SECONDS)

    def _note(self, error: grpc.RpcError) -> None:
        cause = str(error.details()).rpartition("last error: ")[2]
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            self.refusal = cause
            self._stopping.set()
        elif cause != self._trouble:
            self._trouble = cause
            complain(
                "warning", f"waiting for the controller at {self._controller.address}: {cause}"
            )

    def _serve(self, channel: grpc.Channel, answers: queue.SimpleQueue[bytes | None]) -> None:
        answers.put(self._advert.model_dump_json().encode())
        register: grpc.StreamStreamMultiCallable[bytes, bytes]
        register = channel.stream_stream(f"/{records.REGISTRY_SERVICE}/Register")
        calls = register(iter(answers.get, None))
        if any(key == records.ACCEPTED for key, _ in calls.initial_metadata() or ()):
            self._trouble = ""
            say(f"Registered with {self._controller.address}")
        for number, method, request in map(records.unpack_call, calls):
            if self._stopping.is_set():
                return
            if method == "Health":
                self._check(number, health.Check(*json.loads(request)), answers)
                continue
            try:
                answers.put(records.pack_call(number, "", self._service.call(method, request)))
            except Failure as failure:
                complain("error", failure)
                answers.put(records.pack_call(number, "fault", str(failure).encode()))

    def _check(
        self, number: int, check: health.Check, answers: queue.SimpleQueue[bytes | None]
    ) -> None:
        def answer(done: Future[bool]) -> None:
            answers.put(records.pack_call(number, "", b"up" if done.result() else b""))

        asyncio.run_coroutine_threadsafe(health.is_healthy(check), self._checks).add_done_callback(
            answer
        )
