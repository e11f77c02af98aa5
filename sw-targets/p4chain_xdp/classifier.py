"""Fills the maps of classifier.h from a first-match list."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence

from p4chain.base.layout import IPV4, IPV6
from p4chain.match.xdp_rows import KEY_PLACES, MOST_ROWS, Match
from p4chain_xdp._libbpf import Kind
from p4chain_xdp.bpf import Map

_BLOCK_ROWS, _VECTOR_BYTES, _SCRATCH_BYTES = 512, 64, 64
_BLOCK = struct.Struct("IIB55s")
PLACE_BYTES = 24


def place(family: int, address: int, length: int = 128) -> bytes:
    """The key of a map of addresses or prefixes; see frame.h."""
    return struct.pack("II", 32 + length, family) + address.to_bytes(16)


@functools.lru_cache(maxsize=1 << 14)
def _byte_tests(field: str, value: int, mask: int) -> tuple[tuple[int, int, int], ...]:
    first, size = KEY_PLACES[field]
    pairs = zip(value.to_bytes(size), (mask % 256**size).to_bytes(size), strict=True)
    return tuple((first + n, own & bits, bits) for n, (own, bits) in enumerate(pairs) if bits)


@functools.cache
def _passing(value: int, mask: int) -> list[int]:
    return [byte for byte in range(256) if byte & mask == value]


def _columns(rows: Sequence[Match]) -> Iterator[tuple[int, bytes]]:
    """Each tested byte's offset and vectors. Those that rule out the most come first."""
    tests: dict[int, dict[tuple[int, int], int]] = {KEY_PLACES["family"][0]: {}}
    for number, row in enumerate(rows):
        for offset, *test in (own for field in row for own in _byte_tests(*field)):
            column = tests.setdefault(offset, {})
            column[test[0], test[1]] = column.get((test[0], test[1]), 0) | 1 << number
    for offset, column in sorted(tests.items(), key=lambda item: -len(item[1])):
        vectors = [(1 << len(rows)) - 1 - sum(column.values())] * 256
        for (value, mask), bits in column.items():
            for byte in _passing(value, mask):
                vectors[byte] |= bits
        yield offset, b"".join(vector.to_bytes(_VECTOR_BYTES, "little") for vector in vectors)


def classifier_maps(by_family: Sequence[Sequence[Match]]) -> dict[str, Map]:
    """For IPv4 and IPv6. The rows are numbered through both."""
    blocks, vectors, first_row = bytearray(), bytearray(), 0
    for family, rows in zip((IPV4, IPV6), by_family, strict=True):
        for start in range(0, len(rows), _BLOCK_ROWS):
            offsets, own = zip(*_columns(rows[start : start + _BLOCK_ROWS]), strict=True)
            first_vector = len(vectors) // _VECTOR_BYTES
            blocks += _BLOCK.pack(first_vector, first_row + start, len(offsets), bytes(offsets))
            vectors += b"".join(own)
        blocks = blocks.ljust(family * MOST_ROWS // _BLOCK_ROWS * _BLOCK.size, b"\0")
        first_row += len(rows)
    return {
        "blocks": Map.array_of(_BLOCK.size, bytes(blocks)),
        "vectors": Map.array_of(_VECTOR_BYTES, bytes(vectors)),
        "scratch": Map(Kind.ARRAY_PER_CPU, _SCRATCH_BYTES, 1),
    }
