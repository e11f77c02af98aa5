"""NAT mappings: one outside endpoint for an inside one, whatever it talks to (RFC 4787)."""

from __future__ import annotations

from dataclasses import dataclass

from p4chain.addresses import Endpoint, Service
from p4chain.compiler.steering import Steering
from p4chain.functions.pools import Pool
from p4chain.hashing import end_hash, endpoint_hash
from p4chain.match.fields import Key, end_of


@dataclass
class Mapping:
    name: tuple[object, ...]
    protocol: int
    inside: Endpoint
    inside_port: int
    outside: Endpoint
    users: int = 0


class Mappings:
    def __init__(self, steering: Steering, reserved: frozenset[Service]) -> None:
        self._steering = steering
        self._reserved = reserved
        self._by_inside: dict[tuple[object, ...], Mapping] = {}
        self.by_outside: dict[Service, Mapping] = {}

    def acquire(self, key: Key, bucket: int, pool: Pool) -> Mapping | None:
        # A host keeps one address of the pool for all its sessions.
        choice = endpoint_hash(key["src"], 0, self._steering.seed) & 0xFFFFFFFF
        address = pool.addresses[choice % len(pool.addresses)]
        inside, protocol = end_of(key, "src"), key["protocol"]
        name = (bucket, key["port"], protocol, inside, address)
        if name not in self._by_inside:
            offers = (
                Service(protocol, Endpoint(address, p)) for p in self._ports(key, bucket, pool)
            )
            free = (s for s in offers if s not in self.by_outside and s not in self._reserved)
            if (service := next(free, None)) is None:
                return None
            mapping = Mapping(name, protocol, inside, key["port"], service.endpoint)
            self._by_inside[name] = self.by_outside[service] = mapping
        self._by_inside[name].users += 1
        return self._by_inside[name]

    def release(self, mapping: Mapping) -> None:
        mapping.users -= 1
        if mapping.users == 0:
            del self._by_inside[mapping.name]
            del self.by_outside[Service(mapping.protocol, mapping.outside)]

    def _ports(self, key: Key, bucket: int, pool: Pool) -> list[int]:
        """The bucket's ports from a hashed start, those of the inside port's parity first."""
        stride = 2 * self._steering.buckets
        start = end_hash(key, "src", self._steering.seed) & 0xFFFFFFFF
        first, last = pool.ports
        result: list[int] = []
        for parity in (key["src_port"] % 2, 1 - key["src_port"] % 2):
            ports = range(first + (2 * bucket + parity - first) % stride, last + 1, stride)
            turn = start % len(ports) if ports else 0
            result += [*ports[turn:], *ports[:turn]]
        return result
