"""Writes pcap and pcapng files of Ethernet frames."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import BinaryIO

from p4chain.base.options import SECOND
from p4chain.captures.links import ETHERNET

SNAP_LENGTH = 262144
_MAX_COMMENT_BYTES = 2000


class PcapWriter:
    def __init__(self, file: BinaryIO, *, nanoseconds: bool = False) -> None:
        self._file = file
        self._tick = 1 if nanoseconds else 1000
        magic = 0xA1B23C4D if nanoseconds else 0xA1B2C3D4
        file.write(struct.pack("<IHHiIII", magic, 2, 4, 0, 0, SNAP_LENGTH, ETHERNET))

    def write(self, time: int, data: bytes, length: int = 0) -> None:
        """`length` is that of a frame of which `data` is only the start."""
        seconds, rest = divmod(time, SECOND)
        self._file.write(
            struct.pack("<IIII", seconds, rest // self._tick, len(data), length or len(data)) + data
        )


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _options(*options: tuple[int, bytes]) -> bytes:
    return b"".join(
        struct.pack("<HH", code, len(v)) + _padded(v) for code, v in (*options, (0, b""))
    )


class PcapngWriter:
    """With an interface for each port and a comment on each packet."""

    def __init__(self, file: BinaryIO, interfaces: Iterable[str]) -> None:
        self._file = file
        self._block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        for name in interfaces:
            in_nanoseconds = _options((2, name.encode()), (9, b"\x09"))
            self._block(1, struct.pack("<HHI", ETHERNET, 0, SNAP_LENGTH) + in_nanoseconds)

    def write(self, time: int, interface: int, data: bytes, comment: str) -> None:
        kept = data[:SNAP_LENGTH]
        head = struct.pack("<IIIII", interface, time >> 32, time & 0xFFFFFFFF, len(kept), len(data))
        text = comment.encode(errors="replace")[:_MAX_COMMENT_BYTES].decode(errors="ignore")
        self._block(6, head + _padded(kept) + _options((1, text.encode())))

    def _block(self, kind: int, body: bytes) -> None:
        size = struct.pack("<I", len(body) + 12)
        self._file.write(struct.pack("<I", kind) + size + body + size)
