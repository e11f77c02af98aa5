"""A checked chain file."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from p4chain.base.addresses import Address, Network, Service
from p4chain.base.errors import Location, Notice
from p4chain.base.layout import MAX_BUCKETS
from p4chain.base.memo import Memo
from p4chain.base.options import SECOND, Duration, Lowered, Options, problem
from p4chain.config.tcp import TcpClass
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    PortTransform,
    Translator,
    endpoints_of,
    of_kind,
    services_of,
)
from p4chain.functions.pools import Pool
from p4chain.functions.streaming import size_between
from p4chain.match.fields import OWN_SLOTS
from p4chain.match.parser import Expression
from p4chain.ports.topology import Topology
from p4chain.ports.tunnel import Tunnel


class Timeouts(Options):
    """The defaults are the least that RFC 5382 and RFC 5508 allow, and RFC 4787's advice."""

    tcp_opening: Duration = 240 * SECOND
    tcp_established: Duration = 7440 * SECOND
    tcp_closed: Duration = 240 * SECOND
    udp: Duration = 300 * SECOND
    icmp: Duration = 60 * SECOND
    other: Duration = 600 * SECOND

    def seconds(self) -> dict[str, int]:
        return {name: -(-duration // SECOND) for name, duration in self}


class SessionOptions(Options):
    limit: int = Field(default=1 << 20, ge=1, le=1 << 26)
    cached: int = Field(default=1 << 22, ge=0, le=1 << 22)
    timeouts: Timeouts = Timeouts()
    tcp_invalid: Annotated[Literal["drop", "pass"], Lowered] = "drop"


class StreamOptions(Options):
    memory: Annotated[int, size_between(1 << 20, 1 << 39)] = 1 << 30
    session_memory: Annotated[int, size_between(1 << 20, 1 << 30)] = 16 << 20
    on_limit: Annotated[Literal["close", "pass"], Lowered] = "close"
    wait: Duration = 2 * SECOND
    checksums: bool = True
    backlog: int = Field(default=4096, ge=0, le=1 << 24)


class CoreLimits(Options):
    min: int = Field(default=1, ge=1, le=MAX_BUCKETS)
    max: int = Field(default=MAX_BUCKETS, ge=1, le=MAX_BUCKETS)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise problem(f"min is {self.min}, above max", "swap them", "min")
        return self


# A number alone is both limits.
Cores = Annotated[
    CoreLimits,
    BeforeValidator(
        lambda given: {"min": given, "max": given} if isinstance(given, str) else given
    ),
]
Replicas = Annotated[int, Field(ge=1, le=2)]


@dataclass(frozen=True)
class Chain:
    name: str
    where: Location
    exits: dict[int, int | None]  # for each port that it takes from; None means by route
    match: Expression
    functions: tuple[Function, ...]
    cores: CoreLimits | None = None  # of its own
    replicas: int = 1

    @property
    def translators(self) -> list[Translator]:
        return of_kind(Translator, self.functions)

    @property
    def stateful(self) -> bool:
        return any(function.stateful for function in self.functions)


@dataclass(frozen=True)
class Config:
    topology: Topology
    chains: tuple[Chain, ...]
    sessions: SessionOptions
    streams: StreamOptions
    warnings: tuple[Notice, ...]
    memo: Memo = field(compare=False, repr=False)
    cores: CoreLimits | None = None  # of the chains that have none of their own
    tcp: tuple[TcpClass, ...] = ()

    @property
    def has_replicas(self) -> bool:
        return any(chain.replicas > 1 and chain.stateful for chain in self.chains)

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        return tuple(function for chain in self.chains for function in chain.functions)

    @property
    def tests_own_fields(self) -> bool:
        expressions = [c.match for c in self.chains]
        expressions += [case.expression for f in self.functions for case in f.cases]
        return any(expression.fields & OWN_SLOTS.keys() for expression in expressions)

    @cached_property
    def translators(self) -> list[Translator]:
        return of_kind(Translator, self.functions)

    @cached_property
    def pools(self) -> tuple[Pool, ...]:
        return tuple(pool for function in self.translators for pool in function.pools)

    @cached_property
    def tunnels(self) -> tuple[Tunnel, ...]:
        return tuple(function.tunnel for function in of_kind(PortTransform, self.functions))

    @cached_property
    def fixed_endpoints(self) -> frozenset[Service]:
        """Services and the servers behind them. No NAT gives these out."""
        ends = {end for function in self.functions for end in endpoints_of(function)}
        return frozenset(ends.union(*(end.at(self.own_addresses) for end in ends)))

    @cached_property
    def own_addresses(self) -> tuple[Address, ...]:
        of_ports = (net.address for port in self.topology.ports for net in port.options.address)
        return tuple({*of_ports, *(address for pool in self.pools for address in pool.addresses)})

    @cached_property
    def own_networks(self) -> tuple[Network, ...]:
        """The addresses that are the box itself, as its routed ports see it."""
        networks = [net for port in self.topology.ports for net in port.options.address]
        if not networks:
            return ()
        own = [Network.host(network.address) for network in networks]
        for function in self.functions:
            if not function.place.routed:
                continue
            if isinstance(function, Translator):
                own += [net for pool in function.pools if pool.owned for net in pool.networks]
            offered = (s.endpoint.address for s in services_of(function) if not s.is_anywhere)
            own += [Network.host(a) for a in offered if any(net.holds(a) for net in networks)]
        return tuple(dict.fromkeys(own))
