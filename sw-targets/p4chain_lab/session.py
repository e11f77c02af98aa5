"""`p4chain lab`."""

from __future__ import annotations

import itertools
import os
import pickle
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from p4chain.base.children import Child
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure, InputError, Location, quoted, suggest
from p4chain.base.output import complain, say, say_table
from p4chain.config.chains import Config
from p4chain.config.fabric_topology import Layout, is_topology_file, read_layout
from p4chain.config.loader import load_config
from p4chain.config.target import BMV2, DPDK, OwnSwitch, Target
from p4chain.host.devices import DEFAULT_MTU
from p4chain.pipeline.compiled import build_in
from p4chain.pipeline.traffic import uplink_mtu
from p4chain.processes.switch_commands import prepare_nodes, prepare_switch, switch_command
from p4chain_bmv2 import DEVICE_ID
from p4chain_lab import fabric as lab_fabric
from p4chain_lab.fabric import LabFabric
from p4chain_lab.hosts import plan_hosts, unused_name
from p4chain_lab.network import DEVICE, LabNetwork, switch_device
from p4chain_lab.prompt import Prompt
from p4chain_lab.sandbox import FOLDER, enter_sandbox

_PYTHON = (sys.executable, "-P", "-m")
_PACKAGES = {"mnexec": "mininet", "ifconfig": "net-tools", "ethtool": "ethtool"}
_UPLINK = "to.fabric"  # no port can have this name


def run_lab(
    file: Path,
    target: Target,
    workers: int,
    cores: int,
    commands: Sequence[str],
    topology: Path | None = None,
) -> int:
    if target.switch is not None:
        raise InputError("the lab builds its own switch", "use --target dpdk, bmv2 or fpga")
    if topology is None and is_topology_file(file):
        lab = _Lab(file, target, None, read_layout(file), 0)
    else:
        config = load_config(file, target.fields)
        lab = _Lab(file, target, config, read_layout(topology) if topology else None, workers)
    steps = [_step(command, lab.names) for command in commands]
    lab.check_programs()
    enter_sandbox()
    try:
        return _play(lab, cores, steps)
    finally:
        # One that is sent to the whole group comes again from each of the sandbox's parents.
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _play(lab: _Lab, cores: int, steps: Sequence[tuple[str, str]]) -> int:
    network, controller = lab.start(cores)
    for line in controller.output.splitlines():
        if line.startswith("warning: ") and "ethtool" not in line:
            complain("warning", line.removeprefix("warning: "))
    if not steps:
        lab.introduce()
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


