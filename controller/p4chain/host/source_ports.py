"""Keeps the host's own connections off the ports that a NAT gives out on the same address.

The NAT leaves the kernel's ephemeral ports alone, which covers nearly all sockets. These rules
move the rest there, such as a resolver's that picks its ports at random.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from p4chain.base.layout import IPV4
from p4chain.host.nftables import FAMILIES, LastingTable, chain, listed
from p4chain.host.veth import Veth
from p4chain.proto import values as messages
from p4chain.proto.host_pb2 import Claim


def _rules(claim: Claim) -> Iterator[str]:
    family, address = claim.address.family, messages.read_address(claim.address)
    ip, first, last = FAMILIES[family], claim.first_spare, claim.last_spare
    pool = listed(f"{first}-{last}" for first, last in messages.read_intervals(claim.pool))
    icmp, to = ("icmp", address) if family == IPV4 else ("icmpv6", f"[{address}]")
    # Only a SYN, since a connection that is older than these rules must stay as it is.
    for test in (
        f"tcp flags & (syn | ack) == syn tcp sport {pool}",
        f"udp sport {pool}",
        f"{icmp} type echo-request {icmp} id {pool}",
    ):
        yield f'oifname != "lo" {ip} saddr {address} {test} snat {ip} to {to}:{first}-{last}'


def table_for(device: str, *, may_be_left: bool = True) -> LastingTable:
    """It outlasts a crash, and so do the connections that it has moved."""
    return LastingTable("inet", f"{Veth(device).name}nat", may_be_left=may_be_left)


def rules_for(claims: Sequence[Claim]) -> str:
    """The claims are for addresses that the kernel has."""
    rules = [rule for claim in claims if claim.pool.halves for rule in _rules(claim)]
    return chain("postrouting", ["type nat hook postrouting priority 99", *rules]) if rules else ""
