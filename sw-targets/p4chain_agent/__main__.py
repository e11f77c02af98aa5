"""Runs the switch and its own workers for a controller on this machine, until SIGTERM."""

from __future__ import annotations

import argparse
import os
import sys
import threading
from pathlib import Path

from p4chain.base.children import Stopping
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain.base.output import start_logging
from p4chain_agent.engines import ENGINES
from p4chain_agent.launch import start_data_plane, switch_server
from p4chain_agent.worker_service import WorkerService


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m p4chain_agent", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the Unix socket to serve on")
    parser.add_argument("--engine", choices=ENGINES, default="tuned")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--buffers", type=int, default=4096, help="beyond the cores' own needs")
    parser.add_argument("--device", action="append", default=[], help="a DPDK device to expect")
    parser.add_argument("--attached", action="store_true", help="stop when standard input closes")
    return parser.parse_args()


def _stop_when_input_closes(stopping: Stopping) -> None:
    sys.stdin.read()
    stopping.set()


def main() -> None:
    options = _arguments()
    start_logging()
    data_plane = start_data_plane(
        options.cores, options.buffers, engine=options.engine, devices=options.device
    )
    lock = threading.Lock()
    workers = WorkerService(data_plane, lock)
    endpoint = GrpcEndpoint(f"unix:{options.folder}/switch")
    server = switch_server(endpoint, data_plane, options.engine, lock)
    server.add_generic_rpc_handlers([workers.handler()])
    stopping = Stopping()
    server.start()
    if options.attached:
        threading.Thread(target=_stop_when_input_closes, args=(stopping,), daemon=True).start()
    (options.folder / "ready").touch()
    stopping.wait_for_signal()
    if not options.attached:
        workers.call("Stop", b"")
    # A replay may be in the middle of a long loop, and holds nothing that needs undoing.
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
