"""The part of a plan that the workers and the port layer need, as JSON.

An address is 32 hex digits. A classifier is a first-match list, each item a list of boxes, each
box a map from a field to its intervals in hex.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from p4chain.base.addresses import Address, Network
from p4chain.base.layout import FIRST_PLANNED_CLASS, MAX_PORTS, NO_PORT
from p4chain.base.memo import fingerprint
from p4chain.compiler import offload
from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.session_block import lay_out
from p4chain.compiler.tenants import Group, port_groups
from p4chain.config.service_paths import ServicePath
from p4chain.config.tcp import TcpOptions
from p4chain.functions.base import Function, Json
from p4chain.functions.kinds import (
    PortTransform,
    awaits_answer,
    is_server,
    of_kind,
    reads_addresses,
    sees_every_packet,
)
from p4chain.functions.streaming import Proxy, StreamFunction
from p4chain.match.classifier_text import boxes_text
from p4chain.match.parser import Expression
from p4chain.ports.keys import SUITES, Association
from p4chain.ports.topology import Port


def worker_plan(plan: Plan, cores: int) -> Json:
    return common_plan(plan) | {
        "bucket_map": Wiring.local(cores, show_drops=False).first_bucket_map._asdict()
    }


def common_plan(plan: Plan, links: Sequence[tuple[int, int]] = ()) -> Json:
    """What is the same on every server. `links` gives live ports their MAC and MTU."""
    config, steering = plan.config, plan.steering

    def block(group: Group) -> tuple[int, int]:
        buckets = group.block(steering.buckets)
        return buckets.start, len(buckets) - 1

    ports = [_port(port) for port in config.topology.ports]
    for port, (mac, mtu) in zip(ports, links, strict=False):
        port |= {"mac": mac, "mtu": mtu}
    roles = {
        side: {
            "classifier": classifier(rule.expression for rule in rules),
            "roles": [(rule.role, block(rule.group)) for rule in rules],
        }
        for side, rules in steering.roles.items()
    }
    paths: list[tuple[int, ...]] = [()] * (max(plan.by_id) + 1 - FIRST_PLANNED_CLASS)
    for traffic in (t for t in plan.classes if not (t.service_path and t.service_path.preliminary)):
        paths[traffic.id - FIRST_PLANNED_CLASS] = traffic.leaf.path
    return {
        "seed": steering.seed,
        "buckets": steering.buckets,
        "pollers": [*map(block, port_groups(config, steering.groups)), block(steering.groups[0])],
        "roles": roles,
        "steering_key": fingerprint(json.dumps([steering.buckets, roles])),
        "session_limit": config.sessions.limit,
        "timeouts": config.sessions.timeouts.seconds(),
        "streams": dict(config.streams),
        "tcp": {
            "classifier": classifier(own.match for own in config.tcp),
            "classes": [
                own.for_workers() for own in (*(c.options for c in config.tcp), TcpOptions())
            ],
        },
        "ports": ports,
        "routes": [
            {
                "network": _network(route.network),
                "port": route.port,
                "gateway": _address(route.gateway) if route.gateway else None,
            }
            for route in config.topology.routes
        ],
        "own_networks": [_network(network) for network in config.own_networks],
        "fixed_endpoints": [
            {"protocol": protocol, "address": _address(end.address), "port": end.port}
            for protocol, end in sorted(config.fixed_endpoints)
        ],
        "functions": [_function(plan, function) for function in config.functions],
        "service_paths": [_service_path(plan, service_path) for service_path in plan.service_paths],
        "service_path_classifier": classifier(
            None if w.preliminary else w.condition for w in plan.service_paths
        ),
        "chain_classifier": classifier(
            None if service_path.local else service_path.condition
            for service_path in plan.service_paths
        ),
        "tunnels": _tunnels(plan),
        "prefilter": _prefilter(plan),
        "flow_parts": offload.flow_parts(plan),
        "classes": paths,
        "counter_keys": plan.counter_keys.all,
    }


def server_plan(
    plan: Plan, servers: Sequence[Server], number: int, links: Sequence[tuple[int, int]] = ()
) -> Json:
    """For one of the servers behind a switch. `links` gives live ports their MAC and MTU."""
    wiring = Wiring(servers)
    own = uplink_of(wiring, servers[number].switch_port) | {
        "bucket_map": wiring.first_bucket_map._asdict()
    }
    return common_plan(plan, links) | own


def uplink_of(wiring: Wiring, switch_port: int) -> Json:
    servers = {
        port: {"switch_port": port, "exit": place, "first_mac": Server(port, 1).first_mac}
        for port, place in wiring.worker_exits.items()
    }
    return {"uplink": {"own": servers[switch_port], "servers": [*servers.values()]}}


def _address(address: Address) -> str:
    return f"{address.value:032x}"


def _network(network: Network) -> Json:
    return {
        "family": network.family,
        "address": _address(network.address),
        "length": network.length,
    }


def classifier(expressions: Iterable[Expression | None]) -> list[list[Json]]:
    return [_boxes(expression) if expression else [] for expression in expressions]


def _boxes(expression: Expression) -> list[Json]:
    return boxes_text(expression.boxes)


def _port(port: Port) -> Json:
    return {
        "name": port.name,
        "switch_id": port.switch_id,
        "vlan": port.options.vlan or 0,
        "mtu": port.options.mtu or 0,
        "mac": port.mac,
        "networks": [_network(network) for network in port.options.address],
    }


def _function(plan: Plan, function: Function) -> Json:
    exits, options = function.place.exits, function.worker_options()
    identity, expressions = (
        plan.config.identities[function.index],
        (c.expression for c in function.cases),
    )
    return {
        "kind": function.kind,
        "every_packet": sees_every_packet(function),
        "awaits_answer": awaits_answer(function),
        "reads_streams": isinstance(function, StreamFunction),
        "ends_connections": isinstance(function, Proxy),
        "ends_service_path": is_server(function),
        "dials": isinstance(function, Proxy) and function.dials,
        "reads_addresses": reads_addresses(function),
        "exits": [
            NO_PORT if (out := exits.get(port)) is None else out for port in range(MAX_PORTS)
        ],
        "classifier": [plan.memo.get(("boxes", e.key), _boxes, e) for e in expressions],
        "last_case_skips": function.cases[-1].skips,
        "options": options,
        "on_fpga": plan.is_on_elements(function),
        "core_cases": offload.core_cases(plan, function),
        "state_bytes": function.state_bytes,
        "state_key": fingerprint(identity + function.state_format) if function.state_format else 0,
        "memory_key": fingerprint(identity + json.dumps(options)) if function.has_memory else 0,
    }


def _prefilter(plan: Plan) -> tuple[int, str]:
    if (function := offload.prefiltered(plan)) and (own := function.prefilter):
        return own.name, plan.memo.get(("rows", *own.strings), own.rows)
    return 0, ""


def _tunnels(plan: Plan) -> list[Json]:
    taken = {0}

    def association(keys: Association) -> Json:
        """Its name comes from its keys, so that it keeps that while others come and go."""
        names = ((keys.identity + step) % (1 << 16) for step in itertools.count())
        taken.add(name := next(name for name in names if name not in taken))
        secrets = {
            part: list(getattr(keys, part)) for part in ("cipher_key", "salt", "integrity_key")
        }
        suite = SUITES.index(keys.suite) + 1
        return secrets | {"identity": keys.identity, "name": name, "spi": keys.spi, "suite": suite}

    return [
        {
            "port": tunnel.port,
            "family": tunnel.peer.family,
            "local": _address(tunnel.local),
            "peer": _address(tunnel.peer),
            "selectors": [
                [family, *(f"{end:032x}" for end in ends)] for family, *ends in tunnel.selectors
            ],
            "out": association(tunnel.outgoing),
            "in": [association(keys) for keys in tunnel.incoming],
            "has_window": tunnel.has_window,
            "on_fpga": plan.is_on_elements(function),
        }
        for function in of_kind(PortTransform, plan.config.functions)
        if (tunnel := function.tunnel)
    ]


def _service_path(plan: Plan, service_path: ServicePath) -> Json:
    block = lay_out(service_path.functions)
    return {
        "steps": [
            {"function": function.index} | asdict(slot)
            for function, slot in zip(service_path.functions, block.slots, strict=True)
        ],
        "block_bytes": block.size,
        "exits": service_path.exits,
        "stateful": service_path.stateful,
        "drops_invalid": service_path.drops_invalid,
        "local": service_path.local,
        "is_replicated": bool(service_path.chain and service_path.chain.replicas > 1),
        "is_steady": offload.is_steady_service_path(plan, service_path),
        "drop": service_path.drop,
    }
