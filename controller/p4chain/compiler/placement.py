"""Tells where each function of a plan runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from p4chain.base.layout import IPV4
from p4chain.compiler.merge import SERVED
from p4chain.compiler.offload import prefilter_text
from p4chain.compiler.plan import CORE, Plan, TrafficClass
from p4chain.compiler.steering import ANY_PACKET
from p4chain.config.chains import Chain
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    PacketFunction,
    of_kind,
    sees_every_packet,
)
from p4chain.functions.streaming import Proxy, StreamFilter


def classes_of(plan: Plan, chain: Chain) -> list[TrafficClass]:
    return plan.by_chain[chain.name]


def _filter_chains(functions: Sequence[Function]) -> Iterator[list[StreamFilter]]:
    """Those that share a TCP layer: no function that sees every packet stands between them."""
    for _, group in itertools.groupby(functions, key=sees_every_packet):
        if filters := [own for own in of_kind(StreamFilter, group) if own.layer != "udp"]:
            yield filters


def stream_layers(chain: Chain, classes: list[TrafficClass]) -> Iterator[str]:
    """A session's TCP layer has the highest level that one of its filters asks of its case."""
    for filters in _filter_chains(chain.functions):
        levels = set()
        for traffic in classes:
            met = dict(traffic.steps)
            choices = [
                function.levels[met[function] :][:1] if function in met else function.levels
                for function in filters
                if function in met or traffic.leaf.undecided
            ]
            levels |= {max(asked)} if (asked := [max(own) for own in choices if own]) else set()
        if levels:
            names = ", ".join(function.name for function in filters)
            yield f"TCP layer for {names}: {' or '.join(n.name.lower() for n in sorted(levels))}"
    if ending := of_kind(Proxy, chain.functions):
        yield f"TCP end point for {', '.join(own.name for own in ending)}, and what reads after it"


def places(function: Function, position: int, classes: list[TrafficClass], plan: Plan) -> list[str]:
    """Of "pipeline", "elements" and "cores", where it works. `position` counts from 1."""
    met = [t for t in classes if len(t.leaf.path) > position]
    is_left = any(t.leaf.undecided and len(t.leaf.path) <= position for t in classes)
    acts = function.stateful or any(function.cases[t.leaf.path[position]].needs_core for t in met)
    # Where any packet could be a reply, all go to a core, which then does the rest as well.
    acts |= any(plan.session_level(port, IPV4) == ANY_PACKET for port in function.place.exits)
    on_cores = is_left or (acts and bool(met))
    on_elements = on_cores and plan.is_on_elements(function)
    return ["pipeline"] * bool(met) + ["elements"] * on_elements + ["cores"] * on_cores


def placement(
    function: Function, position: int, classes: list[TrafficClass], plan: Plan
) -> Iterator[str]:
    if summary := function.summary():
        yield summary
    reasons = sorted(
        {t.leaf.undecided for t in classes if len(t.leaf.path) <= position} - {"", SERVED}
    )
    met = [t for t in classes if len(t.leaf.path) > position]
    if met:
        yield "classified in the pipeline" + (", but partly by the cores" if reasons else "")
    else:
        yield "classified by the cores" if reasons else "never reached"
    yield from (f"left to them because {reason}" for reason in reasons)
    acting = (function.cases[t.leaf.path[position]] for t in met)
    if plan.is_on_elements(function) and isinstance(function, StreamFilter) and function.prefilter:
        yield prefilter_text(plan, function)
    elif plan.is_on_elements(function):
        yield "runs on the FPGA's elements, and on the cores for what they leave"
    elif function.on_fpga:
        yield "runs on the cores, since this target has no FPGA elements"
    elif function.stateful or any(case.needs_core for case in acting):
        yield (
            "sessions kept on the cores"
            if isinstance(function, PacketFunction) and function.checks_tcp
            else "runs on the cores"
        )
    elif any(t.verdict == CORE for t in met):
        yield "counted on the cores for packets that go there"
