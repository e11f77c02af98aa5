"""The grammar of tcpdump's filter language, plus `from`, `to` and our other additions.

Written by hand because a bare value takes the qualifiers of the primitive before it, which no
context-free grammar expresses.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import ARP, IPV4, IPV6, VLAN_PRESENT
from p4chain.match import names, primitives, values
from p4chain.match.boxes import Box, boxes_of
from p4chain.match.fields import OwnFields
from p4chain.match.own_fields import field_named, field_test
from p4chain.match.primitives import KINDS, PROTOCOL_WORDS, Qualifiers
from p4chain.match.relations import Relation, starts_relation
from p4chain.match.tokens import END, Tokens
from p4chain.match.tree import (
    EVERYTHING,
    NOTHING,
    Not,
    Test,
    Tree,
    all_of,
    any_of,
    equals,
    spelling,
    tests_in,
)

NEIGHBOUR_DISCOVERY = values.between(133, 137)

REVERSE_PATH = "reverse-path"
# Gives the packets whose source has a route: by the port that they came by, or if loose, by any.
ReversePath = Callable[[bool], Tree]

_IS_ARP = equals("family", ARP)
_OWN_KINDS = ("from", "to", "dscp", "field")
_SINGLE_WORDS = ("vlan", "less", "greater", "tcpflags", "broadcast", "multicast", "all", "any")
KEYWORDS = frozenset(
    ("and", "or", "not", "src", "dst", "len", "mask", *_OWN_KINDS, *_SINGLE_WORDS)
).union(KINDS, PROTOCOL_WORDS)


@lru_cache(maxsize=1 << 10)
def _shared(names: frozenset[str]) -> frozenset[str]:
    """A long list of rules has few different ones, and each takes much room."""
    return names


@dataclass(frozen=True, slots=True)
class Expression:
    text: str
    tree: Tree
    boxes: list[Box]
    link_traffic: frozenset[str] = frozenset()  # which of "arp" and "nd" it names
    warnings: tuple[str, ...] = ()
    key: str = field(init=False, repr=False)  # the same for the same tree, and quick to look up by
    fields: frozenset[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        tested = frozenset([test.field for test in tests_in(self.tree)])
        object.__setattr__(self, "key", spelling(self.tree))
        object.__setattr__(self, "fields", _shared(tested))

    @classmethod
    def of(cls, tree: Tree, text: str = "") -> Expression:
        return cls(text, tree, boxes_of(tree))


def parse_expression(
    text: str,
    ports: Mapping[str, int],
    fields: OwnFields | None = None,
    reverse_path: ReversePath = lambda _: NOTHING,
) -> Expression:
    """`ports` maps lower-case names to ids. An empty expression matches everything."""
    parser = _Parser(Tokens(text), ports, fields or {}, reverse_path)
    tree = parser.whole()
    boxes = boxes_of(tree)
    warnings = list(parser.warnings)
    for family in parser.negated_families:
        other, keyword = (IPV6, "ip") if family == IPV4 else (IPV4, "ip6")
        if any(_takes_in_family(box, other) for box in boxes):
            warnings.append(
                f"a negated address also matches all {'IPv6' if other == IPV6 else 'IPv4'} "
                f"packets; if that is not meant, start with '{keyword} and'"
            )
    return Expression(text, tree, boxes, _shared(frozenset(parser.link_traffic)), tuple(warnings))


def _takes_in_family(box: Box, family: int) -> bool:
    any_address = "src" not in box and "dst" not in box
    return any_address and ("family" not in box or values.holds(box["family"], family))


class _Parser:
    def __init__(
        self, tokens: Tokens, ports: Mapping[str, int], fields: OwnFields, reverse_path: ReversePath
    ) -> None:
        self._reverse_path = reverse_path
        self._tokens = tokens
        self._ports = ports
        self._fields = fields
        self._qualifiers: Qualifiers | None = None
        self._vlan_depth = 0
        self._negated = False
        self.warnings: dict[str, None] = {}
        self.link_traffic: set[str] = set()
        self.negated_families: set[int] = set()

    def whole(self) -> Tree:
        if self._tokens.upcoming == END:
            return EVERYTHING
        tree = self._sequence(self._term)
        if self._tokens.upcoming != END:
            raise self._tokens.unexpected()
        return tree

    def _sequence(self, term: Callable[[], Tree]) -> Tree:
        """`and` and `or` bind alike, from the left."""
        starting_depth = self._vlan_depth
        parts, joiner, turns = [term()], "", 0
        while (word := self._tokens.upcoming) in ("and", "or"):
            self._tokens.take()
            if joiner not in ("", word):
                self.warnings[
                    "'and' does not bind tighter than 'or' here: they apply from left to right; "
                    "add parentheses to show what is meant"
                ] = None
                self._tokens.descend()
                parts, turns = [(all_of if joiner == "and" else any_of)(*parts)], turns + 1
            joiner = word
            if word == "or":
                self._vlan_depth = starting_depth
            parts.append(term())
        self._tokens.ascend(turns)
        return (any_of if joiner == "or" else all_of)(*parts)

    def _negation(self, term: Callable[[], Tree]) -> Tree:
        self._tokens.descend()
        self._negated = not self._negated
        inner = term()
        self._negated = not self._negated
        self._tokens.ascend()
        return Not(inner)

    def _group(self, term: Callable[[], Tree]) -> Tree:
        self._tokens.descend()
        outer = self._qualifiers
        inner = self._sequence(term)
        self._tokens.close_group()
        self._qualifiers = outer or self._qualifiers
        return inner

    def _term(self) -> Tree:
        tokens = self._tokens
        word = tokens.upcoming
        if word == "not":
            tokens.take()
            return self._negation(self._term)
        if starts_relation(tokens):
            return self._relation()
        if word == "(":
            tokens.take()
            return self._group(self._term)
        if word == REVERSE_PATH and word not in self._ports:
            self._qualifiers = None
            return self._reverse_path(bool(tokens.take()) and tokens.skip("loose"))
        if word in _SINGLE_WORDS:
            self._qualifiers = None
            return self._single_word(tokens.take())
        if word in _OWN_KINDS:
            kind = tokens.take()
            name = tokens.take("its name and a value") if kind == "field" else ""
            self._qualifiers = Qualifiers(name, "", kind)
        elif word in PROTOCOL_WORDS or word in KINDS or word in ("src", "dst"):
            return self._qualified()
        elif self._qualifiers is None or self._is_misspelt_keyword(word):
            word = tokens.take("a condition")
            fix = "start a condition with a keyword such as host, net, port, tcp or from"
            raise InputError(f"unknown word {quoted(word)}", suggest(word, KEYWORDS, fix))
        return self._value()

    def _is_misspelt_keyword(self, word: str) -> bool:
        """A bare value is never followed by another word."""
        return word.isalpha() and self._tokens.peek(1) not in ("and", "or", ")", END)

    def _relation(self) -> Tree:
        self._qualifiers = None
        relation = Relation(self._tokens)
        if relation.header in ("tcp", "udp"):
            self.warnings[
                f"as in tcpdump, {relation.header}[...] never matches IPv6; "
                "'tcpflags' and 'port' match both families"
            ] = None
        for test in tests_in(relation.tree) if relation.header == "icmp6" else ():
            if test.field == "icmp_type" and values.includes(NEIGHBOUR_DISCOVERY, test.values):
                self.link_traffic.add("nd")
        return relation.tree

    def _single_word(self, word: str) -> Tree:
        tokens = self._tokens
        if word == "vlan":
            return self._vlan()
        if word == "tcpflags":
            wanted = tokens.take("flags such as syn/syn,ack")
            return primitives.tcp_flags(wanted, tokens.take() if tokens.skip("/") else wanted)
        if word in ("less", "greater"):
            size = names.number_or_name(tokens.take("a length"), "a length", 65535, {})
            return Test("length", ((0, size),) if word == "less" else ((size, 65535),))
        if word in ("broadcast", "multicast"):
            return primitives.group_address("", word)
        return EVERYTHING

    def _vlan(self) -> Tree:
        if self._vlan_depth == 2:
            raise InputError("a frame can have at most two VLAN tags", "remove the third 'vlan'")
        tag = ("vlan", "inner_vlan")[self._vlan_depth]
        self._vlan_depth += not self._negated
        if not self._tokens.upcoming[:1].isdigit():
            return Test(tag, values.between(VLAN_PRESENT, VLAN_PRESENT | 4095))
        number = names.number_or_name(self._tokens.take(), "a VLAN id", 4095, {})
        return equals(tag, VLAN_PRESENT | number)

    def _qualified(self) -> Tree:
        tokens = self._tokens
        protocol = tokens.take() if tokens.upcoming in PROTOCOL_WORDS else ""
        if protocol == "arp":
            self.link_traffic.add("arp")
        if tokens.upcoming in ("broadcast", "multicast"):
            self._qualifiers = None
            return primitives.group_address(protocol, tokens.take())
        direction = self._direction()
        kind = tokens.take() if tokens.upcoming in KINDS else ""
        if not direction and not kind:
            self._qualifiers = None
            return primitives.protocol_alone(protocol)
        self._qualifiers = Qualifiers(protocol, direction or "either", kind or "host")
        return self._value()

    def _direction(self) -> str:
        tokens = self._tokens
        if tokens.upcoming not in ("src", "dst"):
            return ""
        side = tokens.take()
        if tokens.upcoming in ("and", "or") and {side, tokens.peek(1)} == {"src", "dst"}:
            side = "both" if tokens.take() == "and" else "either"
            tokens.take()
        return side

    def _value(self) -> Tree:
        tokens = self._tokens
        if tokens.upcoming in ("not", "("):
            return (self._negation if tokens.take() == "not" else self._group)(self._value)
        assert self._qualifiers is not None
        kind = self._qualifiers.kind
        word = tokens.take("a value")
        if kind == "field":
            return field_test(field_named(self._qualifiers.protocol, self._fields), word)
        if tokens.upcoming in ("/", "mask"):
            tokens.take()
            word += "/" + tokens.take("a prefix length or a mask")
        tree = primitives.qualified(self._qualifiers, word, self._ports)
        if kind == "proto" and tree == _IS_ARP:
            self.link_traffic.add("arp")
        if self._negated and kind in ("host", "net") and self._qualifiers.protocol != "ether":
            self.negated_families.add(primitives.parse_network(kind, word).family)
        return tree
