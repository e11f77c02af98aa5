"""`p4chain lab`."""

from __future__ import annotations

import functools
import itertools
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from p4chain.commands.output import complain, say, say_table
from p4chain.config.chains import Config
from p4chain.config.loader import load_config
from p4chain.config.target import OwnSwitch, Target
from p4chain.errors import Failure, InputError, Location, quoted, suggest
from p4chain.runtime.children import Child
from p4chain.runtime.devices import DEFAULT_MTU
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.runtime.switch_commands import prepare_switch, switch_command
from p4chain.traffic import uplink_mtu
from p4chain_bmv2 import process as bmv2
from p4chain_lab.hosts import Host, plan_hosts, unused_name
from p4chain_lab.network import DEVICE, LabNetwork, switch_device
from p4chain_lab.prompt import Prompt
from p4chain_lab.sandbox import FOLDER, enter_sandbox

_PYTHON = (sys.executable, "-P", "-m")
_PACKAGES = {"mnexec": "mininet", "ifconfig": "net-tools", "ethtool": "ethtool"}


def run_lab(file: Path, target: Target, workers: int, cores: int, commands: Sequence[str]) -> int:
    if target.switch is not None:
        raise InputError("the lab builds its own switch", "use --target dpdk, bmv2 or fpga")
    config = load_config(file, target.fields)
    hosts = plan_hosts(config)
    switch_name = unused_name("switch", config)
    worker_names = [unused_name(f"worker{n + 1}", config) for n in range(workers)]
    everyone = [member for host in hosts for member in (host, *host.servers)]
    names = [*(host.name for host in everyone), switch_name, *worker_names]
    steps = [_step(command, names) for command in commands]
    _check_programs(target)
    enter_sandbox()
    network = LabNetwork(hosts, switch_name, offloads=target.has_port_layer)
    controller = _start(network, file, config, target, worker_names, cores)
    for line in controller.output.splitlines():
        if line.startswith("warning: ") and "ethtool" not in line:
            complain("warning", line.removeprefix("warning: "))
    if not steps:
        _introduce(everyone, switch_name, worker_names, target)
        Prompt(network, controller)
    for name, command in steps:
        if status := network.execute(name, command):
            return status
    return 0


def _step(command: str, names: Sequence[str]) -> tuple[str, str]:
    name, rest = (*command.split(maxsplit=1), "", "")[:2]
    known = {known.lower(): known for known in names}
    if name.lower() not in known:
        raise InputError(f"--exec: the lab has no host {quoted(name)}", suggest(name, known))
    if not rest:
        raise InputError(f"--exec {quoted(command)} has no command", f"write '{name} ip address'")
    return known[name.lower()], rest


def _check_programs(target: Target) -> None:
    prepare_switch(target, lambda text: complain("note", text))
    path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
    if missing := [p for tool, p in _PACKAGES.items() if not shutil.which(tool, path=path)]:
        raise Failure("the lab needs more programs", f"apt-get install {' '.join(missing)}")


def _spawn(name: str, command: Sequence[str], node: Any = None) -> Child:
    start = functools.partial(subprocess.Popen, env=os.environ | {"TMPDIR": str(FOLDER)})
    prefix = LabNetwork.prefix(node) if node else []
    return Child(name, [*prefix, *command], FOLDER / f"{name}.log", start)


def _start(
    network: LabNetwork,
    file: Path,
    config: Config,
    target: Target,
    worker_names: Sequence[str],
    cores: int,
) -> Child:
    """Starts the switch, the workers and the controller, and gives the last when all is ready."""
    children = []
    if worker_names:
        devices = {port.switch_id: switch_device(port) for port in config.topology.ports}
        free = (number for number in itertools.count(10) if number not in devices)
        workers = {next(free): name for name in worker_names}
        mtu = uplink_mtu(max(port.options.mtu or DEFAULT_MTU for port in config.topology.ports))
        switch, registry = (GrpcEndpoint(f"unix:{FOLDER / n}") for n in ("switch", "workers"))
        for number, name in workers.items():
            command = [*_PYTHON, "p4chain", "worker", f"--controller={registry.address}"]
            command += [f"--device={DEVICE}", f"--switch-port={number}"]
            command += [f"--cores={cores}", f"--name={name}"]
            children.append(_spawn(name, command, network.add_worker(name, mtu)))
        children.append(_spawn("switch", switch_command(target, FOLDER, devices | workers)))
        own = OwnSwitch(switch, bmv2.DEVICE_ID, tuple(workers), registry, Location(str(file)))
        target = replace(target, switch=own)
        children[-1].wait_until((FOLDER / "switch").exists)
    (FOLDER / "settings").write_bytes(pickle.dumps((file, target, cores)))
    controller = _spawn("controller", [*_PYTHON, "p4chain_lab.controller", f"{FOLDER}/settings"])

    def is_ready() -> bool:
        for child in children:
            child.check()
        return "Running on" in controller.output

    controller.wait_until(is_ready)
    return controller


def _introduce(hosts: Sequence[Host], switch: str, workers: Sequence[str], target: Target) -> None:
    rows = [(h.name, f"on port {h.port.name}", " ".join(map(str, h.addresses))) for h in hosts]
    rows += [(name, "a worker", "") for name in workers]
    say_table([*rows, (switch, f"{target.name}, and the controller", "")])
    say(f"\nType a host and a command, such as '{hosts[0].name} curl {hosts[-1].name}'.")
    say("'log' shows the controller's output, and 'exit' removes the lab.")
