"""Seeded rule sets in the three shapes that ClassBench tells apart, under its names for them.

An access list names hosts at both ends, and a service. A firewall leaves one end open, and has
port ranges that need many ternary entries. An IP chain joins subnets, often for any protocol.
Each prefix is cut from the address of a host in a common plan, so prefixes nest, and a few hosts
appear in many rules.
"""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network
from typing import NamedTuple, TypeVar

from bench.frames import TCP, UDP
from bench.rules import ALL_PORTS, Rule, with_actions

T = TypeVar("T")

_ICMP, _GRE = 1, 47
_EVERYWHERE = IPv4Network("0.0.0.0/0")
_UNICAST_FIRST_BYTES = [byte for byte in range(1, 224) if byte != 127]
_WELL_KNOWN_PORTS = (80, 443, 53, 22, 25, 123, 21, 161, 110, 143, 389, 445, 514, 993, 1433, 3306)
_SUBNETS_OF_A_SITE = 6

# Prefix lengths to choose from.
_ANY, _HALF, _SITE, _SUBNET = (0,), (1, 2), (8, 12, 16, 16, 20, 22, 23), (24, 24, 26, 27, 28, 30)
_HOST = (32,) * 7 + (31,)


class Shape(NamedTuple):
    # In percent of the rules, for the source and the destination.
    lengths: Mapping[tuple[Sequence[int], Sequence[int]], int]
    services: Mapping[tuple[int | None, str, str], int]
    # For each 1,000 rules, likewise.
    hosts: tuple[int, int]
    sites: tuple[int, int]
    ports: int  # how many different ones


_ACCESS_LIST = Shape(
    lengths={
        (_HOST, _HOST): 58,
        (_HOST, _SITE): 11,
        (_HOST, _SUBNET): 8,
        (_SUBNET, _HOST): 7,
        (_SITE, _HOST): 6,
        (_SUBNET, _SITE): 4,
        (_SITE, _SUBNET): 2,
        (_SITE, _SITE): 2,
        (_SITE, _HALF): 2,
    },
    services={
        (TCP, "any", "one"): 60,
        (TCP, "any", "any"): 16,
        (TCP, "any", "range"): 11,
        (None, "any", "any"): 8,
        (_ICMP, "any", "any"): 3,
        (UDP, "any", "one"): 2,
    },
    hosts=(100, 250),
    sites=(10, 80),
    ports=80,
)
_FIREWALL = Shape(
    lengths={
        (_ANY, _HOST): 32,
        (_HALF, _HOST): 20,
        (_HOST, _ANY): 9,
        (_ANY, _SUBNET): 7,
        (_SUBNET, _ANY): 6,
        (_HOST, _HALF): 6,
        (_HOST, _HOST): 6,
        (_HOST, _SUBNET): 4,
        (_SUBNET, _HOST): 3,
        (_SITE, _ANY): 3,
        (_SUBNET, _HALF): 3,
        (_ANY, _ANY): 1,
    },
    services={
        (TCP, "any", "one"): 43,
        (UDP, "any", "one"): 14,
        (UDP, "one", "any"): 10,
        (TCP, "any", "any"): 9,
        (_GRE, "any", "any"): 5,
        (_ICMP, "any", "any"): 4,
        (TCP, "high", "high"): 3,
        (UDP, "one", "one"): 3,
        (UDP, "high", "one"): 2,
        (UDP, "high", "high"): 2,
        (UDP, "one", "high"): 2,
        (None, "any", "any"): 2,
        (UDP, "high", "range"): 1,
    },
    hosts=(400, 600),
    sites=(150, 250),
    ports=40,
)
_IP_CHAIN = Shape(
    lengths={
        (_HOST, _HOST): 18,
        (_SITE, _SUBNET): 13,
        (_SUBNET, _SUBNET): 11,
        (_SUBNET, _HOST): 10,
        (_SUBNET, _SITE): 9,
        (_HOST, _SUBNET): 8,
        (_SITE, _HOST): 7,
        (_SITE, _SITE): 6,
        (_ANY, _HOST): 5,
        (_HALF, _HOST): 4,
        (_ANY, _SUBNET): 3,
        (_SUBNET, _ANY): 3,
        (_HOST, _SITE): 3,
    },
    services={
        (None, "any", "any"): 34,
        (UDP, "any", "one"): 22,
        (TCP, "any", "one"): 13,
        (UDP, "one", "any"): 9,
        (TCP, "one", "any"): 8,
        (UDP, "any", "high"): 6,
        (TCP, "any", "any"): 3,
        (TCP, "any", "range"): 2,
        (_ICMP, "any", "any"): 2,
        (TCP, "range", "any"): 1,
    },
    hosts=(200, 400),
    sites=(60, 90),
    ports=45,
)
RULE_SETS = {
    "acl1_1k": (_ACCESS_LIST, 1000),
    "acl1_10k": (_ACCESS_LIST, 10_000),
    "fw1_1k": (_FIREWALL, 1000),
    "fw1_10k": (_FIREWALL, 10_000),
    "ipc1_1k": (_IP_CHAIN, 1000),
}


