"""ESP in tunnel mode (RFC 4303), at the ports."""

from __future__ import annotations

import hmac
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence

from p4chain.base.layout import ICMP6, IPV4, IPV6
from p4chain.match.fields import Key, blank_key
from p4chain.model.packet import VLAN_TYPES, Dropped, Packet
from p4chain.model.rewrite import checksum
from p4chain.pipeline.traffic import MAX_FRAME
from p4chain.ports.keys import GCM, Association
from p4chain.ports.topology import Port
from p4chain.ports.tunnel import ESP, ESP_HEADER_BYTES, TRAILER_BYTES, Tunnel

WINDOW = 64
_ETHER_TYPES = {IPV4: b"\x08\x00", IPV6: b"\x86\xdd"}
_NEXT_HEADERS = {IPV4: 4, IPV6: 41}
_TTL, _DONT_FRAGMENT = 64, 0x4000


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


def _crypt(keys: Association, header: bytes, text: bytes) -> bytes:
    # Only here, since building the data plane imports the model.
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    first = keys.salt + header[8:] + (2 if keys.suite == GCM else 1).to_bytes(4)
    return Cipher(algorithms.AES(keys.cipher_key), modes.CTR(first)).encryptor().update(text)


def _icv(keys: Association, header: bytes, plain: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if keys.suite == GCM:
        return AESGCM(keys.cipher_key).encrypt(keys.salt + header[8:], plain, header[:8])[-16:]
    covered = header + _crypt(keys, header, plain)
    return hmac.digest(keys.integrity_key, covered, keys.suite.removeprefix("hmac-"))[
        : keys.icv_bytes
    ]


def _outer_header(tunnel: Tunnel, inner: bytes, size: int, number: int) -> bytes:
    is_ipv4 = inner[0] >> 4 == 4
    tos = (inner[1] if is_ipv4 else int.from_bytes(inner[:2]) >> 4) & 0xFC
    ends = tunnel.local.packed + tunnel.peer.packed
    if tunnel.peer.family == IPV6:
        return struct.pack("!IHBB", 6 << 28 | tos << 20, size, ESP, _TTL) + ends
    flags = int.from_bytes(inner[6:8]) & _DONT_FRAGMENT * is_ipv4
    start = struct.pack("!BBHHHBB", 0x45, tos, 20 + size, number & 0xFFFF, flags, _TTL, ESP)
    return start + checksum(start + ends).to_bytes(2) + ends


class Tunnels:
    def __init__(self, tunnels: Sequence[Tunnel]) -> None:
        self._tunnels = tunnels
        self._sealed = Counter[Association]()
        self._seen: defaultdict[Association, set[int]] = defaultdict(lambda: {0})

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
        (start, key), keys = ip, tunnel.outgoing
        inner = frame[start:]
        size = (
            int.from_bytes(inner[2:4]) if key["family"] == IPV4 else 40 + int.from_bytes(inner[4:6])
        )
        if size > tunnel.inner_mtu(port.options.mtu or MAX_FRAME):
            raise Dropped("too_big")
        self._sealed[keys] += 1
        if (number := self._sealed[keys]) >= 1 << 32 and tunnel.has_window:
            raise Dropped("ipsec_exhausted")
        padding = bytes([1, 2, 3][: -(size + TRAILER_BYTES) % 4])
        plain = inner[:size] + padding + bytes([len(padding), _NEXT_HEADERS[key["family"]]])
        header = struct.pack("!IIQ", keys.spi, number % (1 << 32), number)
        esp = header + _crypt(keys, header, plain) + _icv(keys, header, plain)
        link = frame[: start - 2] + _ETHER_TYPES[tunnel.peer.family]
        return link + _outer_header(tunnel, inner, len(esp), number) + esp

    def open(self, packet: Packet) -> tuple[Tunnel, bytes] | None:
        """The frame that was inside, or None for a packet that is no tunnel's business."""
        on_port = [tunnel for tunnel in self._tunnels if tunnel.port == packet.key["port"]]
        if not on_port or not _ip_in(packet.data):
            return None
        if not (addressed := [tunnel for tunnel in on_port if tunnel.sealed.matches(packet.key)]):
            if any(tunnel.inbound.tree.matches(packet.key) for tunnel in on_port):
                raise Dropped("ipsec_policy")
            return None
        esp = packet.data[packet.transport : packet.end]
        is_bare = packet.key["family"] == IPV4 or packet.transport == packet.network + 40
        for tunnel in addressed if is_bare and not packet.is_fragment else ():
            for keys in (keys for keys in tunnel.incoming if keys.spi.to_bytes(4) == esp[:4]):
                return tunnel, packet.data[: packet.network - 2] + self._decrypt(tunnel, keys, esp)
        raise Dropped("ipsec_invalid")

    def _decrypt(self, tunnel: Tunnel, keys: Association, esp: bytes) -> bytes:
        """Gives the Ethernet type and the packet."""
        header, text = esp[:ESP_HEADER_BYTES], esp[ESP_HEADER_BYTES : -keys.icv_bytes]
        if len(text) < TRAILER_BYTES:
            raise Dropped("ipsec_invalid")
        number, seen = int.from_bytes(header[4:8]), self._seen[keys]
        if tunnel.has_window and (number in seen or number <= max(seen) - WINDOW):
            raise Dropped("ipsec_replay")
        if _icv(keys, header, plain := _crypt(keys, header, text)) != esp[-keys.icv_bytes :]:
            raise Dropped("ipsec_invalid")
        newest = max(*seen, number)
        self._seen[keys] = {n for n in (*seen, number) if n > newest - WINDOW}
        families = [family for family, protocol in _NEXT_HEADERS.items() if protocol == plain[-1]]
        if not families or plain[-2] + TRAILER_BYTES > len(plain):
            raise Dropped("ipsec_invalid")
        return _ETHER_TYPES[families[0]] + plain[: -TRAILER_BYTES - plain[-2]]
