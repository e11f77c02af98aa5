"""Reads pcap and pcapng files, gzipped or not, as Ethernet frames."""

from __future__ import annotations

import contextlib
import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from p4chain.base.errors import InputError, Location
from p4chain.base.options import SECOND
from p4chain.captures.links import TO_ETHERNET

MAX_RECORD_BYTES = 16 << 20
# Leaves room to loop before the seconds overflow a pcap file's 32 bits.
LATEST_TIME = (2**32 - 2**27) * SECOND

# Ticks in a second, and the size of a record's header.
_PCAP_MAGICS = {0xA1B2C3D4: (10**6, 16), 0xA1B23C4D: (10**9, 16), 0xA1B2CD34: (10**6, 24)}
_SECTION = b"\x0a\x0d\x0d\x0a"
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_RESOLUTION, _TIME_OFFSET = 9, 14


class _Interface(NamedTuple):
    link_type: int
    snap_length: int
    ticks: int
    offset: int


class Capture:
    """Iterating gives each frame's time in nanoseconds and its bytes, and can be done again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_nanoseconds = False
        self._count = 0
        self._tell: Callable[[], int] = lambda: 0
        next(iter(self), None)
        self.size = path.stat().st_size

    @property
    def bytes_read(self) -> int:
        with contextlib.suppress(ValueError):
            return self._tell()
        return self.size

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        self._count = 0
        try:
            if self.path.exists() and not self.path.is_file():
                raise self._fault("this is not a regular file", "save the capture to one")
            with self.path.open("rb") as raw:
                self._tell = raw.tell
                file: BufferedIOBase = (
                    gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                )
                magic = file.read(4)
                for time, data in (
                    self._pcapng(file) if magic == _SECTION else self._pcap(file, magic)
                ):
                    if not 0 <= time < LATEST_TIME:
                        raise self._damaged("has a time before 1970 or after 2100")
                    self._count += 1
                    yield time, data
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self._damaged("is in a damaged or unfinished part of the gzip file") from None
        except (struct.error, IndexError):
            raise self._damaged("is in a damaged block") from None
        except OSError as error:
            raise self._fault(f"cannot read the file: {error.strerror}", "check the path") from None

    def _fault(self, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, Location(str(self.path)))

    def _damaged(self, how: str) -> InputError:
        fix = f"keep the packets before it: editcap -r FILE NEW 1-{self._count}"
        return self._fault(
            f"packet {self._count + 1} {how}", fix if self._count else "capture again"
        )

    def _take(self, file: BufferedIOBase, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise self._damaged(f"claims a size of {size} bytes")
        data = file.read(size)
        if len(data) < size:
            raise self._damaged("is cut off by the end of the file")
        return data

    def _converter(self, link_type: int) -> Callable[[bytes], bytes]:
        if link_type not in TO_ETHERNET:
            raise self._fault(
                f"link type {link_type} is not supported",
                "capture on an Ethernet, raw IP or loopback interface, or on 'any'",
            )
        return TO_ETHERNET[link_type]

    def _pcap(self, file: BufferedIOBase, magic: bytes) -> Iterator[tuple[int, bytes]]:
        order = "<" if int.from_bytes(magic, "little") in _PCAP_MAGICS else ">"
        known = _PCAP_MAGICS.get(int.from_bytes(magic, "little" if order == "<" else "big"))
        if known is None:
            cause = "this is not a pcap or pcapng file" if magic else "the file is empty"
            raise self._fault(cause, "record one with tcpdump -w; only gzip may be left packed")
        ticks, header_size = known
        self.has_nanoseconds = ticks == SECOND
        convert = self._converter(struct.unpack(f"{order}16xI", self._take(file, 20))[0] & 0xFFFF)
        header = struct.Struct(f"{order}III{header_size - 12}x")
        while start := file.read(header_size):
            if len(start) < header_size:
                raise self._damaged("is cut off by the end of the file")
            seconds, fraction, size = header.unpack(start)
            yield seconds * SECOND + fraction * (SECOND // ticks), convert(self._take(file, size))

    def _blocks(self, file: BufferedIOBase) -> Iterator[tuple[str, int, bytes]]:
        kind, order = _SECTION, ""
        while kind:
            head = self._take(file, 8)
            order = _BYTE_ORDERS.get(head[4:], "") if kind == _SECTION else order
            if not order:
                raise self._damaged("is in a damaged block")
            number, size = struct.unpack(f"{order}II", kind + head[:4])
            rest = head[4:] + self._take(file, size - 12)
            if rest[-4:] != head[:4]:
                raise self._damaged("is in a damaged block")
            yield order, number, rest[:-4]
            kind = file.read(4)

    def _pcapng(self, file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
        interfaces: list[_Interface] = []
        time = 0
        for order, kind, body in self._blocks(file):
            if kind == int.from_bytes(_SECTION):
                interfaces = []
            elif kind == _INTERFACE:
                interfaces.append(_interface(order, body))
                self.has_nanoseconds |= 10**6 % interfaces[-1].ticks != 0
            elif kind == _SIMPLE_PACKET:
                (size,) = struct.unpack_from(f"{order}I", body)
                size = min(size, interfaces[0].snap_length or size)
                yield time, self._converter(interfaces[0].link_type)(body[4 : 4 + size])
            elif kind in (_PACKET, _OLD_PACKET):
                fields = f"{order}{'I' if kind == _PACKET else 'H2x'}III4x"
                number, high, low, size = struct.unpack_from(fields, body)
                if 20 + size > len(body):
                    raise self._damaged("is in a damaged block")
                interface = interfaces[number]
                time = (high << 32 | low) * SECOND // interface.ticks + interface.offset * SECOND
                yield time, self._converter(interface.link_type)(body[20 : 20 + size])


def _interface(order: str, body: bytes) -> _Interface:
    link_type, snap_length = struct.unpack_from(f"{order}H2xI", body)
    ticks, offset, at = 10**6, 0, 8
    while at + 4 <= len(body):
        code, size = struct.unpack_from(f"{order}HH", body, at)
        if code == _RESOLUTION:
            ticks = 2 ** (body[at + 4] & 0x7F) if body[at + 4] & 0x80 else 10 ** body[at + 4]
        elif code == _TIME_OFFSET:
            (offset,) = struct.unpack_from(f"{order}q", body, at + 4)
        at += 4 + size + -size % 4
    return _Interface(link_type, snap_length, ticks, offset)
