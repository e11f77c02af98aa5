"""What the kernel would do with a packet in place of forwarding it, for io/host_policy.hpp."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum

from p4chain.base.layout import IPV4, IPV6, TCP, UDP
from p4chain.host import netlink
from p4chain.host import routes as routing
from p4chain.host.routes import FAMILIES, Route, prefix_of
from p4chain.match import values
from p4chain.match.values import Values
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Claim, HostPolicy

Selector = dict[str, Values]  # a field that it lacks may have any value


class Verdict(IntEnum):
    """By the names in host.proto."""

    FORWARD, LOCAL, BLACKHOLE, UNREACHABLE, PROHIBIT, IPSEC = range(6)


_FIELDS = {"port": 8, "protocol": 8, "src": 128, "dst": 128, "src_port": 16, "dst_port": 16}
# Routes and routing rules number these alike.
_DISCARDS = {
    routing.BLACKHOLE: Verdict.BLACKHOLE,
    routing.UNREACHABLE: Verdict.UNREACHABLE,
    routing.PROHIBIT: Verdict.PROHIBIT,
}

_GET_RULES, _RULE = 34, struct.Struct("4B3xBI")
_TO_TABLE, _INVERTED = 1, 2
_DST, _SRC, _IIF, _MARK, _SUPPRESSED, _TABLE = 1, 2, 3, 10, 14, 15
_PROTOCOL, _SRC_PORTS, _DST_PORTS = 22, 23, 24
# A tunnel's id, an output interface, a VRF, a user, a DSCP and a flow label.
_NEVER_FOR_US = {12, 17, 19, 20, 25, 26}

_SELECTOR, _POLICY = struct.Struct("=16s16s2s2s2s2sHBBB"), struct.Struct("=48xi100xI4xBB6x")
_OUT, _FORWARD = 1, 2
_TEMPLATES, _POLICY_MARK, _INTERFACE_ID = 5, 21, 31
_TEMPLATE_BYTES, _IS_OPTIONAL = 64, 50


def host_policy(routes: Sequence[Route], ports: Mapping[int, Collection[str]]) -> HostPolicy:
    """`ports` gives the names under which the kernel knows each."""
    rules = [
        (family, {"dst": routing.local_addresses(routes, family, routing.LOCAL)}, Verdict.LOCAL)
        for family in (IPV4, IPV6)
    ]
    rules += _routing_rules(routes, ports)
    policies: list[bytes] = []
    with contextlib.suppress(OSError):  # a kernel without IPsec
        policies += netlink.dump(netlink.IPSEC, netlink.GET_POLICIES, b"")
    return HostPolicy(
        routing=_encoded(rules),
        ipsec_out=_encoded(_ipsec_rules(policies, _OUT)),
        ipsec_forward=_encoded(_ipsec_rules(policies, _FORWARD)),
    )


def kept_ports(claims: Iterable[Claim]) -> list[HostPolicy.Rule]:
    """The ports that a NAT must leave to the kernel, on the addresses that both have."""
    addresses: dict[tuple[int, Values], list[int]] = {}
    for claim in claims:
        family, value = messages.read_address(claim.address)
        addresses.setdefault((family, messages.read_intervals(claim.kept)), []).append(value)
    rules = [
        (family, {"src": values.one_of(*own), "src_port": kept}, Verdict.LOCAL)
        for (family, kept), own in addresses.items()
    ]
    return _encoded(rules)


def _encoded(rules: Sequence[tuple[int, Selector, Verdict]]) -> list[HostPolicy.Rule]:
    possible = [(family, own, verdict) for family, own, verdict in rules if all(own.values())]
    while possible and possible[-1][2] == Verdict.FORWARD:
        possible.pop()
    return [
        HostPolicy.Rule(
            family=family,
            verdict=verdict.name,
            **{field: messages.intervals(own) for field, own in selector.items()},
        )
        for family, selector, verdict in possible
    ]


def _routing_rules(
    routes: Sequence[Route], ports: Mapping[int, Collection[str]]
) -> Iterator[tuple[int, Selector, Verdict]]:
    """The chain file's routes are in the main table, so no rule after that one counts."""
    finished = set[int]()
    for body in netlink.dump(netlink.ROUTING, _GET_RULES, bytes(_RULE.size)):
        if (family := FAMILIES.get(body[0])) is None or family in finished:
            continue
        action, found = _RULE.unpack_from(body)[4], netlink.attributes(body[_RULE.size :])
        table = netlink.number(found.get(_TABLE, b""))
        (suppressed,) = struct.unpack("i", found.get(_SUPPRESSED, b"\xff" * 4))
        outcomes: dict[Verdict, Values] = {}
        if action in _DISCARDS:
            outcomes = {_DISCARDS[action]: values.complement((), 128)}
        elif action == _TO_TABLE and table != routing.LOCAL_TABLE:
            outcomes = _outcomes(routes, family, table, suppressed)
        for selector in _selectors_of(body, family, ports):
            for verdict, reached in outcomes.items():
                wanted = values.intersection(reached, selector.get("dst", reached))
                yield family, selector | {"dst": wanted}, verdict
            if not selector and table == routing.MAIN_TABLE and suppressed < 0:
                finished.add(family)
    # A kernel may be built without routing rules.
    for family in {IPV4, IPV6} - finished:
        for verdict, reached in _outcomes(routes, family, routing.MAIN_TABLE, -1).items():
            yield family, {"dst": reached}, verdict


