"""The part of a plan that the XDP guard needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from p4chain.base import wire
from p4chain.compiler.plan import DROP, Plan, TrafficClass
from p4chain.compiler.worker_plan import route
from p4chain.functions.kinds import (
    blocks_sources,
)
from p4chain.match import ternary, values
from p4chain.match.boxes import boxes_of
from p4chain.match.fields import SESSION_FIELDS
from p4chain.match.tree import within
from p4chain.match.xdp_rows import Match, by_family
from p4chain.proto.host_pb2 import Guard

UNSURE, DENY = range(2)


class Outcome(NamedTuple):
    action: int = UNSURE
    monitor: int = 0  # the index, plus 1, of the function whose blocked sources it drops
    # What a packet adds to, if it is denied and if it is blocked; see counters.gather.
    denied: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()


def guard_plan(plan: Plan, *, knows_pipeline: bool) -> Guard:
    """Unless it knows the pipeline, the classes need not mean what they say."""
    config, tunnelled = plan.config, {tunnel.port for tunnel in plan.config.tunnels}
    guard = Guard(
        routes=map(route, config.topology.routes),
        has_blocks=any(map(blocks_sources, config.functions)),
    )
    families = by_family(list(_rows(plan, tunnelled)) if knows_pipeline else [], Outcome())
    for listed, rows in zip((guard.ipv4_rows, guard.ipv6_rows), families, strict=True):
        for match, outcome in rows:
            listed.add(**outcome._asdict()).MergeFromString(b"".join(map(_test, match)))
    return guard


@lru_cache(maxsize=1 << 14)
def _test(test: tuple[str, int, int]) -> bytes:
    """As a row that has just this one. Most tests recur in many rows."""
    field, value, mask = test
    own = Guard.Test(field=field, value=wire.shortest_bytes(value), mask=wire.shortest_bytes(mask))
    return Guard.Row(tests=[own]).SerializeToString()


def _rows(plan: Plan, tunnelled: set[int]) -> Iterator[tuple[Iterable[Match], Outcome]]:
    topology = plan.config.topology
    for network in dict.fromkeys(net for pool in plan.config.pools for net in pool.networks):
        outside = values.one_of(topology.port_towards(network.address))
        hairpins = [
            b | {"port": values.complement(outside, 8)} for b in boxes_of(within("dst", network))
        ]
        yield ternary.matches(hairpins), Outcome()
    unguarded = tunnelled | _unsteady_ports(plan)
    unguarded |= {port.index for port in topology.ports if not port.options.guard}
    outcomes = [(traffic, _outcome(plan, traffic)) for traffic in plan.classes]
    spared = [[("port", port, 0xFF)] for port in sorted(unguarded)]
    for traffic, outcome in outcomes:
        if outcome.action == DENY or outcome.monitor:
            yield spared, Outcome()
            spared = []
        yield traffic.matches, outcome


def _unsteady_ports(plan: Plan) -> set[int]:
    """There a packet that it would deny can follow one that has yet to open their session."""
    chains, steady = plan.config.chains, SESSION_FIELDS | {"tcp_flags"}
    ports: set[int] = set()
    for chain in (chain for chain in chains if chain.stateful):
        deciding = [rival.match for rival in chains if rival.exits.keys() & chain.exits.keys()]
        deciding += [case.expression for function in chain.functions for case in function.cases]
        if not all(expression.fields <= steady for expression in deciding):
            ports |= chain.exits.keys()
    return ports


def _outcome(plan: Plan, traffic: TrafficClass) -> Outcome:
    service_path, keys = traffic.service_path, plan.counter_keys
    if service_path is None or service_path.local:
        return Outcome()
    outcome, passed = Outcome(), [keys.service_paths[traffic.leaf.path[0]]]
    if traffic.verdict == DROP:
        names = (f"counter {key}" for key in keys.of_class(traffic))
        outcome = Outcome(DENY, denied=(f"dropped {traffic.drop_reason}", *names))
    for function, number in traffic.steps:
        passed.append(keys.cases[function.index][number])
        case = function.cases[number]
        if blocks_sources(function) and not case.skips:
            names = (f"counter {key}" for key in (*passed, keys.drops[function.index]))
            return outcome._replace(monitor=function.index + 1, blocked=("dropped blocked", *names))
        if "src" in case.rewrites:
            break
    return outcome
