"""The P4Runtime server."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from finsy.proto import p4r, p4r_grpc, rpc_code, rpc_status
from grpc import ServicerContext, StatusCode

from p4chain.base.endpoints import FOLLOWS_PLAN, GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain_p4runtime.arbitration import MAX_CLIENTS, Arbitration, Outbox
from p4chain_p4runtime.cpu_port import CpuPort, frame_of, packet_in
from p4chain_p4runtime.pipeline import Pipeline
from p4chain_p4runtime.refusal import Refusal, invalid

DEVICE_ID = 1
API_VERSION = "1.4.0"
_ENTITIES_PER_RESPONSE = 2000
_MOST_WAITING_PACKETS = 256

_Set = p4r.SetForwardingPipelineConfigRequest
_Get = p4r.GetForwardingPipelineConfigRequest

BackEnd = Callable[[p4r.ForwardingPipelineConfig], Pipeline[Any]]


def p4runtime_server(
    endpoint: GrpcEndpoint, back_end: BackEnd, lock: threading.Lock, cpu: CpuPort | None = None
) -> grpc.Server:
    server = endpoint.make_server(MAX_CLIENTS + 8)
    service = P4RuntimeService(back_end, lock, cpu)
    p4r_grpc.add_P4RuntimeServicer_to_server(service, server)  # type: ignore[arg-type]
    return server


class P4RuntimeService:
    """The method names are gRPC's."""

    def __init__(self, back_end: BackEnd, lock: threading.Lock, cpu: CpuPort | None = None) -> None:
        self._back_end = back_end
        self._lock = lock
        self._arbitration = Arbitration(DEVICE_ID)
        self._running: Pipeline[Any] | None = None
        self._cpu = cpu
        if cpu is not None:
            threading.Thread(target=self._pass_packets_in, args=(cpu,), daemon=True).start()

    @contextlib.contextmanager
    def _serving(self, context: ServicerContext) -> Iterator[None]:
        try:
            with self._lock:
                if self._running is not None and not self._running.is_running:
                    self._running = None
                yield
        except Refusal as refusal:
            context.abort(refusal.code, refusal.message)
        except Failure as failure:
            context.abort(StatusCode.INTERNAL, str(failure))

    @property
    def _pipeline(self) -> Pipeline[Any]:
        if self._running is None:
            # Clients recognise the start of this text.
            raise Refusal(StatusCode.FAILED_PRECONDITION, "No forwarding pipeline config set")
        return self._running

    def Capabilities(
        self, _: p4r.CapabilitiesRequest, __: ServicerContext
    ) -> p4r.CapabilitiesResponse:
        return p4r.CapabilitiesResponse(p4runtime_api_version=API_VERSION)

    def SetForwardingPipelineConfig(
        self, request: _Set, context: ServicerContext
    ) -> p4r.SetForwardingPipelineConfigResponse:
        with self._serving(context):
            self._arbitration.check_primary(request)
            if request.action == _Set.UNSPECIFIED:
                raise invalid("the request has no action")
            if request.action not in (_Set.VERIFY, _Set.VERIFY_AND_COMMIT):
                raise Refusal(StatusCode.UNIMPLEMENTED, "use VERIFY or VERIFY_AND_COMMIT")
            pipeline = self._back_end(request.config)
            if request.action == _Set.VERIFY_AND_COMMIT:
                pipeline.commit()
                self._running = pipeline
        return p4r.SetForwardingPipelineConfigResponse()

    def GetForwardingPipelineConfig(
        self, request: _Get, context: ServicerContext
    ) -> p4r.GetForwardingPipelineConfigResponse:
        response = p4r.GetForwardingPipelineConfigResponse()
        with self._serving(context):
            self._arbitration.check_device(request.device_id)
            if self._running is not None:
                response.config.CopyFrom(self._running.config)
                if request.response_type in (_Get.COOKIE_ONLY, _Get.DEVICE_CONFIG_AND_COOKIE):
                    response.config.ClearField("p4info")
                if request.response_type in (_Get.COOKIE_ONLY, _Get.P4INFO_AND_COOKIE):
                    response.config.ClearField("p4_device_config")
        return response

    def Write(self, request: p4r.WriteRequest, context: ServicerContext) -> p4r.WriteResponse:
        with self._serving(context):
            self._arbitration.check_primary(request)
            if request.atomicity != p4r.WriteRequest.CONTINUE_ON_ERROR:
                raise Refusal(StatusCode.UNIMPLEMENTED, "only CONTINUE_ON_ERROR is supported")
            results = self._pipeline.write(request.updates)
            if FOLLOWS_PLAN not in context.invocation_metadata():
                self._pipeline.flush_flows()
        if any(results):
            status = rpc_status.Status(code=rpc_code.UNKNOWN, message="some updates failed")
            for refusal in results:
                error = p4r.Error()
                if refusal:
                    error.canonical_code, error.message = refusal.code.value[0], refusal.message
                status.details.add().Pack(error)
            context.set_trailing_metadata(
                (("grpc-status-details-bin", status.SerializeToString()),)
            )
            context.abort(StatusCode.UNKNOWN, status.message)
        return p4r.WriteResponse()

    def Read(
        self, request: p4r.ReadRequest, context: ServicerContext
    ) -> Iterator[p4r.ReadResponse]:
        with self._serving(context):
            self._arbitration.check_device(request.device_id, request.role)
            pipeline = self._pipeline
            found = [e for wanted in request.entities for e in pipeline.read(wanted)]
        for start in range(0, len(found) or 1, _ENTITIES_PER_RESPONSE):
            yield p4r.ReadResponse(entities=found[start : start + _ENTITIES_PER_RESPONSE])

    def StreamChannel(
        self, requests: Iterator[p4r.StreamMessageRequest], context: ServicerContext
    ) -> Iterator[p4r.StreamMessageResponse]:
        outbox = Outbox()
        threading.Thread(target=self._listen, args=(requests, outbox), daemon=True).start()
        while (item := outbox.get()) is not None:
            if isinstance(item, Refusal):
                context.abort(item.code, item.message)
            yield item

    def _listen(self, requests: Iterator[p4r.StreamMessageRequest], outbox: Outbox) -> None:
        ending = None
        try:
            for request in requests:
                if request.HasField("arbitration"):
                    with self._lock:
                        self._arbitration.update(outbox, request.arbitration)
                else:
                    self._pass_packet_out(request, outbox)
        except Refusal as refusal:
            ending = refusal
        except grpc.RpcError:
            pass  # the client has gone
        finally:
            with self._lock:
                self._arbitration.leave(outbox)
            outbox.put(ending)

    # These two take no lock, so that a long write holds up no hello.

    def _pass_packet_out(self, request: p4r.StreamMessageRequest, outbox: Outbox) -> None:
        try:
            if self._cpu is None or not request.HasField("packet"):
                takes = "arbitration" if self._cpu is None else "arbitration and packets"
                raise Refusal(
                    StatusCode.UNIMPLEMENTED, f"this switch takes only {takes} on the stream"
                )
            if outbox is not self._arbitration.primary:
                raise Refusal(StatusCode.PERMISSION_DENIED, "only the primary client may send")
            with contextlib.suppress(OSError):  # as on a wire, a frame can be lost
                self._cpu.send(frame_of(self._pipeline.config.p4info, request.packet))
        except Refusal as refusal:
            error = p4r.StreamError(canonical_code=refusal.code.value[0], message=refusal.message)
            outbox.put(p4r.StreamMessageResponse(error=error))

    def _pass_packets_in(self, cpu: CpuPort) -> None:
        while frame := cpu.receive():
            outbox, running = self._arbitration.primary, self._running
            if outbox and running and outbox.qsize() < _MOST_WAITING_PACKETS:
                outbox.put(
                    p4r.StreamMessageResponse(packet=packet_in(running.config.p4info, frame))
                )
