"""What each of a rule's matches is in our language."""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from p4chain.base.addresses import Network
from p4chain.base.errors import quoted
from p4chain.base.layout import IPV4, IPV6
from p4chain.iptables.dump import Option, Rule
from p4chain.iptables.sets import IpSets
from p4chain.iptables.terms import Language, Term, Unsupported, at, network_in, networks_in, term
from p4chain.match import names
from p4chain.match.primitives import PROTOCOL_WORDS

FAMILY_WORDS = {IPV4: "ip", IPV6: "ip6"}
STATE_MODULES = ("state", "conntrack")
_ETHERNET_BYTES, _LEAST_UNPADDED = 14, 47
# Their options say all; these alone match whatever has their protocol.
_PLAIN_MODULES = {
    "tcp",
    "udp",
    "sctp",
    "icmp",
    "icmp6",
    "icmpv6",
    "comment",
    "limit",
    *STATE_MODULES,
}
_PLAIN_MODULES |= {"multiport", "iprange", "mac", "addrtype", "set", "length", "ttl", "hl", "dscp"}
_TCP_OPENINGS = ("tcpflags syn/fin,syn,rst,ack", "tcpflags ack/fin,syn,rst,ack")
_TYPE = {IPV4: "icmp[icmptype]", IPV6: "icmp6[icmp6type]"}
_ICMP_OPENINGS = {IPV4: (8, 13, 15, 17), IPV6: (128, 139)}
_ICMP_UNTRACKED = {IPV4: (), IPV6: (130, 131, 132, 133, 134, 135, 136, 143)}
_ICMP_ERRORS = {IPV4: (3, 11, 12), IPV6: (1, 2, 3, 4)}


class View(Enum):
    """Which packets the rules are read for."""

    FIRST = "those of no session"
    LATER = "those of a session that has been answered, and errors about it"
    UNKNOWN = "any"


@dataclass
class Host:
    """The machine that the rules are for."""

    ports: Mapping[str, str]  # by interface
    addresses: Sequence[Network]
    sets: IpSets
    language: Language
    knows_routes: bool = True
    absent: dict[str, Rule] = field(default_factory=dict)  # interfaces that rules name

    def ports_like(self, pattern: str) -> list[str]:
        is_wild = pattern.endswith("+")
        return [
            port
            for interface, port in self.ports.items()
            if (interface.startswith(pattern[:-1]) if is_wild else interface == pattern)
        ]


def conditions(rule: Rule, host: Host, family: int, view: View) -> tuple[list[Term], list[str]]:
    """Those that can be expressed, and what the others are."""
    reader, terms, unknown = _Matches(rule, host, family, view), list[Term](), dict[str, str]()
    for option in rule.options:
        try:
            if option.module not in unknown and (found := reader.read(option)) is not None:
                host.language.region(found)
                terms.append(found)
        except Unsupported as what:
            unknown[option.module or option.name] = str(what)
        except (ValueError, LookupError):
            unknown[option.module or option.name] = quoted(option)
    return terms, list(unknown.values())


