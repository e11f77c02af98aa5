"""`balance`: one service address in front of weighted backends."""

from __future__ import annotations

import hashlib
import heapq
import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from p4chain.base.addresses import Endpoint
from p4chain.base.errors import InputError
from p4chain.base.layout import UDP
from p4chain.base.options import SECOND, Duration, OneOrMore, Options, ServiceText
from p4chain.functions import pools
from p4chain.functions.balance.settings_pb2 import Settings
from p4chain.functions.base import Place, PlacedOptions
from p4chain.functions.kinds import Translator
from p4chain.functions.pools import AddressesText, Redirect, Translation
from p4chain.pipeline.hashing import session_hash

MAX_BACKENDS = 512
MAGLEV_SLOTS = 65537  # a prime, and over 100 for each backend


class BackendOptions(Options):
    address: str
    weight: int = Field(1, ge=0, le=1000)
    drain: bool = False


class HealthOptions(Options):
    interval: Duration = 2 * SECOND
    timeout: Duration = SECOND
    fall: int = Field(3, ge=1, le=100)
    rise: int = Field(2, ge=1, le=100)
    port: int | None = Field(None, ge=1, le=65535)
    path: str | None = Field(None, pattern=r"^/[!-~]{0,1000}$")


def _backend(value: object) -> object:
    return {"address": value} if isinstance(value, str) else value


def _health(value: object) -> object:
    switch: dict[str, object] = {"true": {}, "tcp": {}, "false": None}
    return switch.get(value.lower(), value) if isinstance(value, str) else value


def _method(value: object) -> object:
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


class BalanceOptions(PlacedOptions):
    service: ServiceText
    backends: OneOrMore[Annotated[BackendOptions, BeforeValidator(_backend)]]
    method: Annotated[Literal["maglev", "round-robin"], BeforeValidator(_method)] = "maglev"
    source: OneOrMore[AddressesText] = []
    health: Annotated[HealthOptions | None, BeforeValidator(_health)] = None


class Balance(Translator):
    kind = "balance"
    reason_prefixes = ("no_backend", "nat_")
    server_noun = "backend"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = BalanceOptions.read(place.node)
        service, self.health = options.service, options.health
        if self.health:
            self.checks_health, self.health_port = True, self.health.port
        self.backends = self._read_backends(options)
        self.backend_options = options.backends
        self.weights = tuple(0 if given.drain else given.weight for given in options.backends)
        self.round_robin = options.method == "round-robin"
        source = pools.pools_by_family(options.source).get(service.endpoint.address.family)
        if options.source and source is None:
            raise InputError(
                "the source is not of the service's family", "change it", place.where("source")
            )
        if self.health and service.protocol == UDP and self.health.port is None:
            raise InputError(
                "health checks use TCP", "name a TCP 'port' to check", place.where("health")
            )
        self._redirect = Redirect(place, service, self.backends, source, place.where("backends"))
        self.services, self.servers = (service,), self._redirect.servers
        self.pools = (self._redirect.pool,) if self._redirect.pool else ()
        text = f"balance {service}"
        self.classify_by(options, self._redirect.cases(text, needs_core=True))

    def _read_backends(self, options: BalanceOptions) -> tuple[Endpoint, ...]:
        if not 0 < len(options.backends) <= MAX_BACKENDS:
            where = self.place.where("backends")
            raise InputError(f"balance takes 1 to {MAX_BACKENDS} backends", "list them", where)
        backends: list[Endpoint] = []
        for position, given in enumerate(options.backends):
            try:
                backend = Endpoint.parse(given.address, options.service.endpoint.port)
                if backend in backends:
                    raise InputError(f"{backend} is listed twice", "give it a higher weight")
            except InputError as error:
                raise error.at(self.place.where("backends", position)) from None
            backends.append(backend)
        return tuple(backends)

    def weights_without(self, down: Collection[Endpoint]) -> tuple[int, ...]:
        pairs = zip(self.backends, self.weights, strict=True)
        return tuple(weight * (backend not in down) for backend, weight in pairs)

    def choices(self, weights: Sequence[int]) -> tuple[int, ...]:
        """The backend for each hash value or each turn; empty if none takes new sessions."""
        if not any(weights):
            return ()
        if self.round_robin:
            return tuple(itertools.islice(_turns(weights), sum(weights)))
        return maglev(self.backends, tuple(weights))

    def effect(self, case: int) -> str:
        if self.cases[case].skips:
            return ""
        shares = (f"{b} (weight {w})" for b, w in zip(self.backends, self.weights, strict=True))
        return f"balance over {', '.join(shares)}"

    def worker_options(self) -> Settings:
        return Settings(
            redirect=self._redirect.worker_options(),
            round_robin=self.round_robin,
            choices=self.choices(self.weights),
        )

    def reference(self, visit: Translation) -> str:
        choices = self.choices(self.weights)
        if not choices:
            return "no_backend"
        if self.round_robin:
            # Each bucket starts elsewhere, or the first session of each would go to one backend.
            turn = visit.memory.get(visit.bucket, visit.bucket)
            visit.memory[visit.bucket] = turn + 1
        else:
            turn = session_hash(visit.key, visit.seed)
        return self._redirect.reference(visit, self.backends[choices[turn % len(choices)]])


def _turns(weights: Sequence[int]) -> Iterator[int]:
    """Backends without end, each as often as its weight says and evenly spread."""
    due = [(0.5 / weight, backend, 0) for backend, weight in enumerate(weights) if weight]
    heapq.heapify(due)
    while True:
        _, backend, taken = due[0]
        yield backend
        heapq.heapreplace(due, ((taken + 1.5) / weights[backend], backend, taken + 1))


@lru_cache(maxsize=64)
def maglev(backends: tuple[Endpoint, ...], weights: tuple[int, ...]) -> tuple[int, ...]:
    """Backends take turns to claim their next favourite free slot (Eisenbud et al., 2016)."""
    digests = [hashlib.sha256(str(backend).encode()).digest() for backend in backends]
    favourite = [int.from_bytes(digest[:8]) % MAGLEV_SLOTS for digest in digests]
    stride = [int.from_bytes(digest[8:16]) % (MAGLEV_SLOTS - 1) + 1 for digest in digests]
    slots = [-1] * MAGLEV_SLOTS
    for backend in itertools.islice(_turns(weights), MAGLEV_SLOTS):
        slot = favourite[backend]
        while slots[slot] >= 0:
            slot = (slot + stride[backend]) % MAGLEV_SLOTS
        slots[slot], favourite[backend] = backend, slot
    return tuple(slots)
