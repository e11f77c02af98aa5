"""The same rules twice: as a chain file, and for nftables."""

import ipaddress
from typing import NamedTuple

from tests.support.box import chain_file
from tests.support.wires import mac_of

LAN, DMZ, WAN = range(3)
OPEN, DENIED, REJECTED, PROHIBITED = 80, 23, 113, 135
FORWARDED, BALANCED, SERVED = 25, 443, 843

# Scenarios idle for whole thousands of seconds, so the time that a run takes never decides.
TIMEOUTS = {
    "icmp": 1500,
    "tcp_closed": 2500,
    "tcp_opening": 3500,
    "udp": 4500,
    "other": 5500,
    "tcp_established": 7500,
}


def packed(text):
    return ipaddress.ip_address(text).packed


class Family(NamedTuple):
    nft: str
    prefixes: tuple[str, str, str]  # of the hosts behind each port
    pool: str
    services: tuple[str, str]
    backends: tuple[str, str]

    def host(self, port, number, host):
        return packed(self.prefixes[port])[:-2] + bytes([number, host])

    def end(self, address, port):
        return f"{address}:{port}" if self.nft == "ip" else f"[{address}]:{port}"


IPV4 = Family(
    "ip",
    ("10.1.0.0", "172.16.0.0", "198.18.0.0"),
    "203.0.113.8",
    ("203.0.113.10", "203.0.113.11"),
    ("192.168.1.10", "192.168.1.11"),
)
IPV6 = Family(
    "ip6",
    ("2001:db8:100::", "2001:db8:200::", "2001:db8:300::"),
    "2001:db8::8",
    ("2001:db8::10", "2001:db8::11"),
    ("2001:db8:2::10", "2001:db8:2::11"),
)
FAMILIES = IPV4, IPV6

_PORTS = f"""ports:
  lan:
    device: lan
    mac: "{mac_of(LAN)}"
    mtu: 1500
    address: [10.0.0.1/24, "2001:db8:1::1/64"]
    routes: {{10.1.0.0/16: 10.0.0.254, "2001:db8:100::/48": "2001:db8:1::fe"}}
  dmz:
    device: dmz
    mac: "{mac_of(DMZ)}"
    mtu: 1500
    address: [192.168.1.1/24, "2001:db8:2::1/64"]
    routes: {{172.16.0.0/16: 192.168.1.254, "2001:db8:200::/48": "2001:db8:2::fe"}}
  wan:
    device: wan
    mac: "{mac_of(WAN)}"
    mtu: 1400
    address: [203.0.113.1/24, "2001:db8::1/64"]
"""
_DEFAULT_ROUTE = 'gateway: [203.0.113.254, "2001:db8::fe"]'
_NO_DEFAULT_ROUTE = 'routes: {198.18.0.0/16: 203.0.113.254, "2001:db8:300::/48": "2001:db8::fe"}'

_TRANSPORT = "meta l4proto {tcp, udp}"
_RULES = {
    f"deny dst port {DENIED}": f"meta l4proto {{tcp, udp, sctp}} th dport {DENIED} drop",
    f"reject tcp dst port {REJECTED}": f"tcp dport {REJECTED} reject with tcp reset",
    f"reject udp dst port {REJECTED}": f"udp dport {REJECTED} reject",
    f"reject with admin-prohibited (tcp or udp) and dst port {PROHIBITED}": (
        f"{_TRANSPORT} th dport {PROHIBITED} reject with icmpx type admin-prohibited"
    ),
    "allow from lan": "iifname lan goto allow",
    "allow to dmz": "oifname dmz goto allow",
}
_STATELESS_RULES = _RULES | {
    "deny tcpflags syn/syn,ack": "tcp flags & (syn | ack) == syn drop",
    f"allow (tcp or udp) and src port {OPEN}": f"{_TRANSPORT} th sport {OPEN} goto allow",
    "allow icmp or icmp6": "meta l4proto {icmp, ipv6-icmp} goto allow",
}
_SERVICES = [
    (family, protocol, service)
    for family in FAMILIES
    for protocol in ("tcp", "udp")
    for service in family.services
]
_FORWARDS = [
    f"{protocol} {family.end(service, FORWARDED)} > {family.end(family.backends[0], SERVED)}"
    for family, protocol, service in _SERVICES
]
_POOL = [family.pool for family in FAMILIES]


