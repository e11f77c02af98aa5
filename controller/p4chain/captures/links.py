"""Turns the frames of other link types into Ethernet."""

from __future__ import annotations

from collections.abc import Callable

ETHERNET = 1

_DESTINATION = bytes.fromhex("020000000002")
_SOURCE = bytes.fromhex("020000000001")


def _raw_ip(data: bytes) -> bytes:
    return _DESTINATION + _SOURCE + (b"\x86\xdd" if data[:1] >= b"\x60" else b"\x08\x00") + data


def _cooked(address_size: int, address: bytes, ether_type: bytes, payload: bytes) -> bytes:
    return _DESTINATION + (address[:6] if address_size == 6 else _SOURCE) + ether_type + payload


TO_ETHERNET: dict[int, Callable[[bytes], bytes]] = {
    ETHERNET: lambda data: data,
    113: lambda data: _cooked(int.from_bytes(data[4:6]), data[6:14], data[14:16], data[16:]),
    276: lambda data: _cooked(int.from_bytes(data[11:12]), data[12:20], data[:2], data[20:]),
    **dict.fromkeys((12, 14, 101, 228, 229), _raw_ip),
    **dict.fromkeys((0, 108), lambda data: _raw_ip(data[4:])),  # BSD loopback
}
