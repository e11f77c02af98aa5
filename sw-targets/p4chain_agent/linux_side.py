"""Keeps a live data plane and this machine's kernel in step with each other, and with the plan."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence

from p4chain.base.errors import Failure
from p4chain.host import addressing, fence, netlink, source_ports, xdp_features
from p4chain.host.drivers import Wish, choose_drivers
from p4chain.host.following import Follower
from p4chain.host.policy import host_policy, kept_ports
from p4chain.host.ports import KernelPorts
from p4chain.host.queues import Xps
from p4chain.host.routes import Route, read_routes
from p4chain.host.traffic import HostTraffic, host_traffic, shared_claims
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Blocks, Host, HostPolicy, HostPort, PortStates
from p4chain_agent._native import DataPlane
from p4chain_agent.kernel_paths import KernelPaths
from p4chain_agent.linux_interface import LinuxInterface
from p4chain_xdp.guard import Guard

_GROUPS = (*netlink.LINK_GROUPS, *netlink.ADDRESS_GROUPS)
_LINK_NEWS = {netlink.ROUTING: _GROUPS, netlink.NETFILTER: (netlink.NFTABLES_GROUP,)}
_ROUTE_NEWS = {
    netlink.ROUTING: (*_GROUPS, *netlink.ROUTE_GROUPS),
    netlink.IPSEC: netlink.POLICY_GROUPS,
}
_POLL_SECONDS = 0.2
_TROUBLES = (Failure, OSError, RuntimeError, ValueError, LookupError)


class LinuxSide:
    """Its calls come one at a time, under `lock`."""

    def __init__(self, data_plane: DataPlane, lock: threading.Lock, plan: Host) -> None:
        """The data plane is configured between this and `start`."""
        self.guard = Guard(plan.guard) if plan.HasField("guard") else None
        self._data_plane, self._lock, self._plan = data_plane, lock, plan
        self._has_ports = self._is_box = plan.holder != Host.REMOTE_SWITCH
        self._undo, self._is_closed = contextlib.ExitStack(), False
        self._interfaces: dict[str, LinuxInterface] = {}
        self._paths, self._addressing = KernelPaths(data_plane), addressing.Addressing()
        self._xps = self._undo.enter_context(contextlib.closing(Xps(self._paths.warnings.append)))
        self._source_ports = source_ports.table_for(
            plan.ports[0].device, may_be_left=plan.is_fenced
        )
        self._source_port_rules = ""
        self._traffic: dict[int, HostTraffic] = {}
        self._faults: dict[str, str] = {}  # by the step that has failed
        self._states: dict[int, PortStates.Port] = {}  # by port
        self._members: dict[int, list[str]] = {}  # by port, the active ones of its bonds
        # What the data plane has been told:
        self._told_links: dict[int, object] = {}
        self._told_policy: bytes | None = None
        self._told_blocks: int | None = None  # their version

    def start(self, least_mtu: int) -> None:
        self._undo.callback(self._try, "source ports", lambda: self._source_ports.keep(""))
        if not self._has_ports:
            self._follow_traffic(self._read_ports(), ())
            return
        opener = self._data_plane if self._plan.holder == Host.DATA_PLANE else None
        for name in dict.fromkeys(p.interface for p in self._plan.ports if p.interface):
            interface = LinuxInterface(name, opener, self.guard, least_mtu)
            self._interfaces[name] = self._undo.enter_context(contextlib.closing(interface))
        self._undo.callback(self._take_addresses_back)
        link_news = {**_LINK_NEWS, netlink.GENERIC: xdp_features.groups()}
        links, routes, poller = (
            self._undo.enter_context(Follower(n)) for n in (link_news, _ROUTE_NEWS, {})
        )
        # First, so that the host's own traffic is never taken.
        self._follow_traffic(ports := self._read_ports(), read_routes(ports.ifindexes()))
        self._catch_up()
        links.start(lambda: self._attempt("links", self._follow_links))
        routes.start(self._follow_routes_aside)
        if self.guard:
            poller.start(self._poll, _POLL_SECONDS)

    def close(self) -> None:
        """Before the data plane stops."""
        self._is_closed = True
        self._undo.close()

    def commit(self, plan: Host) -> None:
        if self.guard:
            self.guard.commit()
            self._told_blocks = None
        earlier, self._plan = self._plan, plan
        if (earlier.ports, earlier.claims) != (plan.ports, plan.claims):
            self._try("routes", self._catch_up)

    def stand_for_box(self, *, is_wanted: bool) -> list[str]:
        """Whether this worker's kernel gets what is addressed to the box. Gives warnings."""
        if self._has_ports or is_wanted == self._is_box:
            return []
        self._is_box = is_wanted
        self._try("interfaces", self._catch_up)
        return [*self._paths.warnings, *self._faults.values()]

    def state(self) -> PortStates:
        """How the ports stand, and what could not be followed."""
        for port in (p for p in self._plan.ports if self._has_ports and not p.interface):
            is_up = self._data_plane.is_up(port.device)
            self._set_link(port, self._data_plane.links()[port.index], "up" if is_up else "down")
        ports = [self._states[index] for index in sorted(self._states)]
        return PortStates(ports=ports, faults=self._faults.values(), warnings=self._paths.warnings)

    def tell_blocks(self) -> None:
        if not (self.guard and self.guard.wants_blocks):
            return
        if (version := self._data_plane.blocks_version()) != self._told_blocks:
            self._told_blocks = version
            self.guard.block(
                (block.function, messages.read_address(block.source), block.until / 1e9)
                for block in Blocks.FromString(self._data_plane.list_blocks(b"")).blocks
            )

    # Following

    def _try(self, name: str, step: Callable[[], None]) -> bool:
        """A fault is shown and tried again, and never ends the following."""
        try:
            step()
        except _TROUBLES as error:
            self._faults = self._faults | {name: f"cannot follow the kernel's {name}: {error}"}
            return False
        self._faults = {step: fault for step, fault in self._faults.items() if step != name}
        return True

    def _attempt(self, name: str, step: Callable[[], None]) -> bool:
        with self._lock:
            return self._is_closed or self._try(name, step)

    def _poll(self) -> bool:
        """Follows what nobody announces."""
        if any(interface.is_misplaced() for interface in self._interfaces.values()):
            self._attempt("links", self._follow_links)
        return self._attempt("blocks", self.tell_blocks)

    def _read_ports(self) -> KernelPorts:
        return KernelPorts(self._plan.ports, self._paths.taps)

    def _catch_up(self) -> None:
        self._follow_links()
        self._follow_links()  # which the first may have changed
        for _ in ("the addresses", "the routes that those bring"):
            self._follow_routes(ports := self._read_ports(), read_routes(ports.ifindexes()))

    def _follow_links(self) -> None:
        ports = self._read_ports()
        self._paths.connect(ports, is_box=self._is_box)
        if self._plan.is_fenced:
            fence.close(
                fence.pairs_among(ports.all_names() | {*self._paths.taps.values()}, ports.links)
            )
        self._source_ports.keep(self._source_port_rules)  # they may have been flushed too
        faults = self._follow_interfaces(ports, wishes := self._wishes(ports))
        if (informed := self._wishes(ports)) != wishes:  # by trying XDP
            faults = self._follow_interfaces(ports, informed)
        with_sockets = (name for name, own in self._interfaces.items() if own.driver == "packet")
        self._xps.keep_off(with_sockets, ports.links)
        for name, interface in self._interfaces.items():
            interface.lead_to(self._interfaces.values())
            is_up = interface.driver and "LOWER_UP" in ports.links[name]["flags"]
            for port in ports.on(name):
                if link := ports.mac_and_mtu(port):
                    if self._misses_failover(ports, port):
                        self._set_link(port, link, "down")  # it is announced when it comes up
                    self._set_link(port, link, "up" if is_up else "down")
                else:
                    self._set_link(port, self._data_plane.links()[port.index], "missing")
        self._paths.follow_links(ports)
        if faults:
            raise faults[0]

    def _misses_failover(self, ports: KernelPorts, port: HostPort) -> bool:
        """A bond tells the switches of its new member only on the VLANs that have a device."""
        members = ports.links.active_members(port.interface)
        earlier, self._members[port.index] = self._members.get(port.index, members), members
        return earlier != members and ports.interface_of(port) is None

    def _wishes(self, ports: KernelPorts) -> dict[str, Wish]:
        return {name: interface.wish(ports) for name, interface in self._interfaces.items()}

    def _follow_interfaces(self, ports: KernelPorts, wishes: dict[str, Wish]) -> list[Exception]:
        faults: list[Exception] = []
        for name, choice in choose_drivers(ports.links, wishes).items():
            interface = self._interfaces[name]
            try:
                interface.follow(ports, choice)
                interface.divert(ports.views(name), self._traffic, self._paths.taps)
            except _TROUBLES as error:
                faults.append(error)
        return faults

    def _set_link(self, port: HostPort, link: tuple[int, int], state: str) -> None:
        index, interface = port.index, self._interfaces.get(port.interface)
        # Opening a device changes them too.
        opening = interface and interface.openings
        if (link, state, opening) != self._told_links.get(index):
            self._data_plane.set_link(index, *link, state == "up")
            self._told_links[index] = link, state, opening
        mac, mtu = self._data_plane.links()[index]
        self._states[index] = PortStates.Port(
            name=port.name,
            device=port.device,
            state=state,
            mac=mac.to_bytes(6).hex(":"),
            mtu=mtu,
            driver=interface.driver if interface else "dpdk",
            why_not_xdp=interface.why_not_xdp if interface else "",
            hook=interface.hook if interface else "",
            why_not_in_kernel=interface.why_not_in_kernel if interface else "",
        )

    def _follow_routes_aside(self) -> bool:
        """A large table takes seconds to read, so that happens without the lock."""

        def step() -> None:
            plan, routes = self._plan, read_routes((ports := self._read_ports()).ifindexes())
            with self._lock:
                if not self._is_closed:
                    self._follow_routes(ports if plan is self._plan else self._read_ports(), routes)

        return self._try("routes", step) and not self._addressing.is_waiting

    def _follow_routes(self, ports: KernelPorts, routes: Sequence[Route]) -> None:
        linked = ((link, port) for port in ports.all if (link := ports.addressed_link(port)))
        self._addressing.follow(linked, routes)
        self._follow_traffic(ports, routes)

    def _follow_traffic(self, ports: KernelPorts, routes: Sequence[Route]) -> None:
        claims = self._plan.claims
        shared = shared_claims(claims, routes) if self._is_box else []
        self._source_port_rules = source_ports.rules_for(shared)
        self._source_ports.keep(self._source_port_rules)
        # Each worker spares the ports, whichever of them has the box's kernel.
        policy = host_policy(routes, ports.names()) if self._has_ports else HostPolicy()
        policy.kept_ports.extend(kept_ports(c for c in claims if c.is_ports or c in shared))
        if (serialized := policy.SerializeToString()) != self._told_policy:
            self._data_plane.set_host_policy(serialized)
            self._told_policy = serialized
        self._traffic = host_traffic(self._plan, routes, ports.ifindexes(), ports.forwarding())
        if self.guard:
            self.guard.set_host_traffic(self._traffic, ports.all)
        for interface in self._interfaces.values():
            interface.set_traffic(self._traffic)

    def _take_addresses_back(self) -> None:
        with contextlib.suppress(*_TROUBLES):
            ports = self._read_ports()
            routes = read_routes(ports.ifindexes())
            for link in filter(None, map(ports.interface_of, ports.all)):
                addressing.take_back(link, routes)
