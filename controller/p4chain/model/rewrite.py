"""Changes addresses and ports. Checksums are adjusted, so a wrong one stays wrong."""

from __future__ import annotations

from p4chain.base.addresses import Address
from p4chain.base.layout import ICMP, IPV4, TCP, UDP
from p4chain.match.fields import Key
from p4chain.model.packet import ICMP_ANSWERS, Packet, is_icmp

ENDS = ("src", "dst", "src_port", "dst_port")


def ends_of(key: Key) -> Key:
    return {field: key[field] for field in ENDS}


def reversed_key(key: Key) -> Key:
    """The key of a packet that answers this one."""
    result = key | {
        "src": key["dst"],
        "dst": key["src"],
        "src_port": key["dst_port"],
        "dst_port": key["src_port"],
    }
    for pair in ICMP_ANSWERS[key["family"]].items() if is_icmp(key) else ():
        if key["icmp_type"] in pair:
            result["icmp_type"] = sum(pair) - key["icmp_type"]
    return result


def word_sum(data: bytes | bytearray) -> int:
    """The ones' complement sum of 16-bit words, with 0 for both zeros."""
    return int.from_bytes(bytes(data) + b"\0" * (len(data) % 2)) % 0xFFFF


def checksum(data: bytes | bytearray) -> int:
    return -word_sum(data) % 0xFFFF


def adjust(data: bytearray, offset: int, added: int, *, never_zero: bool = False) -> None:
    value = (int.from_bytes(data[offset : offset + 2]) - added) % 0xFFFF
    data[offset : offset + 2] = (value or 0xFFFF * never_zero).to_bytes(2)


def _replace(data: bytearray, offset: int, new: bytes) -> int:
    added = word_sum(new) - word_sum(data[offset : offset + len(new)])
    data[offset : offset + len(new)] = new
    return added


def rewrite(data: bytearray, packet: Packet, ends: Key) -> None:
    """Gives `packet`, which lies in `data`, the addresses and ports in `ends`."""
    key = packet.key
    if ends_of(key) == ends_of(ends):
        return
    family, protocol = key["family"], key["protocol"]
    source, destination = (Address(family, ends[side]).packed for side in ("src", "dst"))
    offset = packet.network + (12 if family == IPV4 else 8)
    source_added = _replace(data, offset, source)
    destination_added = _replace(data, offset + len(source), destination)
    if family == IPV4:
        adjust(data, packet.network + 10, source_added + destination_added)
    if packet.fragment_offset or not (packet.is_icmp or protocol in (TCP, UDP)):
        return
    added = (
        0 if protocol == ICMP else source_added + destination_added * (not packet.has_segments_left)
    )
    if not packet.is_icmp:
        ports = ends["src_port"].to_bytes(2) + ends["dst_port"].to_bytes(2)
        added += _replace(data, packet.transport, ports)
    elif (ends["src_port"], ends["dst_port"]) != (key["src_port"], key["dst_port"]):
        query_id = ends["src_port"] | ends["dst_port"]
        added += _replace(data, packet.transport + 4, query_id.to_bytes(2))
    field = packet.transport + {TCP: 16, UDP: 6}.get(protocol, 2)
    is_absent = field + 2 > packet.end or (protocol == UDP and data[field : field + 2] == b"\0\0")
    if not is_absent:
        adjust(data, field, added, never_zero=protocol != TCP)


def outer_ends(error: Key, arriving: Key, leaving: Key) -> Key:
    """The ends of an ICMP error about a session. A router on the way keeps its own address,
    unless it stands behind an address that the session hides."""
    source = leaving["src"] if leaving["src"] != arriving["src"] else error["src"]
    return ends_of(error) | {"src": source, "dst": leaving["dst"]}


def rewrite_error(data: bytearray, error: Packet, quote: Packet, leaving: Key) -> None:
    """Rewrites an ICMP error that travels like a session's packet that leaves as `leaving`."""
    arriving = reversed_key(quote.key)
    if ends_of(arriving) == ends_of(leaving):
        return
    before = word_sum(data[quote.network : quote.end])
    rewrite(data, quote, reversed_key(arriving | ends_of(leaving)))
    added = word_sum(data[quote.network : quote.end]) - before
    adjust(data, error.transport + 2, added, never_zero=True)
    rewrite(data, error, outer_ends(error.key, arriving, leaving))
