"""The tag and the flow header as bytes, by the names in p4src/headers.p4."""

from __future__ import annotations

from collections.abc import Mapping

from p4chain.base.layout import OWN_BITS, P4_SOURCE, TAG_RECORD, constant, read_record

_FIELDS = TAG_RECORD | {"own_fields": OWN_BITS}
FLOW_RECORD = read_record(P4_SOURCE / "headers.p4", "flow_h")
FLOW_HEADER_SIZE = sum(FLOW_RECORD.values()) // 8


def _packed(record: Mapping[str, int], values: Mapping[str, int]) -> bytes:
    return b"".join(values.get(name, 0).to_bytes(bits // 8) for name, bits in record.items())


def _unpacked(record: Mapping[str, int], data: bytes) -> dict[str, int]:
    values, left = {}, sum(record.values())
    whole = int.from_bytes(data[: left // 8])
    for name, bits in record.items():
        left -= bits
        values[name] = whole >> left & (1 << bits) - 1
    return values


def pack(**values: int) -> bytes:
    """What is not given is 0, apart from what makes it NSH."""
    fixed = {"ether_type": constant("TAG_ETHER_TYPE"), "nsh_base": constant("TAG_NSH_BASE")}
    return _packed(_FIELDS, fixed | values)


def unpack(frame: bytes) -> dict[str, int]:
    return _unpacked(_FIELDS, frame)


def pack_flow(**values: int) -> bytes:
    return _packed(FLOW_RECORD, values)


def unpack_flow(after_tag: bytes) -> dict[str, int]:
    return _unpacked(FLOW_RECORD, after_tag)
