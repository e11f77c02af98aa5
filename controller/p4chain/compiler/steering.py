"""Chooses what picks a packet's bucket, so that both directions of a session meet in one.

Each end of a packet has a role, and the higher role decides (p4src/steer.p4):

- A service or a server behind one is lowest. It is the end that a forward or a balancer changes.
- An inside end ranks above a plain one. All its sessions then share a bucket, and so one mapping.
- A NAT address is highest, and its port names the bucket that gave the port out.
- Where a NAT may translate protocols without ports, any other end without a port is lowest too.
  Their replies name the first bucket, so all of them meet there, and so do fragments.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p4chain.base.addresses import Network
from p4chain.base.layout import IPV4, IPV6, MAX_BUCKETS, constant
from p4chain.compiler.tenants import Group, Tenancy, plan_tenancy
from p4chain.config.chains import Chain, Config
from p4chain.match.fields import SESSION_FIELDS, Key
from p4chain.match.parser import Expression
from p4chain.match.tree import EVERYTHING, all_of, at_service, equals, within
from p4chain.pipeline.hashing import BUCKET_SHIFT, WORD, end_hash

SERVICE, PLAIN, INSIDE, POOL = (
    constant(f"ROLE_{role}") for role in ("SERVICE", "PLAIN", "INSIDE", "POOL")
)
NO_SESSIONS, ICMP_ERRORS, TO_POOL, ANY_PACKET = (
    constant(f"SESSIONS_{level}") for level in ("NONE", "ICMP_ERRORS", "TO_POOL", "ANY")
)
MIN_PORTS_PER_BUCKET = 128
SIDES = ("src", "dst")

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")


class RoleRule(NamedTuple):
    expression: Expression
    role: int
    group: Group = Group()


_NO_RULE = RoleRule(Expression.of(EVERYTHING), PLAIN)


@dataclass(frozen=True)
class Steering:
    seed: int
    buckets: int
    roles: dict[str, list[RoleRule]]  # for each side, first match wins
    groups: tuple[Group, ...] = (Group(),)

    def owners(self, cores: int) -> list[int]:
        """The core of each bucket."""
        return [bucket % cores for bucket in range(self.buckets)]

    def _rule(self, key: Key, side: str) -> RoleRule:
        return next((r for r in self.roles[side] if r.expression.tree.matches(key)), _NO_RULE)

    def role(self, key: Key, side: str) -> int:
        return self._rule(key, side).role

    def bucket(self, key: Key) -> int:
        source, destination = self.role(key, "src"), self.role(key, "dst")
        if POOL in (source, destination):
            return key["dst_port" if destination == POOL else "src_port"] // 2 % self.buckets
        highest = max(source, destination)
        deciding = [side for side in SIDES if self.role(key, side) == highest != SERVICE]
        return self.bucket_of_ends(key, deciding, SIDES)

    def bucket_of_ends(
        self, key: Key, sides: Sequence[str], picking_the_block: Sequence[str] = ("src",)
    ) -> int:
        groups = (self._rule(key, side).group for side in picking_the_block)
        block = max(groups, key=lambda group: group.start).block(self.buckets)
        total = sum(end_hash(key, side, self.seed) for side in sides) & WORD
        return block[(total >> BUCKET_SHIFT) % len(block)]


def plan_steering(config: Config, seed: int, most_buckets: int = MAX_BUCKETS) -> Steering:
    fewest_ports = min((p.ports[1] - p.ports[0] + 1 for p in config.pools), default=1 << 16)
    buckets = min(
        most_buckets, 1 << max(0, (fewest_ports // MIN_PORTS_PER_BUCKET).bit_length() - 1)
    )
    pooled = sorted({network for pool in config.pools for network in pool.networks})
    neighbours = {family: _neighbours(config, family) for family in (IPV4, IPV6)}
    tenancy = plan_tenancy(config, buckets, neighbours)
    inside = [
        rule for family in neighbours for rule in _inside_rules(config, family, neighbours[family])
    ]
    portless = sorted({family for f in config.translators for family in f.portless_families})
    roles = {}
    for side in SIDES:
        roles[side] = [
            RoleRule(Expression.of(at_service(side, end)), SERVICE, tenancy.services[end])
            for end in sorted(tenancy.services)
        ]
        shared = tenancy.groups[0]
        roles[side] += [RoleRule(Expression.of(within(side, n)), POOL, shared) for n in pooled]
        if portless:
            tree = all_of(equals("family", *portless), equals(f"{side}_port", 0))
            roles[side].append(RoleRule(Expression.of(tree), SERVICE, shared))
        roles[side] += _by_tenant([rule for its, rule in inside if its == side], side, tenancy)
    return Steering(seed, buckets, roles, tenancy.groups)


def _by_tenant(rules: list[RoleRule], side: str, tenancy: Tenancy) -> Iterator[RoleRule]:
    """One entry gives both the role and the block."""
    for rule in [*rules, _NO_RULE] if len(tenancy.groups) > 1 else rules:
        for end, group in tenancy.ends:
            if (both := Expression.of(all_of(rule.expression.tree, end(side)))).boxes:
                yield RoleRule(both, rule.role, group)
        yield rule._replace(group=tenancy.groups[0])


def _ways_out(config: Config, chain: Chain, port: int) -> list[int]:
    fixed = chain.exits[port]
    return [p.index for p in config.topology.ports if p.routed] if fixed is None else [fixed]


def _translates_all(chain: Chain, family: int) -> bool:
    return any(family in function.translated_families for function in chain.translators)


def _neighbours(config: Config, family: int) -> dict[int, set[int]]:
    """The ports that each has untranslated sessions with."""
    neighbours: dict[int, set[int]] = {port.index: set() for port in config.topology.ports}
    for chain in config.chains:
        for port in chain.exits if chain.stateful and not _translates_all(chain, family) else ():
            for way_out in _ways_out(config, chain, port):
                neighbours[port].add(way_out)
                neighbours[way_out].add(port)
    return neighbours


def _inside_rules(
    config: Config, family: int, neighbours: dict[int, set[int]]
) -> Iterator[tuple[str, RoleRule]]:
    """Tells inside from outside by port where that is consistent, and else by address."""
    translating = {
        port
        for chain in config.chains
        for port in chain.exits
        if any(p.owned and p.family == family for f in chain.translators for p in f.pools)
    }
    # An untranslated session's two ports must disagree on which end is inside.
    inside_side = dict.fromkeys(translating, "src")
    pending = list(translating)
    while pending:
        port = pending.pop()
        opposite = "dst" if inside_side[port] == "src" else "src"
        for other in neighbours[port]:
            if other not in inside_side:
                inside_side[other] = opposite
                pending.append(other)
            elif inside_side[other] != opposite:
                for network in _inside_networks(config, family):
                    for side in SIDES:
                        yield side, RoleRule(Expression.of(within(side, network)), INSIDE)
                return
    for port, side in sorted(inside_side.items()):
        tree = all_of(equals("port", port), equals("family", family))
        yield side, RoleRule(Expression.of(tree), INSIDE)


def _inside_networks(config: Config, family: int) -> list[Network]:
    topology = config.topology
    routes = [route for route in topology.routes if route.network.family == family]
    outside = {route.port for route in routes if route.network.length == 0} | {
        topology.port_towards(pool.addresses[0])
        for pool in config.pools
        if pool.owned and pool.family == family
    }
    behind = [route.network for route in routes if route.port not in outside]
    return behind or [net for text in _PRIVATE if (net := Network.parse(text)).family == family]


def session_levels(config: Config) -> dict[tuple[int, int], int]:
    """For each port and family, which packets may belong to a session whatever their class."""
    levels = {(p.index, f): NO_SESSIONS for p in config.topology.ports for f in (IPV4, IPV6)}

    def raise_to(port: int, family: int, level: int) -> None:
        levels[port, family] = max(levels[port, family], level)

    for chain in (chain for chain in config.chains if chain.stateful):
        # A session's later packets get its first packet's class, unless a rule can tell them apart.
        rivals = [c for c in config.chains if c.exits.keys() & chain.exits.keys()]
        deciding = [c.match for c in rivals] + [
            c.expression for f in chain.functions for c in f.cases
        ]
        own_level = ICMP_ERRORS if all(map(is_steady, deciding)) else ANY_PACKET
        for port in chain.exits:
            for family in (IPV4, IPV6):
                raise_to(port, family, own_level)
                reply_level = TO_POOL if _translates_all(chain, family) else ANY_PACKET
                for way_out in _ways_out(config, chain, port):
                    raise_to(way_out, family, reply_level)
    return levels


def is_steady(expression: Expression) -> bool:
    """Whether it says the same of all packets that go one way in a session."""
    return expression.fields <= SESSION_FIELDS
