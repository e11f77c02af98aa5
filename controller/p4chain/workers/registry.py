"""Where workers register. A worker dials in, and the controller's calls go back over its stream."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

import grpc
from google.protobuf.message import DecodeError

from p4chain import __version__
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Unreachable
from p4chain.base.layout import MAX_CORES
from p4chain.proto.workers_pb2 import Advert, Call, FromWorker
from p4chain.workers.protocol import PROTOCOL, REGISTRY, TERM_HEADER, CallFailed

_MOST_TEXT = 255


class Registration:
    """One stream from a worker."""

    def __init__(self, advert: Advert) -> None:
        self.advert = advert
        self.is_open = True
        self.calls: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[bytes]] = {}
        self._lock = threading.Lock()

    def submit(self, method: str, request: bytes) -> Future[bytes]:
        future: Future[bytes] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.is_open:
                self._waiting[number := next(self._numbers)] = future
                self.calls.put(
                    Call(number=number, method=method, request=request).SerializeToString()
                )
            else:
                future.set_exception(self._gone)
        return future

    @property
    def _gone(self) -> Unreachable:
        return Unreachable(f"worker {self.advert.name} has gone")

    def listen(self, answers: Iterator[bytes]) -> None:
        try:
            for answer in map(FromWorker.FromString, answers):
                with self._lock:
                    future = self._waiting.pop(answer.number)
                if answer.HasField("error"):
                    future.set_exception(CallFailed(answer.error, f"worker {self.advert.name}"))
                else:
                    future.set_result(answer.response)
        except (grpc.RpcError, KeyError, DecodeError):
            pass  # it has gone, or it talks nonsense and is cut off
        finally:
            self.close()

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            while self._waiting:
                self._waiting.popitem()[1].set_exception(self._gone)
        self.calls.put(None)


class Registry:
    def __init__(
        self, endpoint: GrpcEndpoint, ports: Sequence[int], term: int, timeout: float
    ) -> None:
        """`ports` are the switch's ports that lead to workers. They obey the highest `term`."""
        self._term = term
        self._ports = ports
        self._lock = threading.Lock()
        self._by_port: dict[int, Registration] = {}
        self._server = endpoint.make_server(len(ports) + 4, timeout=timeout)
        handler: grpc.RpcMethodHandler[bytes, bytes]
        handler = grpc.stream_stream_rpc_method_handler(self._register)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(REGISTRY.full_name, {"Register": handler})]
        )
        self._server.start()

    def close(self) -> None:
        self._server.stop(0).wait()

    def at(self, port: int) -> Registration:
        """The latest, which may have closed."""
        return self._by_port[port]

    def seen(self) -> list[int]:
        """The ports that have had a worker."""
        return [port for port in self._ports if port in self._by_port]

    def still_missing(self) -> list[int]:
        return [port for port in self._ports if not self._is_taken(port)]

    def _is_taken(self, port: int) -> bool:
        return port in self._by_port and self.at(port).is_open

    def _register(
        self, messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        advert = Advert()
        with contextlib.suppress(DecodeError):
            advert = FromWorker.FromString(next(messages, b"")).advert
        if advert.protocol != PROTOCOL:
            cause = f"the controller is p4chain {__version__}, with another protocol; run the same"
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, cause)
        if (
            not 0 < advert.cores <= MAX_CORES
            or max(map(len, (advert.name, advert.instance))) > _MOST_TEXT
        ):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "this is not a worker's greeting")
        registration = Registration(advert)
        self._admit(registration, context)
        threading.Thread(target=registration.listen, args=(messages,), daemon=True).start()
        context.send_initial_metadata(((TERM_HEADER, str(self._term)),))
        yield from iter(registration.calls.get, None)

    def _admit(self, registration: Registration, context: grpc.ServicerContext) -> None:
        port = registration.advert.switch_port
        with self._lock:
            if port not in self._ports:
                listed = ", ".join(map(str, self._ports))
                cause = f"the target file has workers on switch ports {listed}, not on {port}"
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, cause)
            if self._is_taken(port):
                cause = f"worker {self.at(port).advert.name} has switch port {port}"
                context.abort(grpc.StatusCode.ALREADY_EXISTS, cause)
            self._by_port[port] = registration
