"""The fields of a packet that an expression can test."""

from __future__ import annotations

from p4chain.addresses import Address, Endpoint
from p4chain.layout import ICMP, ICMP6, IPV4, IPV6, KEY_RECORD, SCTP, TCP, UDP

Key = dict[str, int]

# The pipeline holds each address in two halves; here it is one field.
FIELD_BITS = {
    name.removesuffix("_high"): bits * 2 if name.endswith("_high") else bits
    for name, bits in KEY_RECORD.items()
    if not name.endswith("_low")
}

# These are the same in all packets that go one way in a session.
SESSION_FIELDS = frozenset(
    ("port", "to", "family", "protocol", "src", "dst", "src_port", "dst_port", "icmp_type")
)

PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", SCTP: "sctp", ICMP: "icmp", ICMP6: "icmp6"}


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
