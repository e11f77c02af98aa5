"""Composes the deployment for each kind of target."""

from __future__ import annotations

import contextlib
import functools

from p4chain.base.errors import InputError
from p4chain.base.output import Tell
from p4chain.cli.fencing import fenced
from p4chain.cluster.workers import Workers
from p4chain.config.chains import Config
from p4chain.config.target import OwnSwitch, Target
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.dpdk import dpdk_deployment
from p4chain.deploy.remote import RegisteredWorkers, RemoteSwitch
from p4chain.deploy.veth import veth_deployment
from p4chain.host import fence
from p4chain.host.devices import DEFAULT_MTU, Devices
from p4chain.host.plan import host_plan
from p4chain.processes.switch_commands import prepare_switch
from p4chain.processes.switch_process import LIVE_BUFFERS, SwitchProcess, held_frames
from p4chain.proto.host_pb2 import Host
from p4chain.service.store import AnyStore


def make_deployment(
    config: Config,
    target: Target,
    cores: int,
    store: AnyStore,
    tell: Tell,
    undo: contextlib.ExitStack,
) -> Deployment:
    """`undo` is to be closed with it."""
    if target.switch is not None:
        return _own_switch(config, target, target.switch, store, tell)
    warn = functools.partial(tell, "warning")
    # It leads to the data plane that an earlier controller left running, if it did.
    link = store.folder / "data-plane"
    store.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    prepare_switch(target, warn)
    devices = Devices(config.topology, {name for name, _ in fence.recorded(store.folder)})
    if devices.interfaces:
        ports = host_plan(config, Host.DATA_PLANE, devices.interfaces).ports
        undo.enter_context(fenced(ports, store.folder, warn))
    if not target.has_port_layer:
        return veth_deployment(config.topology, devices.interfaces, target, cores, link, warn)
    buffers = LIVE_BUFFERS + sum(held_frames(device.name) for device in devices.descriptions)
    arguments = [f"--buffers={buffers}", *(f"--device={name}" for name in devices.for_dpdk)]
    return dpdk_deployment(SwitchProcess(target.engine, cores, arguments, link), target, devices)


def _own_switch(
    config: Config, target: Target, switch: OwnSwitch, store: AnyStore, tell: Tell
) -> Deployment:
    if not switch.worker_ports:
        fix = "add 'workers: {ports: [N]}', and start 'p4chain worker --switch-port N' there"
        raise InputError("a switch needs a worker, if only for fragments", fix, switch.where)
    links = [(port.mac, port.options.mtu or DEFAULT_MTU) for port in config.topology.ports]
    workers: Workers
    if switch.fabric:
        from p4chain.deploy.fabric import FabricWorkers  # networkx is slow to load

        workers = FabricWorkers(switch, links, store.next_term, tell)
    else:
        workers = RegisteredWorkers(switch, links, store.next_term())
    return Deployment(target, RemoteSwitch(switch, store.next_term), workers)
