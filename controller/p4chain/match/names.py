"""The named numbers of the filter language."""

from __future__ import annotations

import re

from p4chain.base.errors import InputError, quoted, suggest

ETHER_TYPES = {
    "ip": 0x0800,
    "arp": 0x0806,
    "rarp": 0x8035,
    "ip6": 0x86DD,
    "mpls": 0x8847,
    "pppoed": 0x8863,
    "pppoes": 0x8864,
    "lldp": 0x88CC,
}

PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "ipencap": 4,
    "tcp": 6,
    "igrp": 9,
    "udp": 17,
    "ipv6": 41,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "icmp6": 58,
    "ipv6-icmp": 58,
    "ospf": 89,
    "pim": 103,
    "vrrp": 112,
    "l2tp": 115,
    "sctp": 132,
}

TCP_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "push": 8, "ack": 16, "urg": 32, "ece": 64, "cwr": 128}

DSCPS = (
    {"default": 0, "le": 1, "va": 44, "ef": 46}
    | {f"cs{level}": level * 8 for level in range(8)}
    | {f"af{level}{drop}": level * 8 + drop * 2 for level in range(1, 5) for drop in range(1, 4)}
)

_ICMP_TYPES = {
    "echoreply": 0,
    "unreach": 3,
    "sourcequench": 4,
    "redirect": 5,
    "echo": 8,
    "routeradvert": 9,
    "routersolicit": 10,
    "timxceed": 11,
    "paramprob": 12,
    "tstamp": 13,
    "tstampreply": 14,
    "ireq": 15,
    "ireqreply": 16,
    "maskreq": 17,
    "maskreply": 18,
}

_ICMP6_TYPES = {
    "destinationunreach": 1,
    "packettoobig": 2,
    "timeexceeded": 3,
    "parameterproblem": 4,
    "echo": 128,
    "echoreply": 129,
    "multicastlistenerquery": 130,
    "multicastlistenerreportv1": 131,
    "multicastlistenerdone": 132,
    "routersolicit": 133,
    "routeradvert": 134,
    "neighborsolicit": 135,
    "neighboradvert": 136,
    "redirect": 137,
    "routerrenum": 138,
    "nodeinformationquery": 139,
    "nodeinformationresponse": 140,
    "ineighbordiscoverysolicit": 141,
    "ineighbordiscoveryadvert": 142,
    "multicastlistenerreportv2": 143,
}

CONSTANTS = (
    {f"tcp-{name}": value for name, value in TCP_FLAGS.items()}
    | {f"icmp-{name}": value for name, value in _ICMP_TYPES.items()}
    | {f"icmp6-{name}": value for name, value in _ICMP6_TYPES.items()}
    | {"tcpflags": 13, "icmptype": 0, "icmpcode": 1, "icmp6type": 0, "icmp6code": 1}
)

_NUMBER = re.compile(r"(0x[0-9a-f]{1,8})|(0[0-7]{0,11})|([1-9][0-9]{0,9})")


def as_number(word: str) -> int | None:
    """A number as C spells it: a leading 0 makes it octal."""
    found = _NUMBER.fullmatch(word.lower())
    return int(word, 16 if found[1] else 8 if found[2] else 10) if found else None


def number_or_name(word: str, what: str, largest: int, names: dict[str, int]) -> int:
    number = as_number(word)
    if number is None:
        number = names.get(word.lower().removeprefix("\\"))
    if number is None or number > largest:
        in_range = f"use a number from 0 to {largest}"
        raise InputError(f"{quoted(word)} is not {what}", suggest(word, names, in_range))
    return number
