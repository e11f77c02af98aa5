"""Fields in protobuf's wire format. Joining them is many times quicker than building messages."""

from __future__ import annotations

from functools import lru_cache

_VARINT, _LENGTH_DELIMITED = 0, 2


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


@lru_cache(maxsize=1 << 10)
def _head(field: int, wire_type: int, value: int) -> bytes:
    return _varint(field << 3 | wire_type) + _varint(value)


def number(field: int, value: int) -> bytes:
    return _head(field, _VARINT, value)


def nested(field: int, message: bytes) -> bytes:
    return _head(field, _LENGTH_DELIMITED, len(message)) + message


def shortest_bytes(value: int) -> bytes:
    """P4Runtime's canonical form of a number."""
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))
