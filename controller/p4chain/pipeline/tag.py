"""The tag as bytes, by the names in p4src/headers.p4."""

from __future__ import annotations

from p4chain.base.layout import OWN_BITS, TAG_RECORD, TAG_SIZE, constant

_FIELDS = TAG_RECORD | {"own_fields": OWN_BITS}


def pack(**values: int) -> bytes:
    """What is not given is 0, apart from what makes it NSH."""
    fixed = {"ether_type": constant("TAG_ETHER_TYPE"), "nsh_base": constant("TAG_NSH_BASE")}
    return b"".join((fixed | values).get(n, 0).to_bytes(bits // 8) for n, bits in _FIELDS.items())


def unpack(frame: bytes) -> dict[str, int]:
    values, left = {}, 8 * TAG_SIZE
    whole = int.from_bytes(frame[:TAG_SIZE])
    for name, bits in _FIELDS.items():
        left -= bits
        values[name] = whole >> left & (1 << bits) - 1
    return values
