"""The lab's servers. Each tells its host's name and who asked, over HTTP or in a datagram."""

from __future__ import annotations

import contextlib
import ctypes
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from p4chain.base.errors import Failure
from p4chain.base.layout import TCP

_MAX_BYTES = 100 << 20


def serve(name: str, pid: int, protocol: int, port: int) -> None:
    """On a thread of this process, in the network namespace of process `pid`."""
    with ThreadPoolExecutor(1) as guest:
        listener = guest.submit(_listen_in, pid, protocol, port).result()
    answer = _answer_requests if protocol == TCP else _answer_datagrams
    threading.Thread(target=answer, args=(name, listener), daemon=True).start()


def _listen_in(pid: int, protocol: int, port: int) -> socket.socket:
    with Path(f"/proc/{pid}/ns/net").open() as namespace:
        if ctypes.CDLL(None).setns(namespace.fileno(), 0):
            raise Failure("cannot enter a host's namespace")
    family = socket.AF_INET6 if Path("/proc/net/if_inet6").exists() else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM if protocol == TCP else socket.SOCK_DGRAM)
    listener.bind(("", port))
    if protocol == TCP:
        listener.listen()
    return listener


def _greeting(name: str, client: str) -> bytes:
    return f"{name} saw {client.removeprefix('::ffff:')}\n".encode()


def _answer_datagrams(name: str, listener: socket.socket) -> None:
    while True:
        with contextlib.suppress(OSError):
            _, client = listener.recvfrom(1)
            listener.sendto(_greeting(name, client[0]), client)


def _answer_requests(name: str, listener: socket.socket) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            """/N gives N bytes."""
            size = self.path[1:]
            is_size = size.isascii() and size.isdigit()
            body = bytes(min(int(size[:12]), _MAX_BYTES)) if is_size else b""
            body = body or _greeting(name, self.client_address[0])
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    def converse(connection: socket.socket, client: tuple[str, int]) -> None:
        with connection, contextlib.suppress(OSError):
            Handler(connection, client, None)  # type: ignore[arg-type]

    while True:
        with contextlib.suppress(OSError):
            threading.Thread(target=converse, args=listener.accept(), daemon=True).start()
