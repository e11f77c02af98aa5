"""Gives each fragment its datagram's key, holding it until the first fragment has come."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from p4chain.base.layout import IPV4
from p4chain.match import values
from p4chain.model.packet import Packet
from p4chain.model.rewrite import adjust
from p4chain.pipeline.hashing import endpoint_hash
from p4chain.pipeline.traffic import FRAGMENT_TIMEOUT_SECONDS, MAX_HELD_PER_DATAGRAM

MAX_DATAGRAM = 65535


@dataclass
class _Datagram:
    started: int
    number: int
    first: Packet | None = None
    held: list[Packet] = field(default_factory=list)
    seen: values.Values = ()
    size: int = 0


class Fragments:
    def __init__(self) -> None:
        self._datagrams: dict[tuple[int, ...], _Datagram] = {}
        self._counts: Counter[int] = Counter()

    def next_number(self, bucket: int) -> int:
        """The buckets start far apart, in IPv4's 16 bits and in IPv6's 32."""
        self._counts[bucket] += 1
        return self._counts[bucket] - 1 + bucket * 0x0100_0100

    def accept(self, packet: Packet, bucket: int, second: int) -> Iterator[tuple[Packet, str]]:
        """The fragments that can go on now, each with the reason to drop it, if there is one."""
        key, start = packet.key, packet.fragment_offset
        stop = start + packet.end - packet.fragment_start
        if stop > MAX_DATAGRAM or stop == start:
            yield packet, "bad_fragment"
            return
        shared = (key[name] for name in ("port", "vlan", "inner_vlan", "family", "src", "dst"))
        name = (*shared, packet.fragment_id, key["protocol"] if key["family"] == IPV4 else 0)
        if name not in self._datagrams:
            self._datagrams[name] = _Datagram(second, self.next_number(bucket))
        datagram = self._datagrams[name]
        if start == 0:
            datagram.first = packet
        elif datagram.first is None and len(datagram.held) == MAX_HELD_PER_DATAGRAM:
            yield packet, "fragment_limit"
            return
        datagram.seen = values.merged((*datagram.seen, (start, stop - 1)))
        if not packet.more_fragments:
            datagram.size = stop
        if (first := datagram.first) is None:
            datagram.held.append(packet)
            return
        ready, datagram.held = [packet, *datagram.held], []
        if datagram.size and values.includes(datagram.seen, values.between(0, datagram.size - 1)):
            del self._datagrams[name]
        headers = first.transport_header_end - first.fragment_start
        # One that overlaps the transport header could change the ports after the check (RFC 1858).
        yield from (
            (piece, "bad_fragment") for piece in ready if 0 < piece.fragment_offset < headers
        )
        for piece in (piece for piece in ready if not 0 < piece.fragment_offset < headers):
            piece.key, piece.datagram_number = dict(first.key), datagram.number
            yield piece, ""

    def expire(self, second: int) -> list[Packet]:
        lost = []
        for name, datagram in list(self._datagrams.items()):
            if second > datagram.started + FRAGMENT_TIMEOUT_SECONDS:
                lost += self._datagrams.pop(name).held
        return sorted(lost, key=lambda packet: packet.position)


def renumbered(data: bytes, packet: Packet, number: int, receiver: int, seed: int) -> bytes:
    """Gives an IPv4 packet or an IPv6 fragment a new identification (RFC 7739)."""
    frame, new = bytearray(data), number + endpoint_hash(receiver, 0, seed)
    if packet.key["family"] == IPV4:
        adjust(frame, packet.network + 10, new % 2**16 - packet.fragment_id)
        frame[packet.network + 4 : packet.network + 6] = (new % 2**16).to_bytes(2)
    else:
        frame[packet.fragment_start - 4 : packet.fragment_start] = (new % 2**32).to_bytes(4)
    return bytes(frame)
