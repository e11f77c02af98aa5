"""The test frames. Their addresses are those set aside for benchmarks, which nobody routes."""

from __future__ import annotations

import random
import struct
from typing import NamedTuple

from p4chain.base.layout import TCP, UDP
from p4chain.model.rewrite import checksum

MAC_BYTES, ETHERNET_BYTES, SHORTEST = 12, 14, 60
_PREFIXES = {4: bytes([198, 18]), 6: bytes.fromhex("20010002").ljust(14, b"\0")}
_TYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
_DONT_FRAGMENT, _ACK = 0x4000, 0x10
_PAYLOAD = random.Random(0).randbytes(1 << 16)


class Flow(NamedTuple):
    macs: bytes  # the destination and the source
    version: int = 4
    protocol: int = UDP
    number: int = 0  # which picks its addresses and ports

    @property
    def header_bytes(self) -> int:
        return (
            ETHERNET_BYTES + (20 if self.version == 4 else 40) + (20 if self.protocol == TCP else 8)
        )

    def of_size(self, size: int) -> bytes:
        return self.frame(0, size - self.header_bytes)

    def frame(self, start: int, count: int, *, is_summed: bool = True) -> bytes:
        """With that part of the flow's bytes. Unless it `is_summed`, TCP's checksum is 0."""
        pick = random.Random(self.number)
        addresses = b"".join(_PREFIXES[self.version] + pick.randbytes(2) for _ in "sd")
        # These ports have no service, such as a tunnel that a NIC would look into.
        ports = struct.pack("!HH", *(pick.randrange(49152, 65536) for _ in "sd"))
        if self.protocol == TCP:
            rest, at = struct.pack("!IIBBH4x", 1 + start, 1, 0x50, _ACK, 0xFFFF), 16
        else:
            rest, at = struct.pack("!H2x", 8 + count), 6
        segment = bytearray(ports + rest + _PAYLOAD[start : start + count])
        if is_summed:
            total = checksum(addresses + struct.pack("!HH", self.protocol, len(segment)) + segment)
            segment[at : at + 2] = (total or 0xFFFF * (self.protocol == UDP)).to_bytes(2)
        if self.version == 4:
            fields = 0x45, 20 + len(segment), 0, _DONT_FRAGMENT, 64, self.protocol
            header = struct.pack("!BxHHHBB", *fields)
            header += checksum(header + addresses).to_bytes(2)
        else:
            header = struct.pack("!IHBB", 6 << 28, len(segment), self.protocol, 64)
        return self.macs + _TYPES[self.version] + header + addresses + segment


def tagged(frame: bytes, tags: str) -> bytes:
    """The tags are in hexadecimal."""
    return frame[:MAC_BYTES] + bytes.fromhex(tags) + frame[MAC_BYTES:]


def without_ident(frame: bytes) -> bytes:
    """A card may number the segments as it likes, if IPv4's checksum holds."""
    if frame[MAC_BYTES:ETHERNET_BYTES] != _TYPES[4] or checksum(frame[ETHERNET_BYTES:34]):
        return frame
    return frame[:18] + frame[20:24] + frame[26:]