class _Lab:
    """For a chain file, a topology file, or both."""

    def __init__(
        self, file: Path, target: Target, config: Config | None, layout: Layout | None, workers: int
    ) -> None:
        self._file, self._target, self._config, self._layout = file, target, config, layout
        self._hosts = plan_hosts(config) if config else []
        self._switch = unused_name("switch", config) if config else "controller"
        self._devices = {
            p.switch_id: switch_device(p) for p in (config.topology.ports if config else ())
        }
        self._free_ports = (number for number in itertools.count(10) if number not in self._devices)
        self._workers: dict[int, str] = {}
        if config and layout:
            layout.check_has_chain()
            self._workers = {n: unused_name(f"worker{n}", config) for n in layout.workers}
        elif config:
            names = (unused_name(f"worker{n + 1}", config) for n in range(workers))
            self._workers = {next(self._free_ports): name for name in names}
        if self._workers and target.name == DPDK:
            source = target.build.binary.parents[1]
            self._target = replace(target, build=build_in(source, "switch"))
        self._everyone = [member for host in self._hosts for member in (host, *host.servers)]
        self.names = [
            *(host.name for host in self._everyone),
            self._switch,
            *self._workers.values(),
        ]
        if layout:
            lab_fabric.check_fits(layout)
            self.names += [*layout.hosts, *layout.nodes]
            if (twice := Counter(map(str.lower, self.names)).most_common(1)[0])[1] > 1:
                raise InputError(
                    f"the lab has a host {twice[0]} already", "rename it", layout.where
                )

    def check_programs(self) -> None:
        def tell(text: str) -> None:
            complain("note", text)

        if self._config:
            prepare_switch(self._target, tell)
        if self._layout:
            prepare_nodes(self._target.name, tell)
        path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
        if missing := [p for tool, p in _PACKAGES.items() if not shutil.which(tool, path=path)]:
            raise Failure("the lab needs more programs", f"apt-get install {' '.join(missing)}")

    @property
    def _uplink_mtu(self) -> int:
        ports = self._config.topology.ports if self._config else ()
        return max((uplink_mtu(port.options.mtu or DEFAULT_MTU) for port in ports), default=0)

    def start(self, cores: int) -> tuple[LabNetwork, Child]:
        """Gives the controller's process too, once all is ready."""
        tenants = self._layout.hosts.values() if self._layout else ()
        addresses = {host.name: host.addresses for host in self._everyone}
        network = LabNetwork(self._switch, addresses | {h.name: list(h.addresses) for h in tenants})
        for host in self._hosts:
            network.add_port_host(host, offloads=self._target.has_port_layer)
        fabric = None
        if self._layout:
            layout = replace(self._layout, mtu=max(self._layout.mtu, self._uplink_mtu))
            (fabric := LabFabric(network, layout, self._target)).add_hosts(self._layout.mtu)
        target, children = self._target, list[Child]()
        if self._workers:
            target = replace(target, switch=self._start_servers(network, fabric, cores, children))
        children += fabric.start() if fabric else ()
        if self._config:
            (FOLDER / "settings").write_bytes(pickle.dumps((self._file, target, cores)))
            command = ["p4chain.cli.lab_controller", f"{FOLDER}/settings"]
        else:
            command = ["p4chain", "fabric", "run", str(lab_fabric.FILE)]
        controller = network.spawn("the controller", [*_PYTHON, *command])

        def is_ready() -> bool:
            for child in children:
                child.check()
            return "Running on" in controller.output

        controller.wait_until(is_ready)
        return network, controller

    def _start_servers(
        self, network: LabNetwork, fabric: LabFabric | None, cores: int, children: list[Child]
    ) -> OwnSwitch:
        """The workers and the switch."""
        switch, registry = (GrpcEndpoint(f"unix:{FOLDER / n}") for n in ("switch", "workers"))
        for number, name in self._workers.items():
            end = (
                fabric.socket(fabric.layout.workers[number].at)
                if fabric
                else (network.switch, name)
            )
            network.join(node := network.add_server(name), DEVICE, *end, self._uplink_mtu)
            command = [*_PYTHON, "p4chain", "worker", f"--controller={registry.address}"]
            command += [f"--device={DEVICE}", f"--switch-port={number}"]
            command += [f"--cores={cores}", f"--name={name}"]
            children.append(network.spawn(name, command, node))
        own = OwnSwitch(
            switch, DEVICE_ID, tuple(self._workers), registry, Location(str(self._file))
        )
        ways = self._workers
        if fabric and fabric.layout.switch:
            end = fabric.socket(fabric.layout.switch.at)
            network.join(network.switch, _UPLINK, *end, self._uplink_mtu)
            ways = {(uplink := next(self._free_ports)): _UPLINK}
            own = replace(own, fabric=fabric.layout, uplink=uplink)
        if self._target.name == BMV2:
            network.prepare_for_bmv2(network.switch, (self._devices | ways).values())
        command = switch_command(self._target, FOLDER, self._devices | ways)
        children.append(network.spawn(self._switch, command))
        children[-1].wait_until((FOLDER / "switch").exists)
        return own

    def introduce(self) -> None:
        layout = self._layout
        hosts = [(h.name, f"on port {h.port.name}", h.addresses) for h in self._everyone]
        hosts += [
            (h.name, f"on {h.at}", list(h.addresses))
            for h in (layout.hosts.values() if layout else ())
        ]
        rows = [(name, place, " ".join(map(str, addresses))) for name, place, addresses in hosts]
        for number, name in self._workers.items():
            rows.append(
                (name, f"a worker on {layout.workers[number].at}" if layout else "a worker", "")
            )
        rows += [
            (name, f"a node, on {self._target.name}", "")
            for name in (layout.nodes if layout else ())
        ]
        runs = f"{self._target.name}, and the controller" if self._config else "the controller"
        say_table([*rows, (self._switch, runs, "")])
        ends = [name for name, *_ in hosts[: len(self._everyone) or None]]
        example = f"{ends[0]} curl {ends[-1]}" if ends else f"{self.names[-1]} ip link"
        say(f"\nType a host and a command, such as '{example}'.")
        if layout:
            say(f"'{self._switch} p4chain fabric status {lab_fabric.FILE}' shows the fabric.")
        say("'log' shows the controller's output, and 'exit' removes the lab.")
