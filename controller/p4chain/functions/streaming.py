"""What the functions that work on streams have in common."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Literal

from p4chain.addresses import Service
from p4chain.config.options import Lowered, parsed_by
from p4chain.errors import InputError, quoted
from p4chain.functions.base import Case, Function, FunctionOptions, Json
from p4chain.functions.rates import parse_amount
from p4chain.layout import TCP, UDP
from p4chain.match.parser import Expression
from p4chain.match.tree import ANY_IP, Tree, all_of, any_of, at_service, equals

if TYPE_CHECKING:
    from p4chain.model.visit import Visit

MAX_SERVICES = 16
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


class StreamFunction(Function):
    """Its case is chosen by a session's first packet, and holds for both directions."""

    stateful = True
    reads_streams = True
    beyond_model = "what {} does to a stream"
    has_memory = True

    levels: list[Level]  # by case
    layer = "tcp"
    direction = "both"

    def serve(self, options: FunctionOptions, text: str, level: Level, *only: Tree) -> None:
        """For a function with one case: all traffic of its layer."""
        wanted = all_of(ANY_IP, equals("protocol", UDP if self.layer == "udp" else TCP), *only)
        self.levels = [level]
        self.classify_by(options, [Case(Expression.of(wanted), text, self.where, needs_core=True)])

    def end_connections(self, options: FunctionOptions, text: str, usual: Tree = ANY_IP) -> None:
        """As a proxy. Without a `match`, it takes the `usual` ones."""
        self.ends_connections = True
        self.serve(options, text, Level.RESIZED, ANY_IP if options.match else usual)

    def listen(self, options: FunctionOptions, text: str, services: Sequence[Service]) -> None:
        """As their server."""
        if not 0 < len(services) <= MAX_SERVICES or any(own.protocol != TCP for own in services):
            fix = "write it like 'tcp 10.0.0.1:1080'"
            cause = f"{self.kind} takes 1 to {MAX_SERVICES} TCP services"
            raise InputError(cause, fix, self.place.where("service"))
        self.ends_connections = self.ends_lane = True
        self.services = tuple(services)
        wanted = any_of(*(at_service("dst", own) for own in services))
        self.serve(options, f"{text} at {', '.join(map(str, services))}", Level.RESIZED, wanted)

    def stream_options(self) -> Json:
        return {
            "levels": self.levels,
            "directions": _DIRECTIONS[self.direction],
            "on_bodies": self.layer == "http",
            "label": {"chain": self.place.chain, "name": self.name, "where": self.where},
        }

    def reference(self, visit: Visit) -> str:
        """The model of packets knows nothing of payloads."""
        return ""


def rows_of(functions: Sequence[Function]) -> Iterator[list[StreamFunction]]:
    """Those that share a TCP layer: no function that sees every packet stands between them."""
    for _, group in itertools.groupby(functions, key=lambda function: function.every_packet):
        streaming = (f for f in group if isinstance(f, StreamFunction) and not f.ends_connections)
        if row := [function for function in streaming if function.layer != "udp"]:
            yield row
