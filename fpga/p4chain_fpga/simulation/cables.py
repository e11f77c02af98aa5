"""Joins the simulator's ports to Linux interfaces."""

from __future__ import annotations

import contextlib
import select
import socket
import struct
import threading
from collections.abc import Callable, Mapping

from p4chain.base.errors import Failure, InputError, quoted
from p4chain.pipeline.traffic import ELEMENT_PORT
from p4chain_fpga.simulation.simulator import MAX_FRAME, Simulator
from p4chain_p4runtime.cpu_port import CpuPort

_ALL_PROTOCOLS = 3
_SOL_PACKET, _ADD_MEMBERSHIP, _AUXDATA, _IGNORE_OUTGOING, _PROMISCUOUS = 263, 1, 8, 23, 1
_RCVBUFFORCE, _BUFFER_BYTES = 33, 4 << 20
_AUXILIARY = struct.Struct("I12xHH")  # status, and the VLAN tag that the kernel took off
_HAS_VLAN, _HAS_VLAN_TYPE = 1 << 4, 1 << 6
# Each port's turn is as long, as on links of one speed. So a burst of short frames passes whole,
# before the hosts' answers to its first ones.
_TURN_BYTES, _SHORTEST_FRAME = 1 << 15, 64

Elements = Callable[[list[bytes]], list[bytes]]  # takes frames, and gives those that it has ready


def _open(name: str) -> socket.socket:
    try:
        index = socket.if_nametoindex(name)
    except (OSError, ValueError):
        raise InputError(f"there is no interface {quoted(name)}", "see: ip link") from None
    try:
        cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    except PermissionError:
        raise Failure(f"no right to open {name}", "run it with sudo") from None
    cable.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, struct.pack("iH10x", index, _PROMISCUOUS))
    for option in (_AUXDATA, _IGNORE_OUTGOING):
        cable.setsockopt(_SOL_PACKET, option, 1)
    cable.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    with contextlib.suppress(PermissionError):
        cable.setsockopt(socket.SOL_SOCKET, _RCVBUFFORCE, _BUFFER_BYTES)
    cable.bind((name, _ALL_PROTOCOLS))
    cable.setblocking(False)
    return cable


def _receive(cable: socket.socket) -> bytes:
    frame, notes, _, _ = cable.recvmsg(MAX_FRAME - 4, 64)
    status, vlan, vlan_type = _AUXILIARY.unpack(notes[0][2]) if notes else (0, 0, 0)
    if not status & _HAS_VLAN:
        return frame
    tag = struct.pack("!HH", vlan_type if status & _HAS_VLAN_TYPE else 0x8100, vlan)
    return frame[:12] + tag + frame[12:]


def cpu_port_on(name: str) -> CpuPort:
    """For a board, whose host queue Linux shows as that interface."""
    cable = _open(name)

    def receive() -> bytes:
        while True:
            select.select([cable], [], [])
            with contextlib.suppress(OSError):  # the link was down
                return _receive(cable)

    return CpuPort(cable.send, receive)


class Cables(contextlib.ExitStack):
    def __init__(self, interfaces: Mapping[int, str]) -> None:
        super().__init__()
        self._by_port = {port: self.enter_context(_open(name)) for port, name in interfaces.items()}

    def add_cpu_port(self, port: int) -> CpuPort:
        cpu, end = CpuPort.pair()
        self._by_port[port] = self.enter_context(end)
        return cpu

    def carry(
        self, simulator: Simulator, stopping: threading.Event, elements: Elements | None
    ) -> None:
        """What the simulator is too slow for waits in the kernel, which drops the excess."""
        ports = {cable: port for port, cable in self._by_port.items()}
        for_elements: list[bytes] = []
        while not stopping.is_set():
            returning = elements(for_elements) if elements else []
            readable = select.select(ports, [], [], 0 if returning else 0.05)[0]
            for data in returning:
                simulator.send(ELEMENT_PORT, data)
            for cable in readable:
                with contextlib.suppress(OSError):  # no more, or the link is down
                    room = _TURN_BYTES
                    while room > 0:
                        simulator.send(ports[cable], data := _receive(cable))
                        room -= max(len(data), _SHORTEST_FRAME)
            left = simulator.drain()[1] if readable or returning else []
            for_elements = [frame.data for frame in left if frame.port == ELEMENT_PORT]
            for frame in left:
                with contextlib.suppress(OSError, KeyError):  # as on a wire that is not there
                    self._by_port[frame.port].send(frame.data)
