"""`p4chain worker` and `p4chain switch`: their arguments, checked for the data plane."""

from __future__ import annotations

import socket
from collections.abc import Sequence

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import InputError, quoted
from p4chain.base.output import start_logging
from p4chain.base.watchdog import watch_this_process
from p4chain.compiler.entries import Server
from p4chain.host.devices import DEFAULT_MTU
from p4chain.pipeline.fabric_profile import COPIER_PORT, MAX_NODE_PORTS, OVERHEAD
from p4chain.pipeline.traffic import MAX_SWITCHES, uplink_mtu
from p4chain.ports.topology import MAX_ID
from p4chain.processes.switch_process import require_data_plane

_TLS_FIX = "add --ca, --certificate and --key"


def worker(
    controllers: Sequence[GrpcEndpoint], devices: Sequence[str], server: Server, name: str | None
) -> None:
    if len(set(devices)) != len(devices) or len(devices) > MAX_SWITCHES:
        cause = f"a worker takes up to {MAX_SWITCHES} devices, each once"
        raise InputError(cause, "name the one on each switch")
    for controller in controllers:
        try:
            controller.check_may_serve(_TLS_FIX)
        except InputError:
            cause = f"a controller at {controller.address} needs mutual TLS"
            raise InputError(cause, _TLS_FIX) from None
    require_data_plane()
    from p4chain_agent.worker_agent import run_worker

    start_logging()
    watch_this_process()
    run_worker(controllers, devices, server, (name or socket.gethostname())[:255])


def numbered_devices(option: str, given: Sequence[str], most: int) -> dict[int, str]:
    ports: dict[int, str] = {}
    for text in given:
        number, _, device = text.partition("=")
        if not (number.isascii() and number.isdigit() and int(number[:9]) <= most and device):
            fix = f"write {option} 1=eth1, with a number up to {most}"
            raise InputError(f"{option} {quoted(text)} is not NUMBER=DEVICE", fix)
        if int(number) in ports or device in ports.values():
            raise InputError(f"{option} {quoted(text)} repeats a number or a device", "keep one")
        ports[int(number)] = device
    return ports


def switch(
    ports: Sequence[str],
    listen: GrpcEndpoint,
    engine: str,
    cores: int,
    mtu: int | None,
    *,
    fabric: bool = False,
) -> None:
    devices = numbered_devices("--port", ports, COPIER_PORT - 1 if fabric else MAX_ID)
    if fabric and len(devices) > MAX_NODE_PORTS:
        raise InputError(f"a node has up to {MAX_NODE_PORTS} ports", "leave some out")
    mtu = mtu or (uplink_mtu(DEFAULT_MTU) + OVERHEAD if fabric else DEFAULT_MTU)
    listen.check_may_serve(_TLS_FIX)
    require_data_plane()
    from p4chain_agent.bare_switch import run_switch

    start_logging()
    watch_this_process()
    run_switch(devices, listen, engine, cores, mtu, fabric=fabric)
