"""One Linux interface with ports on it, through all that happens to it."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from p4chain.base.errors import Failure
from p4chain.host import diversion, interfaces
from p4chain.host.links import Links, kind_of
from p4chain.host.nftables import Nftables, replacing
from p4chain.host.ports import KernelPorts, PortView
from p4chain.host.traffic import HostTraffic
from p4chain.host.veth import Veth, ingress_ifb
from p4chain.proto.host_pb2 import Device, HostPort
from p4chain_agent._native import DataPlane
from p4chain_xdp.guard import Guard
from p4chain_xdp.interface import MOST_MTU, SMALL_FRAME_MTU, shaping_on

Json = dict[str, Any]

_SOL_PACKET, _ADD_MEMBERSHIP, _PROMISCUOUS = 263, 1, 1


class LinuxInterface:
    def __init__(
        self, name: str, data_plane: DataPlane | None, guard: Guard | None, least_mtu: int
    ) -> None:
        """With no `data_plane`, a switch on this machine has made the veth pair and reads it."""
        self.name, self.veth = name, Veth(name)
        self.driver = self.why_not_xdp = ""
        self.openings = 0
        self._tunnel_fence = diversion.tunnel_fence(name)
        self._views: Sequence[PortView] = ()
        self._traffic: Mapping[int, HostTraffic] = {}
        self._taps: Mapping[int, str] = {}
        self._data_plane, self._guard, self._least_mtu = data_plane, guard, least_mtu
        self._ifindex, self._needs, self._rules = 0, object(), ""
        # These last as long as this object, as the kernel's interface, and as the driver.
        self._whole, self._held, self._opened = (contextlib.ExitStack() for _ in range(3))
        with contextlib.ExitStack() as undo:
            undo.enter_context(interfaces.claim(name))
            self._nftables = undo.enter_context(contextlib.closing(Nftables()))
            if data_plane:
                undo.enter_context(self.veth.made())
            self._whole = undo.pop_all()

    def close(self) -> None:
        with self._whole, self._held:
            self._opened.close()

    def follow(self, known: KernelPorts) -> None:
        """It is left without a `driver` if it is missing, or if this fails."""
        links, ports, views = known.links, known.on(self.name), known.views(self.name)
        link = links.get(self.name)
        if (link["ifindex"] if link else 0) != self._ifindex:
            self._opened.close()
            self._held.close()
            self._ifindex = 0
            if link:
                self._hold(link, ports)
        if link is None:
            return
        # The kernel tells its own frames from others' by this address.
        if links.get(self.veth.kernel_end, {}).get("address") != link["address"]:
            interfaces.set_link(self.veth.kernel_end, "address", link["address"])
        refusal = self._refusal(link, links, ports[0].driver, views)
        ifb = ingress_ifb(self.name, links) if refusal else ""
        needs = refusal, ifb, not refusal and link["mtu"] > SMALL_FRAME_MTU
        if not self.driver or needs != self._needs:
            if self.driver:  # meanwhile the kernel would reset the connections of a NAT
                self._set_rules(takes_ingress=True)
            self._opened.close()
            self._open(refusal, ifb, views, must_be_xdp=ports[0].driver == "xdp")
            self._needs = needs

    def _hold(self, link: Json, ports: Sequence[HostPort]) -> None:
        with contextlib.ExitStack() as undo:
            mac = next((p.mac for p in ports if not p.vlan and p.HasField("mac")), None)
            undo.enter_context(interfaces.prepared(link, self._least_mtu, mac))
            listener = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            request = struct.pack("iHH8x", link["ifindex"], _PROMISCUOUS, 0)
            listener.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, request)
            self.veth.lead_to_interface(sends=self._data_plane is None)
            undo.callback(self._write_rules, "")
            self._held = undo.pop_all()
        self._tunnel_fence = diversion.tunnel_fence(self.name)  # the old chain went with its device
        self._ifindex = link["ifindex"]

    def _refusal(self, link: Json, links: Links, driver: str, views: Sequence[PortView]) -> str:
        """Why AF_XDP would give wrong results here, if it would."""
        if self._guard is None or driver == "packet":
            return "the chain file says so" if driver == "packet" else "this target has no XDP"
        if link["mtu"] > MOST_MTU:
            return f"its MTU is above {MOST_MTU}"
        # AF_XDP takes only the frames that came in by the socket's own interface.
        if any(other.get("master") == self.name for other in links.values()):
            return "other interfaces receive for it"
        if driver == "xdp":
            return ""
        if kind_of(link) not in ("", "veth"):
            return f"it is a {kind_of(link)} device"
        if any(view.has_host and not view.is_routed for view in views):
            return "the host has an address on this wire, and XDP cannot share broadcasts"
        return f"it has the qdisc {shaping}" if (shaping := shaping_on(self.name)) else ""

    def _open(
        self, refusal: str, ifb: str, views: Sequence[PortView], *, must_be_xdp: bool
    ) -> None:
        if self._guard and not refusal:
            try:
                self._open_xdp(self._guard, views, is_forced=must_be_xdp)
            except (OSError, RuntimeError) as error:
                refusal = getattr(error, "strerror", None) or str(error)
                self._opened.close()
        if refusal and must_be_xdp and self._guard:
            fix = "remove 'driver: xdp', and it takes a packet socket"
            raise Failure(f"{self.name} cannot have XDP: {refusal}", fix)
        if refusal and self._data_plane:
            self.veth.cut_tunnels_segments()
            self._attach(Device(kind=Device.PACKET_SOCKET, input=self.veth.own_end))
        if refusal and ifb:
            self._opened.callback(self.veth.remove_bypass)
            self.veth.shape_by(ifb)
        self.driver, self.why_not_xdp = "packet" if refusal else "xdp", refusal
        self.openings += 1
        self._opened.callback(setattr, self, "driver", "")

    def _open_xdp(self, guard: Guard, views: Sequence[PortView], *, is_forced: bool) -> None:
        assert self._data_plane is not None
        interface = guard.prepare(self.name, views, self._opened)
        if not (interface.sees_tags or is_forced):
            raise OSError(0, "this kernel hides a veth's VLAN tags from XDP")
        guard.attach(self.name)
        try:
            self._attach(Device(kind=Device.XDP, is_veth=interface.is_veth))
        except OSError as error:
            raise OSError(error.errno, f"it takes no AF_XDP socket ({error.strerror})") from error
        interface.lead_to(self._data_plane.descriptors(self.name))

    def _attach(self, device: Device) -> None:
        assert self._data_plane is not None
        device.name = self.name
        self._data_plane.attach_device(device.SerializeToString())
        self._opened.callback(self._data_plane.detach_device, self.name)

    def divert(
        self, views: Sequence[PortView], traffic: Mapping[int, HostTraffic], taps: Mapping[int, str]
    ) -> None:
        """`taps` lead to the cores, by port."""
        self._views, self._taps = views, taps
        if self.driver == "xdp" and self._guard:
            self._guard.set_ports(self.name, views)
        self.set_traffic(traffic)

    def set_traffic(self, traffic: Mapping[int, HostTraffic]) -> None:
        self._traffic = traffic
        if self.driver:
            self._set_rules(takes_ingress=self.driver == "packet")

    def _set_rules(self, *, takes_ingress: bool) -> None:
        views, chains = self._views, []
        if takes_ingress:
            chains.append(diversion.ingress_rules(self.name, views, self._traffic))
        tunnelled = {self._taps[v.number]: v for v in views if v.has_host and v.tunnelled}
        chains.append(diversion.egress_rules(self.name, tunnelled))
        self._write_rules("\n".join(filter(None, chains)))
        self._tunnel_fence.keep(diversion.tunnel_fence_rules(self.name, tunnelled.values()))

    def _write_rules(self, rules: str) -> None:
        if rules != self._rules:
            self._nftables.run(replacing(f"netdev {self.veth.name}", rules, is_owned=True))
            self._rules = rules
