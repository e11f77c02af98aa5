"""Addresses and ports that stand in for a packet's source, and sending a packet elsewhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from p4chain.base.addresses import Address, Endpoint, Network, Service
from p4chain.base.errors import InputError, Location, quoted
from p4chain.base.options import SECOND, parsed_by
from p4chain.functions.base import Case, Place
from p4chain.functions.rates import Allowance, Rate
from p4chain.match import values
from p4chain.match.boxes import WHOLE_FIELD, Box
from p4chain.match.fields import Key, with_end
from p4chain.match.parser import Expression
from p4chain.match.tree import all_of, at_service, equals
from p4chain.proto import functions_pb2
from p4chain.proto import values as messages

MAX_POOL_ADDRESSES = 256
DYNAMIC_PORTS = (1024, 65535)
# A session's handle on its mapping.
MAPPING_BYTES = 4
EXHAUSTION_ALERTS = Allowance(Rate(1, 10 * SECOND), 1)


@dataclass(frozen=True)
class Pool:
    addresses: tuple[Address, ...]  # of one family, in order
    ports: tuple[int, int] = DYNAMIC_PORTS
    owned: bool = True  # False for a service's address, which hairpinning only borrows

    @property
    def family(self) -> int:
        return self.addresses[0].family

    @property
    def networks(self) -> list[Network]:
        spans = values.merged(Network.host(address).span for address in self.addresses)
        return [
            Network(Address(self.family, value), mask.bit_count())
            for value, mask in values.prefixes(spans, 128)
        ]

    @property
    def rewrites(self) -> Box:
        sources = values.one_of(*(address.value for address in self.addresses))
        return {"src": sources, "src_port": values.between(*self.ports)}

    @property
    def alert_text(self) -> str:
        """In the form of a finding that has blocked its packet; see `reports.alert_record`."""
        return (
            f"!Bthe NAT has no port left for this destination, of {self.ports[0]}-{self.ports[1]}"
        )

    def worker_options(self) -> functions_pb2.Pool:
        return functions_pb2.Pool(
            addresses=map(messages.address, self.addresses),
            first_port=self.ports[0],
            last_port=self.ports[1],
            alerts=EXHAUSTION_ALERTS.worker_options(),
            alert_text=self.alert_text,
        )


class Translation(Protocol):
    """All that a translator's model can see of a session's first packet, and do to it."""

    key: Key  # to be replaced by the packet as it goes on
    case: int
    bucket: int
    seed: int
    memory: dict[Any, Any]  # the function's own, across packets

    def hairpin_target(self, destination: Endpoint) -> Endpoint | None:
        """The inside endpoint behind it, if an inside host has addressed a mapping."""

    def translate_source(self, pool: Pool) -> str:
        """Gives the reason for a drop, or ""."""


def parse_addresses(text: str) -> tuple[Address, ...]:
    """An address, a prefix, or a range from the first address to the last."""
    if "-" in text:
        first, last = (Address.parse(end) for end in text.split("-", 1))
        start, stop = first.value, last.value if first.family == last.family else -1
    else:
        network = Network.parse(text)
        if network != network.prefix:
            raise InputError(
                f"{quoted(text)} is an address inside a network",
                f"write {network.address} for it alone, or {network.prefix} for them all",
            )
        first, (start, stop) = network.address, network.span
    step = 1 << (128 - first.bits)
    if not 0 <= (stop - start) // step < MAX_POOL_ADDRESSES:
        raise InputError(
            f"{quoted(text)} is not a pool of 1 to {MAX_POOL_ADDRESSES} addresses",
            "write a longer prefix, or a range like 192.0.2.10-192.0.2.19",
        )
    return tuple(Address(first.family, value) for value in range(start, stop + 1, step))


def _parse_port_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,5})(?: *- *([0-9]{1,5}))?", text.strip())
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise InputError(f"{quoted(text)} is not a range of ports", "write it like 1024-65535")
    return int(found[1]), int(found[2] or found[1])


AddressesText = Annotated[tuple[Address, ...], parsed_by(parse_addresses)]
PortRangeText = Annotated[tuple[int, int], parsed_by(_parse_port_range)]


def pools_by_family(
    groups: Sequence[tuple[Address, ...]], ports: tuple[int, int] = DYNAMIC_PORTS
) -> dict[int, Pool]:
    addresses = sorted({address for group in groups for address in group})
    return {
        family: Pool(tuple(a for a in addresses if a.family == family), ports)
        for family in sorted({address.family for address in addresses})
    }


@dataclass(frozen=True)
class Redirect:
    """Sends a service's traffic to one of its servers, as a forward and `balance` both do."""

    place: Place
    service: Service
    targets: tuple[Endpoint, ...]
    source: Pool | None
    where: Location

    def __post_init__(self) -> None:
        family = self.service.endpoint.address.family
        for target in self.targets:
            if target.address.family != family:
                raise InputError(
                    f"{target} and {self.service.endpoint} are of different families",
                    "use IPv4 for both or IPv6 for both",
                    self.where,
                )

    @property
    def servers(self) -> tuple[Service, ...]:
        return tuple(Service(self.service.protocol, target) for target in self.targets)

    @property
    def hairpin_ports(self) -> list[int]:
        """The ports that a packet would leave by again. The answer would then bypass the box."""
        if not self.place.routed or self.service.is_anywhere:
            return []
        return [
            port
            for port in self.place.exits
            if any(self.place.exit_towards(port, t.address) == port for t in self.targets)
        ]

    @property
    def pool(self) -> Pool | None:
        borrowed = Pool((self.service.endpoint.address,), owned=False)
        return self.source or (borrowed if self.hairpin_ports else None)

    def cases(self, text: str, *, needs_core: bool) -> list[Case]:
        wanted = at_service("dst", self.service)
        rewrites = {
            "dst": values.one_of(*(target.address.value for target in self.targets)),
            "dst_port": values.one_of(*(target.port for target in self.targets)),
        }
        if self.place.by_route:
            exits = (self.place.topology.port_towards(target.address) for target in self.targets)
            rewrites["to"] = values.one_of(*exits)
        if self.source:
            rewrites |= self.source.rewrites
            return [Case(Expression.of(wanted), text, self.where, "", True, rewrites)]
        result = [Case(Expression.of(wanted), text, self.where, "", needs_core, rewrites)]
        if self.hairpin_ports:
            turning = Expression.of(all_of(wanted, equals("port", *self.hairpin_ports)))
            any_source = rewrites | {field: WHOLE_FIELD[field] for field in ("src", "src_port")}
            result.insert(0, Case(turning, f"{text} (hairpin)", self.where, "", True, any_source))
        return result

    def worker_options(self) -> functions_pb2.Redirect:
        return functions_pb2.Redirect(
            targets=map(messages.endpoint, self.targets),
            pool=self.pool.worker_options() if self.pool else None,
            always_source=self.source is not None,
        )

    def reference(self, visit: Translation, target: Endpoint) -> str:
        visit.key = with_end(visit.key, "dst", target)
        ingress = visit.key["port"]
        turns_back = self.place.exit_towards(ingress, target.address) == ingress
        if self.pool and (self.source or turns_back):
            return visit.translate_source(self.pool)
        return ""
