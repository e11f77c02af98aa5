"""Runs the switch until SIGTERM."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from finsy.proto import p4r_grpc

from p4chain.runtime import records
from p4chain_dpdk import _native
from p4chain_dpdk.arbitration import MAX_CLIENTS
from p4chain_dpdk.engines import ENGINES
from p4chain_dpdk.p4runtime_service import P4RuntimeService
from p4chain_dpdk.worker_service import WorkerService

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_BUFFER_BYTES = 2500


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m p4chain_dpdk", description=__doc__)
    parser.add_argument("socket", help="the path of the Unix socket to serve on")
    parser.add_argument("--engine", choices=ENGINES, default="tuned")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--buffers", type=int, default=4096, help="beyond the cores' own needs")
    parser.add_argument("--huge-pages", action="store_true", help="as a PCI device needs")
    parser.add_argument("--attached", action="store_true", help="stop when standard input closes")
    return parser.parse_args()


def _start_data_plane(options: argparse.Namespace) -> _native.DataPlane:
    buffers = options.buffers + 3072 * options.cores
    megabytes = (buffers * _BUFFER_BYTES >> 20) + 64 + 8 * options.cores
    megabytes += 2048 if options.engine == "swx" else 0
    cpu = min(os.sched_getaffinity(0))
    common = ["p4chain", "--no-telemetry", "--log-level=*:error", f"--lcores=0@{cpu}"]
    if options.huge_pages:
        # An address that no device has, so that only the chain file's devices are probed.
        _native.start_dpdk([*common, "--in-memory", "--allow=ffff:ff:1f.7"])
    else:
        _native.start_dpdk([*common, "--no-huge", "--no-pci", "--no-shconf", "-m", str(megabytes)])
    return _native.DataPlane(options.cores, buffers)


def _stop_when_input_closes() -> None:
    sys.stdin.read()
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    options = _arguments()
    try:
        data_plane = _start_data_plane(options)
    except RuntimeError as error:
        sys.exit(str(error))
    lock = threading.Lock()
    workers = WorkerService(data_plane, lock)
    server = grpc.server(ThreadPoolExecutor(MAX_CLIENTS + 8), options=records.CHANNEL_OPTIONS)
    service = P4RuntimeService(data_plane, ENGINES[options.engine], lock)
    p4r_grpc.add_P4RuntimeServicer_to_server(service, server)  # type: ignore[arg-type]
    server.add_generic_rpc_handlers([workers.handler()])
    server.add_insecure_port(f"unix:{options.socket}")
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    server.start()
    if options.attached:
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    print("ready", flush=True)
    # A signal that lands on another thread does not end a wait here.
    while not stopping.wait(0.05):
        pass
    if not options.attached:
        with lock:
            workers.stop()
    # A replay may be in the middle of a long loop, and holds nothing that needs undoing.
    os._exit(0)


if __name__ == "__main__":
    main()
