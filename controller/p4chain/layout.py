"""Ids, sizes and record layouts, read from the P4 source so that they are stated only there."""

from __future__ import annotations

import re
from pathlib import Path

P4_SOURCE = (Path(__file__).parent / "p4src").resolve()


def _source(name: str) -> str:
    return re.sub(r"//.*", "", (P4_SOURCE / name).read_text())


def _record(file: str, name: str) -> dict[str, int]:
    body = _source(file).split(f" {name} {{")[1].split("}")[0]
    return {field: int(bits) for bits, field in re.findall(r"bit<(\d+)> (\w+);", body)}


CONSTANTS = {
    name: (int(bits), int(value, 0))
    for bits, name, value in re.findall(r"const bit<(\d+)> (\w+) = (\w+);", _source("constants.p4"))
}
KEY_RECORD = _record("metadata.p4", "key_t")
TAG_RECORD = _record("headers.p4", "tag_h")


def constant(name: str) -> int:
    return CONSTANTS[name][1]


OTHER = constant("FAMILY_OTHER")
IPV4 = constant("FAMILY_IPV4")
IPV6 = constant("FAMILY_IPV6")
ARP = constant("FAMILY_ARP")
RARP = constant("FAMILY_RARP")
NO_PORT = constant("NO_PORT")
VLAN_PRESENT = constant("VLAN_PRESENT")
MAX_PORTS = constant("MAX_PORTS")
MAX_CORES = constant("MAX_CORES")
MAX_BUCKETS = constant("MAX_BUCKETS")
FIRST_PLANNED_CLASS = constant("CLASS_FIRST_PLANNED")

# The classes that the pipeline gives out itself, each named after its drop reason.
FAULT_CLASSES = {
    value: name.removeprefix("CLASS_").lower()
    for name, (_, value) in CONSTANTS.items()
    if name.startswith("CLASS_") and 0 < value < FIRST_PLANNED_CLASS
}

ICMP, TCP, UDP, ICMP6, SCTP = 1, 6, 17, 58, 132
