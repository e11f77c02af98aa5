"""Foretells where a chain's established flows will run, as the workers' executors will decide."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from p4chain.base.flow_places import FlowPlace
from p4chain.base.layout import IPV4, P4_SOURCE
from p4chain.compiler.plan import CORE, FORWARD, Plan
from p4chain.compiler.steering import ANY_PACKET, is_steady
from p4chain.config.chains import Chain
from p4chain.config.target import DPDK, Target
from p4chain.functions.base import Function
from p4chain.functions.kinds import PacketFunction, PortTransform, of_kind, sees_every_packet
from p4chain.pipeline.compiled import build_in
from p4chain.ports.device_names import is_for_dpdk
from p4chain.ports.topology import Port

_METERS_PER_FLOW = 2  # as in p4chain/orders.hpp


class Hindrance(NamedTuple):
    """What keeps flows on their owner."""

    reason: str
    keeps_all: bool
    function: Function | None = None


class FlowPlacement(NamedTuple):
    places: list[FlowPlace]  # a flow runs in the first that takes it
    hindrances: list[Hindrance]


def flow_placement(plan: Plan, target: Target, chain: Chain) -> FlowPlacement:
    verdicts = {traffic.verdict for traffic in plan.by_chain[chain.name]}
    # Where any packet could be a reply, all go to a core.
    diverted = [plan.session_level(port, IPV4) == ANY_PACKET for port in chain.exits]
    places = [FlowPlace.PIPELINE] * (FORWARD in verdicts and not all(diverted))
    if CORE not in verdicts and not (FORWARD in verdicts and any(diverted)):
        return FlowPlacement(places, [])
    executors = list(_executors(plan, target, chain))
    hindrances = list(_hindrances(plan, chain) if executors else _uncached(plan, chain))
    if executors and not any(own.keeps_all for own in hindrances):
        places += executors
    return FlowPlacement(places + [FlowPlace.OWNER] * bool(hindrances), hindrances)


def _ports_of(plan: Plan, chain: Chain) -> list[Port]:
    ways = {*chain.exits, *chain.exits.values()}
    ports = plan.config.topology.ports
    return [port for port in ports if port.index in ways or (None in ways and port.routed)]


def _is_placed(plan: Plan, chain: Chain) -> bool:
    return any(map(plan.is_on_elements, chain.functions))


def _executors(plan: Plan, target: Target, chain: Chain) -> Iterator[FlowPlace]:
    if not plan.config.sessions.cached:
        return
    if _is_placed(plan, chain):
        yield FlowPlace.ELEMENTS
    elif chain.stateful and not target.has_port_layer:
        yield from [FlowPlace.SWITCH] * bool(target.flow_slots and plan.most_switch_sessions)
        yield FlowPlace.RECEIVING_CORE
    elif chain.stateful:
        devices = (port.options.device for port in _ports_of(plan, chain))
        # The kernel would not run what users have added to the pipeline.
        is_ours = target.build == build_in(P4_SOURCE, DPDK) and target.engine == "tuned"
        interfaces = [is_ours and bool(name) and not is_for_dpdk(name) for name in devices]
        yield from [FlowPlace.KERNEL] * (sum(interfaces) >= min(2, len(interfaces)))
        yield from [FlowPlace.RECEIVING_CORE] * (not all(interfaces))


def _uncached(plan: Plan, chain: Chain) -> Iterator[Hindrance]:
    if chain.stateful or _is_placed(plan, chain):
        yield Hindrance("'cached' is 0 in 'sessions'", keeps_all=True)
        return
    acting = [f for f in chain.functions if any(case.needs_core for case in f.cases)]
    for function in acting:
        keeps_all = all(case.needs_core or case.drop for case in function.cases)
        yield Hindrance("it needs a core, and this chain has no sessions", keeps_all, function)
    if not acting:
        yield Hindrance("the pipeline sends them to a core", keeps_all=False)


def _hindrances(plan: Plan, chain: Chain) -> Iterator[Hindrance]:
    for function in chain.functions:
        yield from _of_function(plan, chain, function)
    ports, is_placed = _ports_of(plan, chain), _is_placed(plan, chain)
    for function in of_kind(PortTransform, plan.config.functions):
        is_met = any(port.index == function.tunnel.port for port in ports)
        if is_met and not (is_placed and plan.is_on_elements(function)):
            reason = "a tunnel's flows can run only on an FPGA's elements, with 'place: fpga'"
            yield Hindrance(reason, keeps_all=False, function=function)
    if not is_placed:
        return
    if sum(f.takes_meter for f in of_kind(PacketFunction, chain.functions)) > _METERS_PER_FLOW:
        yield Hindrance(f"the elements have {_METERS_PER_FLOW} meters a flow", keeps_all=False)
    if names := [port.name for port in ports if port.options.vlan]:
        yield Hindrance(f"the elements serve no VLAN port ({', '.join(names)})", keeps_all=False)


def _of_function(plan: Plan, chain: Chain, function: Function) -> Iterator[Hindrance]:
    cases = function.cases
    is_classified = chain.stateful and sees_every_packet(function)
    if is_classified and not all(is_steady(case.expression) for case in cases):
        reason = "it tests fields that differ among a flow's packets"
        yield Hindrance(reason, keeps_all=True, function=function)
        return
    lacks_meter = (
        sees_every_packet(function) and function.takes_meter and not plan.is_on_elements(function)
    )
    unmetered = "only an FPGA's elements have meters, with 'place: fpga'" * lacks_meter
    reasons = [
        "" if case.skips else function.why_must_see(number) or unmetered
        for number, case in enumerate(cases)
        if case.skips or not function.denies(number)
    ]
    for reason in dict.fromkeys(filter(None, reasons)):
        yield Hindrance(reason, all(reasons), function)
