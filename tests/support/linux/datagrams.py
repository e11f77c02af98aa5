"""Builds and reads IP datagrams as raw bytes, with none of p4chain's own code."""

import struct
from typing import NamedTuple

from scapy.layers.sctp import crc32c

ICMP, TCP, UDP, GRE, ESP, ICMP6, SCTP = 1, 6, 17, 47, 50, 58, 132
HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION_OPTIONS = 0, 43, 44, 60
# The type that answers each query, and the types of errors.
ANSWERS = {ICMP: {8: 0, 13: 14}, ICMP6: {128: 129}}
ERRORS = {ICMP: (3, 4, 5, 11, 12), ICMP6: (1, 2, 3, 4)}
_CHECKSUM_AT = {TCP: 16, UDP: 6, ICMP: 2, ICMP6: 2}
_DONT_FRAGMENT, _MORE_FRAGMENTS = 0x4000, 0x2000


class End(NamedTuple):
    address: bytes
    port: int = 0  # or a query's identifier, at the end that asks


class Piece(NamedTuple):
    """A fragment's place in its datagram."""

    identification: int
    offset: int
    is_last: bool


def _checksum(data):
    return -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF


def _put(data, at, new):
    return data[:at] + new + data[at + len(new) :]


class Datagram(NamedTuple):
    source: bytes
    destination: bytes
    protocol: int
    payload: bytes
    ttl: int = 50
    tos: int = 0
    may_be_cut: bool = False
    options: bytes = b""  # in IPv6, one extension header that starts with its own type
    piece: Piece | None = None

    @classmethod
    def between(cls, source, destination, protocol, payload, **fields):
        """Fills the ports and the checksum into the payload."""
        if protocol in (TCP, UDP, SCTP):
            payload = _put(payload, 0, struct.pack("!HH", source.port, destination.port))
        elif protocol in ANSWERS and payload[0] not in ERRORS[protocol]:
            payload = _put(payload, 4, (source.port | destination.port).to_bytes(2))
        if protocol == SCTP:
            payload = _put(payload, 8, crc32c(payload).to_bytes(4))
        whole = cls(source.address, destination.address, protocol, payload, **fields)
        if at := _CHECKSUM_AT.get(protocol):
            return whole.with_bytes(at, (whole._sum() or 0xFFFF * (protocol == UDP)).to_bytes(2))
        return whole

    @classmethod
    def parse(cls, data):
        if data[0] >> 4 == 4:
            tos, size, number, flags, ttl, protocol = struct.unpack_from("!xBHHHBB", data)
            start = (data[0] & 15) * 4
            assert _checksum(data[:start]) == 0, f"a wrong header checksum in {data.hex()}"
            piece = Piece(number, (flags & 0x1FFF) * 8, not flags & _MORE_FRAGMENTS)
            rest = not flags & _DONT_FRAGMENT, data[20:start], piece if flags & 0x3FFF else None
            return cls(data[12:16], data[16:20], protocol, data[start:size], ttl, tos, *rest)
        first, size, protocol, ttl = struct.unpack_from("!IHBB", data)
        payload, options, piece = data[40 : 40 + size], b"", None
        if protocol in (HOP_BY_HOP, ROUTING, DESTINATION_OPTIONS):
            size = 8 + 8 * payload[1]
            options = bytes([protocol]) + payload[1:size]
            protocol, payload = payload[0], payload[size:]
        if protocol == FRAGMENT:
            protocol, place, number = struct.unpack_from("!BxHI", payload)
            payload, piece = payload[8:], Piece(number, place & ~7, not place & 1)
        rest = ttl, first >> 20 & 0xFF, False, options, piece
        return cls(data[8:24], data[24:40], protocol, payload, *rest)

    def __bytes__(self):
        addresses, protocol, payload = self.source + self.destination, self.protocol, self.payload
        number, offset, is_last = self.piece or (0, 0, True)
        if self.is_ipv4:
            size = 20 + len(self.options)
            flags = offset // 8 | _MORE_FRAGMENTS * (not is_last)
            flags |= _DONT_FRAGMENT * (not self.may_be_cut and not self.piece)
            fields = self.tos, size + len(payload), number, flags, self.ttl, protocol
            header = struct.pack("!BBHHHBBxx", 0x40 + size // 4, *fields) + addresses + self.options
            return _put(header, 10, _checksum(header).to_bytes(2)) + payload
        if self.piece:
            payload = struct.pack("!BxHI", protocol, offset + (not is_last), number) + payload
            protocol = FRAGMENT
        if self.options:
            protocol, payload = self.options[0], bytes([protocol]) + self.options[1:] + payload
        first = 6 << 28 | self.tos << 20
        return struct.pack("!IHBB", first, len(payload), protocol, self.ttl) + addresses + payload

    @property
    def is_ipv4(self):
        return len(self.source) == 4

    @property
    def ends(self):
        ports, answers = (0, 0), ANSWERS.get(self.protocol, {})
        if self.protocol in (TCP, UDP, SCTP):
            ports = struct.unpack_from("!HH", self.payload)
        elif answers and self.payload[0] not in ERRORS[self.protocol]:
            ports = int.from_bytes(self.payload[4:6]), 0
            ports = ports if self.payload[0] in answers else ports[::-1]
        return End(self.source, ports[0]), End(self.destination, ports[1])

    @property
    def quote(self):
        is_error = self.protocol in ERRORS and self.payload[0] in ERRORS[self.protocol]
        return Datagram.parse(self.payload[8:]) if is_error else None

    @property
    def content(self):
        """The payload without what a NAT changes."""
        payload = self.payload[:8] if self.quote else self.payload
        if at := _CHECKSUM_AT.get(self.protocol):
            payload = _put(payload, at, bytes(2))[: len(payload)]
        if self.protocol in (TCP, UDP, SCTP):
            return payload[4:]
        return (
            _put(payload, 4, bytes(2)) if self.protocol in ANSWERS and not self.quote else payload
        )

    @property
    def checksum(self):
        if self.protocol == UDP and self.payload[6:8] == bytes(2):
            return "none"
        return "wrong" if self.protocol in _CHECKSUM_AT and self._sum() else "right"

    def _sum(self):
        lengths = struct.pack("!HH", self.protocol, len(self.payload))
        pseudo_header = b"" if self.protocol == ICMP else self.source + self.destination + lengths
        return _checksum(pseudo_header + self.payload)

    def with_bytes(self, at, new):
        return self._replace(payload=_put(self.payload, at, new))

    def with_wrong_checksum(self):
        at = _CHECKSUM_AT[self.protocol]
        return self.with_bytes(at, bytes([self.payload[at] % 254 + 1]))

    def fragment(self, identification, start, stop):
        piece = Piece(identification, start, stop >= len(self.payload))
        return self._replace(payload=self.payload[start:stop], piece=piece)


def reassembled(arrivals):
    """Joins the fragments among these ports and datagrams. Those that make no whole stay."""
    whole, waiting = [], {}
    for port, datagram in arrivals:
        if not datagram.piece:
            whole.append((port, datagram))
            continue
        name = port, datagram.source, datagram.destination, datagram.piece.identification
        waiting.setdefault(name, set()).add(datagram)
        pieces, payload = sorted(waiting[name], key=lambda own: own.piece.offset), b""
        for each in pieces:
            if each.piece.offset != len(payload):
                break
            payload += each.payload
        else:
            if pieces[-1].piece.is_last:
                whole.append((port, pieces[0]._replace(payload=payload, piece=None)))
                del waiting[name]
    return whole + [(name[0], next(iter(pieces))) for name, pieces in waiting.items()]
