"""`nat`: source translation through a pool of addresses, and port forwards."""

from __future__ import annotations

import re
from typing import Annotated

from p4chain.base.addresses import Endpoint, Service
from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import IPV4
from p4chain.base.options import OneOrMore, parsed_by
from p4chain.functions import pools
from p4chain.functions.base import Case, Place, PlacedOptions
from p4chain.functions.kinds import Translator
from p4chain.functions.nat.settings_pb2 import Settings
from p4chain.functions.pools import AddressesText, Pool, PortRangeText, Redirect, Translation
from p4chain.match.fields import end_of, with_end
from p4chain.match.parser import Expression
from p4chain.match.tree import equals

MAX_FORWARDS = 1000


def _parse_forward(text: str) -> tuple[Service, Endpoint]:
    sides = re.split(r"-?>", text)
    if len(sides) != 2:
        raise InputError(
            f"{quoted(text)} is not a forward", "write it like 'tcp 203.0.113.1:25 > 10.0.0.3:25'"
        )
    service = Service.parse(sides[0])
    return service, Endpoint.parse(sides[1], service.endpoint.port)


class NatOptions(PlacedOptions):
    address: OneOrMore[AddressesText] = []
    ports: PortRangeText = pools.DYNAMIC_PORTS
    forward: OneOrMore[Annotated[tuple[Service, Endpoint], parsed_by(_parse_forward)]] = []
    source: OneOrMore[AddressesText] = []


class Nat(Translator):
    kind = "nat"
    reason_prefixes = ("nat_",)

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = NatOptions.read(place.node)
        self._check(options)
        sources = pools.pools_by_family(options.source, options.ports)
        masks = pools.pools_by_family(options.address, options.ports)
        self._actions: list[Redirect | Pool] = []
        cases: list[Case] = []
        forwards = []
        for position, (service, target) in enumerate(options.forward):
            source = sources.get(target.address.family)
            forward = Redirect(place, service, (target,), source, place.where("forward", position))
            forwards.append(forward)
            for case in forward.cases(f"forward {service} > {target}", needs_core=False):
                cases.append(case)
                self._actions.append(forward)
        for family, pool in masks.items():
            cases.append(self._translation(family, pool))
            self._actions.append(pool)
        self.services = tuple(forward.service for forward in forwards)
        self.servers = tuple(server for forward in forwards for server in forward.servers)
        self.pools = (*masks.values(), *(f.pool for f in forwards if f.pool))
        self.portless_families = frozenset(masks)
        keeping = {f.service.endpoint.address.family for f in forwards if not f.source}
        self.translated_families = frozenset(() if options.match else masks.keys() - keeping)
        self.classify_by(options, cases)

    def _check(self, options: NatOptions) -> None:
        if not options.address and not options.forward:
            raise InputError("nat has nothing to do", "give it an address or a forward", self.where)
        if options.source and not options.forward:
            raise InputError(
                "'source' is for forwards", "write 'address'", self.place.where("source")
            )
        if len(options.forward) > MAX_FORWARDS:
            where = self.place.where("forward", MAX_FORWARDS)
            raise InputError(f"more than {MAX_FORWARDS} forwards", "remove some", where)
        services = [service for service, _ in options.forward]
        for position, service in enumerate(services):
            if service in services[:position]:
                where = self.place.where("forward", position)
                raise InputError(f"{service} is forwarded twice", "keep one, or use balance", where)

    def _translation(self, family: int, pool: Pool) -> Case:
        others = len(pool.addresses) - 1
        text = f"translate {'IPv4' if family == IPV4 else 'IPv6'} sources to {pool.addresses[0]}"
        text += f" and {others} more" if others else ""
        where = self.place.where("address")
        return Case(Expression.of(equals("family", family)), text, where, "", True, pool.rewrites)

    def worker_options(self) -> Settings:
        return Settings(
            actions=[
                Settings.Action(pool=action.worker_options())
                if isinstance(action, Pool)
                else Settings.Action(forward=action.worker_options())
                for action in self._actions
            ]
        )

    def reference(self, visit: Translation) -> str:
        action = self._actions[visit.case]
        if isinstance(action, Redirect):
            return action.reference(visit, action.targets[0])
        destination = end_of(visit.key, "dst")
        if (
            inside := visit.hairpin_target(destination)
        ) and destination.address in action.addresses:
            visit.key = with_end(visit.key, "dst", inside)
        return visit.translate_source(action)
