"""Keeps the host's own connections off the ports that a NAT gives out on the same address.

The NAT leaves the kernel's ephemeral ports alone, which covers nearly all sockets. These rules
move the rest there, such as a resolver's that picks its ports at random.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from p4chain.addresses import Address
from p4chain.host.nftables import FAMILIES, Nftables, listed
from p4chain.host.veth import Veth
from p4chain.layout import IPV4

Json = dict[str, Any]


def _rules(claim: Json) -> Iterator[str]:
    family, address = claim["family"], Address(claim["family"], claim["address"])
    ip, (first, last) = FAMILIES[family], claim["spare"]
    pool = listed(f"{first}-{last}" for first, last in claim["pool"])
    icmp, to = ("icmp", address) if family == IPV4 else ("icmpv6", f"[{address}]")
    # Only a SYN, since a connection that is older than these rules must stay as it is.
    for test in (
        f"tcp flags & (syn | ack) == syn tcp sport {pool}",
        f"udp sport {pool}",
        f"{icmp} type echo-request {icmp} id {pool}",
    ):
        yield f'oifname != "lo" {ip} saddr {address} {test} snat {ip} to {to}:{first}-{last}'


class SourcePorts:
    """Its table has no owner, so that the connections that it has moved outlast a crash."""

    def __init__(self, device: str, *, may_be_left: bool) -> None:
        """If it `may_be_left` by a killed data plane, even having no rules takes privileges."""
        self._name = f"{Veth(device).name}nat"
        self._rules = None if may_be_left else ""

    def keep_apart(self, claims: Sequence[Json]) -> None:
        """For the addresses that the kernel has."""
        rules = "\n".join(rule for claim in claims if claim["pool"] for rule in _rules(claim))
        if rules == self._rules == "":
            return
        with contextlib.closing(Nftables()) as nftables:
            if rules == self._rules and nftables.table("inet", self._name):
                return
            chain = f"chain postrouting {{ type nat hook postrouting priority 99;\n{rules}\n}}"
            table = f"table inet {self._name}"
            nftables.run(
                f"add {table}; delete {table}\n" + f"{table} {{\n{chain}\n}}" * bool(rules)
            )
        self._rules = rules

    def remove(self) -> None:
        self.keep_apart(())
