"""A Linux interface with one of our programs in its driver, or at tc."""

from __future__ import annotations

import array
import contextlib
import fcntl
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from p4chain.host import kernel
from p4chain.host.drivers import MOST_XDP_MTU
from p4chain.host.interfaces import set_link
from p4chain.host.links import kind_of
from p4chain.host.veth import Veth
from p4chain_xdp._libbpf import EgressFilter, Kind, Link, Place, Program, ingress_programs
from p4chain_xdp.bpf import Map, load_program

SMALL_FRAME_MTU = 1700  # above it, io/xdp_chunks.hpp makes its buffers larger
_MOST_QUEUES = 1024
_ETHTOOL, _GET_FLAGS, _SET_FLAGS, _STRIPS_TAGS = 0x8946, 0x25, 0x26, 1 << 8
_GET_CHANNELS = 0x3C


class HookedInterface(ABC):
    """Raises OSError, at any step up to the first `attach`, if it cannot have the program."""

    hook: ClassVar[str]

    def __init__(self, name: str, program: str, undo: contextlib.ExitStack) -> None:
        (self._details,) = kernel.query("ip", "-details", "link", "show", "dev", name)
        self.name, self.index = name, int(self._details["ifindex"])
        self.is_veth = kind_of(self._details) == "veth"
        self._program, self._undo = program, undo
        self._link: Link | EgressFilter | None = None

    @abstractmethod
    def load(self, maps: Mapping[str, Map]) -> Program: ...

    @abstractmethod
    def _first_link(self, program: Program) -> Link | EgressFilter: ...

    def attach(self, program: Program) -> None:
        if self._link:
            self._link.run(program)
        else:
            self._link = self._first_link(program)
            self._undo.callback(self._detach, self._link)

    def _detach(self, link: Link | EgressFilter) -> None:
        link.close()

    @contextlib.contextmanager
    def unless_gone(self) -> Iterator[None]:
        """An interface that has been deleted refuses everything, and needs nothing."""
        try:
            yield
        except OSError:
            if self.index in dict(socket.if_nameindex()):
                raise


class TcInterface(HookedInterface):
    """It adds no qdisc to the interface, since that would keep its owner from adding one.

    So the program runs from tcx, or else where nftables diverts the cores' frames to their veth.
    That takes longer, but comes after all filters and other programs, whatever they answer. Both
    end with the process.
    """

    hook = "tc"

    def __init__(
        self, name: str, program: str, undo: contextlib.ExitStack, *, has_filters: bool
    ) -> None:
        super().__init__(name, program, undo)
        self._has_filters, self._had_company = has_filters, self._has_company()

    def _has_company(self) -> bool:
        return ingress_programs(self.index) > isinstance(self._link, Link)

    def is_misplaced(self) -> bool:
        """Whether other programs have come to tcx or left it, which nobody announces."""
        return not self._has_filters and self._has_company() != self._had_company

    def load(self, maps: Mapping[str, Map]) -> Program:
        return load_program(f"{self._program}_tc", self._program, maps)

    def _first_link(self, program: Program) -> Link | EgressFilter:
        if not (self._has_filters or self._had_company):
            with contextlib.suppress(OSError):  # before Linux 6.6
                return Link(program, self.index, Place.INGRESS)
        return EgressFilter(program, socket.if_nametoindex(Veth(self.name).kernel_end))


class XdpInterface(HookedInterface):
    hook = "xdp"

    def __init__(self, name: str, program: str, undo: contextlib.ExitStack) -> None:
        super().__init__(name, program, undo)
        link = self._details
        if link["mtu"] > MOST_XDP_MTU:
            raise OSError(0, f"its MTU is above {MOST_XDP_MTU}")
        self._sees_tags, self._queues = True, 0
        self._sockets = Map(Kind.SOCKETS, 4, _MOST_QUEUES)
        self._control = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))

    def load(self, maps: Mapping[str, Map]) -> Program:
        maps = {**maps, "sockets": self._sockets}
        if self.is_veth and self._sees_tags:
            try:
                return load_program(f"{self._program}_tags", self._program, maps, self.index)
            except OSError:
                if self._link:
                    raise
                self._sees_tags = False
        return load_program(self._program, self._program, maps)

    def _first_link(self, program: Program) -> Link:
        if not self.is_veth and (flags := self._ethtool(_GET_FLAGS, 0)[0]) & _STRIPS_TAGS:
            self._ethtool(_SET_FLAGS, flags & ~_STRIPS_TAGS)
            self._undo.callback(self._restore_flags, flags)
        return Link(program, self.index, Place.DRIVER)

    def _detach(self, link: Link | EgressFilter) -> None:
        """virtio-net of Linux 6.1 lets the MTU outgrow XDP, and then keeps the program running."""
        found = kernel.query("ip", "link", "show", "dev", self.name, may_fail=True)
        mtu = next((own["mtu"] for own in found if own.get("ifindex") == self.index), 0)
        if mtu > MOST_XDP_MTU:
            set_link(self.name, "mtu", str(MOST_XDP_MTU), may_fail=True)
        link.close()
        if mtu > MOST_XDP_MTU:
            set_link(self.name, "mtu", str(mtu), may_fail=True)

    def lead_to(self, sockets: Sequence[int]) -> None:
        """One for each queue."""
        self._sockets.update(
            {struct.pack("I", queue): struct.pack("I", own) for queue, own in enumerate(sockets)}
        )
        self._queues = len(sockets)

    def has_other_queues(self) -> bool:
        """Than it has sockets for, as after `ethtool -L`. What comes by a new one is lost."""
        try:
            *_, receiving, _, _, combined = self._ethtool(_GET_CHANNELS, *[0] * 8)
        except (OSError, ValueError):  # it has one queue, or has gone
            return False
        return max(receiving + combined, 1) != self._queues

    def _restore_flags(self, flags: int) -> None:
        with contextlib.suppress(OSError):
            self._ethtool(_SET_FLAGS, flags)

    def _ethtool(self, command: int, *values: int) -> Sequence[int]:
        data = array.array("I", (command, *values))
        request = struct.pack("16sP16x", self.name.encode(), data.buffer_info()[0])
        fcntl.ioctl(self._control, _ETHTOOL, request)
        return data[1:]
