"""Compiles for a target, and refuses what its tables cannot hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from p4chain.base.errors import InputError, Location
from p4chain.base.layout import constant
from p4chain.compiler.entries import Server, Wiring, entries_beside_classes
from p4chain.compiler.merge import TOO_MANY, TOO_WIDE
from p4chain.compiler.plan import DEFAULT_BUDGET, Plan, compile_plan
from p4chain.compiler.proof import prove
from p4chain.config.chains import Config
from p4chain.config.target import Target
from p4chain.functions.kinds import (
    PortTransform,
)


def nominal_wiring(target: Target) -> Wiring:
    """With one core to a server, since the number of cores changes no table's size."""
    if target.has_port_layer:
        return Wiring.local(1, show_drops=False)
    ports = target.switch.worker_ports if target.switch else [constant("SWITCH_PORT_FIRST_CORE")]
    uplink = target.switch.uplink if target.switch else None
    return Wiring([Server(port, 1) for port in ports], shares_ports=True, uplink=uplink)


def wide_count(plan: Plan, target: Target) -> int:
    is_wide = target.narrowness.is_wide if target.narrowness else lambda _: False
    return sum(is_wide(match) for traffic in plan.classes for match in traffic.matches)


def shortfalls(plan: Plan, target: Target) -> Iterator[tuple[str, int, int]]:
    """Each kind of entry that the classifier lacks: how many the rules need, and how many fit."""
    is_cut = any(traffic.leaf.undecided in (TOO_MANY, TOO_WIDE) for traffic in plan.classes)
    if is_cut and target.budget < DEFAULT_BUDGET:
        whole = compile_plan(
            plan.config, has_port_layer=plan.has_port_layer, has_next_hops=plan.has_next_hops
        )
        needs = [("entries", whole.entry_count, target.budget)]
        if narrowness := target.narrowness:
            needs.append(("wide entries", wide_count(whole, target), narrowness.wide_entries))
        yield from (need for need in needs if need[1] > need[2])


def proved_plan(config: Config, target: Target, seed: int = 0) -> Plan:
    prove(plan := fitted_plan(config, target, seed))
    return plan


def fitted_plan(config: Config, target: Target, seed: int, previous: Plan | None = None) -> Plan:
    wiring, sizes = nominal_wiring(target), target.sizes
    for port in config.topology.ports:
        if any(wiring.way_to(server.switch_port) == port.link_id for server in wiring.servers):
            cause = f"port {port.name} has the id {port.link_id}, which leads to a worker"
            raise InputError(cause, "give it the switch's number for it, as 'id'", port.where)
    plan = compile_plan(
        config,
        budget=target.budget,
        seed=seed,
        has_port_layer=target.has_port_layer,
        narrowness=target.narrowness,
        previous=previous,
        has_elements=target.has_elements,
        has_next_hops=target.has_next_hops,
    )
    for function in config.functions if len(wiring.servers) > 1 else ():
        if isinstance(function, PortTransform) and not plan.is_on_elements(function):
            cause = "a tunnel has one sequence of numbers, which several workers cannot share"
            raise InputError(cause, "use one worker, or place it on an FPGA", function.where)
    if len(plan.steering.groups) > 1 and "set_src_block" not in target.actions:
        cause = "this build of the pipeline cannot keep cores apart for a chain"
        fix = "carry your changes over to a fresh 'p4chain pipeline new', and build that"
        raise InputError(cause, fix, next(c.where for c in config.chains if c.cores))
    for table, used in Counter(e.table for e in entries_beside_classes(plan, wiring)).items():
        if used > sizes.get(table, 0):
            raise InputError(
                f"the table {table} needs {used:,} entries and has {sizes.get(table, 0):,}",
                "enlarge it, or simplify the chain file",
                Location(target.name),
            )
    return plan
