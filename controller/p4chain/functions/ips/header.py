"""A rule's protocol, addresses and ports, and the variables that stand for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from p4chain.base.addresses import Address, Network
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import ICMP, ICMP6, IPV4, IPV6, SCTP, TCP, UDP
from p4chain.functions.ips.syntax import FORM, Unsupported
from p4chain.match import values
from p4chain.match.tree import ANY_IP, Test, Tree, all_of, any_of, equals
from p4chain.match.values import Values

MAX_DEPTH = 16
MAX_INTERVALS = 100_000

_SERVERS = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "SSH", "FTP", "SIP", "DC")
_AT_HOME = [f"{name}_SERVERS" for name in _SERVERS]
_AT_HOME += [f"{name}_{end}" for name in ("DNP3", "MODBUS", "ENIP") for end in ("CLIENT", "SERVER")]
DEFAULT_VARIABLES = dict.fromkeys(_AT_HOME, "$HOME_NET") | {
    "HOME_NET": "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7]",
    "EXTERNAL_NET": "!$HOME_NET",
    "AIM_SERVERS": "$EXTERNAL_NET",
    "HTTP_PORTS": "80",
    "FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]",
    "SHELLCODE_PORTS": "!80",
    "FTP_PORTS": "21",
    "SSH_PORTS": "22",
    "SIP_PORTS": "[5060,5061]",
    "ORACLE_PORTS": "1521",
    "DNP3_PORTS": "20000",
    "MODBUS_PORTS": "502",
    "GENEVE_PORTS": "6081",
    "VXLAN_PORTS": "4789",
    "TEREDO_PORTS": "3544",
}
_PROTOCOLS: dict[str, tuple[int, ...]] = {"ip": (), "udp": (UDP,), "icmp": (ICMP, ICMP6)}
_PROTOCOLS |= dict.fromkeys(("tcp", "tcp-stream", "tcp-pkt", "http", "http1"), (TCP,))

# Both families lie on one line, IPv6 above IPv4.
_FAMILY_SIZE = 1 << 128
_ADDRESS_BITS, _PORT_BITS = 129, 16
_ANY_PORT = values.between(0, 0xFFFF)


class BadVariable(InputError):
    """The fault is in a value that the user gave, not in the rule that names it."""


class End(NamedTuple):
    addresses: Values
    ports: Values

    def of_family(self, family: int) -> Values:
        start = _FAMILY_SIZE * (family == IPV6)
        own = values.intersection(self.addresses, values.between(start, start + _FAMILY_SIZE - 1))
        return tuple((first - start, last - start) for first, last in own)


class Header(NamedTuple):
    protocols: tuple[int, ...]  # none for any
    source: End
    destination: End
    is_two_way: bool

    def tree(self, *, addresses: bool, ports: bool) -> Tree:
        """The first packets of its sessions, whichever end speaks first."""

        def towards(source: End, destination: End) -> Iterator[Tree]:
            if ports:
                yield from (Test("src_port", source.ports), Test("dst_port", destination.ports))
            families = (
                all_of(
                    equals("family", family),
                    Test("src", source.of_family(family)),
                    Test("dst", destination.of_family(family)),
                )
                for family in (IPV4, IPV6)
            )
            yield any_of(*families) if addresses else ANY_IP

        ends = self.source, self.destination
        either = any_of(all_of(*towards(*ends)), all_of(*towards(*ends[::-1])))
        return all_of(equals("protocol", *self.protocols), either) if self.protocols else either


def _address_span(text: str) -> tuple[int, int]:
    low, dash, high = text.partition("-")
    first, last = (
        (Network.host(Address.parse(end)) for end in (low, high))
        if dash
        else [Network.parse(text)] * 2
    )
    if first.family != last.family or first.span[0] > last.span[1]:
        raise InputError(f"{quoted(text)} is not a range of addresses", "put the lower one first")
    start = _FAMILY_SIZE * (first.family == IPV6)
    return start + first.span[0], start + last.span[1]


def _port_span(text: str) -> tuple[int, int]:
    if (found := re.fullmatch(r"([0-9]{0,5})(:?)([0-9]{0,5})", text)) and text != ":":
        first = int(found[1] or 0)
        last = int(found[3] or 0xFFFF) if found[2] else first
        if first <= last <= 0xFFFF and (found[2] or not found[3]):
            return first, last
    raise InputError(f"{quoted(text)} is not a port or a range", "write 80, 1024: or [80,443]")


def _items(text: str) -> Iterator[str]:
    depth, start = 0, 0
    for sign in re.finditer(r"[][,]", text):
        depth += (sign[0] == "[") - (sign[0] == "]")
        if sign[0] == "," and depth == 0:
            yield text[start : sign.start()]
            start = sign.end()
    yield text[start:]


class Headers:
    """Reads headers under one set of variables."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._given = {k.removeprefix("$").upper(): v for k, v in variables.items()}
        self._variables = DEFAULT_VARIABLES | self._given
        self._sets: dict[tuple[str, int], Values] = {}

    def read(self, words: list[str]) -> tuple[Header, bool]:
        """Takes the words after the action. Also gives whether the rule is for HTTP."""
        words = words if len(words) != 1 else [*words, "any", "any", "->", "any", "any"]
        if len(words) != 6 or words[3] not in ("->", "<>"):
            raise InputError("the header is not PROTOCOL ADDRESS PORT -> ADDRESS PORT", FORM)
        if (protocols := _PROTOCOLS.get(name := words[0].lower())) is None:
            raise Unsupported(f"the protocol {quoted(name)}")
        source, destination = (
            End(
                self._set(address, _ADDRESS_BITS, _address_span),
                self._set("any" if name == "icmp" else port, _PORT_BITS, _port_span),
            )
            for address, port in (words[1:3], words[4:6])
        )
        if not protocols and {source.ports, destination.ports} != {_ANY_PORT}:
            protocols = (TCP, UDP, SCTP)
        return Header(protocols, source, destination, words[3] == "<>"), name.startswith("http")

    def _set(
        self, text: str, bits: int, span: Callable[[str], tuple[int, int]], depth: int = 0
    ) -> Values:
        if (text, bits) not in self._sets:
            if depth > MAX_DEPTH:
                cause = f"lists and variables nest more than {MAX_DEPTH} deep"
                raise InputError(cause, "look for a variable that names itself")
            self._sets[text, bits] = self._evaluate(text, bits, span, depth + 1)
        return self._sets[text, bits]

    def _evaluate(
        self, text: str, bits: int, span: Callable[[str], tuple[int, int]], depth: int
    ) -> Values:
        if text.startswith("!"):
            return values.complement(self._set(text[1:], bits, span, depth), bits)
        if text.startswith("$"):
            return self._variable(text, bits, span, depth)
        if not (text.startswith("[") and text.endswith("]")):
            return values.between(0, (1 << bits) - 1) if text.lower() == "any" else (span(text),)
        # A list is what its plain items hold, less what its negated ones name.
        items = list(dict.fromkeys(_items(text[1:-1])))
        plain = [item for item in items if not item.startswith("!")] or ["any"]
        negated = [item[1:] for item in items if item.startswith("!")]
        held, named = (self._union(own, bits, span, depth) for own in (plain, negated))
        return values.intersection(held, values.complement(named, bits))

    def _variable(
        self, text: str, bits: int, span: Callable[[str], tuple[int, int]], depth: int
    ) -> Values:
        if (value := self._variables.get(name := text[1:].upper())) is None:
            fix = suggest(text[1:], map(str.lower, self._variables), "add it under 'vars'")
            raise InputError(f"there is no variable {quoted(text)}", fix)
        try:
            return self._set(f"[{''.join(value.split())}]", bits, span, depth)
        except InputError as error:
            if name not in self._given or isinstance(error, BadVariable):
                raise
            raise BadVariable(f"in {quoted(text)}: {error.cause}", error.fix) from None

    def _union(
        self, items: list[str], bits: int, span: Callable[[str], tuple[int, int]], depth: int
    ) -> Values:
        intervals: list[tuple[int, int]] = []
        for item in items:
            intervals += self._set(item, bits, span, depth)
            if len(intervals) > MAX_INTERVALS:
                raise InputError(f"a list has more than {MAX_INTERVALS:,} ranges", "shorten it")
        return values.merged(intervals)
