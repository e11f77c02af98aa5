"""Compiles for a target, and refuses what its tables cannot hold."""

from __future__ import annotations

from collections import Counter

from p4chain.compiler.entries import Server, Wiring, entries_beside_classes
from p4chain.compiler.plan import Plan, compile_plan
from p4chain.compiler.proof import prove
from p4chain.config.chains import Config
from p4chain.config.target import Target
from p4chain.errors import InputError, Location
from p4chain.layout import constant


def nominal_wiring(target: Target) -> Wiring:
    """With one core to a server, since the number of cores changes no table's size."""
    if target.has_port_layer:
        return Wiring.local(1, show_drops=False)
    ports = target.switch.worker_ports if target.switch else [constant("SWITCH_PORT_FIRST_CORE")]
    return Wiring([Server(port, 1) for port in ports], shares_ports=True)


def proved_plan(config: Config, target: Target, seed: int = 0) -> Plan:
    prove(plan := fitted_plan(config, target, seed))
    return plan


def fitted_plan(config: Config, target: Target, seed: int, previous: Plan | None = None) -> Plan:
    wiring, sizes = nominal_wiring(target), target.sizes
    for port in config.topology.ports:
        if any(server.switch_port == port.link_id for server in wiring.servers):
            cause = f"port {port.name} has the id {port.link_id}, which leads to a worker"
            raise InputError(cause, "give it the switch's number for it, as 'id'", port.where)
    plan = compile_plan(
        config,
        budget=target.budget,
        seed=seed,
        has_port_layer=target.has_port_layer,
        previous=previous,
    )
    for table, used in Counter(e.table for e in entries_beside_classes(plan, wiring)).items():
        if used > sizes.get(table, 0):
            raise InputError(
                f"the table {table} needs {used:,} entries and has {sizes.get(table, 0):,}",
                "enlarge it, or simplify the chain file",
                Location(target.name),
            )
    return plan
