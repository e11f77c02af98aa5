"""The veth pair that lies between a Linux interface and the data plane.

What the data plane sends into it with `RETURNED` as its mark arrives on the interface again, as if
from the wire. In the other direction it carries what nftables diverts to a packet socket.
"""

from __future__ import annotations

import contextlib
import re
import zlib
from collections.abc import Iterator

from p4chain.host import kernel
from p4chain.host.links import Links, kind_of

RETURNED = 0x70340001
MOST_MTU = 65535
# Classic BPF, which needs neither a compiler nor a privilege of its own.
_DROP, _ACCEPT = "1,6 0 0 2", "1,6 0 0 0"
_IS_RETURNED = f"4,32 0 0 4294963220,21 0 1 {RETURNED},6 0 0 4294967295,6 0 0 0"
_EVERYTHING = ("u32", "match", "u32", "0", "0")
_BYPASS = ("ingress", "pref", "1", "protocol", "all", "handle", "0x7034", "bpf")
# The data plane cuts only plain TCP and UDP, so the kernel must cut the rest on the way.
_OTHER_SEGMENTATION = r"tx-(?:gre|ipxip|udp_tnl|sctp)[\w-]*-segmentation|tx-gso-list"
_HANDS_OVER_UDP_SEGMENTS = 6, 2  # an earlier Linux drops them at a packet socket


class Veth:
    def __init__(self, interface: str) -> None:
        self._interface = interface
        self.name = f"p4c{zlib.crc32(interface.encode()):08x}"
        self.kernel_end, self.own_end = f"{self.name}k", f"{self.name}d"

    @contextlib.contextmanager
    def made(self, mtu: int = MOST_MTU, *, has_offloads: bool = True) -> Iterator[None]:
        self.remove()  # left by a data plane that was killed
        ends = ("name", self.kernel_end, "type", "veth", "peer", "name", self.own_end)
        kernel.run_tool("ip", "link", "add", *ends)
        try:
            for end in (self.kernel_end, self.own_end):
                kernel.set_setting(f"ipv6/conf/{end}/disable_ipv6", 1)
                kernel.run_tool("tc", "qdisc", "add", "dev", end, "clsact")
                # Packet sockets see a frame before this filter does.
                last = ("ingress", "pref", "9", "protocol", "all", "bpf", "da", "bytecode", _DROP)
                kernel.run_tool("tc", "filter", "add", "dev", end, *last)
                alias = ("alias", f"p4chain: {self._interface}")
                kernel.run_tool("ip", "link", "set", "dev", end, "mtu", str(mtu), *alias, "up")
            if not has_offloads:
                turn_off_offloads(self.kernel_end, self.own_end)
            yield
        finally:
            self.remove()

    def remove(self) -> None:
        kernel.run_tool("ip", "link", "delete", "dev", self.kernel_end, may_fail=True)
        self.remove_bypass()

    def lead_to_interface(self) -> None:
        """Frames with the mark arrive on the interface, and the others leave by it."""
        is_returned = "bpf", "bytecode", _IS_RETURNED
        self._redirect("ingress", 1, is_returned, "ingress", self._interface)
        self._redirect("ingress", 2, _EVERYTHING, "egress", self._interface)

    def _redirect(self, hook: str, number: int, match: tuple[str, ...], way: str, to: str) -> None:
        place = ("dev", self.kernel_end, hook, "pref", str(number))
        kernel.run_tool("tc", "filter", "delete", *place, may_fail=True)
        action = ("action", "mirred", way, "redirect", "dev", to)
        kernel.run_tool("tc", "filter", "add", *place, "protocol", "all", *match, *action)

    def cut_tunnels_segments(self) -> None:
        features = kernel.run_tool("ethtool", "--show-features", self.kernel_end)
        kinds = _OTHER_SEGMENTATION
        if kernel.version() < _HANDS_OVER_UDP_SEGMENTS:
            kinds += "|tx-udp-segmentation"
        if names := re.findall(rf"^\s*({kinds}): on$", features, re.MULTILINE):
            settings = (word for name in names for word in (name, "off"))
            kernel.run_tool("ethtool", "--features", self.kernel_end, *settings)

    def shape_by(self, ifb: str) -> None:
        """What returns from an IFB device skips nftables' ingress hook, so it is shaped here."""
        self._redirect("egress", 2, _EVERYTHING, "egress", ifb)
        bypass = (*_BYPASS, "da", "bytecode", _ACCEPT)
        kernel.run_tool("tc", "filter", "replace", "dev", self._interface, *bypass)

    def remove_bypass(self) -> None:
        kernel.run_tool("tc", "filter", "delete", "dev", self._interface, *_BYPASS, may_fail=True)
        place = ("dev", self.kernel_end, "egress", "pref", "2")  # the guard may be the first
        kernel.run_tool("tc", "filter", "delete", *place, may_fail=True)


def turn_off_offloads(*names: str) -> None:
    """The kernel then finishes checksums and segments for a reader that cannot.

    BMv2's capture buffer also has over a thousand slots of the MTU then, and not 32 of 64 kB.
    """
    for name in names:
        kernel.run_tool("ethtool", "--features", name, "tx", "off", "gso", "off", "gro", "off")


def ingress_ifb(name: str, links: Links) -> str:
    """The IFB device that shapes what comes in by this interface, or ""."""
    filters = kernel.query("tc", "filter", "show", "dev", name, "ingress", may_fail=True)
    targets = (a.get("to_dev") for f in filters for a in f.get("options", {}).get("actions", ()))
    return next((to for to in targets if kind_of(links.get(to, {})) == "ifb"), "")
