"""Which packets go through the ports' tunnels."""

from __future__ import annotations

from collections.abc import Sequence

from p4chain.base.layout import ICMP6, IPV4, IPV6
from p4chain.match.fields import Key, blank_key
from p4chain.model.packet import VLAN_TYPES, Dropped, Packet
from p4chain.pipeline.traffic import MAX_FRAME
from p4chain.ports.topology import Port
from p4chain.ports.tunnel import Tunnel

_ETHER_TYPES = {IPV4: b"\x08\x00", IPV6: b"\x86\xdd"}


def _ip_in(frame: bytes) -> tuple[int, Key] | None:
    """Where the IP header starts, and its addresses. No policy covers neighbour discovery."""
    start = 14
    while start + 4 <= len(frame) and int.from_bytes(frame[start - 2 : start]) in VLAN_TYPES:
        start += 4
    ether_type, ip = frame[start - 2 : start], frame[start:]
    if ether_type == _ETHER_TYPES[IPV4] and len(ip) >= 20:
        src, dst = (int.from_bytes(ip[at : at + 4]) << 96 for at in (12, 16))
        return start, {"family": IPV4, "src": src, "dst": dst}
    is_discovery = len(ip) > 40 and (ip[6], ip[7]) == (ICMP6, 255) and 133 <= ip[40] <= 137
    if ether_type == _ETHER_TYPES[IPV6] and len(ip) >= 40 and not is_discovery:
        return start, {
            "family": IPV6,
            "src": int.from_bytes(ip[8:24]),
            "dst": int.from_bytes(ip[24:40]),
        }
    return None


class Tunnels:
    def __init__(self, tunnels: Sequence[Tunnel]) -> None:
        self._tunnels = tunnels
        self._ends = {tunnel: tunnel.reference() for tunnel in tunnels}

    def taken_by(self, port: int, frame: bytes) -> Tunnel | None:
        on_port = [tunnel for tunnel in self._tunnels if tunnel.port == port]
        if not on_port or not (ip := _ip_in(frame)):
            return None
        return next(
            (tunnel for tunnel in on_port if tunnel.outbound.tree.matches(blank_key() | ip[1])),
            None,
        )

    def seal(self, port: Port, frame: bytes) -> bytes:
        """The frame as it leaves by the port."""
        if not (tunnel := self.taken_by(port.index, frame)) or not (ip := _ip_in(frame)):
            return frame
        start, key = ip
        inner = frame[start:]
        size = (
            int.from_bytes(inner[2:4]) if key["family"] == IPV4 else 40 + int.from_bytes(inner[4:6])
        )
        if size > tunnel.inner_mtu(port.options.mtu or MAX_FRAME):
            raise Dropped("too_big")
        if isinstance(outer := self._ends[tunnel].seal(inner[:size]), str):
            raise Dropped(outer)
        return frame[: start - 2] + _ETHER_TYPES[tunnel.peer.family] + outer

    def open(self, packet: Packet) -> tuple[Tunnel, bytes] | None:
        """The frame that was inside, or None for a packet that is no tunnel's business."""
        on_port = [tunnel for tunnel in self._tunnels if tunnel.port == packet.key["port"]]
        if not on_port or not _ip_in(packet.data):
            return None
        if not (addressed := [tunnel for tunnel in on_port if tunnel.sealed.matches(packet.key)]):
            if evaded := [tunnel for tunnel in on_port if tunnel.inbound.tree.matches(packet.key)]:
                raise Dropped(evaded[0].policy_reason)
            return None
        payload = packet.data[packet.transport : packet.end]
        is_bare = packet.key["family"] == IPV4 or packet.transport == packet.network + 40
        tunnel = next((own for own in addressed if self._ends[own].claims(payload)), None)
        if tunnel is None or packet.is_fragment or not is_bare:
            raise Dropped(addressed[0].invalid_reason)
        if isinstance(opened := self._ends[tunnel].open(payload), str):
            raise Dropped(opened)
        family, inner = opened
        return tunnel, packet.data[: packet.network - 2] + _ETHER_TYPES[family] + inner