def _outcomes(
    routes: Sequence[Route], family: int, table: int, suppressed: int
) -> dict[Verdict, Values]:
    def verdict(route: Route) -> Verdict | None:
        goes_on = route.kind == routing.THROW or route.network.length <= suppressed
        return _DISCARDS.get(route.kind, None if goes_on else Verdict.FORWARD)

    verdicts = {net: verdict(route) for net, route in routing.best_routes(routes, table).items()}
    found = routing.by_longest_prefix(verdicts, family)
    return {own: found[own] for own in reversed(Verdict) if own in found}


def _selectors_of(rule: bytes, family: int, ports: Mapping[int, Collection[str]]) -> list[Selector]:
    """Which of the chain's packets the rule takes. They have no mark."""
    _, dst_length, src_length, tos, _, flags = _RULE.unpack_from(rule)
    found, selector = netlink.attributes(rule[_RULE.size :]), Selector()
    for field, kind, length in (("src", _SRC, src_length), ("dst", _DST, dst_length)):
        if length:
            selector[field] = (prefix_of(family, found[kind], length).span,)
    for field, kind in (("src_port", _SRC_PORTS), ("dst_port", _DST_PORTS)):
        if kind in found:
            selector[field] = values.between(*struct.unpack("HH", found[kind]))
    if _PROTOCOL in found:
        selector["protocol"] = values.one_of(found[_PROTOCOL][0])
    if _IIF in found:
        name = found[_IIF].rstrip(b"\0").decode(errors="replace")
        selector["port"] = values.one_of(*(port for port in ports if name in ports[port]))
    is_void = tos or found.keys() & _NEVER_FOR_US or netlink.number(found.get(_MARK, b""))
    if not flags & _INVERTED:
        return [] if is_void else [selector]
    if is_void:
        return [{}]
    return [{field: values.complement(own, _FIELDS[field])} for field, own in selector.items()]


def _ipsec_rules(policies: Sequence[bytes], wanted: int) -> list[tuple[int, Selector, Verdict]]:
    rules: list[tuple[int, int, Selector, Verdict]] = []
    for body in policies:
        dst, src, *ports, family, dst_length, src_length, protocol = _SELECTOR.unpack_from(body)
        ifindex, priority, way, blocks = _POLICY.unpack_from(body)
        found = netlink.attributes(body[_POLICY.size :])
        # These belong to a route through an interface of their own.
        marks = found.get(_POLICY_MARK, b"")[:4] + found.get(_INTERFACE_ID, b"")
        if way != wanted or family not in FAMILIES or any(marks):
            continue
        family, templates = FAMILIES[family], found.get(_TEMPLATES, b"")
        is_required = blocks or not all(templates[_IS_OPTIONAL::_TEMPLATE_BYTES])
        selector: Selector = {
            "src": (prefix_of(family, src, src_length).span,),
            "dst": (prefix_of(family, dst, dst_length).span,),
        }
        if protocol:
            selector["protocol"] = values.one_of(protocol)
        dst_port, dst_mask, src_port, src_mask = map(int.from_bytes, ports)
        is_exact = not ifindex and (protocol in (TCP, UDP) or not (dst_mask or src_mask))
        if is_exact:
            selector["src_port"] = values.between(src_port & src_mask, src_port | 0xFFFF ^ src_mask)
            selector["dst_port"] = values.between(dst_port & dst_mask, dst_port | 0xFFFF ^ dst_mask)
        # What we cannot test widens a demand for encryption, and never an exemption from it.
        if is_required or is_exact:
            verdict = Verdict.IPSEC if is_required else Verdict.FORWARD
            rules.append((priority, family, selector, verdict))
    return [rule[1:] for rule in sorted(rules, key=lambda rule: (rule[0], -rule[3]))]