class _Matches:
    def __init__(self, rule: Rule, host: Host, family: int, view: View) -> None:
        self._rule, self._host, self._family, self._view = rule, host, family, view
        self._icmp = "icmp" if family == IPV4 else "icmp6"

    def read(self, option: Option) -> Term | None:
        module, name, values, is_negated = option
        if module == "rpfilter":
            return None if name else self._reverse_path()
        if module and module not in _PLAIN_MODULES:
            raise Unsupported(f"-m {module}")
        if module == "limit" and not self._rule.target.endswith("LOG"):
            raise Unsupported("-m limit, except for logs")
        if not name or module in ("comment", "limit"):
            return None
        if name == "--match-set":
            sides = values[1].split(",")
            return self._host.sets.condition(values[0], sides, self._family, is_negated=is_negated)
        found = self._readers()[name](*values) if len(values) == _arity(name) else None
        if found is None:
            raise Unsupported(quoted(option))
        return found._replace(is_negated=found.is_negated != is_negated)

    def _readers(self) -> dict[str, Callable[..., Term | None]]:
        hops = "ip[8]" if self._family == IPV4 else "ip6[7]"
        return {
            "-s": lambda text: self._addresses("src", text),
            "-d": lambda text: self._addresses("dst", text),
            "--src-range": lambda text: self._addresses("src", text),
            "--dst-range": lambda text: self._addresses("dst", text),
            "--src-type": lambda text: self._address_types("src", text),
            "--dst-type": lambda text: self._address_types("dst", text),
            "-i": lambda pattern: self._interfaces("from", pattern),
            "-o": lambda pattern: self._interfaces("to", pattern),
            "-p": self._protocol,
            **dict.fromkeys(("--sport", "--sports"), lambda text: self._ports("src ", text)),
            **dict.fromkeys(("--dport", "--dports"), lambda text: self._ports("dst ", text)),
            "--ports": lambda text: self._ports("", text),
            "--tcp-flags": _tcp_flags,
            "--syn": lambda: term(_TCP_OPENINGS[0]),
            **dict.fromkeys(("--icmp-type", "--icmpv6-type"), self._icmp_type),
            **dict.fromkeys(("--state", "--ctstate"), self._states),
            "--mac-source": lambda mac: term(f"ether src {mac}") if _is_mac(mac) else None,
            "--length": _length,
            "--dscp": lambda text: term(f"dscp {int(text, 0)}"),
            **{
                f"--{field}-{word}": lambda text, sign=sign: term(f"{hops} {sign} {int(text)}")
                for field in ("ttl", "hl")
                for word, sign in (("eq", "=="), ("lt", "<"), ("gt", ">"))
            },
        }

    def _addresses(self, side: str, text: str) -> Term:
        networks = [net for part in text.split(",") for net in networks_in(self._family, part)]
        return Term(tuple(at(side, network) for network in networks))

    def _address_types(self, side: str, text: str) -> Term | None:
        if not self._host.knows_routes:
            return None
        own = [net for net in self._host.addresses if net.family == self._family]
        local = [str(net.address) for net in own]
        special: dict[str, list[str]] = {"LOCAL": [*local, "::1"], "MULTICAST": ["ff00::/8"]}
        if self._family == IPV4:
            ends = [network_in(IPV4, str(n)).broadcast_address for n in own if n.length < 31]
            special = {"LOCAL": [*local, "127.0.0.0/8"], "MULTICAST": ["224.0.0.0/4"]}
            special |= {
                "BROADCAST": ["0.0.0.0/8", "255.255.255.255", *map(str, ends)],
                "ANYCAST": [],
            }
        kinds = set(text.upper().split(","))
        if not kinds <= {*special, "UNICAST"}:
            return None
        is_negated = "UNICAST" in kinds
        chosen = [
            net for kind, nets in special.items() if (kind in kinds) != is_negated for net in nets
        ]
        return Term(tuple(at(side, network_in(self._family, net)) for net in chosen), is_negated)

    def _interfaces(self, word: str, pattern: str) -> Term:
        if not (ports := self._host.ports_like(pattern)) and pattern != "lo":
            self._host.absent.setdefault(pattern, self._rule)
        return Term(tuple(f"{word} {port}" for port in ports))

    def _protocol(self, text: str) -> Term | None:
        word = text.lower().replace("icmpv6", "icmp6")
        if word in ("all", "0"):
            return Term((), True)
        number = int(word) if word.isdigit() else names.PROTOCOLS.get(word)
        with contextlib.suppress(OSError):
            number = socket.getprotobyname(word) if number is None else number
        # We see through IPv6's extension headers.
        if number is None or (self._family == IPV6 and number in (43, 44, 51, 60)):
            return None
        usual = {1: "icmp", 58: "icmp6"}.get(number) == self._icmp or number in (6, 17, 47, 50, 132)
        known = (
            name
            for name, own in names.PROTOCOLS.items()
            if own == number and name in PROTOCOL_WORDS
        )
        return term(next(known) if usual else f"proto {number}")

    def _ports(self, side: str, text: str) -> Term | None:
        protocol = next((o for o in self._rule.options if o.name == "-p"), None)
        if protocol is None or protocol.values[0].lower() not in (
            "tcp",
            "udp",
            "sctp",
            "6",
            "17",
            "132",
        ):
            return None
        return Term(tuple(side + _port_range(part) for part in text.split(",")))

    def _icmp_type(self, text: str) -> Term:
        if text in ("any", "255") and self._family == IPV4:
            return term("icmp")
        kind, _, code = text.partition("/")
        code_test = (
            f" and {_TYPE[self._family].replace('type', 'code')} == {int(code)}" if code else ""
        )
        return term(f"{_TYPE[self._family]} == {int(kind)}{code_test}")

    def _of_types(self, types: Mapping[int, Sequence[int]]) -> tuple[str, ...]:
        return tuple(f"{_TYPE[self._family]} == {number}" for number in types[self._family])

    def _states(self, text: str) -> Term | None:
        states = set(text.upper().split(","))
        if self._view == View.UNKNOWN or not states <= {
            "NEW",
            "INVALID",
            "UNTRACKED",
            "ESTABLISHED",
            "RELATED",
        }:
            return None
        if self._view == View.LATER:
            is_usual = "ESTABLISHED" in states
            differs = is_usual != ("RELATED" in states)
            return Term(self._of_types(_ICMP_ERRORS) * differs, is_usual)
        # Whatever conntrack would neither open a connection for nor leave alone is invalid.
        kinds = {
            "NEW": (*_TCP_OPENINGS, *self._of_types(_ICMP_OPENINGS), f"not (tcp or {self._icmp})"),
            "UNTRACKED": self._of_types(_ICMP_UNTRACKED),
        }
        is_negated = "INVALID" in states
        chosen = (own for state, own in kinds.items() if (state in states) != is_negated)
        return Term(tuple(choice for own in chosen for choice in own), is_negated)

    def _reverse_path(self) -> Term:
        flags = {option.name for option in self._rule.options if option.module == "rpfilter"}
        if not (self._host.knows_routes and flags <= {"", "--loose", "--invert", "--validmark"}):
            raise Unsupported(f"-m rpfilter {' '.join(sorted(flags - {''}))}".strip())
        return Term(("reverse-path" + " loose" * ("--loose" in flags),), "--invert" in flags)


