"""Drivers of the elements that look packets up."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

from p4chain.base.addresses import Endpoint, Network
from p4chain.base.errors import InputError, Location, quoted
from p4chain.base.layout import IPV4
from p4chain.base.options import (
    SECOND,
    AddressText,
    Duration,
    Lowered,
    OneOrMore,
    ServiceText,
    parsed_by,
)
from p4chain.functions.balance.function import maglev
from p4chain.match import ternary
from p4chain.match.fields import FIELD_BITS, OWN_SLOTS
from p4chain.match.parser import parse_expression
from p4chain.match.rules import Rule, parse_rule, rule_lines
from p4chain_hls.drivers.base import Driver, check_room, endpoint_bytes, read_file
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal

_TCAM_KEY = {n: bits for n, bits in FIELD_BITS.items() if n not in ("port", "to", *OWN_SLOTS)}
_SLOTS_PER_ROW = 64
_MAX_MARK = 0xFFFF


def _lines(element: Element, folder: Path, file: str, key: str) -> list[tuple[Location, str]]:
    """Those given under the key, and then those of the file."""
    assert element.settings is not None
    node = element.settings.children.get(key)
    given = [(n.where, n.text or "") for n in node.children.values() or [node]] if node else []
    return given + (
        rule_lines(read_file(element, folder, file), str(folder / file)) if file else []
    )


class SessionTable(Driver):
    timeout: Duration = 300 * SECOND

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        yield Signal("set_timeout", 0, self.timeout.to_bytes(8))


class Nat(SessionTable):
    address: OneOrMore[AddressText]

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        if len({address.family for address in self.address}) != len(self.address):
            raise InputError("Nat takes one address of each family", "remove one")
        yield from super().signals(element, folder)
        for family, value in self.address:
            yield Signal("set_ipv4" if family == IPV4 else "set_ipv6", 0, value.to_bytes(16))


class Lpm(Driver):
    route: OneOrMore[str] = []
    file: str = ""

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        routes: dict[Network, int] = {}
        for where, line in _lines(element, folder, self.file, "route"):
            found = re.fullmatch(r"(\S+)\s+([0-9]{1,5})", line.partition("#")[0].strip())
            if not found or int(found[2]) > _MAX_MARK:
                fix = f"write a prefix and a mark up to {_MAX_MARK}, like 10.0.0.0/8 1"
                raise InputError(f"{quoted(line)} is not a route", fix, where)
            try:
                network = Network.parse(found[1]).prefix
            except InputError as error:
                raise error.at(where) from None
            if routes.setdefault(network, int(found[2])) != int(found[2]):
                raise InputError(f"{network} has another mark already", "keep one", where)
        return route_signals(element, routes)


def route_signals(element: Element, routes: Mapping[Network, int]) -> Iterator[Signal]:
    check_room(element, "routes", len(routes))
    marks: dict[tuple[int, int], int] = {}  # of the range that starts at a family's address
    around: list[Network] = []
    for network in [*sorted(routes), None]:
        while around and not (network and around[-1].holds(network.address)):
            ended = around.pop()
            marks[ended.family, ended.span[1] + 1] = routes[around[-1]] if around else 0
        if network:
            marks[network.address] = routes[network]
            around.append(network)
    rows = [(family, first) for family, first in sorted(marks) if first < 1 << 128]
    for row, (family, first) in enumerate(rows):
        data = bytes([family]) + first.to_bytes(16) + marks[family, first].to_bytes(2)
        yield Signal("write_row", row, data)
    yield Signal("commit", len(rows))


class Tcam(Driver):
    """A packet's mark is the number of its rule, from 1; the default's is 0."""

    rule: OneOrMore[str] = []
    file: str = ""
    default: Annotated[Literal["allow", "deny"], Lowered] = "deny"

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        lines = _lines(element, folder, self.file, "rule")
        rules = [
            parse_rule(line, at, lambda text: parse_expression(text, {})) for at, line in lines
        ]
        for rule in (rule for rule in rules if rule.logs or rule.action == "reject"):
            raise InputError("a Tcam can only allow and deny", "change the rule", rule.where)
        needed = sum(ternary.entry_count(rule.expression.boxes) for rule in rules)
        check_room(element, "entries", needed + (self.default == "allow"))
        for row, (match, mark, passes) in enumerate(self._entries(rules)):
            parts = {name: (value, mask) for name, value, mask in match}
            value, mask = (
                b"".join(
                    parts.get(n, (0, 0))[side].to_bytes(bits // 8) for n, bits in _TCAM_KEY.items()
                )
                for side in (0, 1)
            )
            yield Signal("stage_value", 0, value)
            yield Signal("write", row, mask + struct.pack(">H?", min(mark, _MAX_MARK), passes))

    def _entries(self, rules: list[Rule]) -> Iterator[tuple[ternary.Match, int, bool]]:
        for number, rule in enumerate(rules, start=1):
            for match in ternary.matches(rule.expression.boxes):
                yield match, number, rule.action == "allow"
        if self.default == "allow":
            yield (), 0, True


def _parse_backend(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(\S+)(?:\s+weight\s+([0-9]{1,3}))?", text.strip(), re.IGNORECASE)
    if not found:
        raise InputError(f"{quoted(text)} is not a backend", "write it like 10.0.0.2:80 weight 2")
    return found[1], int(found[2] or 1)


class Maglev(Driver):
    """It chooses as a chain's `balance` does in a replay."""

    service: ServiceText
    backend: OneOrMore[Annotated[tuple[str, int], parsed_by(_parse_backend)]]

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        protocol, service = self.service
        backends = tuple(Endpoint.parse(text, service.port) for text, _ in self.backend)
        weights = tuple(weight for _, weight in self.backend)
        check_room(element, "backends", len(backends))
        family = service.address.family
        if len({b for b in backends if b.address.family == family}) != len(backends):
            raise InputError("a backend is listed twice, or is of another family", "remove it")
        yield Signal("set_service", 0, bytes([family, protocol]) + endpoint_bytes(service))
        yield from (Signal("set_backend", n, endpoint_bytes(b)) for n, b in enumerate(backends))
        slots = bytes(n + 1 for n in maglev(backends, weights)) if any(weights) else b""
        for row, start in enumerate(range(0, len(slots), _SLOTS_PER_ROW)):
            yield Signal("set_slots", row, slots[start : start + _SLOTS_PER_ROW])
