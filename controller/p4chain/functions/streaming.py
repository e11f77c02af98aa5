"""The kinds of function that work on streams: filters, and proxies that end connections."""

from __future__ import annotations

import json
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, ClassVar, Literal, Protocol

from p4chain.base.addresses import Service
from p4chain.base.errors import InputError, quoted
from p4chain.base.layout import TCP, UDP
from p4chain.base.options import Lowered, parsed_by
from p4chain.functions.base import Case, Function, FunctionOptions
from p4chain.functions.rates import parse_amount
from p4chain.match.parser import Expression
from p4chain.match.tree import (
    ANY_IP,
    EVERYTHING,
    NOTHING,
    Not,
    Test,
    Tree,
    all_of,
    any_of,
    at_service,
    equals,
)
from p4chain.proto import functions_pb2

MAX_SERVICES = 16
_TCP = equals("protocol", TCP)
_DIRECTIONS = {"to_server": 1, "to_client": 2, "both": 3}


class Level(IntEnum):
    """As in stream_function.hpp."""

    STATE = 0
    ORDERED = 1
    HELD = 2
    RESIZED = 3


def size_between(least: int, most: int) -> object:
    def parse(text: str) -> int:
        size, unit = parse_amount(text)
        if unit == "packets" or not least <= size <= most:
            fix = "write it like 4096 or 64MiB"
            raise InputError(f"{quoted(text)} is not from {least:,} to {most:,} bytes", fix)
        return int(size)

    return parsed_by(parse)


Window = Annotated[int, size_between(256, 1 << 16)]
Layer = Annotated[Literal["tcp", "udp", "http"], Lowered]
Direction = Annotated[Literal["both", "to_server", "to_client"], Lowered]
Unreadable = Annotated[Literal["reject", "pass"], Lowered]
Uploads = Annotated[Literal["sized", "chunked"], Lowered]


class StreamFunction(Function):
    """Its case is chosen by a session's first packet, and holds for both directions."""

    stateful = True
    reason_prefixes: ClassVar[tuple[str, ...]] = ("stream",)
    beyond_model = "what {} does to a stream"
    has_memory = True

    levels: list[Level]  # by case

    def _take(self, options: FunctionOptions, text: str, level: Level, traffic: Tree) -> None:
        self.levels = [level]
        wanted = Expression.of(all_of(ANY_IP, traffic))
        self.classify_by(options, [Case(wanted, text, self.where, needs_core=True)])

    def why_must_see(self, case: int) -> str:
        return "it reads their bytes"

    def stream_options(self) -> functions_pb2.Stream:
        return functions_pb2.Stream(
            levels=self.levels,
            directions=_DIRECTIONS["both"],
            label=json.dumps({"chain": self.place.chain, "name": self.name, "where": self.where}),
        )


class Prefilter(Protocol):
    """What an FPGA's matcher looks for, so that a core need not scan packets that lack it."""

    @property
    def strings(self) -> list[bytes]: ...

    @property
    def hindrance(self) -> str:
        """Why it cannot be used, or ""."""

    @property
    def name(self) -> int: ...

    def rows(self) -> bytes: ...


class StreamFilter(StreamFunction):
    """Reads or edits the bytes of connections that stay their two hosts' own."""

    layer = "tcp"
    direction = "both"
    uploads = "sized"
    prefilter: Prefilter | None = None
    _quic_cases = 0

    def serve(self, options: FunctionOptions, text: str, level: Level) -> None:
        """For a function with one case: all traffic of its layer."""
        self._take(options, text, level, equals("protocol", UDP if self.layer == "udp" else TCP))

    def stream_options(self) -> functions_pb2.Stream:
        message = super().stream_options()
        message.directions, message.quic_cases = _DIRECTIONS[self.direction], self._quic_cases
        message.on_bodies, message.chunks_uploads = self.layer == "http", self.uploads == "chunked"
        return message

    def refuse_quic(self, traffic: Tree, *, reads_udp: bool = False) -> None:
        """Wherever `traffic` and its `match` would hold for TCP. Call it once it has its cases."""
        quic = all_of(ANY_IP, equals("protocol", UDP), _as_for_tcp(traffic))
        # In the last case it does nothing else, since its `match` may leave UDP out.
        texts = {"inspect, and look for QUIC": self.match.tree} if reads_udp else {}
        texts["look for QUIC"] = _as_for_tcp(self.match.tree)
        self.cases[:0] = (
            Case(Expression.of(all_of(quic, match)), text, self.where, needs_core=True)
            for text, match in texts.items()
        )
        self.levels[:0] = [max(self.levels)] * len(texts)
        self._quic_cases = len(texts)


class Proxy(StreamFunction):
    """An end point of its sessions' connections."""

    # Those that it is the server of.
    services: tuple[Service, ...] = ()
    # Whether it opens other connections, which then pass it by.
    dials = False

    def why_must_see(self, case: int) -> str:
        return "it is an end of their connections"

    def end_connections(self, options: FunctionOptions, text: str, usual: Tree = ANY_IP) -> None:
        """Without a `match`, it takes the `usual` ones."""
        self._take(options, text, Level.RESIZED, all_of(_TCP, ANY_IP if options.match else usual))

    def listen(self, options: FunctionOptions, text: str, services: Sequence[Service]) -> None:
        """As their server."""
        if not 0 < len(services) <= MAX_SERVICES or any(own.protocol != TCP for own in services):
            fix = "write it like 'tcp 10.0.0.1:1080'"
            cause = f"{self.kind} takes 1 to {MAX_SERVICES} TCP services"
            raise InputError(cause, fix, self.place.where("service"))
        self.services = tuple(services)
        wanted = any_of(*(at_service("dst", own) for own in services))
        text = f"{text} at {', '.join(map(str, services))}"
        self._take(options, text, Level.RESIZED, all_of(_TCP, wanted))


def _as_for_tcp(tree: Tree) -> Tree:
    if isinstance(tree, Test):
        if tree.field != "protocol":
            return tree
        return EVERYTHING if tree.matches({"protocol": TCP}) else NOTHING
    if isinstance(tree, Not):
        return Not(_as_for_tcp(tree.part))
    return type(tree)(tuple(map(_as_for_tcp, tree.parts)))