def _arity(name: str) -> int:
    return {"--syn": 0, "--tcp-flags": 2}.get(name, 1)


def _is_mac(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", text, re.IGNORECASE))


def _bounds(text: str) -> Iterator[int]:
    first, colon, last = text.partition(":")
    for end in (first or "0", (last or "65535") if colon else first):
        try:
            yield int(end) if end.isdigit() else socket.getservbyname(end)
        except OSError:
            raise Unsupported(f"the port {quoted(end)}") from None


def _port_range(text: str) -> str:
    first, last = _bounds(text)
    return f"port {first}" if first == last else f"portrange {first}-{last}"


def _tcp_flags(among: str, wanted: str) -> Term:
    def flags(text: str) -> list[str]:
        words = text.lower().replace("all", "fin,syn,rst,psh,ack,urg").split(",")
        return [word for word in words if word != "none"]

    if not {*flags(wanted)} <= {*flags(among)}:
        return Term(())
    return term(f"tcpflags {','.join(flags(wanted)) or 'none'}/{','.join(flags(among)) or 'none'}")


def _length(text: str) -> Term | None:
    """Ours is the frame's, in which short packets are padded."""
    first, last = _bounds(text)
    if 0 < first < _LEAST_UNPADDED or last < _LEAST_UNPADDED - 1:
        return None
    return term(f"greater {first + _ETHERNET_BYTES} and less {min(last + _ETHERNET_BYTES, 65535)}")
