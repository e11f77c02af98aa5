"""The rules that mkworkload writes, in a form from which each contender spells its own."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.frames import Flow

ALL_PORTS = range(65536)
_IPV6_PREFIX = bytes.fromhex("20010db8")
_LINE = re.compile(
    r"(allow|deny) ip(?: proto (\d+))?(?: and src net (\S+))?(?: and dst net (\S+))?"
    r"(?: and src port(?:range)? (\S+))?(?: and dst port(?:range)? (\S+))?"
)


class Rule(NamedTuple):
    allows: bool
    protocol: int | None
    src: ipaddress.IPv4Network
    dst: ipaddress.IPv4Network
    src_ports: range
    dst_ports: range


def _ports(text: str | None) -> range:
    if text is None:
        return ALL_PORTS
    ends = text.split("-")
    return range(int(ends[0]), int(ends[-1]) + 1)


def parse_rules(text: str) -> list[Rule]:
    rules = []
    for line in text.splitlines():
        if not (found := _LINE.fullmatch(line)):
            raise ValueError(f"mkworkload would not write this rule: {line}")
        action, protocol, src, dst, src_ports, dst_ports = found.groups()
        src, dst = (ipaddress.IPv4Network(network or "0.0.0.0/0") for network in (src, dst))
        number = None if protocol is None else int(protocol)
        rules.append(
            Rule(action == "allow", number, src, dst, _ports(src_ports), _ports(dst_ports))
        )
    return rules


def verdicts(rules: Sequence[Rule], flows: Sequence[Flow]) -> list[bool]:
    """Whether each IPv4 flow is allowed: the first match decides, and none denies."""
    columns = np.array([(int.from_bytes(f.src), int.from_bytes(f.dst), *f[2:]) for f in flows])
    columns = np.ascontiguousarray(columns.T, np.uint32)
    allowed = np.zeros(len(flows), bool)
    for rule in reversed(rules):
        networks = [range(int(net[0]), int(net[-1]) + 1) for net in (rule.src, rule.dst)]
        protocols = range(256) if rule.protocol is None else range(rule.protocol, rule.protocol + 1)
        spans = (*networks, rule.src_ports, rule.dst_ports, protocols)
        fits = [(s.start <= c) & (c <= s[-1]) for s, c in zip(spans, columns, strict=True)]
        allowed[np.logical_and.reduce(fits)] = rule.allows
    return list(map(bool, allowed))


def as_ipv6(address: bytes) -> bytes:
    """An IPv4 address becomes a /64, so that every rule keeps its meaning."""
    return _IPV6_PREFIX + address + (1).to_bytes(8)


def rules_as_ipv6(text: str) -> str:
    def widen(found: re.Match[str]) -> str:
        prefix = as_ipv6(ipaddress.IPv4Address(found[1]).packed)[:8] + bytes(8)
        return f"net {ipaddress.IPv6Address(prefix)}/{32 + int(found[2])}"

    return re.sub(r"net (\S+)/(\d+)", widen, re.sub(r"\bip\b", "ip6", text))