class _Dice(random.Random):
    def weighted(self, shares: Mapping[T, int]) -> T:
        return self.choices(list(shares), list(shares.values()))[0]

    def popular(self, items: Sequence[T]) -> T:
        """The first tenth of them make up about a third of the draws."""
        return items[int(len(items) * self.random() ** 2)]

    def hosts(self, count: int, site_count: int) -> list[int]:
        """Addresses in a few /24s of each of so many /16s."""
        sites = [
            self.choice(_UNICAST_FIRST_BYTES) << 8 | self.getrandbits(8) for _ in range(site_count)
        ]
        subnets = [
            site << 8 | self.getrandbits(8) for site in sites for _ in range(_SUBNETS_OF_A_SITE)
        ]
        return [self.popular(subnets) << 8 | self.randint(1, 254) for _ in range(count)]


def generate(name: str, seed: int = 1) -> list[Rule]:
    """Narrow rules come first, so that none hides a later one. The last allows the rest."""
    (shape, count), dice = RULE_SETS[name], _Dice(seed)
    plans = [
        dice.hosts(hosts * count // 1000, sites * count // 1000)
        for hosts, sites in zip(shape.hosts, shape.sites, strict=True)
    ]
    singles = [*_WELL_KNOWN_PORTS, *dice.sample(range(1024, 49152), shape.ports)][: shape.ports]
    starts = dice.sample(range(1100, 65000, 100), shape.ports // 3)
    ports = {
        "any": [ALL_PORTS],
        "high": [ALL_PORTS[1024:]],
        "one": [range(port, port + 1) for port in singles],
        "range": [range(start, start + dice.choice((2, 10, 10, 50, 100))) for start in starts],
    }
    last = Rule(True, None, _EVERYWHERE, _EVERYWHERE, ALL_PORTS, ALL_PORTS)
    rules = {last: None}
    while len(rules) < count:
        src, dst = (
            _prefix(dice.popular(plan), lengths)
            for plan, lengths in zip(plans, dice.weighted(shape.lengths), strict=True)
        )
        protocol, *kinds = dice.weighted(shape.services)
        src_ports, dst_ports = (dice.popular(ports[kind]) for kind in kinds)
        rules[Rule(True, protocol, src, dst, src_ports, dst_ports)] = None
    return [*with_actions(sorted(rules, key=_breadth)[:-1]), last]


def _prefix(address: int, lengths: Sequence[int]) -> IPv4Network:
    """Neighbours get the same length, as a network has one. So prefixes nest a few deep."""
    length = lengths[(address >> 32 - min(lengths)) % len(lengths)]
    return IPv4Network((address, length), strict=False)


def _breadth(rule: Rule) -> tuple[int, int]:
    src, dst, src_ports, dst_ports, protocols = map(len, rule.spans)
    return src * dst, src_ports * dst_ports * protocols
