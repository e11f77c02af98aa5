"""`p4chain worker`: a server's cores behind a switch, at the call of a controller."""

from __future__ import annotations

import asyncio
import json
import queue
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import grpc

from p4chain import __version__
from p4chain.base import health_check
from p4chain.base.children import Stopping
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, InputError
from p4chain.base.faults import as_failure
from p4chain.base.output import complain, say
from p4chain.compiler.entries import Server
from p4chain.host import devices
from p4chain.host.links import Links
from p4chain.processes.switch_process import LIVE_BUFFERS
from p4chain.workers import records
from p4chain.workers.records import Advert
from p4chain_agent.launch import start_data_plane
from p4chain_agent.worker_service import WorkerService

_RETRY_SECONDS = 0.2


def run_worker(
    controllers: Sequence[GrpcEndpoint], names: Sequence[str], server: Server, name: str
) -> None:
    """`names` are of its devices, one for each switch."""
    stopping, links = Stopping(), Links.read()
    for device in names:
        devices.check_device(device, links)
        if device in links:
            devices.check_privileges()
    huge_pages = any(map(devices.is_pci, names))
    data_plane = start_data_plane(server.cores, LIVE_BUFFERS, huge_pages=huge_pages)
    uplinks, abilities = [], []
    for device in map(devices.full_name, names):
        uplinks.append({"name": device, "is_dpdk": device not in links})
        try:
            is_linux = device in links
            abilities.append(
                (1, False) if is_linux else data_plane.inspect_uplink(device, server.first_mac)
            )
        except RuntimeError as error:
            raise Failure(str(error)) from None
    queues, steers = min(abilities)
    service = WorkerService(data_plane, threading.Lock(), uplinks)
    advert = Advert(
        version=__version__,
        name=name,
        switch_port=server.switch_port,
        cores=server.cores,
        queues=queues,
        dispatch=["mac", "software"] if steers else ["software"],
        instance=secrets.token_hex(8),
    )
    say(f"Worker {advert}")
    agent = _Agent(service, advert, stopping)
    for controller in controllers:
        threading.Thread(target=agent.keep_registered, args=(controller,), daemon=True).start()
    stopping.wait_for_signal()
    service.call("Stop", b"")
    if agent.refusal:
        raise InputError(f"the controller refuses this worker: {agent.refusal}")


def _fault(number: int, error: Exception) -> bytes:
    return records.pack_call(number, "fault", str(as_failure(error)).encode())


class _Agent:
    """It dials every controller, and obeys the one with the highest term that it has seen."""

    def __init__(self, service: WorkerService, advert: Advert, stopping: Stopping) -> None:
        self._term = 0
        self._obeying = threading.Lock()
        self._service = service
        self._advert = advert
        self._stopping = stopping
        self._checks = asyncio.new_event_loop()
        self._troubles: dict[GrpcEndpoint, str] = {}
        self.refusal = ""
        threading.Thread(target=self._checks.run_forever, daemon=True).start()

    def keep_registered(self, controller: GrpcEndpoint) -> None:
        """The cores go on with their plan while the controller is away."""
        with controller.connect(keepalive=True) as channel:
            while not self._stopping.is_set():
                answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
                try:
                    self._serve(controller, channel, answers)
                except grpc.RpcError as error:
                    cause = str(error.details()).rpartition("last error: ")[2]
                    if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                        self.refusal = cause
                        self._stopping.set()
                    else:
                        self._note(controller, cause)
                except Exception as error:
                    self._note(controller, str(as_failure(error)))
                answers.put(None)
                self._stopping.wait(_RETRY_SECONDS)

    def _note(self, controller: GrpcEndpoint, cause: str) -> None:
        if self._troubles.get(controller) != cause:
            complain("warning", f"waiting for the controller at {controller.address}: {cause}")
        self._troubles[controller] = cause

    def _serve(
        self,
        controller: GrpcEndpoint,
        channel: grpc.Channel,
        answers: queue.SimpleQueue[bytes | None],
    ) -> None:
        answers.put(self._advert.model_dump_json().encode())
        register: grpc.StreamStreamMultiCallable[bytes, bytes]
        register = channel.stream_stream(f"/{records.REGISTRY_SERVICE}/Register")
        calls = register(iter(answers.get, None))
        headers: Any = calls.initial_metadata() or ()
        given: str = dict(headers).get(records.ACCEPTED, "")
        if given and not given.isdigit():
            self.refusal = "it is an earlier p4chain, with another protocol; run the same"
            self._stopping.set()
            return
        with self._obeying:
            term = int(given or 0)
            self._term = max(self._term, term)
        if given and term == self._term:
            self._troubles.pop(controller, None)
            say(f"Registered with {controller.address}")
        for number, method, request in map(records.unpack_call, calls):
            with self._obeying:
                if term < self._term:
                    self._note(controller, "a later one has taken its place")
                if term < self._term or self._stopping.is_set():
                    return
                self._answer(number, method, request, answers)

    def _answer(
        self, number: int, method: str, request: bytes, answers: queue.SimpleQueue[bytes | None]
    ) -> None:
        if method == "Health":
            self._check(number, health_check.Check(*json.loads(request)), answers)
            return
        try:
            answers.put(records.pack_call(number, "", self._service.call(method, request)))
        except Exception as error:
            complain("error", as_failure(error))
            answers.put(_fault(number, error))

    def _check(
        self, number: int, check: health_check.Check, answers: queue.SimpleQueue[bytes | None]
    ) -> None:
        def answer(done: Future[bool]) -> None:
            if isinstance(error := done.exception(), Exception):
                answers.put(_fault(number, error))
            else:
                answers.put(records.pack_call(number, "", b"up" if done.result() else b""))

        asyncio.run_coroutine_threadsafe(
            health_check.is_healthy(check), self._checks
        ).add_done_callback(answer)
