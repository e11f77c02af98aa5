"""ESP in tunnel mode (RFC 4303)."""

from __future__ import annotations

import hmac
import itertools
import struct
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from p4chain.base.layout import IPV4, IPV6
from p4chain.functions.ipsec.keys import GCM, SUITES, Association
from p4chain.ports.tunnel import Tunnel, TunnelEnd
from p4chain.proto import plan_pb2

ESP = 50
ESP_HEADER_BYTES = 16  # with the IV
TRAILER_BYTES = 2
_LEAST_MTU = 68
WINDOW = 64
_NEXT_HEADERS = {IPV4: 4, IPV6: 41}
_TTL, _DONT_FRAGMENT = 64, 0x4000


@dataclass(frozen=True, eq=False)
class EspTunnel(Tunnel):
    protocol = ESP
    policy_reason, invalid_reason = "ipsec_policy", "ipsec_invalid"

    outgoing: Association
    incoming: tuple[Association, ...]
    has_window: bool

    @cached_property
    def associations(self) -> dict[str, Association]:
        """By the names under which their sequence numbers are kept."""
        named = {f"in-{each.label}": each for each in self.incoming}
        return named | {f"out-{self.outgoing.label}": self.outgoing}

    def inner_mtu(self, mtu: int) -> int:
        added = (
            (20 if self.peer.family == IPV4 else 40) + ESP_HEADER_BYTES + self.outgoing.icv_bytes
        )
        return max(_LEAST_MTU, (mtu - added) // 4 * 4 - TRAILER_BYTES)

    def keys_message(self, taken: set[int]) -> plan_pb2.Tunnel:
        def association(keys: Association) -> plan_pb2.Tunnel.Association:
            """Its name comes from its keys, so that it keeps that while others come and go."""
            names = ((keys.identity + step) % (1 << 16) for step in itertools.count())
            taken.add(name := next(name for name in names if name not in taken))
            return plan_pb2.Tunnel.Association(
                identity=keys.identity,
                name=name,
                spi=keys.spi,
                suite=SUITES.index(keys.suite) + 1,
                cipher_key=keys.cipher_key,
                salt=keys.salt,
                integrity_key=keys.integrity_key,
            )

        return plan_pb2.Tunnel(
            outgoing=association(self.outgoing),
            incoming=[association(keys) for keys in self.incoming],
            has_window=self.has_window,
        )

    def reference(self) -> TunnelEnd:
        return _EspEnd(self)


class _EspEnd:
    def __init__(self, tunnel: EspTunnel) -> None:
        self._tunnel = tunnel
        self._sealed = 0
        self._incoming = {keys.spi.to_bytes(4): keys for keys in tunnel.incoming}
        self._seen: defaultdict[Association, set[int]] = defaultdict(lambda: {0})

    def seal(self, packet: bytes) -> bytes | str:
        tunnel, keys = self._tunnel, self._tunnel.outgoing
        self._sealed += 1
        if (number := self._sealed) >= 1 << 32 and tunnel.has_window:
            return "ipsec_exhausted"
        padding = bytes([1, 2, 3][: -(len(packet) + TRAILER_BYTES) % 4])
        family = IPV4 if packet[0] >> 4 == 4 else IPV6
        plain = packet + padding + bytes([len(padding), _NEXT_HEADERS[family]])
        header = struct.pack("!IIQ", keys.spi, number % (1 << 32), number)
        esp = header + _crypt(keys, header, plain) + _icv(keys, header, plain)
        return _outer_header(tunnel, packet, len(esp), number) + esp

    def claims(self, payload: bytes) -> bool:
        return payload[:4] in self._incoming

    def open(self, payload: bytes) -> tuple[int, bytes] | str:
        keys = self._incoming[payload[:4]]
        header, text = payload[:ESP_HEADER_BYTES], payload[ESP_HEADER_BYTES : -keys.icv_bytes]
        if len(text) < TRAILER_BYTES:
            return "ipsec_invalid"
        number, seen = int.from_bytes(header[4:8]), self._seen[keys]
        if self._tunnel.has_window and (number in seen or number <= max(seen) - WINDOW):
            return "ipsec_replay"
        if _icv(keys, header, plain := _crypt(keys, header, text)) != payload[-keys.icv_bytes :]:
            return "ipsec_invalid"
        newest = max(*seen, number)
        self._seen[keys] = {n for n in (*seen, number) if n > newest - WINDOW}
        families = [family for family, protocol in _NEXT_HEADERS.items() if protocol == plain[-1]]
        if not families or plain[-2] + TRAILER_BYTES > len(plain):
            return "ipsec_invalid"
        return families[0], plain[: -TRAILER_BYTES - plain[-2]]


def _crypt(keys: Association, header: bytes, text: bytes) -> bytes:
    # Only here, since it is slow to load.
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


def _outer_header(tunnel: EspTunnel, inner: bytes, size: int, number: int) -> bytes:
    is_ipv4 = inner[0] >> 4 == 4
    tos = (inner[1] if is_ipv4 else int.from_bytes(inner[:2]) >> 4) & 0xFC
    ends = tunnel.local.packed + tunnel.peer.packed
    if tunnel.peer.family == IPV6:
        return struct.pack("!IHBB", 6 << 28 | tos << 20, size, ESP, _TTL) + ends
    flags = int.from_bytes(inner[6:8]) & _DONT_FRAGMENT * is_ipv4
    start = struct.pack("!BBHHHBB", 0x45, tos, 20 + size, number & 0xFFFF, flags, _TTL, ESP)
    checksum = -int.from_bytes(start + ends) % 0xFFFF
    return start + checksum.to_bytes(2) + ends
