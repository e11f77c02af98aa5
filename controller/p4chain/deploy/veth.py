"""BMv2 or the simulated FPGA on the chain file's interfaces, with one worker behind a veth pair."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from pathlib import Path

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import InputError, Location
from p4chain.cluster.workers import Workers
from p4chain.compiler.plan import Plan
from p4chain.config.target import BMV2, OwnSwitch, Target
from p4chain.deploy.deployment import Deployment, Switch
from p4chain.deploy.remote import RegisteredWorkers
from p4chain.functions.base import Json
from p4chain.host.devices import DEFAULT_MTU
from p4chain.host.links import Links
from p4chain.host.plan import host_plan
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline.traffic import WORKER_PORT, uplink_mtu
from p4chain.ports.topology import MAX_MTU, Topology
from p4chain.processes.detached import Detached
from p4chain.processes.switch_commands import NAMES
from p4chain.proto.host_pb2 import Host
from p4chain_bmv2 import DEVICE_ID
from p4chain_bmv2.process import opens_thrift_port


def _switch_ports(topology: Topology, interfaces: Collection[str], switch: str) -> dict[int, str]:
    devices = dict[int, str]()
    for port in topology.ports:
        name = port.options.device
        if name not in interfaces:
            fix = "name a Linux interface, or use --target dpdk"
            raise InputError(f"{switch} cannot open the DPDK device {name}", fix, port.where)
        if devices.get(port.link_id) != name and (
            port.link_id in devices or name in devices.values()
        ):
            fix = "give the ports of one device the same id, or none"
            raise InputError(f"on {switch} each device has one id", fix, port.where)
        devices[port.link_id] = name
    return devices


def _mtu_of(link: Json | None) -> int:
    return int(min(max(link["mtu"], DEFAULT_MTU), MAX_MTU)) if link else DEFAULT_MTU


def veth_deployment(
    topology: Topology,
    interfaces: Collection[str],
    target: Target,
    cores: int,
    link: Path,
    warn: Callable[[str], None],
) -> Deployment:
    devices, links = _switch_ports(topology, interfaces, NAMES[target.name]), Links.read()
    if target.name == BMV2 and opens_thrift_port():
        warn("this BMv2 serves Thrift on every address; build it --without-thrift")
    # The worker follows the interfaces' own, up to these.
    macs_and_mtus = [
        (port.mac, port.options.mtu or _mtu_of(links.get(port.options.device)))
        for port in topology.ports
    ]
    mtu = uplink_mtu(max(mtu for _, mtu in macs_and_mtus))
    switch = VethSwitch(target, devices, mtu, cores, link)
    process = switch.process
    registry = GrpcEndpoint(f"unix:{process.folder / 'workers'}")
    own = OwnSwitch(switch.endpoints[0], DEVICE_ID, (WORKER_PORT,), registry, Location(target.name))
    try:
        workers = RegisteredWorkers(
            own, macs_and_mtus, switch.next_term(), lambda: process.is_silent(with_cores=True)
        )
    except BaseException:
        if not process.was_running:
            process.close()
        raise
    return Deployment(target, switch, workers)


class VethSwitch(Switch):
    """Its process also runs the worker."""

    device_id = DEVICE_ID
    has_local_ports = True
    process: Detached

    def __init__(
        self, target: Target, devices: dict[int, str], mtu: int, cores: int, link: Path
    ) -> None:
        folder = target.build.binary.resolve().parents[1]
        # One that an earlier controller left is of use only if it was built from the same.
        built = target.hardware and [pipeline.digests(folder), target.sizes, target.narrow_keys]
        purpose = json.dumps([target.name, str(folder), built, [*devices.items()], mtu, cores])
        self.process = Detached("p4chain.processes.veth_switch", [purpose], link)
        super().__init__(GrpcEndpoint(f"unix:{self.process.folder / 'switch'}"))
        self._name, self._devices, self._cores = NAMES[target.name], [*devices.values()], cores

    def details(self, workers: Workers) -> str:
        cores = f"{self._cores} core{'s' * (self._cores != 1)}"
        return f"{self._name} and {cores}, process {self.process.pid}"

    def host_of(self, plan: Plan) -> Host | None:
        return host_plan(plan.config, Host.LOCAL_SWITCH, self._devices, is_fenced=True)

    def close(self) -> None:
        self.process.close()
