"""`p4chain switch`: the DPDK switch with nothing but ports and P4Runtime, as BMv2 is."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from p4chain.base.children import Stopping
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import InputError
from p4chain.base.output import say
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.loader import config_of_ports
from p4chain.host.devices import Devices
from p4chain.host.plan import host_plan
from p4chain.pipeline.fabric_profile import COPIER_PORT, CPU_PORT
from p4chain.processes.switch_process import LIVE_BUFFERS
from p4chain.proto.host_pb2 import Device, Host
from p4chain.workers.client import WorkerClient
from p4chain_agent.launch import start_data_plane, switch_server
from p4chain_agent.worker_service import WorkerService
from p4chain_p4runtime.cpu_port import CpuPort
from p4chain_p4runtime.service import DEVICE_ID


def run_switch(
    ports: Mapping[int, str],
    endpoint: GrpcEndpoint,
    engine: str,
    cores: int,
    mtu: int,
    *,
    fabric: bool = False,
) -> None:
    """`mtu` is for the DPDK devices among the ports.

    `fabric` adds a copier and a CPU port, and raises the interfaces to `mtu` too.
    """
    stopping = Stopping()
    # To the data plane these are wires that no chain uses.
    wires = {f"port{number}": {"id": number, "device": name} for number, name in ports.items()}
    try:
        devices = Devices((config := config_of_ports(wires)).topology)
    except InputError as error:
        raise InputError(f"--port: {error.cause}", error.fix) from None
    described, cpu = devices.descriptions, None
    for device in described:
        device.mtu = mtu
    if fabric:
        cpu, end = CpuPort.pair()
        inner = {
            COPIER_PORT: Device(kind=Device.COPIER),
            CPU_PORT: Device(kind=Device.OPEN_DESCRIPTOR, descriptor_number=end.detach()),
        }
        for number, device in inner.items():
            device.name = f"port {number}"
            device.ports.add(index=len(wires), keeps_mac=True)
            described.append(device)
            wires[f"port{number}"] = {"id": number}
    setup = worker_plan(compile_plan(config_of_ports(wires)), cores)
    setup.devices.extend(described)
    setup.uplink_mtu = mtu * fabric
    setup.host.CopyFrom(host_plan(config, Host.DATA_PLANE, devices.interfaces))
    data_plane = start_data_plane(cores, LIVE_BUFFERS, engine=engine, devices=devices.for_dpdk)
    lock = threading.Lock()
    server = switch_server(endpoint, data_plane, engine, lock, cpu)
    service = WorkerService(data_plane, lock)
    server.add_generic_rpc_handlers([service.handler("GetReport")])  # for what the ports count
    client = WorkerClient(service.call)
    try:
        client.configure(setup)
        client.start()
        server.start()
        say(f"Switching on {', '.join(ports.values())}: device {DEVICE_ID} at {endpoint.address}")
        stopping.wait_for_signal()
    finally:
        server.stop(0)
        client.stop()
