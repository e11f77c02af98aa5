"""The fields of a packet that an expression can test."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from p4chain.base.addresses import Address, Endpoint
from p4chain.base.layout import ICMP, ICMP6, IPV4, IPV6, KEY_RECORD, OWN_BITS, SCTP, TCP, UDP

Key = dict[str, int]

# A user's own key fills the top of the slot that starts at its byte of the tag.
OWN_SLOTS = {f"own{offset // 8}": OWN_BITS - offset for offset in range(0, OWN_BITS, 8)}

# The pipeline holds each address in two halves; here it is one field.
FIELD_BITS = {
    name.removesuffix("_high"): bits * 2 if name.endswith("_high") else bits
    for name, bits in KEY_RECORD.items()
    if not name.endswith("_low")
} | OWN_SLOTS

# These are the same in all packets that go one way in a session.
SESSION_FIELDS = frozenset(
    ("port", "to", "family", "protocol", "src", "dst", "src_port", "dst_port", "icmp_type")
)

PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", SCTP: "sctp", ICMP: "icmp", ICMP6: "icmp6"}


class OwnField(NamedTuple):
    name: str  # in the P4Info
    offset: int
    bits: int

    @property
    def slot(self) -> str:
        return f"own{self.offset // 8}"

    @property
    def shift(self) -> int:
        return OWN_SLOTS[self.slot] - self.bits


OwnFields = Mapping[str, OwnField]  # by lower-case name


def blank_key() -> Key:
    return dict.fromkeys(FIELD_BITS, 0)


def end_of(key: Key, side: str) -> Endpoint:
    """The packet's `src` or `dst` end."""
    return Endpoint(Address(key["family"], key[side]), key[f"{side}_port"])


def with_end(key: Key, side: str, endpoint: Endpoint) -> Key:
    return key | {side: endpoint.address.value, f"{side}_port": endpoint.port}


def describe(key: Key) -> str:
    """The packet as `explain` takes it."""
    if key["family"] not in (IPV4, IPV6):
        return f"ether proto {key['ether_type']:#06x}"
    source, destination = end_of(key, "src"), end_of(key, "dst")
    name = PROTOCOL_NAMES.get(key["protocol"], f"proto {key['protocol']}")
    if key["protocol"] in (TCP, UDP, SCTP):
        return f"{name} {source} > {destination}"
    return f"{name} {source.address} > {destination.address}"
