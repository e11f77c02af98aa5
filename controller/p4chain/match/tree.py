"""Expressions as trees of tests on single fields, and what they mean for one packet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from p4chain.base.addresses import Network, Service
from p4chain.base.layout import IPV4, IPV6
from p4chain.match.fields import Key
from p4chain.match.values import Values, one_of


@dataclass(frozen=True, slots=True)
class Test:
    field: str
    values: Values

    def matches(self, key: Key) -> bool:
        value = key[self.field]
        for first, last in self.values:
            if value <= last:
                return value >= first
        return False


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple[Tree, ...]

    def matches(self, key: Key) -> bool:
        return all(part.matches(key) for part in self.parts)


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple[Tree, ...]

    def matches(self, key: Key) -> bool:
        return any(part.matches(key) for part in self.parts)


@dataclass(frozen=True, slots=True)
class Not:
    part: Tree

    def matches(self, key: Key) -> bool:
        return not self.part.matches(key)


Tree = Test | AllOf | AnyOf | Not

EVERYTHING = AllOf(())
NOTHING = AnyOf(())


def all_of(*parts: Tree) -> Tree:
    return _joined(AllOf, parts)


def any_of(*parts: Tree) -> Tree:
    return _joined(AnyOf, parts)


def _joined(kind: type[AllOf | AnyOf], parts: tuple[Tree, ...]) -> Tree:
    flat: list[Tree] = []
    for part in parts:
        flat += part.parts if isinstance(part, kind) else (part,)
    return flat[0] if len(flat) == 1 else kind(tuple(flat))


@lru_cache(maxsize=1 << 10)
def equals(field: str, *numbers: int) -> Test:
    return Test(field, one_of(*numbers))


def within(side: str, network: Network) -> Tree:
    return all_of(equals("family", network.family), Test(side, (network.span,)))


def at_service(side: str, service: Service) -> Tree:
    address = service.endpoint.address
    return all_of(
        equals("family", address.family)
        if service.is_anywhere
        else within(side, Network.host(address)),
        equals("protocol", service.protocol),
        equals(f"{side}_port", service.endpoint.port),
    )


def tests_in(tree: Tree) -> Iterator[Test]:
    if isinstance(tree, Test):
        yield tree
    elif isinstance(tree, Not):
        yield from tests_in(tree.part)
    else:
        for part in tree.parts:
            yield from (part,) if isinstance(part, Test) else tests_in(part)


def spelling(tree: Tree) -> str:
    """Different for different trees, and shorter and quicker than `repr`."""
    if isinstance(tree, Test):
        return _test_spelling(tree.field, tree.values)
    if isinstance(tree, Not):
        return f"!{spelling(tree.part)}"
    return f"{'&' if isinstance(tree, AllOf) else '|'}({' '.join(map(spelling, tree.parts))})"


@lru_cache(maxsize=1 << 12)
def _test_spelling(field: str, values: Values) -> str:
    return field + "".join([f":{first:x}-{last:x}" for first, last in values])


ANY_IP = equals("family", IPV4, IPV6)
