"""What every process with a data plane does to start and to wait for its end."""

from __future__ import annotations

import os
import signal
import threading

import grpc
from finsy.proto import p4r_grpc

from p4chain.errors import Failure
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain_dpdk import _native
from p4chain_dpdk.arbitration import MAX_CLIENTS
from p4chain_dpdk.engines import ENGINES
from p4chain_dpdk.p4runtime_service import P4RuntimeService

_BUFFER_BYTES = 2500


def start_data_plane(
    cores: int, spare_buffers: int, *, engine: str = "", huge_pages: bool = False
) -> _native.DataPlane:
    buffers = spare_buffers + 3072 * cores
    megabytes = (buffers * _BUFFER_BYTES >> 20) + 64 + 8 * cores + 2048 * (engine == "swx")
    cpu = min(os.sched_getaffinity(0))
    arguments = ["p4chain", "--no-telemetry", "--log-level=*:error", f"--lcores=0@{cpu}"]
    if huge_pages:
        # An address that no device has, so that only the devices named later are probed.
        arguments += ["--in-memory", "--allow=ffff:ff:1f.7"]
    else:
        arguments += ["--no-huge", "--no-pci", "--no-shconf", "-m", str(megabytes)]
    try:
        _native.start_dpdk(arguments)
        return _native.DataPlane(cores, buffers)
    except RuntimeError as error:
        raise Failure(str(error), "reserve huge pages" * huge_pages) from None


def p4runtime_server(
    endpoint: GrpcEndpoint, data_plane: _native.DataPlane, engine: str, lock: threading.Lock
) -> grpc.Server:
    server = endpoint.make_server(MAX_CLIENTS + 8)
    service = P4RuntimeService(data_plane, ENGINES[engine], lock)
    p4r_grpc.add_P4RuntimeServicer_to_server(service, server)  # type: ignore[arg-type]
    return server


class Stopping(threading.Event):
    """Set by SIGINT and SIGTERM."""

    def __init__(self) -> None:
        super().__init__()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.set())

    def wait_for_signal(self) -> None:
        # A signal that lands on another thread does not end a wait here.
        while not self.wait(0.05):
            pass
