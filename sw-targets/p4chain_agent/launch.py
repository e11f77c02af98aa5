"""What every process with a data plane does to start."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence

import grpc

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain.ports.device_names import is_pci
from p4chain_agent import _native
from p4chain_agent.engines import ENGINES
from p4chain_agent.heartbeat import WatchedDataPlane
from p4chain_agent.loaded_pipeline import LoadedPipeline
from p4chain_p4runtime.cpu_port import CpuPort
from p4chain_p4runtime.service import p4runtime_server

_BUFFER_BYTES = 2500
# For a receive ring and a send ring of jumbo frames. It is only address space until a pool is made.
_QUEUE_MEGABYTES = 32


def start_data_plane(
    cores: int, spare_buffers: int, *, engine: str = "", devices: Sequence[str] = ()
) -> _native.DataPlane:
    """`devices` are the DPDK devices that it will open."""
    huge_pages = any(map(is_pci, devices))
    buffers = spare_buffers + 3072 * cores
    megabytes = (buffers * _BUFFER_BYTES >> 20) + 64 + 8 * cores + 2048 * (engine == "swx")
    megabytes += _QUEUE_MEGABYTES * cores * len(devices)
    cpu = min(os.sched_getaffinity(0))
    arguments = ["p4chain", "--no-telemetry", "--log-level=*:error", f"--lcores=0@{cpu}"]
    if huge_pages:
        # An address that no device has, so that only the devices named later are probed.
        arguments += ["--in-memory", "--allow=ffff:ff:1f.7"]
    else:
        arguments += ["--no-huge", "--no-pci", "--no-shconf", "-m", str(megabytes)]
    try:
        _native.start_dpdk(arguments)
        return WatchedDataPlane(cores, buffers)
    except RuntimeError as error:
        raise Failure(str(error), "reserve huge pages" * huge_pages) from None


def switch_server(
    endpoint: GrpcEndpoint,
    data_plane: _native.DataPlane,
    engine: str,
    lock: threading.Lock,
    cpu: CpuPort | None = None,
) -> grpc.Server:
    back_end = functools.partial(LoadedPipeline, data_plane=data_plane, engine=ENGINES[engine])
    return p4runtime_server(endpoint, back_end, lock, cpu)
