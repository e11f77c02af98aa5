"""The ports: VLAN tags, routing, the MTU, and what the box answers itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from p4chain.base.addresses import Address
from p4chain.base.layout import ARP, IPV4, IPV6, TCP
from p4chain.base.options import SECOND
from p4chain.config.chains import Config
from p4chain.functions.rates import Allowance, Rate, TokenBucket
from p4chain.model import answers
from p4chain.model.packet import RST, VLAN_TYPES, Dropped, Packet
from p4chain.model.rewrite import adjust, checksum, word_sum
from p4chain.model.tunnels import Tunnels
from p4chain.pipeline.traffic import ERRORS_PER_SECOND, MAX_FRAME, Event, Kind
from p4chain.ports.topology import LINK_LOCAL, Port

_ARP_REQUEST = bytes.fromhex("0001 0800 06 04 0001")
_DONT_FRAGMENT, _MORE_FRAGMENTS = 0x4000, 0x2000
_SOURCE_ROUTES = 131, 137  # loose and strict


class Link:
    def __init__(self, config: Config, tunnels: Tunnels, emit: Callable[[Event], None]) -> None:
        self._config = config
        self._ports = config.topology.ports
        self._tunnels = tunnels
        self._emit = emit
        self._errors = TokenBucket(Allowance(Rate(ERRORS_PER_SECOND, SECOND), ERRORS_PER_SECOND))
        self.now = 0

    def is_own(self, address: Address) -> bool:
        return any(network.holds(address) for network in self._config.own_networks)

    def receive(self, port: int, data: bytes) -> bytes:
        """Takes off the port's own tag. A capture made on a VLAN interface has none."""
        if len(data) > MAX_FRAME:
            raise Dropped("oversize")
        vlan = self._ports[port].options.vlan
        if vlan is None or len(data) < 18 or int.from_bytes(data[12:14]) not in VLAN_TYPES:
            return data
        if int.from_bytes(data[14:16]) & 0xFFF != vlan:
            raise Dropped("wrong_vlan")
        return data[:12] + data[16:]

    def forward(self, packet: Packet, egress: int, rewritten: bytes, destination: Address) -> None:
        """Errors quote `packet`, which is as its sender knows it; `rewritten` is what leaves."""
        port = self._ports[egress]
        mtu, size = port.options.mtu or MAX_FRAME, packet.end - packet.network
        if tunnel := self._tunnels.taken_by(egress, rewritten):
            mtu = tunnel.inner_mtu(mtu)
        if not port.routed:
            if size > mtu:
                raise Dropped("too_big")
            self._send(packet, port, rewritten, Kind.SENT)
            return
        self._check_header(packet)
        if self.is_own(destination):
            raise Dropped("kernel")
        # RFC 1812 5.3.4: what came as a link-layer broadcast or multicast goes no further.
        if packet.data[0] & 1:
            raise Dropped("martian")
        if LINK_LOCAL[IPV6].holds(packet.address("src")) or _has_source_route(packet):
            raise Dropped("not_routable")
        is_ipv4 = packet.key["family"] == IPV4
        if packet.number(packet.network + (8 if is_ipv4 else 7)) <= 1:
            self._send_error(packet, answers.TIME_EXCEEDED)
            raise Dropped("ttl_exceeded")
        if size > mtu and (not is_ipv4 or packet.number(packet.network + 6, 2) & _DONT_FRAGMENT):
            self._send_error(packet, answers.TOO_BIG, mtu)
            raise Dropped("too_big")
        body = bytearray(rewritten[packet.network :])
        body[8 if is_ipv4 else 7] -= 1
        if is_ipv4:
            adjust(body, 10, -0x100)
        destination = tunnel.peer if tunnel else destination
        route = self._config.topology.route(destination, egress)
        next_hop = route.gateway if route and route.gateway else destination
        ether_type = packet.data[packet.network - 2 : packet.network]
        header = b"\2\0" + next_hop.packed[-4:] + port.mac.to_bytes(6) + ether_type
        for piece in _fragments(body[:size], mtu) if size > mtu else [body]:
            self._send(packet, port, header + piece, Kind.SENT)

    def reject(self, packet: Packet, codes: tuple[int, int] | None = None) -> None:
        if codes is not None:
            self._send_error(packet, ((3, codes[0]), (1, codes[1])))
        elif packet.key["protocol"] != TCP:
            self._send_error(packet, answers.PORT_UNREACHABLE)
        elif answers.may_be_answered(packet) and not packet.key["tcp_flags"] & RST:
            self._answer(packet, answers.tcp_reset(packet))

    def report_no_route(self, packet: Packet) -> None:
        port = self._ports[packet.key["port"]]
        if any(network.family == packet.key["family"] for network in port.options.address):
            self._send_error(packet, answers.NO_ROUTE)

    def deliver_locally(self, packet: Packet) -> None:
        self._check_header(packet)
        body = None if packet.is_fragment or packet.data[6] & 1 else self._local_answer(packet)
        if body is None:
            raise Dropped("kernel")
        self._answer(packet, body, to_all_nodes=packet.is_ip and packet.key["src"] == 0)
        self._emit(Event(packet.position, Kind.ANSWERED))

    def _local_answer(self, packet: Packet) -> bytes | None:
        key, port = packet.key, self._ports[packet.key["port"]]
        mac = port.mac.to_bytes(6)
        if key["family"] == ARP:
            is_request = packet.data[packet.network : packet.network + 8] == _ARP_REQUEST
            if is_request and self._answers_for(port, Address(IPV4, key["dst"])):
                return answers.arp_reply(packet, mac)
        elif packet.is_icmp and key["icmp_type"] == (8 if key["family"] == IPV4 else 128):
            if self.is_own(packet.address("dst")) and answers.may_be_answered(packet):
                return answers.echo_reply(packet)
        elif packet.is_icmp and (key["family"], key["icmp_type"], key["ttl"]) == (IPV6, 135, 255):
            target = Address(IPV6, packet.number(packet.transport + 8, 16))
            if packet.transport + 24 <= packet.end and self._answers_for(port, target):
                return answers.neighbour_advertisement(packet, target, mac)
        return None

    def _answers_for(self, port: Port, address: Address) -> bool:
        return self.is_own(address) and any(net.holds(address) for net in port.options.address)

    @staticmethod
    def _check_header(packet: Packet) -> None:
        if packet.key["family"] == IPV4 and word_sum(
            packet.data[packet.network : packet.transport]
        ):
            raise Dropped("bad_checksum")

    def _send_error(self, packet: Packet, kind: answers.ErrorKind, mtu: int = 0) -> None:
        if not answers.may_be_answered(packet) or not self._errors.take(1, self.now):
            return
        sender = packet.address("src")
        own = [
            n for n in self._ports[packet.key["port"]].options.address if n.family == sender.family
        ]
        nearest = [network for network in own if network.holds(sender)] or own
        source = nearest[0].address if nearest else packet.address("dst")
        self._answer(packet, answers.icmp_error(packet, source, kind, mtu))

    def _answer(self, packet: Packet, body: bytes, *, to_all_nodes: bool = False) -> None:
        port = self._ports[packet.key["port"]]
        mac = port.mac.to_bytes(6) if port.routed else packet.data[:6]
        frame = answers.back_to_sender(packet, mac, body)
        if to_all_nodes:
            frame = bytes.fromhex("333300000001") + frame[6:]
        self._send(packet, port, frame, Kind.MADE)

    def _send(self, cause: Packet, port: Port, frame: bytes, kind: Kind) -> None:
        try:
            frame = self._tunnels.seal(port, frame)
        except Dropped as drop:
            self._emit(Event(cause.position, Kind.DROPPED, reason=drop.reason))
            return
        if port.options.vlan is not None:
            frame = frame[:12] + b"\x81\0" + port.options.vlan.to_bytes(2) + frame[12:]
        self._emit(Event(cause.position, kind, port.index, frame))