class Setup(NamedTuple):
    functions: list[str]
    rules: dict[str, str] | None = None
    is_stateful: bool = True
    services: tuple[int, ...] = ()
    translates: str | None = None  # which packets get the pool's address, in nftables' words
    pool_ports: range = range(1024, 65536)
    has_default_route: bool = True
    warm_up: int = 0  # packets each way after a flow has opened, which bring it its flow entries

    @property
    def chain_file(self):
        ports = f"{_PORTS}    {_DEFAULT_ROUTE if self.has_default_route else _NO_DEFAULT_ROUTE}"
        timeouts = ", ".join(f"{name}: {seconds}s" for name, seconds in TIMEOUTS.items())
        sessions = f"sessions: {{timeouts: {{{timeouts}}}}}"
        return chain_file(ports, "from: [lan, dmz, wan]", self.functions, sessions)

    @property
    def own_addresses(self):
        services = [service for family in FAMILIES for service in family.services]
        return _POOL * (self.translates is not None) + services * bool(self.services)

    @property
    def ruleset(self):
        rules = [*self.rules.values(), "drop"] if self.rules else ["goto allow"]
        # Any mention of conntrack makes Linux join fragments, which gives them one verdict.
        known = "ct state established,related " + ("accept" if self.is_stateful else "counter")
        chains = {
            "allow": ["ct state invalid drop"] * self.is_stateful + ["accept"],
            "input": ["type filter hook input priority filter", "drop"],
            "forward": ["type filter hook forward priority filter", known, *rules],
            "before": ["type nat hook prerouting priority -100", *self._destination_rules()],
            "after": ["type nat hook postrouting priority 100", *self._source_rules()],
        }
        lines = (f"chain {name} {{ {'; '.join(own)}; }}\n" for name, own in chains.items())
        return f"table inet rules {{\n{''.join(lines)}}}\n"

    def _destination_rules(self):
        for family, protocol, service in _SERVICES:
            for port in self.services:
                backends = family.backends[: 1 if port == FORWARDED else 2]
                choices = ", ".join(f"{n}: {backend}" for n, backend in enumerate(backends))
                yield (
                    f"{family.nft} daddr {service} {protocol} dport {port} dnat {family.nft} to "
                    f"jhash {family.nft} saddr mod {len(backends)} map {{{choices}}} : {SERVED}"
                )

    def _source_rules(self):
        ports = f"{self.pool_ports[0]}-{self.pool_ports[-1]}"
        for family, protocol, service in _SERVICES if self.services else ():
            hairpin = f"iifname dmz ct original {family.nft} daddr {service}"
            yield f"{hairpin} meta l4proto {protocol} snat {family.nft} to {family.end(service, ports)}"
        for family in FAMILIES if self.translates is not None else ():
            with_ports = "meta l4proto {tcp, udp, icmp, ipv6-icmp}"
            to = f"snat {family.nft} to"
            yield f"{self.translates} {with_ports} {to} {family.end(family.pool, ports)}"
            yield f"{self.translates} {to} {family.pool}"


_FIREWALL = f"firewall: {{rules: {list(_RULES)}}}"
_BALANCERS = [
    f"balance: {{service: '{protocol} {family.end(service, BALANCED)}', "
    f"backends: {[family.end(backend, SERVED) for backend in family.backends]}}}"
    for family, protocol, service in _SERVICES
]

SETUPS = {
    "stateless": Setup(
        [f"firewall: {{stateful: false, rules: {list(_STATELESS_RULES)}}}"],
        _STATELESS_RULES,
        is_stateful=False,
    ),
    "stateful": Setup([_FIREWALL], _RULES, has_default_route=False),
    "nat": Setup(
        [f"nat: {{address: {_POOL}, forward: {_FORWARDS}}}"],
        services=(FORWARDED,),
        translates="ct status & dnat == 0",
    ),
    "few_ports": Setup(
        [_FIREWALL, f"nat: {{address: {_POOL}, ports: 5000-5007, match: to wan}}"],
        _RULES,
        translates="oifname wan",
        pool_ports=range(5000, 5008),
    ),
    "gateway": Setup(
        [
            f"nat: {{forward: {_FORWARDS}}}",
            *_BALANCERS,
            _FIREWALL,
            f"nat: {{address: {_POOL}, match: to wan}}",
        ],
        _RULES,
        services=(FORWARDED, BALANCED),
        translates="oifname wan",
    ),
}
