"""The pipeline's endpoint hash; see p4src/hash.p4."""

from __future__ import annotations

from p4chain.base.layout import constant
from p4chain.match.fields import Key

WORD = (1 << 64) - 1
BUCKET_SHIFT = constant("HASH_BUCKET_RIGHT")

_HIGH, _LOW, _PORT, _SPREAD, _LAST = (
    (constant(f"HASH_{step}_LEFT"), constant(f"HASH_{step}_RIGHT"))
    for step in ("HIGH", "LOW", "PORT", "SPREAD", "LAST")
)


def endpoint_hash(address: int, port: int, seed: int) -> int:
    state = (seed + (address >> 64)) & WORD
    for (left, right), following in ((_HIGH, address & WORD), (_LOW, port)):
        state ^= state >> right
        state = ((state + (state << left)) & WORD) ^ following
    for left, right in (_PORT, _SPREAD, _LAST):
        state = (state + (state << left)) & WORD
        state ^= state >> right
    return state


def end_hash(key: Key, side: str, seed: int) -> int:
    return endpoint_hash(key[side], key[f"{side}_port"], seed)


def session_hash(key: Key, seed: int) -> int:
    return (end_hash(key, "src", seed) + end_hash(key, "dst", seed)) & 0xFFFFFFFF
