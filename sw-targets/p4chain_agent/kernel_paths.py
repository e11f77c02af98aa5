"""How the cores and the kernel hand each other the box's own packets, for each routed port."""

from __future__ import annotations

from p4chain.base.errors import Failure
from p4chain.host.interfaces import set_link
from p4chain.host.ports import KernelPorts
from p4chain.host.tap import open_tap
from p4chain.host.veth import RETURNED, Veth
from p4chain_agent._native import DataPlane


class KernelPaths:
    """A port that the kernel has an interface for gets its packets there, through the veth pair.

    Any other has a TAP device. So has a tunnel's port, for what the host sends into the tunnel.
    """

    def __init__(self, data_plane: DataPlane) -> None:
        self.taps: dict[int, str] = {}  # by port
        self.warnings: list[str] = []
        self._data_plane = data_plane
        self._paths: dict[int, tuple[bool, str]] = {}  # whether there is a TAP, and which veth

    def connect(self, ports: KernelPorts, *, is_box: bool) -> None:
        for port in (port for port in ports.all if port.addresses):
            is_kernels = port.interface and (not port.vlan or ports.interface_of(port))
            veth = Veth(port.interface).own_end if is_kernels else ""
            has_tap, index = is_box and bool(port.tunnelled or not veth), port.index
            if (has_tap, veth) != self._paths.get(index, (False, "")):
                descriptor, name = self._open_tap(port.name) if has_tap else (-1, "")
                self._data_plane.attach_kernel(index, descriptor, veth, RETURNED)
                self._paths[index] = has_tap, veth
                self.taps = {i: own for i, own in (self.taps | {index: name}).items() if own}

    def _open_tap(self, port: str) -> tuple[int, str]:
        """DPDK's virtual devices also forward for a user who may make none."""
        try:
            return open_tap(port)
        except (Failure, OSError) as error:
            self.warnings.append(f"the kernel will not get port {port}'s packets: {error}")
            return -1, ""

    def follow_links(self, ports: KernelPorts) -> None:
        """A TAP device has its port's MAC address and MTU."""
        for index, name in self.taps.items():
            (mac, mtu), link = self._data_plane.links()[index], ports.links.get(name)
            wanted = mac.to_bytes(6).hex(":"), mtu
            if not link or (link["address"], link["mtu"]) != wanted:
                set_link(name, "address", wanted[0], "mtu", str(mtu), "up")
