"""Five-tuple firewall rules, in a form from which each contender spells its own."""

from __future__ import annotations

import ipaddress
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import xor
from typing import NamedTuple

from bench.frames import Flow

ALL_PORTS = range(65536)
_IPV6_PREFIX = bytes.fromhex("20010db8")


class Rule(NamedTuple):
    allows: bool
    protocol: int | None
    src: ipaddress.IPv4Network
    dst: ipaddress.IPv4Network
    src_ports: range
    dst_ports: range

    @property
    def spans(self) -> tuple[range, ...]:
        """One for each field of a Flow."""
        networks = (range(int(net[0]), int(net[-1]) + 1) for net in (self.src, self.dst))
        protocols = range(256) if self.protocol is None else range(self.protocol, self.protocol + 1)
        return *networks, self.src_ports, self.dst_ports, protocols


def with_actions(rules: Iterable[Rule]) -> list[Rule]:
    """Every fourth rule denies, so that order matters and no optimiser can fold the set."""
    return [rule._replace(allows=number % 4 != 3) for number, rule in enumerate(rules)]


def read_classbench(text: str) -> list[Rule]:
    def read(line: str) -> Rule:
        src, dst, src_low, _, src_high, dst_low, _, dst_high, protocol, *_ = line[1:].split()
        number, mask = (int(part, 16) for part in protocol.split("/"))
        return Rule(
            True,
            number if mask else None,
            ipaddress.IPv4Network(src, strict=False),
            ipaddress.IPv4Network(dst, strict=False),
            range(int(src_low), int(src_high) + 1),
            range(int(dst_low), int(dst_high) + 1),
        )

    return with_actions(read(line) for line in text.splitlines() if line.startswith("@"))


def rule_text(rules: Sequence[Rule]) -> str:
    """As a `firewall` reads them from a file."""
    return "".join(f"{'allow' if r.allows else 'deny'} {_expression(r)}\n" for r in rules)


def _expression(rule: Rule) -> str:
    terms = ["ip" if rule.protocol is None else f"ip proto {rule.protocol}"]
    for side, network in (("src", rule.src), ("dst", rule.dst)):
        if network.prefixlen:
            terms.append(f"{side} net {network}")
    for side, ports in (("src", rule.src_ports), ("dst", rule.dst_ports)):
        if len(ports) == 1:
            terms.append(f"{side} port {ports.start}")
        elif ports != ALL_PORTS:
            terms.append(f"{side} portrange {ports.start}-{ports[-1]}")
    return " and ".join(terms)


class Firewall:
    """Judges IPv4 flows by bit vectors: the first match decides, and none denies."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        # For each field, the values at which the set of fitting rules changes, and those sets.
        self._fields: list[tuple[list[int], list[int]]] = []
        for spans in zip(*(rule.spans for rule in rules), strict=True):
            changes = defaultdict(int, {0: 0})
            for number, span in enumerate(spans):
                changes[span.start] ^= 1 << number
                changes[span.stop] ^= 1 << number
            edges = sorted(changes)
            self._fields.append((edges, list(accumulate((changes[edge] for edge in edges), xor))))

    def allows(self, flow: Flow) -> bool:
        values, fitting = (int.from_bytes(flow.src), int.from_bytes(flow.dst), *flow[2:]), -1
        for value, (edges, sets) in zip(values, self._fields, strict=True):
            fitting &= sets[bisect_right(edges, value) - 1]
        return bool(fitting) and self._rules[(fitting & -fitting).bit_length() - 1].allows


def as_ipv6(address: bytes) -> bytes:
    """An IPv4 address becomes a /64, so that every rule keeps its meaning."""
    return _IPV6_PREFIX + address + (1).to_bytes(8)


def rules_as_ipv6(text: str) -> str:
    def widen(found: re.Match[str]) -> str:
        prefix = as_ipv6(ipaddress.IPv4Address(found[1]).packed)[:8] + bytes(8)
        return f"net {ipaddress.IPv6Address(prefix)}/{32 + int(found[2])}"

    return re.sub(r"net (\S+)/(\d+)", widen, re.sub(r"\bip\b", "ip6", text))
