"""Comparisons on header bytes, such as `tcp[tcpflags] & tcp-syn != 0`.

Each may read one field of at most 16 bits, so trying every value finds the ones that pass.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import ICMP, ICMP6, IPV4, IPV6, TCP, UDP
from p4chain.match.fields import FIELD_BITS
from p4chain.match.names import CONSTANTS, as_number, number_or_name
from p4chain.match.tokens import Tokens
from p4chain.match.tree import EVERYTHING, Test, Tree, all_of, equals

Numbers = NDArray[np.uint32]
_Operator = Callable[[Numbers, Numbers], Numbers]

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# From the loosest binding to the tightest.
_LEVELS: tuple[dict[str, _Operator], ...] = (
    {"|": operator.or_, "^": operator.xor},
    {"&": operator.and_},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
)
OPERATORS = frozenset(COMPARISONS).union(*_LEVELS)


class Load(NamedTuple):
    """Header bytes in terms of the top `bits` of a key field."""

    field: str
    bits: int = 8
    shift: int = 0
    fixed: int = 0
    unseen: int = 0  # bits that the key does not hold


_IPV4, _IPV6 = equals("family", IPV4), equals("family", IPV6)
_PORTS = {(0, 2): Load("src_port", 16), (2, 2): Load("dst_port", 16)}
_ICMP = {(0, 1): Load("icmp_type"), (1, 1): Load("icmp_code")}
_HEADERS: dict[str, tuple[Tree, dict[tuple[int, int], Load]]] = {
    "ether": (EVERYTHING, {(0, 1): Load("ether_dst"), (12, 2): Load("ether_type", 16)}),
    "ip": (
        _IPV4,
        {
            (1, 1): Load("tos"),
            (6, 1): Load("ip_flags"),
            (6, 2): Load("ip_flags", shift=8),  # a datagram's own offset is 0
            (8, 1): Load("ttl"),
            (9, 1): Load("protocol"),
            (12, 1): Load("src"),
            (12, 2): Load("src", 16),
            (16, 1): Load("dst"),
            (16, 2): Load("dst", 16),
        },
    ),
    "ip6": (
        _IPV6,
        {
            (0, 2): Load("tos", shift=4, fixed=0x6000, unseen=0xF),
            (0, 4): Load("tos", shift=20, fixed=0x60000000, unseen=0xFFFFF),
            (6, 1): Load("protocol"),
            (7, 1): Load("ttl"),
            (8, 1): Load("src"),
            (8, 2): Load("src", 16),
            (24, 1): Load("dst"),
            (24, 2): Load("dst", 16),
        },
    ),
    # As in tcpdump, these two see IPv4 alone.
    "tcp": (all_of(_IPV4, equals("protocol", TCP)), _PORTS | {(13, 1): Load("tcp_flags")}),
    "udp": (all_of(_IPV4, equals("protocol", UDP)), _PORTS),
    "icmp": (all_of(_IPV4, equals("protocol", ICMP)), _ICMP),
    "icmp6": (all_of(_IPV6, equals("protocol", ICMP6)), _ICMP),
}


class Relation:
    """Parses one comparison; `tree` is the result and `header` the header that it reads."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._load: Load | None = None
        self._guard: Tree = EVERYTHING
        self.header = ""
        left = self._arithmetic()
        comparison = tokens.take("a comparison such as '!= 0'")
        if comparison not in COMPARISONS:
            raise InputError(
                f"expected a comparison, not {quoted(comparison)}", "add one, such as '!= 0'"
            )
        self.tree = self._solve(COMPARISONS[comparison](left, self._arithmetic()))

    def _solve(self, passes: NDArray[np.bool_]) -> Tree:
        if self._load is None:
            raise InputError("the comparison reads nothing from the packet", "remove it")
        if not (passes == passes[0]).all():
            raise InputError(
                "the comparison depends on the IPv6 flow label, which rules cannot see",
                "mask it off, or write 'dscp N'",
            )
        edges = np.flatnonzero(np.diff(passes[0], prepend=False, append=False)).tolist()
        below = FIELD_BITS[self._load.field] - self._load.bits
        spans = zip(edges[::2], edges[1::2], strict=True)
        wanted = tuple((start << below, (stop << below) - 1) for start, stop in spans)
        return all_of(self._guard, Test(self._load.field, wanted))

    def _arithmetic(self, level: int = 0) -> Numbers:
        if level == len(_LEVELS):
            return self._operand()
        result = self._arithmetic(level + 1)
        while (symbol := self._tokens.upcoming) in _LEVELS[level]:
            self._tokens.take()
            right = self._arithmetic(level + 1)
            if symbol in "/%" and not right.all():
                raise InputError("division by zero", "divide by a constant other than 0")
            result = _LEVELS[level][symbol](result, right)
        return result

    def _operand(self) -> Numbers:
        word = self._tokens.take("a number")
        if word == "(":
            self._tokens.descend()
            inner = self._arithmetic()
            self._tokens.close_group()
            return inner
        if word == "len":
            return self._read("len", EVERYTHING, Load("length", 16))
        if word.endswith("]") and "[" in word:
            return self._read(*_find_load(word))
        return np.array([[number_or_name(word, "a number", 2**32 - 1, CONSTANTS)]], np.uint32)

    def _read(self, header: str, guard: Tree, load: Load) -> Numbers:
        if self._load is not None and (self.header, self._load) != (header, load):
            raise InputError(
                "a comparison can read only one field of the packet",
                "compare each field with a constant, and join the comparisons with 'and'",
            )
        self.header, self._guard, self._load = header, guard, load
        known = np.arange(1 << load.bits, dtype=np.uint32) << load.shift | load.fixed
        # One row for each way of filling the unseen bits that might change the answer.
        fillings = {0, load.unseen} | {load.unseen & 1 << bit for bit in range(32)}
        return np.array([known | filling for filling in sorted(fillings)], np.uint32)


def _find_load(word: str) -> tuple[str, Tree, Load]:
    header, offset, *size = re.split(r"[\[:]", "".join(word[:-1].split()), maxsplit=2)
    if header not in _HEADERS:
        raise InputError(f"rules cannot read {quoted(header)} headers", suggest(header, _HEADERS))
    guard, loads = _HEADERS[header]
    start = number_or_name(offset, "a constant offset", 65535, CONSTANTS)
    length = as_number(size[0]) if size else 1
    if length is None or (start, length) not in loads:
        known = ", ".join(f"{header}[{at}{f':{n}' if n > 1 else ''}]" for at, n in loads)
        raise InputError(
            f"{quoted(word)} is not among the bytes that the pipeline classifies on",
            f"use host, net or port, or one of: {known}",
        )
    return header, guard, loads[start, length]


def starts_relation(tokens: Tokens) -> bool:
    word = tokens.upcoming
    if word == "(":
        return tokens.after_group() in OPERATORS
    if word == "len" or word.endswith("]"):
        return True
    following = tokens.peek(1)
    return following in OPERATORS and following != "/"
