"""A Linux interface with one of our XDP programs in its driver."""

from __future__ import annotations

import array
import contextlib
import fcntl
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence

from p4chain.host import kernel
from p4chain_xdp._libbpf import Kind, Link, Program
from p4chain_xdp.bpf import Map, load_program

# A frame must fit one page, beside the kernel's own needs.
MOST_MTU = 3400
SMALL_FRAME_MTU = 1700  # above it, io/xdp_device.cpp makes its buffers larger
_MOST_QUEUES = 1024
_ETHTOOL, _GET_FLAGS, _SET_FLAGS, _STRIPS_TAGS = 0x8946, 0x25, 0x26, 1 << 8


def shaping_on(name: str) -> str:
    """The kind of a qdisc that matters, as AF_XDP sends past them all."""
    kinds = {queue["kind"] for queue in kernel.query("tc", "qdisc", "show", "dev", name)}
    return min(kinds - kernel.PLAIN_QUEUES - {"clsact", "ingress"}, default="")


class XdpInterface:
    def __init__(self, name: str, program: str, undo: contextlib.ExitStack) -> None:
        """Raises OSError, here or in `attach`, if the interface cannot have XDP."""
        (link,) = kernel.query("ip", "-details", "link", "show", "dev", name)
        if link["mtu"] > MOST_MTU:
            raise OSError(0, f"its MTU is above {MOST_MTU}")
        self.name, self.index, self.mac = name, int(link["ifindex"]), link["address"]
        self.is_veth = link.get("linkinfo", {}).get("info_kind") == "veth"
        self.sees_tags = True
        self._program, self._undo = program, undo
        self._sockets = Map(Kind.SOCKETS, 4, _MOST_QUEUES)
        self._link: Link | None = None
        self._control = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))

    def load(self, maps: Mapping[str, Map]) -> Program:
        maps = {**maps, "sockets": self._sockets}
        if self.is_veth and self.sees_tags:
            try:
                return load_program(f"{self._program}_tags", self._program, maps, self.index)
            except OSError:
                if self._link:
                    raise
                self.sees_tags = False
        return load_program(self._program, self._program, maps)

    def attach(self, program: Program) -> None:
        if self._link:
            self._link.run(program)
            return
        self._link = Link(program, self.index)
        self._undo.callback(self._link.close)
        if not self.is_veth and (flags := self._ethtool(_GET_FLAGS)) & _STRIPS_TAGS:
            self._ethtool(_SET_FLAGS, flags & ~_STRIPS_TAGS)
            self._undo.callback(self._restore_flags, flags)

    @contextlib.contextmanager
    def unless_gone(self) -> Iterator[None]:
        """An interface that has been deleted refuses everything, and needs nothing."""
        try:
            yield
        except OSError:
            if self.index in dict(socket.if_nameindex()):
                raise

    def lead_to(self, sockets: Sequence[int]) -> None:
        """One for each queue."""
        self._sockets.update(
            {struct.pack("I", queue): struct.pack("I", own) for queue, own in enumerate(sockets)}
        )

    def _restore_flags(self, flags: int) -> None:
        with contextlib.suppress(OSError):
            self._ethtool(_SET_FLAGS, flags)

    def _ethtool(self, command: int, value: int = 0) -> int:
        data = array.array("I", (command, value))
        request = struct.pack("16sP16x", self.name.encode(), data.buffer_info()[0])
        fcntl.ioctl(self._control, _ETHTOOL, request)
        return data[1]
