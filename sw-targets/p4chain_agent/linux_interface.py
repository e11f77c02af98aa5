"""One Linux interface with ports on it, through all that happens to it."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from p4chain.base.errors import Failure
from p4chain.host import diversion, interfaces, xdp_features
from p4chain.host.drivers import Choice, Wish
from p4chain.host.filters import Filters, keeps_frames_in_lists
from p4chain.host.links import kind_of
from p4chain.host.nftables import Nftables, replacing
from p4chain.host.ports import KernelPorts, PortView
from p4chain.host.queues import has_queues
from p4chain.host.traffic import HostTraffic
from p4chain.host.veth import Veth, ingress_ifb
from p4chain.proto.host_pb2 import Device, HostPort
from p4chain_agent._native import DataPlane
from p4chain_xdp.guard import Exit, Guard
from p4chain_xdp.interface import SMALL_FRAME_MTU, TcInterface, XdpInterface

Json = dict[str, Any]

_SOL_PACKET, _ADD_MEMBERSHIP, _PROMISCUOUS = 263, 1, 1
_TAKES_NO_FRAMES = "its driver takes no frames from XDP"


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


class LinuxInterface:
    def __init__(
        self, name: str, data_plane: DataPlane | None, guard: Guard | None, least_mtu: int
    ) -> None:
        """With no `data_plane`, a switch on this machine has made the veth pair and reads it."""
        self.name, self.veth = name, Veth(name)
        self.driver = self.why_not_xdp = ""
        self.hook = self.why_not_in_kernel = ""
        self.openings = 0
        self._why_no_hook = self._why_no_entries = self._ifb = ""
        self._obstacle = ""  # that of the latest choice
        # What trying XDP has found, by the index and the MTU that the interface had.
        self._findings: dict[tuple[int, int], str] = {}
        self._why_no_exit: dict[str, str] = {}  # by the hook that would send
        self._tc: TcInterface | None = None
        self._xdp: XdpInterface | None = None
        self._has_filters: bool | None = None  # when the program came to tc
        self._told_exits, self._has_queues = 0, False
        self._tunnel_fence = diversion.tunnel_fence(name)
        self._views: Sequence[PortView] = ()
        self._traffic: Mapping[int, HostTraffic] = {}
        self._taps: Mapping[int, str] = {}
        self._data_plane, self._guard, self._least_mtu = data_plane, guard, least_mtu
        self._ifindex, self._has_large_frames, self._rules = 0, False, ""
        # These last as long as this object, the kernel's interface, the driver, and tc's program.
        self._whole, self._held, self._opened, self._at_tc = (
            contextlib.ExitStack() for _ in range(4)
        )
        with contextlib.ExitStack() as undo:
            undo.enter_context(interfaces.claim(name))
            self._nftables = undo.enter_context(contextlib.closing(Nftables()))
            if data_plane:
                undo.enter_context(self.veth.made())
            self._whole = undo.pop_all()

    def close(self) -> None:
        with self._whole, self._held:
            self._opened.close()

    def wish(self, known: KernelPorts) -> Wish:
        driver = known.on(self.name)[0].driver
        if (link := known.links.get(self.name)) is None:
            # It is likely to return as it was, and a change of driver interrupts the others.
            return Wish(driver, obstacle=self._obstacle)
        finding = self._findings.get((link["ifindex"], link["mtu"]), "")
        # Most drivers tell only while they run an XDP program.
        runs_xdp = self.driver == "xdp" and link["ifindex"] == self._ifindex
        if runs_xdp or finding == _TAKES_NO_FRAMES:
            finding = self._note(link, "" if xdp_features.takes_frames(link) else _TAKES_NO_FRAMES)
        is_hosts_wire = any(v.has_host and not v.is_routed for v in known.views(self.name))
        return Wish(driver, is_hosts_wire, finding)

    def _note(self, link: Json, finding: str) -> str:
        self._findings = {(link["ifindex"], link["mtu"]): finding}
        return finding

    def follow(self, known: KernelPorts, choice: Choice) -> None:
        """It is left without a `driver` if it is missing, or if this fails."""
        links, ports, views = known.links, known.on(self.name), known.views(self.name)
        link, self._obstacle = links.get(self.name), choice.obstacle
        if (link["ifindex"] if link else 0) != self._ifindex:
            self._opened.close()
            self._held.close()
            self._ifindex = 0
            if link:
                self._hold(link, links.beneath(self.name), ports)
        if link is None:
            return
        # The kernel tells its own frames from others' by this address.
        if links.get(self.veth.kernel_end, {}).get("address") != link["address"]:
            interfaces.set_link(self.veth.kernel_end, "address", link["address"])
        filters, refusal = Filters.of(self.name), choice.why_not_xdp
        if self._guard is None and ports[0].driver != "packet":
            refusal = "this target has no XDP"
        if self._guard and not refusal:
            refusal = self._use_xdp(self._guard, link, views)
        if refusal and self._guard and ports[0].driver == "xdp":
            self._leave_driver()
            fix = "remove 'driver: xdp', and it takes a packet socket"
            raise Failure(f"{self.name} cannot have XDP: {refusal}", fix)
        if refusal:
            self._use_packet_socket(ingress_ifb(self.name, links))
        self.why_not_xdp = refusal
        must_move = filters.at_ingress != self._has_filters or self.is_misplaced()
        if self.driver == "packet" and self._guard and must_move:
            self._hook_at_tc(self._guard, views, has_filters=filters.at_ingress)
        self._why_no_entries, self._has_queues = self._entries_refusal(), has_queues(link)
        self._why_no_exit = {
            XdpInterface.hook: self._xdp_exit_refusal(link, filters),
            TcInterface.hook: self._tc_exit_refusal(filters),
        }

    def is_misplaced(self) -> bool:
        """Whether it needs `follow`, though the kernel has announced nothing."""
        if xdp := self._xdp:
            return xdp.has_other_queues()
        return (at_tc := self._tc) is not None and at_tc.is_misplaced()

    def _hold(self, link: Json, beneath: Sequence[Json], ports: Sequence[HostPort]) -> None:
        with contextlib.ExitStack() as undo:
            mac = next((p.mac for p in ports if not p.vlan and p.HasField("mac")), None)
            undo.enter_context(interfaces.prepared(link, self._least_mtu, mac))
            # From below, since a bond that turns it off does so for its members too.
            for own in (*reversed(beneath), link):
                undo.enter_context(interfaces.without_lro(own))
            listener = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            request = struct.pack("iHH8x", link["ifindex"], _PROMISCUOUS, 0)
            listener.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, request)
            self.veth.lead_to_interface()
            undo.callback(self._write_rules, "")
            self._held = undo.pop_all()
        self._tunnel_fence = diversion.tunnel_fence(self.name)  # the old chain went with its device
        self._ifindex = link["ifindex"]

    def _entries_refusal(self) -> str:
        """Why its program must run no flow entry."""
        if self._ifb:
            return f"{self._ifb} shapes what comes in"
        if self._tc and keeps_frames_in_lists(self.name):
            return f"{self.name} has rx-gro-list on"
        return self._why_no_hook

    def _tc_exit_refusal(self, filters: Filters) -> str:
        if self.driver == "packet" and filters.egress_table:
            return f"tc would send past the nftables table {filters.egress_table} of {self.name}"
        return ""

    def _xdp_exit_refusal(self, link: Json, filters: Filters) -> str:
        """Why XDP cannot send by it. The kernel would discard such frames."""
        if self.driver != "xdp":
            return f"XDP cannot send by {self.name}, which uses a packet socket"
        if filters.shaping:
            return f"XDP would send past the qdisc {filters.shaping} of {self.name}"
        if xdp_features.takes_frames(link):
            return ""
        if kind_of(link) == "veth":
            return f"XDP can send by {self.name} only if its peer has GRO on, from Linux 6.3"
        return f"the driver of {self.name} takes no frames from XDP"

    def _use_xdp(self, guard: Guard, link: Json, views: Sequence[PortView]) -> str:
        """Gives why it cannot."""
        has_large_frames = link["mtu"] > SMALL_FRAME_MTU
        if (
            self.driver != "xdp"
            or has_large_frames != self._has_large_frames
            or self.is_misplaced()
        ):
            self._leave_driver()
            try:
                self._open_xdp(guard, views)
            except (OSError, RuntimeError) as error:
                self._opened.close()
                return self._note(link, _cause(error))
            self._has_large_frames = has_large_frames
            self._note_driver("xdp", "")
        return ""

    def _use_packet_socket(self, ifb: str) -> None:
        if self.driver == "packet" and ifb == self._ifb:
            return
        self._leave_driver()
        if self._data_plane:
            self.veth.cut_tunnels_segments()
            self._attach(Device(kind=Device.PACKET_SOCKET, input=self.veth.own_end))
        if ifb:
            self._opened.callback(self.veth.remove_bypass)
            self.veth.shape_by(ifb)
        self._note_driver("packet", ifb)

    def _leave_driver(self) -> None:
        if self.driver:  # meanwhile the kernel would reset the connections of a NAT
            self._set_rules(takes_ingress=True)
        self._opened.close()

    def _note_driver(self, driver: str, ifb: str) -> None:
        self.driver, self._ifb = driver, ifb
        self.openings += 1
        self._opened.callback(self._leave_tc)
        self._opened.callback(setattr, self, "driver", "")

    def _open_xdp(self, guard: Guard, views: Sequence[PortView]) -> None:
        assert self._data_plane is not None
        interface = XdpInterface(self.name, "guard", self._opened)
        guard.prepare(interface, views, self._opened)
        guard.attach(self.name)
        self._attach(Device(kind=Device.XDP, is_veth=interface.is_veth))
        interface.lead_to(self._data_plane.descriptors(self.name))
        self._xdp = interface
        self._opened.callback(setattr, self, "_xdp", None)
        self._note_hook(interface.hook, self._opened)

    def _hook_at_tc(self, guard: Guard, views: Sequence[PortView], *, has_filters: bool) -> None:
        self._leave_tc()
        self._has_filters = has_filters
        try:
            interface = TcInterface(self.name, "guard", self._at_tc, has_filters=has_filters)
            guard.prepare(interface, views, self._at_tc)
            guard.attach(self.name)
        except OSError as error:
            self._at_tc.close()
            self._why_no_hook = f"the BPF program does not load: {_cause(error)}"
        else:
            self._tc = interface
            self._note_hook(interface.hook, self._at_tc)

    def _leave_tc(self) -> None:
        self._at_tc.close()
        self._tc = self._has_filters = None

    def _note_hook(self, hook: str, undo: contextlib.ExitStack) -> None:
        self.hook, self._why_no_hook = hook, ""
        undo.callback(setattr, self, "hook", "")
        undo.callback(self._tell_exits, 0)

    def lead_to(self, others: Iterable[LinuxInterface]) -> None:
        """Lets the kernel send its cached flows by those that it can, this one included."""
        exits: dict[int, Exit] = {}
        causes = [self._why_no_entries]
        for other in others if self.hook and not self._why_no_entries else ():
            if not other.driver:
                continue
            if refusal := other._why_no_exit.get(self.hook):
                causes.append(refusal)
            else:
                for view in other._views:
                    exits[view.number] = Exit(other._ifindex, view.vlan or 0, other._has_queues)
        self.why_not_in_kernel = "; ".join(filter(None, causes))
        if self.hook and self._guard:
            self._guard.set_exits(self.name, exits)
            self._tell_exits(sum(1 << port for port in exits))

    def _tell_exits(self, exits: int) -> None:
        assert self._data_plane is not None
        for view in self._views if exits != self._told_exits else ():
            self._data_plane.set_kernel_exits(view.number, exits)
        self._told_exits = exits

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
        if self.hook and self._guard:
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
        tunnelled = [view for view in views if view.has_host and view.tunnelled]
        taps = {self._taps[view.number]: view for view in tunnelled if view.number in self._taps}
        chains.append(diversion.egress_rules(self.name, taps))
        self._write_rules("\n".join(filter(None, chains)))
        self._tunnel_fence.keep(diversion.tunnel_fence_rules(self.name, tunnelled))

    def _write_rules(self, rules: str) -> None:
        if rules != self._rules:
            self._nftables.run(replacing(f"netdev {self.veth.name}", rules, is_owned=True))
            self._rules = rules
