"""The ports of a host plan, as the kernel knows them at one moment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from p4chain.base.addresses import parse_mac
from p4chain.base.layout import IPV4, IPV6
from p4chain.host import kernel
from p4chain.host.links import Links, is_addressed
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import HostPort

Json = dict[str, Any]

_FORWARDING = {IPV4: "ipv4/conf/{}/forwarding", IPV6: "ipv6/conf/all/forwarding"}


class PortView(NamedTuple):
    """What decides whose a frame is."""

    number: int
    vlan: int | None
    mac: int
    is_routed: bool
    # The kernel has an interface for the port; on a wire, one with an address.
    has_host: bool
    # A family, and the first and last address on this side and on the peer's.
    tunnelled: Sequence[Sequence[int]]
    other_macs: Sequence[str] = ()  # that neighbours take for `mac`


def tunnelled(port: HostPort) -> list[tuple[int, ...]]:
    """As in `PortView`."""
    return [
        (own.family, *messages.read_intervals(own.near)[0], *messages.read_intervals(own.far)[0])
        for own in port.tunnelled
    ]


class KernelPorts:
    def __init__(self, ports: Sequence[HostPort], taps: Mapping[int, str]) -> None:
        """`taps` are by port."""
        self.all, self.links, self._taps = ports, Links.read(), taps

    def on(self, device: str) -> list[HostPort]:
        return [port for port in self.all if port.interface == device]

    def interface_of(self, port: HostPort) -> Json | None:
        """The one on which the kernel speaks IP for the port, other than a TAP device."""
        return self.links.routing_interface(port.interface, port.vlan or None)

    def addressed_link(self, port: HostPort) -> Json | None:
        if port.interface and not port.vlan:
            return self.interface_of(port)
        return self.interface_of(port) or self.links.get(self._taps.get(port.index, ""))

    def mac_and_mtu(self, port: HostPort) -> tuple[int, int] | None:
        if (device := self.links.get(port.interface)) is None:
            return None
        link = self.interface_of(port) or device
        return port.mac or parse_mac(link["address"]), min(link["mtu"], device["mtu"])

    def names(self) -> dict[int, set[str]]:
        """All under which the kernel knows each port."""
        names = {index: {name} for index, name in self._taps.items()}
        for port in (port for port in self.all if port.interface):
            is_wire = not port.addresses
            own = self.links.names_for(port.interface, port.vlan or None, is_wire=is_wire)
            names.setdefault(port.index, set()).update(own)
        return names

    def all_names(self) -> set[str]:
        return {name for own in self.names().values() for name in own}

    def ifindexes(self) -> set[int]:
        return {self.links[name]["ifindex"] for name in self.all_names() & self.links.keys()}

    def forwarding(self) -> set[int]:
        """The families that the kernel forwards from any of them."""
        return {
            family
            for family, setting in _FORWARDING.items()
            if any(kernel.setting(setting.format(name)) for name in self.all_names())
        }

    def views(self, device: str) -> list[PortView]:
        views = []
        for port in self.on(device):
            own, is_routed = self.interface_of(port), bool(port.addresses)
            mac, _ = self.mac_and_mtu(port) or (0, 0)
            has_host = own is not None and (is_routed or is_addressed(own))
            has_bonds_mac = is_routed and (not port.vlan or not port.mac)
            others = self.links.alb_addresses(device) if has_bonds_mac else ()
            vlan = port.vlan or None
            views.append(
                PortView(port.index, vlan, mac, is_routed, has_host, tunnelled(port), others)
            )
        return views
