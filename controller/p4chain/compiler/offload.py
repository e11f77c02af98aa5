"""What the workers must know to hand flows to an FPGA's elements."""

from __future__ import annotations

from p4chain.base.layout import IPV4, IPV6
from p4chain.compiler.plan import Plan
from p4chain.compiler.steering import NO_SESSIONS, is_steady
from p4chain.config.service_paths import ServicePath
from p4chain.functions.kinds import PacketFunction, of_kind
from p4chain.functions.streaming import StreamFilter
from p4chain.ports.topology import Port

# FlowName's parts, in p4chain/orders.hpp.
_PARTS = {"src": 1, "dst": 2, "transport": 4, "mac": 8}


def flow_parts(plan: Plan) -> list[int]:
    """For each port, what its packets' verdict can depend on beyond their class."""
    ports = plan.config.topology.ports if plan.uses_elements else ()
    return [sum(_PARTS[part] for part in _parts(plan, port)) for port in ports]


def _parts(plan: Plan, port: Port) -> set[str]:
    parts = {"src", "dst", "mac"} if port.routed else set()
    has_sessions = any(plan.session_level(port.index, f) != NO_SESSIONS for f in (IPV4, IPV6))
    if has_sessions or plan.config.tunnels:
        return parts | {"src", "dst", "transport"}
    met = (f for f in of_kind(PacketFunction, plan.config.functions) if port.index in f.place.exits)
    return parts.union(*(function.grouping_sides for function in met))


def is_steady_service_path(plan: Plan, service_path: ServicePath) -> bool:
    if not plan.uses_elements:
        return False
    cases = (case.expression for function in service_path.functions for case in function.cases)
    return all(map(is_steady, (*(other.condition for other in plan.service_paths), *cases)))


def prefiltered(plan: Plan) -> StreamFilter | None:
    """The elements have one matcher, which serves the first filter that can use it."""
    placed = of_kind(StreamFilter, filter(plan.is_on_elements, plan.config.functions))
    return next((f for f in placed if f.prefilter and not f.prefilter.hindrance), None)


def prefilter_text(plan: Plan, function: StreamFilter) -> str:
    assert function.prefilter is not None
    if function is prefiltered(plan):
        size = max(map(len, function.prefilter.strings))
        return f"runs on the cores, after the FPGA has looked for its patterns' first {size} bytes"
    reason = function.prefilter.hindrance or f"an earlier {function.kind} has the FPGA's matcher"
    return f"runs on the cores with no prefilter, since {reason}"
