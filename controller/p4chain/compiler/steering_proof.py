"""Proves that every reply of a session is sent to a core, and to its session's bucket there.

A packet's bucket depends only on its ends and their roles, and no role on the other end. So a reply
meets its first packet if each end keeps its role on the way back, or if a NAT port names the
bucket. Rules that only drop are taken to pass everything, so their number costs nothing. Packets
that already come from a NAT's address and go to one are left out.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from p4chain.base.addresses import Endpoint, Service
from p4chain.base.errors import Failure
from p4chain.base.layout import IPV4, IPV6
from p4chain.compiler.plan import Plan
from p4chain.compiler.steering import ANY_PACKET, PLAIN, POOL, SERVICE, SIDES, TO_POOL, RoleRule
from p4chain.compiler.tenants import Group
from p4chain.config.chains import Chain
from p4chain.functions.kinds import (
    Translator,
)
from p4chain.functions.pools import Pool
from p4chain.match import boxes, values
from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.overlaps import OverlapIndex
from p4chain.match.tree import Test, Tree, all_of, at_service, equals, within

_SERVICE_FIELDS = ("protocol", "src_port")


class _Role(NamedTuple):
    rank: int
    group: Group


class _RoleEntry(NamedTuple):
    box: Box  # of one end, written as if that were the source
    role: _Role


class _Roles:
    """The roles of one end of the packets that come by some port."""

    def __init__(self, entries: list[_RoleEntry]) -> None:
        self.entries = [*entries, _RoleEntry({}, _Role(PLAIN, Group()))]
        self._index = OverlapIndex([[entry.box] for entry in self.entries])

    def met_by(self, ends: Tree) -> Iterator[_RoleEntry]:
        """Every entry that decides for any of these ends, and perhaps a few more."""
        for box in boxes.boxes_of(ends):
            for entry in map(self.entries.__getitem__, self._index.near([box])):
                if boxes.intersection(entry.box, box) is not None:
                    yield entry
                    if boxes.includes(entry.box, box):
                        break


def prove_steering(plan: Plan) -> None:
    """Raises `Failure` with the chain and the ports of a session that could lose its replies."""
    proof = _Proof(plan)
    for chain in plan.config.chains:
        for family in (IPV4, IPV6) if chain.stateful else ():
            proof.check(chain, family)


class _Proof:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._entries = {side: list(_entries_of(plan.steering.roles[side], side)) for side in SIDES}
        self._by_port = {s: [r for r in self._entries[s] if "port" in r.box] for s in SIDES}
        self._known: dict[Hashable, _Roles] = {}

    def check(self, chain: Chain, family: int) -> None:
        topology = self._plan.config.topology
        translating = chain.translators
        keeps_source = all(_may_keep_source(function, family) for function in translating)
        proved = set[tuple[_Roles, ...]]()
        for way_in, fixed in chain.exits.items():
            for port in topology.ports:
                if port.index != fixed and not (fixed is None and port.routed):
                    continue
                ends = itertools.product((way_in, port.index), SIDES)
                roles = tuple(self._roles(side, by, family) for by, side in ends)
                level = self._plan.session_level(port.index, family)
                if level < (ANY_PACKET if keeps_source else TO_POOL):
                    fault = "be dropped in the pipeline"
                elif roles in proved or self._meet(translating, family, keeps_source, *roles):
                    proved.add(roles)
                    continue
                else:
                    fault = "go to another bucket than their session's"
                raise Failure(
                    f"in chain {chain.name}, IPv{4 if family == IPV4 else 6} replies from "
                    f"{port.name} to {topology.name_of(way_in)} could {fault}",
                    "this is a fault in p4chain; please report it with the chain file",
                )

    def _meet(
        self, functions: list[Translator], family: int, keeps_source: bool, *roles: _Roles
    ) -> bool:
        source, destination, reply_source, reply_destination = roles
        if keeps_source and (source, destination) != (reply_destination, reply_source):
            return False
        redirected = {
            entry.role
            for function in functions
            for own, ends in ((destination, function.services), (reply_source, function.servers))
            for end in ends
            if end.endpoint.address.family == family
            for entry in own.met_by(at_service("src", end))
        }
        if len(redirected) > 1 or any(role.rank != SERVICE for role in redirected):
            return False
        is_portless = any(family in function.portless_families for function in functions)
        portless = all_of(equals("family", family), equals("src_port", 0))
        # With no port at either end, both of these give the first bucket.
        first = _Role(SERVICE, self._plan.steering.groups[0])
        met = (entry.role for own in roles for entry in own.met_by(portless) if is_portless)
        if any(role != first and role.rank != POOL for role in met):
            return False
        pools = {pool for f in functions for pool in f.pools if pool.family == family}
        return all(self._names_bucket(pool, is_portless, reply_destination) for pool in pools)

    def _names_bucket(self, pool: Pool, is_portless: bool, roles: _Roles) -> bool:
        ports = Test("src_port", values.merged([pool.ports, *[(0, 0)] * is_portless]))
        return all(
            entry.role.rank == POOL or self._is_reserved(pool, entry.box)
            for network in pool.networks
            for entry in roles.met_by(all_of(within("src", network), ports))
        )

    def _is_reserved(self, pool: Pool, box: Box) -> bool:
        if "protocol" not in box or "src_port" not in box:
            return False
        protocols, ports = (
            [n for a, b in box[f] for n in range(a, b + 1)] for f in _SERVICE_FIELDS
        )
        sources = box.get("src", WHOLE_FIELD["src"])
        return all(
            Service(protocol, Endpoint(address, port)) in self._plan.config.fixed_endpoints
            for address in pool.addresses
            if values.holds(sources, address.value)
            for protocol, port in itertools.product(protocols, ports)
        )

    def _roles(self, side: str, port: int, family: int) -> _Roles:
        """The same object for the same entries."""
        arrival = boxes.point({"port": port, "family": family})
        place = side, family, *(values.holds(r.box["port"], port) for r in self._by_port[side])
        if place not in self._known:
            entries = [
                _RoleEntry(boxes.without(entry.box, arrival), entry.role)
                for entry in self._entries[side]
                if boxes.intersection(entry.box, arrival) is not None
            ]
            content = tuple((frozenset(entry.box.items()), entry.role) for entry in entries)
            self._known[place] = self._known[content] = self._known.get(content) or _Roles(entries)
        return self._known[place]


def _entries_of(rules: list[RoleRule], side: str) -> Iterator[_RoleEntry]:
    for rule in rules:
        for box in rule.expression.boxes:
            own = {field.replace(side, "src"): wanted for field, wanted in box.items()}
            yield _RoleEntry(own, _Role(rule.role, rule.group))


def _may_keep_source(function: Translator, family: int) -> bool:
    packets = boxes.point({"family": family})
    for case in function.cases:
        translates = case.rewrites.get("src", WHOLE_FIELD["src"]) != WHOLE_FIELD["src"]
        if not translates and boxes.product(case.expression.boxes, [packets]):
            return True
        if any(boxes.includes(box, packets) for box in case.expression.boxes):
            break
    return False
