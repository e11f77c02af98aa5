"""The kinds of function that work on packets. Those that work on streams are in `streaming.py`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol, TypeGuard, TypeVar

from p4chain.base.addresses import Service
from p4chain.functions.base import Case, Function, FunctionOptions
from p4chain.functions.pools import MAPPING_BYTES, Pool, Translation
from p4chain.functions.streaming import Proxy
from p4chain.match.fields import Key
from p4chain.ports.tunnel import Tunnel

F = TypeVar("F")


class Visit(Protocol):
    """All that a packet function's model can see of one packet, and do about it."""

    key: Key
    case: int
    size: int
    now: int
    memory: dict[Any, Any]  # the function's own, across packets
    state: dict[Any, Any] | None  # its own in this session, if there is one

    def alert(self) -> None: ...

    def reject(self, answer: tuple[int, int] | None) -> None:
        """Tells the sender; see `rules.ANSWERS`."""

    def count_for(self, level: str, group: str) -> None: ...

    def count_for_session(self) -> None: ...


class PacketFunction(Function):
    """Judges or counts packets, and changes none."""

    # Whether it classifies and visits every packet, or only a session's first.
    every_packet = True
    # Whether packets pass it by, uncounted, until their session has been answered.
    awaits_answer = False
    # Whether its chain drops the TCP segments that do not fit their session.
    checks_tcp = False
    # Whether its visits of later packets read their addresses.
    reads_addresses = False
    # Which of "src" and "dst" it groups packets by.
    grouping_sides: frozenset[str] = frozenset()
    # Whether it drops the packets of sources that it has blocked, as the XDP guard then may.
    blocks_sources = False
    # Whether it compares rates with thresholds, which each worker does for its own share.
    has_thresholds = False
    # Whether a flow entry needs a meter to stand in for it.
    takes_meter = False

    def classify_by(self, options: FunctionOptions, cases: Iterable[Case]) -> None:
        super().classify_by(options, cases)
        self.merges &= not self.awaits_answer

    def why_must_see(self, case: int) -> str:
        return "it looks at each packet" * self.every_packet

    def sees_link_traffic(self, kind: str, *, own_direction: bool) -> bool:
        """Whether "arp" or "nd" on a wire passes this function."""
        return False

    @abstractmethod
    def reference(self, visit: Visit) -> str:
        """The model of what it does to one packet: the reason for a drop, or "" to pass it."""


class GroupCounter(PacketFunction):
    """Counts packets in groups, which the counters list."""

    @abstractmethod
    def name_group(self, level: int, group: Key) -> tuple[str, str]:
        """The names of a level and of a group that its C++ half has counted."""


class Translator(Function):
    """Gives a session other addresses and ports, by its first packet."""

    stateful = True
    state_bytes = MAPPING_BYTES

    # The endpoints that it answers for, those that it sends their traffic to, and the addresses
    # that it uses as sources.
    services: tuple[Service, ...] = ()
    servers: tuple[Service, ...] = ()
    pools: tuple[Pool, ...] = ()
    # The families in which it leaves no packet with its own source.
    translated_families: frozenset[int] = frozenset()
    # The families in which it translates protocols that have no ports.
    portless_families: frozenset[int] = frozenset()
    # What it calls its servers, whether it checks their health, and on which other TCP port.
    server_noun = "server"
    checks_health = False
    health_port: int | None = None

    @abstractmethod
    def reference(self, visit: Translation) -> str:
        """The model of what it does to a first packet: the reason for a drop, or "" to pass it."""


class PortTransform(PacketFunction):
    """Sets up a tunnel on a port, and in its chain only sorts and counts.

    The tunnel belongs to the port, so that no other chain, reply or error can leak what should go
    through it.
    """

    tunnel: Tunnel

    def why_must_see(self, case: int) -> str:
        return ""

    def reference(self, visit: Visit) -> str:
        return ""


def of_kind(kind: type[F], functions: Iterable[Function]) -> list[F]:
    return [function for function in functions if isinstance(function, kind)]


def sees_every_packet(function: Function) -> TypeGuard[PacketFunction]:
    return isinstance(function, PacketFunction) and function.every_packet


def awaits_answer(function: Function) -> bool:
    return isinstance(function, PacketFunction) and function.awaits_answer


def reads_addresses(function: Function) -> bool:
    return isinstance(function, PacketFunction) and function.reads_addresses


def blocks_sources(function: Function) -> bool:
    return isinstance(function, PacketFunction) and function.blocks_sources


def checks_tcp(function: Function) -> bool:
    if isinstance(function, PacketFunction):
        return function.checks_tcp
    return isinstance(function, Translator)


def services_of(function: Function) -> tuple[Service, ...]:
    """The endpoints that it answers for."""
    return function.services if isinstance(function, Translator | Proxy) else ()


def endpoints_of(function: Function) -> tuple[Service, ...]:
    """Its services, and the servers behind them."""
    return services_of(function) + (function.servers if isinstance(function, Translator) else ())


def is_server(function: Function) -> bool:
    """Whether it answers its connections itself, so that no later function meets them."""
    return isinstance(function, Proxy) and bool(function.services)
