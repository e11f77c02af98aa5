"""Gives each chain with cores of its own a block of the buckets, and finds the ends that tell its
traffic. A packet takes the last of its ends' blocks, so both directions of a session take the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from p4chain.base.addresses import Service
from p4chain.base.errors import InputError
from p4chain.base.layout import IPV4, IPV6
from p4chain.config.chains import Chain, Config, CoreLimits
from p4chain.functions.kinds import endpoints_of
from p4chain.match import values
from p4chain.match.tree import Test, Tree, all_of, equals
from p4chain.match.values import Values

End = Callable[[str], Tree]  # takes a side
# For a family, the ports that each port has untranslated sessions with.
Neighbours = Mapping[int, Mapping[int, set[int]]]
_HALF_OF_ALL_ADDRESSES = 1 << 127


class Group(NamedTuple):
    """The chains that share some cores. The first group has all that have none of their own."""

    chain: str = ""
    limits: CoreLimits | None = None
    # Of all buckets, whose number a change can lower.
    start: Fraction = Fraction(0)
    share: Fraction = Fraction(1)

    def block(self, buckets: int) -> range:
        return range(int(self.start * buckets), int((self.start + self.share) * buckets))


class Tenancy(NamedTuple):
    groups: tuple[Group, ...]
    ends: list[tuple[End, Group]]  # the last block first
    services: dict[Service, Group]


def groups_of(config: Config, buckets: int) -> tuple[Group, ...]:
    """Each halves the largest block, so that one more tenant takes from only one group."""
    tenants = [chain for chain in config.chains if chain.cores]
    groups = [Group("", config.cores)]
    if tenants and len(tenants) == len(config.chains) and not config.cores:
        groups = [Group(tenants[0].name, tenants.pop(0).cores)]
    for chain in tenants:
        place, largest = max(enumerate(groups), key=lambda item: (item[1].share, item[0]))
        if (half := largest.share / 2) * buckets < 1:
            cause = f"there are only {buckets} buckets, too few for so many chains with cores"
            raise InputError(cause, "let some share, or give each NAT more ports", chain.where)
        groups[place] = largest._replace(share=half)
        groups.append(Group(chain.name, chain.cores, largest.start + half, half))
    return tuple(groups)


def plan_tenancy(config: Config, buckets: int, neighbours: Neighbours) -> Tenancy:
    groups = groups_of(config, buckets)
    services = _services(config, groups)
    ends: list[tuple[End, Group]] = []
    claimed: list[tuple[Chain, int, Values]] = []
    for group in sorted(groups[1:], key=lambda group: -group.start):
        chain, found = next(c for c in config.chains if c.name == group.chain), len(ends)
        for family in (IPV4, IPV6):
            if ports := _closed_ports(config, chain, neighbours[family]):
                ends.append((_by_ports(family, ports), group))
            elif addresses := _matched(chain, family) or _behind(config, chain, family):
                ends.append((_by_addresses(family, addresses), group))
                claimed.append((chain, family, addresses))
        if len(ends) == found and group not in services.values():
            raise InputError(
                f"chain {chain.name} has cores of its own, but its traffic and the replies "
                "cannot be told by port or address",
                "give it ports of its own, or a 'match' that names its networks",
                chain.where,
            )
    for (one, family, own), (other, its_family, its) in itertools.combinations(claimed, 2):
        if family == its_family and values.intersection(own, its):
            cause = (
                f"chains {other.name} and {one.name} have cores of their own, and share addresses"
            )
            raise InputError(cause, "narrow a 'match', or let them share cores", one.where)
    return Tenancy(groups, ends, services)


def group_of(groups: tuple[Group, ...], chain: Chain) -> Group:
    return next((group for group in groups if group.chain == chain.name), groups[0])


def port_groups(config: Config, groups: tuple[Group, ...]) -> Iterator[Group]:
    """For each port, the group whose cores poll it."""
    for port in config.topology.ports:
        users = [chain for chain in config.chains if port.index in chain.exits]
        users = users or [chain for chain in config.chains if port.index in chain.exits.values()]
        yield group_of(groups, users[0]) if len(users) == 1 else groups[0]


def _services(config: Config, groups: tuple[Group, ...]) -> dict[Service, Group]:
    services: dict[Service, Group] = {}
    for chain in config.chains:
        group = group_of(groups, chain)
        for function in chain.functions:
            for end in endpoints_of(function):
                if services.setdefault(end, group) != group:
                    cause = f"{end.endpoint} is also in a chain that runs on other cores"
                    raise InputError(cause, "let the two chains share cores", function.where)
    return services


def _others_ports(config: Config, chain: Chain) -> set[int]:
    return {port for other in config.chains if other is not chain for port in other.exits}


def _closed_ports(config: Config, chain: Chain, neighbours: Mapping[int, set[int]]) -> set[int]:
    """Its ports and those that its replies come by, unless another chain has any of them."""
    ports = set(chain.exits)
    while more := {other for port in ports for other in neighbours[port]} - ports:
        ports |= more
    return set() if ports & _others_ports(config, chain) else ports


def _matched(chain: Chain, family: int) -> Values:
    def is_narrow(addresses: Values) -> bool:
        return 0 < sum(last - first + 1 for first, last in addresses) <= _HALF_OF_ALL_ADDRESSES

    spans: list[tuple[int, int]] = []
    for box in chain.match.boxes:
        if values.holds(box.get("family", values.one_of(family)), family):
            narrow = [box[side] for side in ("src", "dst") if is_narrow(box.get(side, ()))]
            if not narrow:
                return ()
            spans += narrow[0]
    return values.merged(spans)


def _behind(config: Config, chain: Chain, family: int) -> Values:
    routes = [route for route in config.topology.routes if route.network.family == family]
    inner = chain.exits.keys() - _others_ports(config, chain)
    inner -= {route.port for route in routes if route.network.length == 0}
    return values.merged(route.network.span for route in routes if route.port in inner)


def _by_ports(family: int, ports: set[int]) -> End:
    return lambda _: all_of(equals("family", family), equals("port", *sorted(ports)))


def _by_addresses(family: int, addresses: Values) -> End:
    return lambda side: all_of(equals("family", family), Test(side, addresses))
