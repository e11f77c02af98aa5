"""What a value means under its qualifiers, as in `tcp dst port 80`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from p4chain.base.addresses import IPV4_SHIFT, Address, Network, parse_mac, service_port
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import ARP, IPV4, IPV6, OTHER, RARP, SCTP, TCP, UDP
from p4chain.match import names, values
from p4chain.match.tree import ANY_IP, Test, Tree, all_of, any_of, equals, within

FAMILIES = {"ip": IPV4, "ip6": IPV6, "arp": ARP, "rarp": RARP}
_TRANSPORTS = {"tcp": TCP, "udp": UDP, "sctp": SCTP}
_ONLY_IN = {"icmp": IPV4, "igmp": IPV4, "igrp": IPV4, "vrrp": IPV4, "icmp6": IPV6}
_IN_BOTH = ("tcp", "udp", "sctp", "ah", "esp", "pim", "gre")
_NAME = re.compile(r"[a-z][\w.-]*")
_SHORT_NETWORK = re.compile(r"\d+(\.\d+){0,2}")

PROTOCOL_WORDS = frozenset(("ether", *names.ETHER_TYPES, *_ONLY_IN, *_IN_BOTH))
KINDS = frozenset(("host", "net", "port", "portrange", "proto", "protochain"))


class Qualifiers(NamedTuple):
    protocol: str  # or the name after `field`
    direction: str  # src, dst, either or both
    kind: str


@lru_cache
def protocol_alone(word: str) -> Tree:
    if word == "ether":
        raise InputError("'ether' needs more", "add host, src, dst, proto, broadcast or multicast")
    if word in names.ETHER_TYPES:
        return ether_type(names.ETHER_TYPES[word])
    family = equals("family", _ONLY_IN[word]) if word in _ONLY_IN else ANY_IP
    return all_of(family, equals("protocol", names.PROTOCOLS[word]))


def ether_type(number: int) -> Tree:
    for name, family in FAMILIES.items():
        if names.ETHER_TYPES[name] == number:
            return equals("family", family)
    if number in (0x8100, 0x88A8, 0x9100):
        raise InputError("rules see through VLAN tags", "write 'vlan' to match tagged frames")
    return all_of(equals("family", OTHER), equals("ether_type", number))


def group_address(protocol: str, word: str) -> Tree:
    """`broadcast` or `multicast`."""
    if protocol in ("", "ether"):
        if word == "broadcast":
            return equals("ether_dst", 2**48 - 1)
        odd_first_bytes = range(1, 256, 2)
        return Test("ether_dst", tuple((n << 40, ((n + 1) << 40) - 1) for n in odd_first_bytes))
    networks = {
        ("ip", "multicast"): ["224.0.0.0/3"],
        ("ip", "broadcast"): ["0.0.0.0", "255.255.255.255"],
        ("ip6", "multicast"): ["ff00::/8"],
    }.get((protocol, word))
    if networks is None:
        raise InputError(f"{protocol} has no {word}", f"write 'ether {word}' or 'ip {word}'")
    return any_of(*(within("dst", Network.parse(network)) for network in networks))


def dscp(word: str) -> Tree:
    number = names.number_or_name(word, "a DSCP", 63, names.DSCPS)
    return all_of(ANY_IP, Test("tos", values.between(number << 2, number << 2 | 3)))


def tcp_flags(wanted: str, among: str) -> Tree:
    def bits(spelling: str) -> int:
        known = names.TCP_FLAGS | {"psh": 8, "none": 0, "all": 255}
        result = 0
        for word in spelling.split(","):
            result |= names.number_or_name(word, "a TCP flag", 255, known)
        return result

    value, mask = bits(wanted), bits(among) | bits(wanted)
    passing = (flags for flags in range(256) if flags & mask == value)
    return all_of(protocol_alone("tcp"), equals("tcp_flags", *passing))


def qualified(qualifiers: Qualifiers, word: str, ports: Mapping[str, int]) -> Tree:
    if (kind := qualifiers.kind) in ("from", "to"):
        if word not in ports:
            raise InputError(f"there is no port {quoted(word)}", suggest(word, ports))
        return equals("port" if kind == "from" else "to", ports[word])
    return _on_headers(qualifiers, word)


# The rules of a long list name the same few ports and networks again and again.
@lru_cache(maxsize=1 << 12)
def _on_headers(qualifiers: Qualifiers, word: str) -> Tree:
    protocol, direction, kind = qualifiers
    if kind == "dscp":
        return dscp(word)
    if kind in ("proto", "protochain"):
        return _carried_protocol(protocol, word)
    if kind in ("port", "portrange"):
        transports, wanted = _ports(qualifiers, word)
        ends = _directed(direction, lambda side: Test(f"{side}_port", wanted))
        return all_of(ANY_IP, equals("protocol", *transports), ends)
    if protocol == "ether":
        mac = parse_mac(word)
        return _directed(direction, lambda side: equals(f"ether_{side}", mac))
    network = parse_network(kind, word)
    ends = _directed(direction, lambda side: Test(side, (network.span,)))
    return all_of(equals("family", *_families(protocol, network)), ends)


def _directed(direction: str, test: Callable[[str], Tree]) -> Tree:
    if direction in ("src", "dst"):
        return test(direction)
    return (all_of if direction == "both" else any_of)(test("src"), test("dst"))


def _carried_protocol(protocol: str, word: str) -> Tree:
    if protocol == "ether":
        return ether_type(names.number_or_name(word, "an EtherType", 65535, names.ETHER_TYPES))
    if protocol not in ("", "ip", "ip6"):
        raise InputError(f"'{protocol} proto' means nothing", "write 'ip proto' or 'ether proto'")
    number = names.number_or_name(word, "an IP protocol", 255, names.PROTOCOLS)
    family = equals("family", FAMILIES[protocol]) if protocol else ANY_IP
    return all_of(family, equals("protocol", number))


def _families(protocol: str, network: Network) -> tuple[int, ...]:
    possible = (IPV6,) if network.family == IPV6 else (IPV4, ARP, RARP)
    if not protocol:
        return possible
    if protocol not in FAMILIES:
        raise InputError(
            f"'{protocol}' cannot qualify an address", f"write '{protocol} and' before it"
        )
    if FAMILIES[protocol] not in possible:
        raise InputError(f"{network} is not an address of {protocol}", f"leave out '{protocol}'")
    return (FAMILIES[protocol],)


def parse_network(kind: str, word: str) -> Network:
    """`word` may carry a length or a dotted mask after a slash."""
    spelled, slash, mask = word.partition("/")
    if _NAME.fullmatch(spelled):
        raise InputError(
            f"{quoted(spelled)} is not an address, and names are not looked up",
            "write the address in numbers",
        )
    if slash and kind != "net":
        raise InputError(f"{quoted(word)} is a network, not a host", "write 'net' before it")
    if kind == "net" and _SHORT_NETWORK.fullmatch(spelled):
        given = spelled.count(".") + 1
        spelled, mask = spelled + ".0" * (4 - given), mask or str(8 * given)
    if "." in mask:
        mask = str(_mask_length(mask))
    network = Network.parse(f"{spelled}/{mask}" if mask else spelled)
    if network.address.value != network.span[0]:
        raise InputError(
            f"{quoted(word)} has bits set outside its prefix", f"write {network.prefix}"
        )
    return network


def _mask_length(mask: str) -> int:
    host_bits = (Address.parse(mask).value >> IPV4_SHIFT) ^ 0xFFFFFFFF
    if host_bits & (host_bits + 1):
        raise InputError(f"the mask {mask} has gaps", "use a mask such as 255.255.255.0")
    return 32 - host_bits.bit_length()


def _ports(qualifiers: Qualifiers, word: str) -> tuple[list[int], values.Values]:
    protocol = qualifiers.protocol
    if protocol and protocol not in _TRANSPORTS:
        raise InputError(f"'{protocol}' cannot qualify a port", f"write '{protocol} and' before it")
    transports = [protocol] if protocol else list(_TRANSPORTS)
    if qualifiers.kind == "port" and re.fullmatch(r"\d+-\d+", word):
        raise InputError(f"{quoted(word)} is a range", "write 'portrange' in place of 'port'")
    numbers = []
    for end in word.split("-", 1) if qualifiers.kind == "portrange" else [word]:
        if end[:1].isdigit():
            # libpcap reads the ends of a range in decimal, whatever they start with.
            spelled = end.lstrip("0") or "0" if "-" in word else end
            numbers.append(names.number_or_name(spelled, "a port", 65535, {}))
        else:
            number, transports = _named_port(end.removeprefix("\\"), transports)
            numbers.append(number)
    return [_TRANSPORTS[name] for name in transports], values.between(min(numbers), max(numbers))


def _named_port(name: str, transports: list[str]) -> tuple[int, list[str]]:
    """A name that is registered for one transport matches that one alone."""
    known = {t: port for t in ("tcp", "udp") if (port := service_port(name, t)) is not None}
    if not known:
        raise InputError(f"{quoted(name)} is not a port or a known service", "use the number")
    if len(known) == 1:
        (only,) = known
        if only not in transports:
            raise InputError(f"the service {name} is {only}", f"write the number, {known[only]}")
        transports = [only]
    return next(iter(known.values())), transports
