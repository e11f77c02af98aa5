"""What every process with a data plane does to start."""

from __future__ import annotations

import functools
import os
import resource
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


def dpdk_arguments(devices: Sequence[str], megabytes: int) -> list[str]:
    cpu = min(os.sched_getaffinity(0))
    arguments = ["p4chain", "--no-telemetry", "--log-level=*:error", f"--lcores=0@{cpu}"]
    # DPDK chooses between physical and virtual addresses once, for the devices that it sees now.
    if allowed := [f"--allow={name}" for name in devices if is_pci(name)]:
        return [*arguments, "--in-memory", *allowed]
    return [*arguments, "--no-huge", "--no-pci", "--no-shconf", "-m", str(megabytes)]


def start_data_plane(
    cores: int, spare_buffers: int, *, engine: str = "", devices: Sequence[str] = ()
) -> _native.DataPlane:
    """`devices` are the DPDK devices that it will open."""
    buffers = spare_buffers + 3072 * cores
    megabytes = (buffers * _BUFFER_BYTES >> 20) + 64 + 8 * cores + 2048 * (engine == "swx")
    megabytes += _QUEUE_MEGABYTES * cores * len(devices)
    # Without CAP_IPC_LOCK, the memory of AF_XDP sockets and of VFIO counts against this limit.
    _, most = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    try:
        _native.start_dpdk(dpdk_arguments(devices, megabytes))
        return WatchedDataPlane(cores, buffers)
    except RuntimeError as error:
        fix = "reserve huge pages, and bind each PCI device to a driver that DPDK can use"
        raise Failure(str(error), fix * any(map(is_pci, devices))) from None


def switch_server(
    endpoint: GrpcEndpoint,
    data_plane: _native.DataPlane,
    engine: str,
    lock: threading.Lock,
    cpu: CpuPort | None = None,
) -> grpc.Server:
    back_end = functools.partial(LoadedPipeline, data_plane=data_plane, engine=ENGINES[engine])
    return p4runtime_server(endpoint, back_end, lock, cpu)
