"""Ids, sizes and record layouts, read from the P4 source so that they are stated only there."""

from __future__ import annotations

import re
from pathlib import Path

P4_SOURCE = (Path(__file__).parents[1] / "p4src").resolve()
SDK = (Path(__file__).parents[1] / "sdk").resolve()  # the C++ headers for code that is built later


def _source(path: Path) -> str:
    return re.sub(r"//.*|(?s:/\*.*?\*/)", "", path.read_text(errors="replace"))


def read_record(path: Path, name: str) -> dict[str, int]:
    """The width of each field of a header or struct, in order."""
    body = re.search(rf"\s{name}\s*{{([^}}]*)", _source(path))
    fields = re.findall(r"bit<\s*(\d+)\s*>\s*(\w+)\s*;", body[1] if body else "")
    return {field: int(bits) for bits, field in fields}


def read_constants(folder: Path) -> dict[str, tuple[int, int]]:
    """The width and the value of each."""
    found = re.findall(r"const bit<(\d+)> (\w+) = (\d\w*);", _source(folder / "constants.p4"))
    return {name: (int(bits), int(value, 0)) for bits, name, value in found}


CONSTANTS = read_constants(P4_SOURCE)
KEY_RECORD = read_record(P4_SOURCE / "metadata.p4", "key_t")
TAG_RECORD = read_record(P4_SOURCE / "headers.p4", "tag_h")
OWN_BITS = 32  # what NSH's fixed context has left for fields_h
TAG_SIZE = (sum(TAG_RECORD.values()) + OWN_BITS) // 8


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
