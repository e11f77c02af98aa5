"""P4Runtime's packet-in and packet-out, as frames that start with the controller's headers."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

from finsy.proto import p4i, p4r

from p4chain.base.wire import shortest_bytes
from p4chain_p4runtime.refusal import invalid

_LARGEST_FRAME = 1 << 17
_Fields = Sequence[p4i.ControllerPacketMetadata.Metadata]


class CpuPort(NamedTuple):
    send: Callable[[bytes], object]
    receive: Callable[[], bytes]  # waits for a frame, and gives none once the port has closed

    @classmethod
    def pair(cls) -> tuple[CpuPort, socket.socket]:
        """And its other end, which never waits, for a switch in this process."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        theirs.setblocking(False)
        return cls(ours.send, lambda: ours.recv(_LARGEST_FRAME)), theirs


def _fields(info: p4i.P4Info, name: str) -> _Fields:
    headers = info.controller_packet_metadata
    return next((header.metadata for header in headers if header.preamble.name == name), ())


def packet_in(info: p4i.P4Info, frame: bytes) -> p4r.PacketIn:
    fields = _fields(info, "packet_in")
    size = sum(field.bitwidth for field in fields) // 8
    packet, header, left = (
        p4r.PacketIn(payload=frame[size:]),
        int.from_bytes(frame[:size]),
        8 * size,
    )
    for field in fields:
        left -= field.bitwidth
        value = header >> left & (1 << field.bitwidth) - 1
        packet.metadata.add(metadata_id=field.id, value=shortest_bytes(value))
    return packet


def frame_of(info: p4i.P4Info, packet: p4r.PacketOut) -> bytes:
    fields, header = _fields(info, "packet_out"), 0
    given = {part.metadata_id: int.from_bytes(part.value) for part in packet.metadata}
    if given.keys() - {field.id for field in fields}:
        raise invalid("the packet has metadata that the P4Info lacks")
    for field in fields:
        if (value := given.get(field.id, 0)) >> field.bitwidth:
            raise invalid(f"{field.name} has {field.bitwidth} bits")
        header = header << field.bitwidth | value
    return header.to_bytes(sum(field.bitwidth for field in fields) // 8) + packet.payload
