"""Checks that the chain file's ports can run live on this machine, and describes their devices."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from p4chain.addresses import Address
from p4chain.config.ports import Port, Topology
from p4chain.errors import Failure, InputError, quoted, suggest
from p4chain.functions.base import Json
from p4chain.runtime import kernel

_PCI = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](,.*)?", re.IGNORECASE)
_VIRTUAL = re.compile(r"(net_|eth_|virtio_user)\w+(,.*)?")
_NET_ADMIN_AND_RAW = 0x3000
_DEFAULT_MTU = 1500


class Devices:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._links = kernel.interfaces()
        self._ports: dict[str, list[Port]] = {}
        for port in topology.ports:
            self._check(port)
            self._ports.setdefault(port.options.device, []).append(port)
        self.interfaces = [name for name in self._ports if name in self._links]
        status = Path("/proc/self/status").read_text()
        capabilities = int(status.split("CapEff:")[1].split()[0], 16)
        if self.interfaces and ~capabilities & _NET_ADMIN_AND_RAW:
            raise Failure("Linux interfaces need CAP_NET_ADMIN and CAP_NET_RAW", "run it with sudo")

    def _check(self, port: Port) -> None:
        name = port.options.device
        if not name:
            fix = "add 'device: eth0' or a DPDK device; only a replay can do without"
            raise InputError(f"port {port.name} has no device", fix, port.where)
        link = self._links.get(name)
        if link is None:
            if not (_PCI.fullmatch(name) or _VIRTUAL.fullmatch(name)):
                cause = f"there is no interface {quoted(name)}"
                raise InputError(cause, suggest(name, self._links), port.where)
        elif link["link_type"] != "ether":
            raise InputError(f"{name} is not an Ethernet interface", "choose another", port.where)
        elif (port.options.mtu or 0) > link["mtu"]:
            raise InputError(
                f"port {port.name}'s mtu is above {name}'s, which is {link['mtu']}",
                f"lower it, or run: ip link set {name} mtu {port.options.mtu}",
                port.where,
            )

    @property
    def needs_huge_pages(self) -> bool:
        return any(_PCI.fullmatch(name) for name in self._ports)

    @property
    def descriptions(self) -> list[Json]:
        return [
            {
                "name": f"0000:{name}" if re.match(r"\w\w:\w\w\.", name) else name,
                "is_dpdk": name not in self._links,
                "mtu": max(port.options.mtu or _DEFAULT_MTU for port in ports),
                "ports": [
                    {"index": p.index, "keeps_mac": p.options.mac is not None} for p in ports
                ],
            }
            for name, ports in self._ports.items()
        ]

    @property
    def stand_ins(self) -> list[kernel.StandIn]:
        return [
            kernel.StandIn(
                port.index,
                port.name,
                port.options.device if self._is_whole_interface(port) else "",
                [str(network) for network in port.options.address],
                [
                    (str(r.network), str(r.gateway or ""))
                    for r in self._topology.routes
                    if r.port == port.index
                ],
            )
            for port in self._topology.ports
            if port.routed
        ]

    def _is_whole_interface(self, port: Port) -> bool:
        return port.options.device in self._links and port.options.vlan is None

    def warnings(self) -> Iterator[str]:
        for name in self.interfaces:
            kept = {net.address for port in self._ports[name] for net in port.options.address}
            addresses: list[dict[str, Any]] = self._links[name].get("addr_info", [])
            for local in (a["local"] for a in addresses if a["scope"] == "global"):
                if Address.parse(local) not in kept:
                    yield f"{name}'s address {local} is not in the chain file, and will not answer"
        if how := kernel.unfiltered_forwarding(self.interfaces):
            yield (
                f"once p4chain stops, the kernel will forward between "
                f"{', '.join(self.interfaces)} unfiltered: {how}"
            )
