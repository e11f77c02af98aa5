"""A topology file's nodes, cables and hosts in the lab."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from p4chain.base.children import Child
from p4chain.base.errors import Failure, InputError
from p4chain.config.fabric_topology import End, Layout, read_layout
from p4chain.config.target import BMV2, DPDK, FPGA, Target
from p4chain.processes.switch_commands import node_command
from p4chain_lab.network import LabNetwork
from p4chain_lab.sandbox import FOLDER

MAX_NODES, MAX_HOSTS = 80, 256
_NODE_MEGABYTES = 250
FILE = FOLDER / "topology.yaml"
# A simulated node takes its time over a frame, and all share this machine.
_LEAST_HELLO_ON_FPGAS = 0.5


def device_of(end: End) -> str:
    return f"port{end.port}"


def check_fits(layout: Layout) -> None:
    if len(layout.nodes) > MAX_NODES or len(layout.hosts) > MAX_HOSTS:
        cause = f"the lab builds at most {MAX_NODES} nodes and {MAX_HOSTS} hosts"
        raise InputError(cause, "try it with fewer", layout.where)
    found = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    if found and (needed := len(layout.nodes) * _NODE_MEGABYTES) > int(found[1]) // 1000:
        cause = f"these nodes need {needed:,} MB of memory, and {int(found[1]) // 1000:,} are free"
        raise Failure(cause, "try it with fewer", layout.where)
    for node in layout.nodes.values():
        if not (
            node.hosts or any(End(node.name, port) in layout.cables for port in node.link_ports)
        ):
            raise InputError(f"nothing is cabled to {node.name}", "add to 'links'", layout.where)


class LabFabric:
    def __init__(self, network: LabNetwork, layout: Layout, target: Target) -> None:
        self._network, self._target = network, target
        FILE.write_text(json.dumps(_for_the_lab(layout, target.name), indent=1))
        self._hosts = layout.hosts
        self.layout = layout = read_layout(FILE)
        self._nodes = {name: network.add_server(name) for name in layout.nodes}
        for one, other in layout.cables.items():
            if one < other:
                network.join(*self.socket(one), *self.socket(other), layout.link_mtu)

    def socket(self, end: End) -> tuple[Any, str]:
        return self._nodes[end.node], device_of(end)

    def add_hosts(self, mtu: int) -> None:
        for name, host in self._hosts.items():
            offloads = self._target.name == DPDK
            self._network.add_plain_host(
                name, host.addresses, self.socket(host.at), mtu, offloads=offloads
            )

    def start(self) -> list[Child]:
        """Once all its cables are there. Gives the nodes' processes when they serve."""
        children = {}
        for name, node in self._nodes.items():
            _folder_of(self.layout, name).mkdir()
            interfaces = {int(device.removeprefix("port")): device for device in node.intfNames()}
            if self._target.name == BMV2:
                self._network.prepare_for_bmv2(node, interfaces.values())
            command = node_command(
                self._target.name, self._target.engine, _folder_of(self.layout, name), interfaces
            )
            children[name] = self._network.spawn(name, command, node)
        for name, child in children.items():
            child.wait_until((_folder_of(self.layout, name) / "switch").exists)
        return list(children.values())


def _folder_of(layout: Layout, name: str) -> Path:
    """By number, since a socket's path must be short."""
    return FOLDER / f"node.{list(layout.nodes).index(name)}"


def _for_the_lab(layout: Layout, pipeline: str) -> Mapping[str, object]:
    """The topology file with the lab's own addresses, for its controller and `fabric status`."""
    hello = max(layout.hello, _LEAST_HELLO_ON_FPGAS * (pipeline == FPGA))
    file: dict[str, object] = {
        "version": 1,
        "pipeline": pipeline,
        "mtu": layout.mtu,
        "hello": f"{hello:.6f}s",
        "ageing": f"{layout.ageing:.6f}s",
        "trees": layout.trees,
        "nodes": {
            name: {"address": f"unix:{_folder_of(layout, name)}/switch"} for name in layout.nodes
        },
        "links": [f"{one} {other}" for one, other in layout.cables.items() if one < other],
        "hosts": {
            name: {"at": str(host.at), "tagged": host.tagged}
            | ({"vlan": host.untagged} if host.untagged else {})
            for name, host in layout.hosts.items()
        },
    }
    if layout.switch:
        workers = {number: str(worker.at) for number, worker in layout.workers.items()}
        file["chain"] = {
            "switch": str(layout.switch.at),
            "workers": workers,
            "vlan": layout.switch.untagged,
        }
    return file
