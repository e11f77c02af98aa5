"""The chain file's `tcp`: how the connections that end in the box behave, by class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from p4chain.base.document import Node
from p4chain.base.errors import InputError, Notice, quoted
from p4chain.base.options import SECOND, Lowered, Options, parse_duration, parsed_by
from p4chain.functions.base import read_expression
from p4chain.match.parser import Expression
from p4chain.ports.topology import Topology
from p4chain.proto import plan_pb2

MAX_CLASSES = 64
_MILLISECOND = SECOND // 1000


def _time_or_off(least: str, most: str) -> object:
    def parse(text: str) -> int:
        if text.strip().lower() in ("off", "false", "no", "0"):
            return 0
        if not parse_duration(least) <= (time := parse_duration(text)) <= parse_duration(most):
            raise InputError(
                f"{quoted(text)} is not from {least} to {most}", "change it, or write off"
            )
        return time

    return parsed_by(parse)


class TcpOptions(Options):
    match: str = ""
    congestion: Annotated[Literal["cubic", "newreno", "dctcp"], Lowered] = "cubic"
    ecn: bool | None = None
    nagle: bool = False
    delayed_ack: Annotated[int, _time_or_off("1ms", "490ms")] = 40 * _MILLISECOND
    keepalive: Annotated[int, _time_or_off("1s", "30d")] = 7200 * SECOND

    def for_workers(self) -> plan_pb2.TcpClass:
        return plan_pb2.TcpClass(
            congestion=self.congestion,
            ecn=self.congestion == "dctcp" if self.ecn is None else self.ecn,
            nagle=self.nagle,
            ack_delay_milliseconds=self.delayed_ack // _MILLISECOND,
            keepalive_seconds=self.keepalive // SECOND,
        )


class TcpClass(NamedTuple):
    match: Expression
    options: TcpOptions


def read_tcp_classes(
    given: Sequence[TcpOptions], node: Node, topology: Topology, warnings: list[Notice]
) -> tuple[TcpClass, ...]:
    if len(given) > MAX_CLASSES:
        where = node.at(MAX_CLASSES).where
        raise InputError(f"more than {MAX_CLASSES} classes", "join some", where)
    classes = []
    for number, options in enumerate(given):
        own = node.at(number) if node.kind == "list" else node
        if options.congestion == "dctcp" and options.ecn is False:
            raise InputError("dctcp works by ECN", "remove 'ecn'", own.at("ecn").where)
        if not all(earlier.match for earlier in given[:number]):
            warnings.append(Notice(own.where, "an earlier class takes all connections"))
        match = read_expression(options.match, own.at("match").where, topology, warnings)
        classes.append(TcpClass(match, options))
    return tuple(classes)
