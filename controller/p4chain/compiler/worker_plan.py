"""The part of a plan that the workers and the port layer need, as the messages of plan.proto."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from p4chain.base.layout import FIRST_PLANNED_CLASS, MAX_PORTS, NO_PORT
from p4chain.base.memo import fingerprint
from p4chain.compiler import offload
from p4chain.compiler.entries import Server, Wiring
from p4chain.compiler.plan import Plan
from p4chain.compiler.session_block import Slot, lay_out
from p4chain.compiler.tenants import Group, port_groups
from p4chain.config.chains import StreamOptions
from p4chain.config.service_paths import ServicePath
from p4chain.config.tcp import TcpOptions
from p4chain.functions.base import Function
from p4chain.functions.kinds import (
    PortTransform,
    awaits_answer,
    is_server,
    of_kind,
    reads_addresses,
    sees_every_packet,
)
from p4chain.functions.streaming import Proxy, StreamFunction
from p4chain.match.parser import Expression
from p4chain.ports.topology import Port, Route
from p4chain.ports.tunnel import Tunnel
from p4chain.proto import plan_pb2, values_pb2
from p4chain.proto import values as messages
from p4chain.proto.workers_pb2 import Setup

_VIEWS = {
    "original": plan_pb2.ServicePath.Step.ORIGINAL,
    "final": plan_pb2.ServicePath.Step.FINAL,
    "stored": plan_pb2.ServicePath.Step.STORED,
}


def worker_plan(plan: Plan, cores: int) -> Setup:
    """For a data plane that runs the pipeline too."""
    bucket_map = Wiring.local(cores, show_drops=False).first_bucket_map
    return Setup(plan=common_plan(plan), bucket_map=bucket_map.message())


def server_plan(plan: Plan, servers: Sequence[Server], number: int) -> Setup:
    """For one of the servers behind a switch."""
    wiring = Wiring(servers)
    setup = Setup(plan=common_plan(plan), bucket_map=wiring.first_bucket_map.message())
    setup.plan.uplink.CopyFrom(uplink_of(wiring, servers[number].switch_port))
    return setup


def uplink_of(wiring: Wiring, switch_port: int) -> plan_pb2.Uplink:
    servers = {
        port: plan_pb2.Uplink.Server(
            switch_port=port, exit=place, first_mac=Server(port, 1).first_mac
        )
        for port, place in wiring.worker_exits.items()
    }
    return plan_pb2.Uplink(own=servers[switch_port], servers=servers.values())


def common_plan(plan: Plan, links: Sequence[tuple[int, int]] = ()) -> plan_pb2.Plan:
    """What is the same on every server. `links` gives live ports their MAC and MTU."""
    config, paths = plan.config, plan.service_paths
    message = plan_pb2.Plan(
        steering=_steering(plan),
        ports=map(_port, config.topology.ports),
        routes=map(route, config.topology.routes),
        own_networks=map(messages.network, config.own_networks),
        fixed_endpoints=[
            plan_pb2.Service(protocol=protocol, endpoint=messages.endpoint(end))
            for protocol, end in sorted(config.fixed_endpoints)
        ],
        session_limit=config.sessions.limit,
        cached_sessions=config.sessions.cached,
        timeouts=plan_pb2.Timeouts(**config.sessions.timeouts.seconds()),
        streams=_stream_limits(config.streams),
        tcp_classifier=classifier(own.match for own in config.tcp),
        tcp_classes=[own.for_workers() for own in (*(c.options for c in config.tcp), TcpOptions())],
        functions=[_function(plan, function) for function in config.functions],
        service_paths=[_service_path(plan, path) for path in paths],
        service_path_classifier=classifier(None if p.preliminary else p.condition for p in paths),
        chain_classifier=classifier(None if path.local else path.condition for path in paths),
        counter_keys=plan.counter_keys.all,
        tunnels=_tunnels(plan),
        elements=_elements(plan),
    )
    for port, (mac, mtu) in zip(message.ports, links, strict=False):
        port.mac, port.mtu = mac, mtu
    # In place, since each constructor that takes a long part copies it.
    for function, own in zip(config.functions, message.functions, strict=True):
        cases = (case.expression for case in function.cases)
        regions = (plan.memo.get(("region", e.key), messages.region, e.boxes) for e in cases)
        own.cases.MergeFromString(b"".join(regions))
    known: list[tuple[int, ...]] = [()] * (max(plan.by_id) + 1 - FIRST_PLANNED_CLASS)
    for traffic in (t for t in plan.classes if not (t.service_path and t.service_path.preliminary)):
        known[traffic.id - FIRST_PLANNED_CLASS] = traffic.leaf.path
    message.class_lengths.extend(map(len, known))
    message.class_paths.extend(itertools.chain.from_iterable(known))
    return message


def classifier(expressions: Iterable[Expression | None]) -> values_pb2.Classifier:
    return messages.classifier(messages.region(own.boxes if own else ()) for own in expressions)


def route(own: Route) -> plan_pb2.Route:
    gateway = messages.address(own.gateway) if own.gateway else None
    return plan_pb2.Route(network=messages.network(own.network), port=own.port, gateway=gateway)


def selectors(tunnel: Tunnel) -> list[plan_pb2.Selector]:
    return [
        plan_pb2.Selector(
            family=family,
            near=messages.intervals([(near, last_near)]),
            far=messages.intervals([(far, last_far)]),
        )
        for family, near, last_near, far, last_far in tunnel.selectors
    ]


def _steering(plan: Plan) -> plan_pb2.Steering:
    steering = plan.steering

    def block(group: Group) -> plan_pb2.Block:
        buckets = group.block(steering.buckets)
        return plan_pb2.Block(first=buckets.start, mask=len(buckets) - 1)

    def side(name: str) -> plan_pb2.Steering.Side:
        rules = steering.roles[name]
        return plan_pb2.Steering.Side(
            classifier=classifier(rule.expression for rule in rules),
            roles=[plan_pb2.Steering.Role(rank=r.role, block=block(r.group)) for r in rules],
        )

    message = plan_pb2.Steering(
        buckets=steering.buckets, source=side("src"), destination=side("dst")
    )
    message.key = fingerprint(message.SerializeToString())
    message.seed = steering.seed
    polling = [*port_groups(plan.config, steering.groups), steering.groups[0]]
    message.pollers.extend(map(block, polling))
    return message


def _port(port: Port) -> plan_pb2.Port:
    return plan_pb2.Port(
        name=port.name,
        switch_id=port.switch_id,
        vlan=port.options.vlan,
        mtu=port.options.mtu,
        mac=port.mac,
        networks=map(messages.network, port.options.address),
    )


def _stream_limits(options: StreamOptions) -> plan_pb2.StreamLimits:
    return plan_pb2.StreamLimits(
        total_bytes=options.memory,
        session_bytes=options.session_memory,
        passes_beyond=options.on_limit == "pass",
        checks_sums=options.checksums,
        backlog=options.backlog,
        idle_time=options.wait,
    )


def _function(plan: Plan, function: Function) -> plan_pb2.Function:
    exits, identity = function.place.exits, function.identity
    settings = function.worker_options().SerializeToString(deterministic=True)
    return plan_pb2.Function(
        kind=function.kind,
        settings=settings,
        last_case_skips=function.cases[-1].skips,
        exits=[NO_PORT if (out := exits.get(port)) is None else out for port in range(MAX_PORTS)],
        every_packet=sees_every_packet(function),
        awaits_answer=awaits_answer(function),
        reads_addresses=reads_addresses(function),
        reads_streams=isinstance(function, StreamFunction),
        ends_connections=isinstance(function, Proxy),
        ends_service_path=is_server(function),
        dials=isinstance(function, Proxy) and function.dials,
        on_fpga=plan.is_on_elements(function),
        state_bytes=function.state_bytes,
        state_key=fingerprint(identity + function.state_format) if function.state_format else 0,
        memory_key=fingerprint(identity, settings) if function.has_memory else 0,
    )


def _elements(plan: Plan) -> plan_pb2.Elements:
    message = plan_pb2.Elements(flow_parts=offload.flow_parts(plan))
    if (function := offload.prefiltered(plan)) and (own := function.prefilter):
        message.prefilter_name = own.name
        message.prefilter_rows = plan.memo.get(("rows", *own.strings), own.rows)
    return message


def _tunnels(plan: Plan) -> list[plan_pb2.Tunnel]:
    tunnels, names = [], {0}
    for function in of_kind(PortTransform, plan.config.functions):
        tunnel = function.tunnel
        message = plan_pb2.Tunnel(
            port=tunnel.port,
            local=messages.address(tunnel.local),
            peer=messages.address(tunnel.peer),
            selectors=selectors(tunnel),
            on_fpga=plan.is_on_elements(function),
        )
        message.MergeFrom(tunnel.keys_message(names))
        tunnels.append(message)
    return tunnels


def _step(function: Function, slot: Slot) -> plan_pb2.ServicePath.Step:
    return plan_pb2.ServicePath.Step(
        function=function.index,
        state=slot.state,
        cases=slot.cases,
        view=_VIEWS[slot.ends],
        stored_ends=slot.stored_ends,
    )


def _service_path(plan: Plan, path: ServicePath) -> plan_pb2.ServicePath:
    block = lay_out(path.functions)
    return plan_pb2.ServicePath(
        steps=map(_step, path.functions, block.slots),
        block_bytes=block.size,
        exits=path.exits,
        stateful=path.stateful,
        drops_invalid=path.drops_invalid,
        local=path.local,
        is_replicated=bool(path.chain and path.chain.replicas > 1),
        is_steady=offload.is_steady_service_path(plan, path),
        drop=path.drop,
    )
