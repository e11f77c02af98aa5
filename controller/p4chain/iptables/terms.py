"""Conditions as text in our own language, which its parser then gives a meaning."""

from __future__ import annotations

import functools
import ipaddress
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import IPV4
from p4chain.match import boxes
from p4chain.match.boxes import Box
from p4chain.match.parser import Expression
from p4chain.match.tokens import MAX_LENGTH
from p4chain.match.tree import ANY_IP, Not, Tree, all_of, any_of

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network
Region = list[Box]
ALL_IP = boxes.boxes_of(ANY_IP)


class Unsupported(Exception):
    """Its text says what, to follow "cannot express"."""


class Term(NamedTuple):
    """Any of the choices holds, or if it is negated, none."""

    choices: tuple[str, ...]
    is_negated: bool = False

    def __str__(self) -> str:
        if not self.choices:
            return "all" if self.is_negated else "not all"
        grouped = (f"({own})" if " and " in own or " or " in own else own for own in self.choices)
        text = next(grouped) if len(self.choices) == 1 else f"({' or '.join(grouped)})"
        is_comparison = "[" in text and not text.startswith("(")
        return (f"not ({text})" if is_comparison else f"not {text}") if self.is_negated else text


def term(*choices: str) -> Term:
    return Term(choices)


def joined(terms: Iterable[Term]) -> str:
    return " and ".join(map(str, terms)) or "all"


def none_of(terms: Sequence[Term], *, apart: bool = False) -> Term:
    """Not all of them. With `apart`, in cases that do not overlap, so that many multiply less."""
    opposites = [each._replace(is_negated=not each.is_negated) for each in terms]
    if len(terms) == 1:
        return opposites[0]
    if apart:
        return Term(tuple(joined([*terms[:n], opposites[n]]) for n in range(len(terms))))
    return Term((joined(terms),), True)


def network_in(family: int, text: str) -> IpNetwork:
    try:
        return (ipaddress.IPv4Network if family == IPV4 else ipaddress.IPv6Network)(text, False)
    except ValueError:
        raise Unsupported(f"the address {quoted(text)}") from None


def networks_in(family: int, text: str) -> list[IpNetwork]:
    """A network, or a range from one address to another."""
    if "-" not in text:
        return [network_in(family, text)]
    first, last = (network_in(family, end).network_address for end in text.split("-", 1))
    return [] if int(first) > int(last) else list(ipaddress.summarize_address_range(first, last))


def at(side: str, network: IpNetwork) -> str:
    is_host = network.prefixlen == network.max_prefixlen
    return f"{side} host {network.network_address}" if is_host else f"{side} net {network}"


def lies_within(inner: Region, outer: Region) -> bool:
    """It may say no where it takes several of the outer boxes."""
    return all(any(boxes.includes(around, box) for around in outer) for box in inner)


class Language:
    def __init__(self, parse: Callable[[str], Expression]) -> None:
        self.parse = functools.cache(parse)
        self.region = functools.cache(self._region)

    def tree(self, *terms: Term) -> Tree:
        trees = (any_of(*(self.parse(own).tree for own in each.choices)) for each in terms)
        return all_of(*(Not(t) if e.is_negated else t for t, e in zip(trees, terms, strict=True)))

    def _region(self, each: Term) -> Region:
        try:
            return boxes.boxes_of(self.tree(each))
        except InputError as error:
            raise Unsupported(f"its condition, since {error.cause}") from None

    def narrowed(self, region: Region, terms: Iterable[Term]) -> Region:
        for each in terms:
            region = boxes.product(region, self.region(each))
            if len(region) > boxes.MAX_BOXES:
                raise Unsupported(f"its condition, which has over {boxes.MAX_BOXES} separate cases")
        return region

    def shortened(self, terms: Sequence[Term], given: Region = ALL_IP) -> list[Term]:
        """Without what the others, or what is `given`, imply."""
        kept = list(dict.fromkeys(terms))
        for each in list(kept) if len(kept) < 16 else ():
            others = self.narrowed(given, (other for other in kept if other != each))
            if lies_within(others, self.region(each)):
                kept.remove(each)
            elif 1 < len(each.choices) < 16:
                live = [c for c in each.choices if boxes.product(others, self.parse(c).boxes)]
                kept[kept.index(each)] = each._replace(choices=tuple(live))
        return kept

    def texts(self, terms: Sequence[Term]) -> Iterator[str]:
        """Expressions that add up to the terms: one, unless that would be too long."""
        text = joined(terms)
        longest = max(
            terms, key=lambda each: len(each.choices) * (not each.is_negated), default=None
        )
        if len(text) > MAX_LENGTH - 99 and longest and len(longest.choices) > 1:
            middle = len(longest.choices) // 2
            for half in (longest.choices[:middle], longest.choices[middle:]):
                part = longest._replace(choices=half)
                if longest.is_negated:
                    raise Unsupported("its condition, which is too long")
                yield from self.texts([part if each is longest else each for each in terms])
            return
        self.region(term(text))
        yield text
