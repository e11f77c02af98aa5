"""The nftables rules that divert an interface's frames to the data plane, all but the kernel's.

bpf/guard.h makes the same choice. Their table ends with the data plane's process.
"""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence

from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, IPV6
from p4chain.host.nftables import FAMILIES, LastingTable, chain, interface, listed
from p4chain.host.ports import PortView
from p4chain.host.traffic import HostTraffic
from p4chain.host.veth import RETURNED, Veth
from p4chain.match import values
from p4chain.match.values import Values

INGRESS_PRIORITY = -600
_IS_TAGGED = "@ll,96,16 { 0x8100, 0x88a8 }"


def ingress_rules(name: str, ports: Sequence[PortView], traffic: Mapping[int, HostTraffic]) -> str:
    to_cores = _forward_to(Veth(name).kernel_end)
    untagged = next((port for port in ports if not port.vlan), None)
    first = [f"meta mark {RETURNED} meta mark set 0 accept"]
    first += [f"{_IS_TAGGED} @ll,116,12 {p.vlan} goto port{p.number}" for p in ports if p.vlan]
    if untagged:
        first += [f"{_IS_TAGGED} @ll,116,12 != 0 accept"] * untagged.is_routed
        first += [f"goto port{untagged.number}"]
    chains = {f"port{port.number}": [*_port_rules(port, to_cores)] for port in ports}
    if any(port.is_routed for port in ports):
        chains["routed"] = [*_routed_rules(traffic, to_cores)]
    hook = f"type filter hook ingress device {interface(name)} priority"
    chains["ingress"] = [f"{hook} {INGRESS_PRIORITY}", *first]
    # In an earlier chain, so that the BPF program moves behind it; see filters.py.
    if renaming := [_to_own_mac(port) for port in ports if port.other_macs]:
        chains["members"] = [f"{hook} {INGRESS_PRIORITY - 1}", *renaming]
    return "\n".join(chain(*each) for each in chains.items())


def _to_own_mac(port: PortView) -> str:
    mac = port.mac.to_bytes(6).hex(":")
    return f"ether daddr {listed(port.other_macs)} ether daddr set {mac}"


def egress_rules(name: str, ports: Mapping[str, PortView]) -> str:
    """The host's own packets for a tunnel go to the cores, by the port's TAP device."""
    return _for_tunnels(name, 600, [(port, _forward_to(tap)) for tap, port in ports.items()])


def tunnel_fence(name: str) -> LastingTable:
    """For `tunnel_fence_rules`."""
    return LastingTable("netdev", f"{Veth(name).name}esp")


def tunnel_fence_rules(name: str, ports: Iterable[PortView]) -> str:
    """While no data plane takes those packets, they must not leave in the clear."""
    return _for_tunnels(name, 601, [(port, "drop") for port in ports])


def _for_tunnels(name: str, priority: int, verdicts: Sequence[tuple[PortView, str]]) -> str:
    rules = [f"type filter hook egress device {interface(name)} priority {priority}"]
    rules += ["meta l4proto esp accept", "icmpv6 type 133-137 accept"]
    for port, verdict in verdicts:
        for family, *ends in port.tunnelled:
            near, far = (_ranges(family, values.between(*own)) for own in (ends[:2], ends[2:]))
            rules.append(
                f"{FAMILIES[family]} saddr {near} {FAMILIES[family]} daddr {far} {verdict}"
            )
    return chain("egress", rules) if verdicts else ""


def _forward_to(name: str) -> str:
    """If nftables printed the name, a saved copy of the host's rules would not load at boot."""
    return f"fwd to numgen random mod 1 offset {socket.if_nametoindex(name)}"


def _port_rules(port: PortView, to_cores: str) -> Iterator[str]:
    mac = port.mac.to_bytes(6).hex(":")
    if not port.has_host:
        yield to_cores
    elif not port.is_routed:
        yield f"ether daddr {mac} accept"
        yield f"@ll,7,1 1 {to_cores.replace('fwd', 'dup', 1)} accept"
        yield to_cores
    else:
        yield f"@ll,7,1 0 ether daddr != {mac} accept"
        for family, *_, first, last in port.tunnelled:
            yield f"{FAMILIES[family]} saddr {_ranges(family, ((first, last),))} {to_cores}"
        yield "goto routed"


def _routed_rules(traffic: Mapping[int, HostTraffic], to_cores: str) -> Iterator[str]:
    yield "meta protocol != { ip, ip6, arp } accept"
    if resolved := traffic[IPV4].resolved:
        yield f"arp operation request arp daddr ip {_ranges(IPV4, resolved)} accept"
    if resolved := traffic[IPV6].resolved:
        targets = listed(f"{first:#x}-{last:#x}" for first, last in resolved)
        yield f"icmpv6 type nd-neighbor-solicit @th,64,128 {targets} accept"
    yield f"icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} {to_cores}"
    for family, (whole, shared, _) in traffic.items():
        ip = FAMILIES[family]
        yield f"{ip} daddr {_ranges(family, whole)} accept"
        # All fragments of a datagram must go the same way.
        protocol = "ip frag-off & 0x3fff == 0 ip protocol" if family == IPV4 else "ip6 nexthdr"
        ping = "icmp icmp" if family == IPV4 else "icmpv6 icmpv6"
        for value, free in shared.items():
            start = f"{ip} daddr {Address(family, value)} {protocol}"
            yield f"{start} {ping} type echo-request accept"
            for number, ports in free.items():
                if ports:
                    yield f"{start} {number} th dport {listed(f'{a}-{z}' for a, z in ports)} accept"
    yield to_cores


def _ranges(family: int, spans: Values) -> str:
    prefixes = values.prefixes(spans, 128)
    return listed(f"{Address(family, value)}/{mask.bit_count()}" for value, mask in prefixes)
