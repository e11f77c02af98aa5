"""Brings a chain file up live, on each kind of target."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

from p4chain.commands.output import complain, counted, say
from p4chain.compiler.fit import proved_plan
from p4chain.compiler.plan import Plan
from p4chain.config.chains import Config
from p4chain.config.target import BMV2, OwnSwitch, Target
from p4chain.errors import Failure, InputError
from p4chain.functions.limit import Limit
from p4chain.runtime import kernel
from p4chain.runtime.cluster import Cluster
from p4chain.runtime.deployment import Deployment, LiveDeployment
from p4chain.runtime.devices import DEFAULT_MTU, Devices, stand_ins
from p4chain.runtime.registry import Registry
from p4chain.runtime.switch_client import SwitchClient, await_server
from p4chain.runtime.switch_process import LIVE_BUFFERS, SwitchProcess
from p4chain_bmv2.process import find_program


class Launched(NamedTuple):
    plan: Plan
    deployment: LiveDeployment
    details: str
    # Raises a failure if one of the processes that we started has ended.
    check: Callable[[], None]


def _warn(text: str) -> None:
    complain("warning", text)


def launch(stack: contextlib.ExitStack, config: Config, target: Target, cores: int) -> Launched:
    if target.switch is not None:
        return _on_own_switch(stack, config, target, target.switch)
    if target.name == BMV2:
        find_program()
    devices = Devices(config.topology)
    for warning in devices.warnings():
        _warn(warning)
    return (_on_bmv2 if target.name == BMV2 else _on_dpdk)(stack, config, target, devices, cores)


def _secret_plan(config: Config, target: Target) -> Plan:
    """A secret seed keeps outsiders from aiming at one bucket or guessing NAT ports."""
    return proved_plan(config, target, secrets.randbits(64))


def _on_dpdk(
    stack: contextlib.ExitStack, config: Config, target: Target, devices: Devices, cores: int
) -> Launched:
    arguments = [f"--buffers={LIVE_BUFFERS}", *["--huge-pages"] * devices.needs_huge_pages]
    process = stack.enter_context(
        contextlib.closing(SwitchProcess(target.engine, cores, arguments))
    )
    plan = _secret_plan(config, target)
    deployment = stack.enter_context(contextlib.closing(Deployment(process, plan, target.build)))
    try:
        deployment.install(devices=devices.descriptions)
    except Failure as failure:
        raise Failure(f"{failure}\n{process.last_words()}".strip()) from None
    for warning in deployment.workers.start(stand_ins(config.topology, devices.interfaces)):
        _warn(warning)

    def check() -> None:
        if not process.is_running:
            for name in devices.interfaces:
                kernel.give_back(name)
            raise Failure(f"the data plane has stopped\n{process.last_words()}".strip())

    return Launched(plan, deployment, f"{counted(cores, 'core')}, process {process.pid}", check)


def _on_bmv2(
    stack: contextlib.ExitStack, config: Config, target: Target, devices: Devices, cores: int
) -> Launched:
    from p4chain_bmv2.live import LocalBmv2

    plan, bmv2 = _secret_plan(config, target), stack.enter_context(LocalBmv2())
    switch = bmv2.start(config.topology, cores, _warn)

    def check(_: object = None) -> None:
        for child in bmv2.children:
            child.check()

    box = stand_ins(config.topology, devices.interfaces)
    cluster = _cluster(stack, plan, target, switch, bmv2.links, box, check)
    return Launched(plan, cluster, f"BMv2 and {counted(cores, 'core')}", check)


def _on_own_switch(
    stack: contextlib.ExitStack, config: Config, target: Target, switch: OwnSwitch
) -> Launched:
    if not switch.worker_ports:
        fix = "add 'workers: {ports: [N]}', and start 'p4chain worker --switch-port N' there"
        raise InputError("a switch needs a worker, if only for fragments", fix, switch.where)
    plan, workers = _secret_plan(config, target), len(switch.worker_ports)
    for limit in config.functions if workers > 1 else ():
        if isinstance(limit, Limit) and not limit.stateful:
            _warn(f"{limit.where}: each of the {workers} workers allows this rate by itself")
    await_server(switch.endpoint)
    told: list[int] = []

    def tell(missing: list[int]) -> None:
        if missing != told:
            told[:] = missing
            ports = ", ".join(map(str, missing))
            say(f"Waiting at {switch.registry.address} for the workers on switch ports {ports}")

    links = [(port.mac, port.options.mtu or DEFAULT_MTU) for port in config.topology.ports]
    cluster = _cluster(stack, plan, target, switch, links, stand_ins(config.topology, None), tell)
    details = f"the switch at {switch.endpoint.address} and {counted(workers, 'worker')}"
    return Launched(plan, cluster, details, lambda: None)


def _cluster(
    stack: contextlib.ExitStack,
    plan: Plan,
    target: Target,
    switch: OwnSwitch,
    links: Sequence[tuple[int, int]],
    box: Sequence[kernel.StandIn],
    while_waiting: Callable[[list[int]], None],
) -> Cluster:
    ports = switch.worker_ports
    registry = stack.enter_context(contextlib.closing(Registry(switch.registry, ports)))
    registry.wait_for_all(while_waiting)
    for port in ports:
        say(f"Worker {registry.at(port).advert}")
    client = SwitchClient(switch.endpoint, target.build, switch.device_id)
    stack.callback(client.close)
    cluster = Cluster(plan, client, registry, ports, links, box)
    stack.callback(cluster.withdraw)
    cluster.install(_warn)
    return cluster