def _fragments(packet: bytearray, mtu: int) -> Iterator[bytearray]:
    header_size = (packet[0] & 15) * 4
    header, payload = packet[:header_size], packet[header_size:]
    flags_offset, step = int.from_bytes(header[6:8]), (mtu - header_size) // 8 * 8
    for start in range(0, len(payload), step):
        piece = payload[start : start + step]
        more = _MORE_FRAGMENTS if start + step < len(payload) else 0
        header[2:4] = (header_size + len(piece)).to_bytes(2)
        header[6:8] = ((flags_offset + start // 8) & 0xFFFF | more).to_bytes(2)
        header[10:12] = b"\0\0"
        header[10:12] = checksum(header).to_bytes(2)
        yield header + piece
        _blank_uncopied_options(header)


def _options(header: bytes) -> Iterator[tuple[int, int]]:
    """The offset and size of each in an IPv4 header."""
    at = 20
    while at + 1 < len(header) and header[at]:
        size = 1 if header[at] == 1 else min(max(2, header[at + 1]), len(header) - at)
        yield at, size
        at += size


def _has_source_route(packet: Packet) -> bool:
    """It would take the packet beyond the destination that the rules have judged (RFC 7126)."""
    header = packet.data[packet.network : packet.transport] if packet.key["family"] == IPV4 else b""
    return any(header[at] in _SOURCE_ROUTES for at, _ in _options(header))


def _blank_uncopied_options(header: bytearray) -> None:
    """Only options with their top bit set belong in later fragments (RFC 791)."""
    for at, size in _options(bytes(header)):
        if not header[at] & 0x80:
            header[at : at + size] = b"\1" * size
