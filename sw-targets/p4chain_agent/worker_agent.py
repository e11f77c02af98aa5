"""`p4chain worker`: a server's cores behind a switch, at the call of a controller."""

from __future__ import annotations

import asyncio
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
from p4chain.proto.host_pb2 import Device
from p4chain.proto.workers_pb2 import Advert, Call, Error, Flag, FromWorker, HealthCheck
from p4chain.workers.protocol import PROTOCOL, REGISTRY, TERM_HEADER, CallFailed, advert_text
from p4chain_agent.launch import start_data_plane
from p4chain_agent.worker_service import WorkerService

_RETRY_SECONDS = 0.2
_Answers = queue.SimpleQueue[FromWorker | None]


def run_worker(
    controllers: Sequence[GrpcEndpoint], names: Sequence[str], server: Server, name: str
) -> None:
    """`names` are of its devices, one for each switch."""
    stopping, links = Stopping(), Links.read()
    for device in names:
        devices.check_device(device, links)
        if device in links:
            devices.check_privileges()
    for_dpdk = [devices.full_name(device) for device in names if device not in links]
    data_plane = start_data_plane(server.cores, LIVE_BUFFERS, devices=for_dpdk)
    uplinks, abilities = [], []
    for device in map(devices.full_name, names):
        uplinks.append(
            Device(name=device, kind=Device.PACKET_SOCKET if device in links else Device.DPDK)
        )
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
        protocol=PROTOCOL,
        version=__version__,
        name=name,
        switch_port=server.switch_port,
        cores=server.cores,
        queues=queues,
        dispatch=["mac", "software"] if steers else ["software"],
        instance=secrets.token_hex(8),
    )
    say(f"Worker {advert_text(advert)}")
    agent = _Agent(service, advert, stopping)
    for controller in controllers:
        threading.Thread(target=agent.keep_registered, args=(controller,), daemon=True).start()
    stopping.wait_for_signal()
    service.call("Stop", b"")
    if agent.refusal:
        raise InputError(f"the controller refuses this worker: {agent.refusal}")


def _fault(call: Call, error: Exception) -> FromWorker:
    told = error.error if isinstance(error, CallFailed) else Error(cause=str(as_failure(error)))
    return FromWorker(number=call.number, error=told)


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
                answers: _Answers = queue.SimpleQueue()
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
        answers: _Answers,
    ) -> None:
        answers.put(FromWorker(advert=self._advert))
        register: grpc.StreamStreamMultiCallable[FromWorker, Call]
        register = channel.stream_stream(
            f"/{REGISTRY.full_name}/Register", FromWorker.SerializeToString, Call.FromString
        )
        calls = register(iter(answers.get, None))
        headers: Any = calls.initial_metadata() or ()
        given: str = dict(headers).get(TERM_HEADER, "")
        with self._obeying:
            term = int(given or 0)
            self._term = max(self._term, term)
        if given and term == self._term:
            self._troubles.pop(controller, None)
            say(f"Registered with {controller.address}")
        for call in calls:
            with self._obeying:
                if term < self._term:
                    self._note(controller, "a later one has taken its place")
                if term < self._term or self._stopping.is_set():
                    return
                self._answer(call, answers)

    def _answer(self, call: Call, answers: _Answers) -> None:
        if call.method == "CheckHealth":
            self._check(call, answers)
            return
        try:
            response = self._service.call(call.method, call.request)
            answers.put(FromWorker(number=call.number, response=response))
        except Exception as error:
            complain("error", as_failure(error))
            answers.put(_fault(call, error))

    def _check(self, call: Call, answers: _Answers) -> None:
        def answer(done: Future[bool]) -> None:
            if isinstance(error := done.exception(), Exception):
                answers.put(_fault(call, error))
            else:
                response = Flag(is_set=done.result()).SerializeToString()
                answers.put(FromWorker(number=call.number, response=response))

        own = HealthCheck.FromString(call.request)
        checking = health_check.is_healthy(
            health_check.Check(own.host, own.port, own.seconds, own.request)
        )
        asyncio.run_coroutine_threadsafe(checking, self._checks).add_done_callback(answer)
