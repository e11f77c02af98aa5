"""Checks that the chain file's ports can run live on this machine, and describes their devices."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from p4chain.base.errors import Failure, InputError, quoted, suggest
from p4chain.host.links import Links
from p4chain.ports.device_names import is_for_dpdk
from p4chain.ports.topology import Port, Topology
from p4chain.proto.host_pb2 import Device

_NET_ADMIN_AND_RAW = 0x3000
DEFAULT_MTU = 1500


def check_device(name: str, links: dict[str, dict[str, Any]]) -> None:
    if name not in links:
        if not is_for_dpdk(name):
            raise InputError(f"there is no interface {quoted(name)}", suggest(name, links))
    elif links[name]["link_type"] != "ether":
        raise InputError(f"{name} is not an Ethernet interface", "choose another")


def capabilities() -> int:
    return int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)


def check_privileges() -> None:
    if ~capabilities() & _NET_ADMIN_AND_RAW:
        raise Failure("Linux interfaces need CAP_NET_ADMIN and CAP_NET_RAW", "run it with sudo")


def full_name(name: str) -> str:
    return f"0000:{name}" if re.match(r"\w\w:\w\w\.", name) else name


class Devices:
    def __init__(self, topology: Topology, awaited: Collection[str] = ()) -> None:
        """An `awaited` interface may be missing, as it has been there before."""
        self._links = Links.read()
        self._awaited = awaited
        self._ports: dict[str, list[Port]] = {}
        for port in topology.ports:
            self._check(port)
            self._ports.setdefault(port.options.device, []).append(port)
        self.interfaces = [name for name in self._ports if name in self._links or name in awaited]
        if self.interfaces:
            check_privileges()

    def _check(self, port: Port) -> None:
        name = port.options.device
        if not name:
            fix = "add 'device: eth0' or a DPDK device; only a replay can do without"
            raise InputError(f"port {port.name} has no device", fix, port.where)
        if name in self._awaited:  # whose MTU may have been lowered too
            return
        try:
            check_device(name, self._links)
        except InputError as error:
            raise error.at(port.where) from None
        if (link := self._links.get(name)) and (port.options.mtu or 0) > link["mtu"]:
            raise InputError(
                f"port {port.name}'s mtu is above {name}'s, which is {link['mtu']}",
                f"lower it, or run: ip link set {name} mtu {port.options.mtu}",
                port.where,
            )

    @property
    def for_dpdk(self) -> list[str]:
        return [full_name(name) for name in self._ports if name not in self.interfaces]

    @property
    def descriptions(self) -> list[Device]:
        return [
            Device(
                name=full_name(name),
                kind=Device.DETACHED if name in self.interfaces else Device.DPDK,
                mtu=max(port.options.mtu or DEFAULT_MTU for port in ports),
                ports=[
                    Device.Port(index=p.index, keeps_mac=p.options.mac is not None) for p in ports
                ],
            )
            for name, ports in self._ports.items()
        ]
