"""BMv2 on the chain file's interfaces, with one worker behind a veth pair."""

from __future__ import annotations

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from p4chain.config.ports import MAX_MTU, Topology
from p4chain.config.target import OwnSwitch
from p4chain.errors import InputError, Location
from p4chain.layout import constant
from p4chain.runtime import kernel
from p4chain.runtime.children import Child
from p4chain.runtime.endpoints import GrpcEndpoint
from p4chain.traffic import uplink_mtu
from p4chain_bmv2.process import DEVICE_ID, Bmv2Process, opens_thrift_port

_WORKER_PORT = constant("SWITCH_PORT_FIRST_CORE")
_JOINING_OFFLOADS = {"gro": "generic-receive-offload", "lro": "large-receive-offload"}


def _switch_ports(topology: Topology) -> dict[int, str]:
    links, devices = kernel.interfaces(), dict[int, str]()
    for port in topology.ports:
        name = port.options.device
        if name not in links:
            fix = "name a Linux interface, or use --target dpdk"
            raise InputError(f"BMv2 cannot open the DPDK device {name}", fix, port.where)
        if devices.get(port.link_id) != name and (
            port.link_id in devices or name in devices.values()
        ):
            fix = "give the ports of one device the same id, or none"
            raise InputError("on BMv2 each device has one id", fix, port.where)
        devices[port.link_id] = name
    return devices


def _keep_frames_apart(stack: contextlib.ExitStack, name: str) -> None:
    """BMv2 cannot split again what the kernel has joined."""
    features = kernel.run_tool("ethtool", "--show-features", name)
    for short, feature in _JOINING_OFFLOADS.items():
        if re.search(rf"^{feature}: on$", features, re.MULTILINE):
            kernel.run_tool("ethtool", "--features", name, short, "off")
            stack.callback(
                kernel.run_tool, "ethtool", "--features", name, short, "on", may_fail=True
            )


def _cable(stack: contextlib.ExitStack, name: str, mtu: int) -> tuple[str, str]:
    ends = f"{name}s", f"{name}w"
    remove = ("ip", "link", "delete", "dev", ends[0])
    kernel.run_tool(*remove, may_fail=True)  # left by a controller that was killed
    kernel.run_tool("ip", "link", "add", "name", ends[0], "type", "veth", "peer", "name", ends[1])
    stack.callback(kernel.run_tool, *remove, may_fail=True)
    for end in ends:
        with contextlib.suppress(OSError):
            Path(f"/proc/sys/net/ipv6/conf/{end}/disable_ipv6").write_text("1")
        kernel.run_tool("ip", "link", "set", "dev", end, "mtu", str(mtu), "up")
    return ends


class LocalBmv2(contextlib.ExitStack):
    def start(self, topology: Topology, cores: int, warn: Callable[[str], None]) -> OwnSwitch:
        devices, links = _switch_ports(topology), kernel.interfaces()
        if opens_thrift_port():
            warn("this BMv2 serves Thrift on every address; build it --without-thrift")
        if peers := [name for name in devices.values() if "link_netnsid" in links[name]]:
            warn(
                f"BMv2 cannot finish checksums or segments, so at the other end of "
                f"{', '.join(peers)} run: ethtool -K INTERFACE tx off"
            )
        for name in devices.values():
            self.enter_context(kernel.taken_over(name))
            _keep_frames_apart(self, name)
        own = [links[port.options.device] for port in topology.ports]
        self.links = [
            (
                port.options.mac or int(link["address"].replace(":", ""), 16),
                port.options.mtu or min(link["mtu"], MAX_MTU),
            )
            for port, link in zip(topology.ports, own, strict=True)
        ]
        mtu = uplink_mtu(max(mtu for _, mtu in self.links))
        switch_end, worker_end = _cable(self, f"p4c{own[0]['ifindex']}", mtu)
        bmv2 = self.enter_context(Bmv2Process(devices | {_WORKER_PORT: switch_end}))
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="p4chain-")))
        registry = GrpcEndpoint(f"unix:{folder}/workers")
        command = [sys.executable, "-P", "-m", "p4chain", "worker", "--name=local"]
        command += [f"--controller={registry.address}", f"--device={worker_end}"]
        command += [f"--switch-port={_WORKER_PORT}", f"--cores={cores}"]
        self.children = bmv2.child, self.enter_context(Child("the worker", command, folder / "log"))
        return OwnSwitch(bmv2.endpoint, DEVICE_ID, (_WORKER_PORT,), registry, Location("bmv2"))
