"""The sets of `ipset save`, as conditions."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from typing import NamedTuple

from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import IPV4, IPV6
from p4chain.iptables.terms import IpNetwork, Term, Unsupported, at, networks_in
from p4chain.match import values

MAX_MEMBERS = 100_000
_LONG_LIST = 500
_PARTS = {"ip", "net", "port", "mac"}


class _Set(NamedTuple):
    kind: str
    options: list[str]
    members: list[list[str]]


class IpSets:
    def __init__(self) -> None:
        self._sets: dict[str, _Set] = {}

    def read(self, words: list[str]) -> None:
        if len(words) < 3:
            raise InputError("this line of ipset save is cut short", "save it again")
        if words[0] == "create":
            self._sets[words[1]] = _Set(words[2], words[3:], [])
        elif words[1] in self._sets:
            self._sets[words[1]].members.append(words[2:])
        else:
            raise InputError(f"the set {quoted(words[1])} was never created", "save it again")

    def condition(self, name: str, sides: Sequence[str], family: int, *, is_negated: bool) -> Term:
        own = self._named(name)
        if own.kind == "list:set":
            lists = [member[0] for member in own.members]
            if any(self._named(each).kind == own.kind for each in lists):
                raise Unsupported(f"the lists within the list {name}")
            terms = [self.condition(each, sides, family, is_negated=False) for each in lists]
            return Term(tuple(choice for each in terms for choice in each.choices), is_negated)
        parts = own.kind.partition(":")[2].split(",")
        if not _PARTS.issuperset(parts) or len(sides) < len(parts):
            raise Unsupported(f"the set {name}, of type {own.kind}")
        if {"ip", "net"} & {*parts} and ("inet6" in own.options) != (family == IPV6):
            return Term((), is_negated)
        if parts in (["ip"], ["net"]):
            spans = _spans(own, family)
            # A long list fits in several rules, and its negation does not.
            if is_negated and len(spans) > _LONG_LIST:
                spans, is_negated = values.complement(spans, _bits(family)), False
            return Term(tuple(at(sides[0], n) for n in _networks(spans, family)), is_negated)
        if "netmask" in own.options or any("nomatch" in member for member in own.members):
            raise Unsupported(f"netmask or nomatch in the set {name}, of type {own.kind}")
        choices = (_member(member[0], parts, sides, family) for member in own.members)
        return Term(tuple(choices), is_negated)

    def _named(self, name: str) -> _Set:
        if name not in self._sets:
            raise Unsupported(f"the set {name} without its members; add a file from: ipset save")
        if "timeout" in self._sets[name].options:
            raise Unsupported(f"the set {name}, whose members time out")
        if len(self._sets[name].members) > MAX_MEMBERS:
            raise Unsupported(f"the set {name}, which has over {MAX_MEMBERS:,} members")
        return self._sets[name]


def _bits(family: int) -> int:
    return 32 if family == IPV4 else 128


def _spans(own: _Set, family: int) -> values.Values:
    """The longest prefix decides whether an address is in it."""
    widening = dict(zip(own.options, own.options[1:], strict=False)).get("netmask")
    by_length: dict[tuple[int, bool], list[tuple[int, int]]] = {}
    for text, *flags in own.members:
        for net in networks_in(family, f"{text}/{widening}" if widening else text):
            span = int(net.network_address), int(net.broadcast_address)
            by_length.setdefault((net.prefixlen, "nomatch" in flags), []).append(span)
    held: values.Values = ()
    for (_, is_exception), spans in sorted(by_length.items()):
        if is_exception:
            held = values.intersection(held, values.complement(values.merged(spans), _bits(family)))
        else:
            held = values.merged([*held, *spans])
    return held


def _networks(spans: values.Values, family: int) -> list[IpNetwork]:
    kind = ipaddress.IPv4Network if family == IPV4 else ipaddress.IPv6Network
    return [
        kind((first, mask.bit_count())) for first, mask in values.prefixes(spans, _bits(family))
    ]


def _member(text: str, parts: Sequence[str], sides: Sequence[str], family: int) -> str:
    if text.count(",") + 1 != len(parts):
        raise Unsupported(f"the set's member {quoted(text)}")
    tests = []
    for part, side, value in zip(parts, sides, text.split(","), strict=False):
        if part == "mac":
            tests.append(f"ether {side} {value}")
        elif part == "port":
            protocol, _, port = value.rpartition(":")
            protocol = protocol or ("tcp" if len(parts) > 1 else "(tcp or udp) and")
            tests.append(f"{protocol} {side} port{'range' * ('-' in port)} {port}")
        else:
            tests.append(str(Term(tuple(at(side, net) for net in networks_in(family, value)))))
    return " and ".join(tests)
