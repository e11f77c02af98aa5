"""NAT mappings: one outside endpoint for an inside one, whatever it talks to (RFC 4787).

A mapping holds its port while ports last, and after that shares one (RFC 7857).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from p4chain.base.addresses import Address, Endpoint, Service
from p4chain.compiler.steering import Steering
from p4chain.functions.pools import Pool
from p4chain.match.fields import Key, end_of
from p4chain.pipeline.hashing import end_hash, endpoint_hash


@dataclass(eq=False)
class Mapping:
    name: tuple[object, ...]
    protocol: int
    inside: Endpoint
    outside: Endpoint
    users: int = 0

    @property
    def service(self) -> Service:
        return Service(self.protocol, self.outside)


class Mappings:
    def __init__(self, steering: Steering, reserved: frozenset[Service]) -> None:
        self._steering = steering
        self._reserved = reserved
        self._by_inside: dict[tuple[object, ...], Mapping] = {}
        self.by_outside: dict[Service, Mapping] = {}  # those that hold their ports

    def address_for(self, key: Key, pool: Pool) -> Address:
        """A host keeps one address of the pool for all its sessions."""
        choice = endpoint_hash(key["src"], 0, self._steering.seed) & 0xFFFFFFFF
        return pool.addresses[choice % len(pool.addresses)]

    def acquire(self, key: Key, bucket: int, pool: Pool) -> Mapping | None:
        address, inside, protocol = self.address_for(key, pool), end_of(key, "src"), key["protocol"]
        name = (bucket, key["port"], protocol, inside, address)
        if name not in self._by_inside:
            start = end_hash(key, "src", self._steering.seed) & 0xFFFFFFFF
            offers, again = itertools.tee(self.offers(key, bucket, pool, address, start))
            free = (service for service in offers if service not in self.by_outside)
            if (service := next(itertools.chain(free, again), None)) is None:
                return None
            self._by_inside[name] = Mapping(name, protocol, inside, service.endpoint)
            self.by_outside.setdefault(service, self._by_inside[name])
        self._by_inside[name].users += 1
        return self._by_inside[name]

    def move(self, mapping: Mapping, port: int) -> bool:
        """For a session that must leave from another port. Gives false if others keep it."""
        if mapping.users > 1:
            self.release(mapping)
            return False
        self._free_port(mapping)
        mapping.outside = mapping.outside._replace(port=port)
        self.by_outside.setdefault(mapping.service, mapping)
        return True

    def release(self, mapping: Mapping) -> None:
        mapping.users -= 1
        if mapping.users == 0:
            del self._by_inside[mapping.name]
            self._free_port(mapping)

    def _free_port(self, mapping: Mapping) -> None:
        if self.by_outside.get(mapping.service) is mapping:
            del self.by_outside[mapping.service]

    def offers(
        self, key: Key, bucket: int, pool: Pool, address: Address, start: int
    ) -> Iterator[Service]:
        """The bucket's ports from a hashed start, those of the source port's parity first."""
        stride = 2 * self._steering.buckets
        first, last = pool.ports
        for parity in (key["src_port"] % 2, 1 - key["src_port"] % 2):
            ports = range(first + (2 * bucket + parity - first) % stride, last + 1, stride)
            turn = start % len(ports) if ports else 0
            for port in itertools.chain(ports[turn:], ports[:turn]):
                if (
                    offer := Service(key["protocol"], Endpoint(address, port))
                ) not in self._reserved:
                    yield offer
