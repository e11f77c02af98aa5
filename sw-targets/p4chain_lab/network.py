"""Builds the lab's nodes and links with Mininet."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mininet.net import Mininet

from p4chain.base.addresses import Address, Network
from p4chain.base.children import Child
from p4chain.base.errors import Failure
from p4chain.base.layout import IPV4, TCP
from p4chain.host.devices import DEFAULT_MTU
from p4chain.host.kernel import run_tool
from p4chain.ports.topology import Port
from p4chain_lab import responders
from p4chain_lab.hosts import Host
from p4chain_lab.sandbox import FOLDER

DEVICE = "eth0"
_LONGEST_DEVICE_NAME = 15
_HOST_SETTINGS = {
    "ipv4/ip_forward": 1,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
    "ipv6/conf/all/forwarding": 1,
    "ipv6/conf/default/accept_dad": 0,
}


def switch_device(port: Port) -> str:
    is_usable = len(port.name) <= _LONGEST_DEVICE_NAME and port.name not in ("lo", "default")
    return port.name if is_usable else f"port.{port.index}"


class LabNetwork:
    """The switch is in the sandbox's own network namespace, and each host in one of its own."""

    def __init__(self, switch_name: str, addresses: Mapping[str, Sequence[Network]]) -> None:
        """`addresses` are those of all hosts to come, by their names."""
        self._publish_names(addresses)
        # Its first use would raise limits of the whole machine, and leave them so.
        Mininet.inited = True
        self.mininet = Mininet(controller=None, build=False)
        self.switch = self.mininet.addHost(switch_name, ip=None, inNamespace=False)
        self.mininet.hosts.remove(self.switch)  # so that pingall leaves it out

    @staticmethod
    def _publish_names(addresses: Mapping[str, Sequence[Network]]) -> None:
        lines = ["127.0.0.1 localhost", "::1 localhost"]
        for name, networks in addresses.items():
            for number, family in enumerate(sorted({network.family for network in networks})):
                address = next(n.address for n in networks if n.family == family)
                lines.append(f"{address} {name}{'.v6' * number}")
        (FOLDER / "hosts").write_text("\n".join(lines) + "\n")
        run_tool("mount", "--bind", str(FOLDER / "hosts"), "/etc/hosts")

    @staticmethod
    def prefix(node: Any) -> list[str]:
        """What makes a command run on the node."""
        return ["mnexec", "-a", str(node.pid)]

    def _configure(self, node: Any, *lines: str) -> None:
        script = "set -e\n" + "\n".join(lines)
        done = subprocess.run(
            [*self.prefix(node), "sh"], input=script, capture_output=True, text=True
        )
        if done.returncode:
            raise Failure(f"cannot set up the host {node.name}: {done.stderr.strip()}")

    def _add_node(self, name: str) -> Any:
        node = self.mininet.addHost(name, ip=None)
        settings = (f"echo {v} > /proc/sys/net/{key} || true" for key, v in _HOST_SETTINGS.items())
        self._configure(node, "ip link set dev lo up", *settings)
        return node

    def _link(self, node: Any, other: Any, other_device: str, mtu: int) -> None:
        self.mininet.addLink(node, other, intfName1=DEVICE, intfName2=other_device)
        self._configure(other, f"ip link set dev {other_device} mtu {mtu}", _quiet(other_device))

    def join(self, one: Any, device: str, other: Any, other_device: str, mtu: int) -> None:
        """With a cable on which neither kernel sends anything."""
        self.mininet.addLink(one, other, intfName1=device, intfName2=other_device)
        for node, own in ((one, device), (other, other_device)):
            self._configure(node, f"ip link set dev {own} mtu {mtu}", _quiet(own))

    def prepare_for_bmv2(self, node: Any, devices: Collection[str]) -> None:
        """With these offloads, its capture buffers would hold only 32 frames."""
        self._configure(node, *(f"ethtool --features {name} tso off gso off" for name in devices))

    def add_plain_host(
        self,
        name: str,
        addresses: Sequence[Network],
        to: tuple[Any, str],
        mtu: int,
        *,
        offloads: bool,
    ) -> None:
        """`to` is the node and the device at its cable's other end."""
        self._link(node := self._add_node(name), *to, mtu)
        lines = [f"ip link set dev {DEVICE} mtu {mtu}"]
        lines += [] if offloads else [f"ethtool --features {DEVICE} tx off"]
        self._bring_up(node, DEVICE, addresses, (), {(TCP, 80)}, *lines)

    def add_port_host(self, host: Host, *, offloads: bool) -> None:
        """Without `offloads`, a host sends whole frames with finished checksums."""
        node, mtu = self._add_node(host.name), host.port.options.mtu or DEFAULT_MTU
        self._link(node, self.switch, switch_device(host.port), mtu)
        lines = [f"ip link set dev {DEVICE} mtu {mtu}"]
        lines += [] if offloads else [f"ethtool --features {DEVICE} tx off"]
        device = "br0" if host.servers else DEVICE
        if host.servers:
            lines += ["ip link add name br0 type bridge mcast_snooping 0", "ip link set dev br0 up"]
            lines += [f"ip link set dev {DEVICE} master br0", _quiet(DEVICE)]
        for number, server in enumerate(host.servers, start=1):
            own = self._add_node(server.name)
            self._link(own, node, f"eth{number}", mtu)
            self._bring_up(
                own,
                DEVICE,
                server.addresses,
                server.gateways,
                server.services,
                f"ip link set dev {DEVICE} mtu {mtu}",
            )
            lines.append(f"ip link set dev eth{number} master br0")
            if not host.is_on_link(address := server.addresses[0].address):
                lines.append(f"ip route add {address} dev br0")
        self._bring_up(node, device, host.addresses, host.gateways, host.services, *lines)

    def _bring_up(
        self,
        node: Any,
        device: str,
        addresses: Sequence[Network],
        gateways: Sequence[Address],
        services: Collection[tuple[int, int]],
        *first: str,
    ) -> None:
        self._configure(
            node,
            *first,
            *(f"ip address add {network} dev {device}" for network in addresses),
            *(f"ip route add default via {hop} dev {device} onlink" for hop in gateways),
        )
        node.intf(DEVICE).ip = next((str(n.address) for n in addresses if n.family == IPV4), None)
        for protocol, port in sorted(services):
            responders.serve(node.name, node.pid, protocol, port)

    def add_server(self, name: str) -> Any:
        """For a worker or a fabric's node, which pingall leaves out."""
        node = self.mininet.addHost(name, ip=None)
        self.mininet.hosts.remove(node)
        self._configure(node, "ip link set dev lo up", _quiet("default"))
        return node

    def spawn(self, name: str, command: Sequence[str], node: Any = None) -> Child:
        start = functools.partial(subprocess.Popen, env=os.environ | {"TMPDIR": str(FOLDER)})
        prefix = self.prefix(node) if node else []
        return Child(name, [*prefix, *command], FOLDER / f"{name}.log", start)

    def execute(self, name: str, command: str) -> int:
        """On our own terminal. No proxy can be reached from here."""
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment["PATH"] += f":{Path(sys.executable).parent}"  # for p4chain itself
        line = [*self.prefix(self.mininet[name]), "sh", "-c", command]
        status = subprocess.run(line, env=environment).returncode
        return status if status >= 0 else 128 - status


def _quiet(device: str) -> str:
    """Keeps the kernel from sending anything of its own there."""
    return f"echo 1 > /proc/sys/net/ipv6/conf/{device}/disable_ipv6 || true"
