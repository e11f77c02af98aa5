"""Fetches the kernel's packet filters, and finds those that cannot be read."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from p4chain.base.layout import IPV4, IPV6
from p4chain.follow.links import BOTH
from p4chain.host import kernel, netlink
from p4chain.iptables.dump import HOOKS, TABLES

_TOOLS = {IPV4: "iptables", IPV6: "ip6tables"}
_LEGACY_LISTS = {IPV4: "/proc/net/ip_tables_names", IPV6: "/proc/net/ip6_tables_names"}
_GET_CHAINS, _TABLE, _NAME, _HOOK, _HOOK_NUMBER = 10 << 8 | 4, 1, 3, 4, 1
_FAMILIES = {1: BOTH, 2: IPV4, 10: IPV6, 5: BOTH, 7: BOTH}  # inet, ip, ip6, netdev, bridge
_NETDEV, _INPUT, _OUTPUT = 5, 1, 3
_CHANGING = re.compile(r"^# (Generated|Completed).*\n|\[\d+:\d+\]", re.MULTILINE)


class Filters(NamedTuple):
    dumps: tuple[tuple[int, str, str], ...]  # each with its family and its tool
    unread: dict[str, int]  # why these families stay with the kernel


def legacy_dumps() -> tuple[tuple[int, str, str], ...]:
    """No change to these is announced. The text is empty if the tool is missing."""
    found = []
    for family, path in _LEGACY_LISTS.items():
        with contextlib.suppress(FileNotFoundError):
            if Path(path).read_text():
                found.append(_dump(family, "legacy"))
    return tuple(found)


def _dump(family: int, kind: str) -> tuple[int, str, str]:
    tool = f"{_TOOLS[family]}-{kind}-save"
    return family, tool, _CHANGING.sub("", kernel.run_tool(tool)) if kernel.find_tool(tool) else ""


def read_filters() -> Filters:
    unread, in_use = {}, set()
    for body in netlink.dump(netlink.NETFILTER, _GET_CHAINS, bytes(4)):
        chain, families = netlink.attributes(body[4:]), _FAMILIES.get(body[0], 0)
        if _HOOK not in chain or not families:
            continue
        table, name = (chain[key].rstrip(b"\0").decode(errors="replace") for key in (_TABLE, _NAME))
        hook = int.from_bytes(netlink.attributes(chain[_HOOK])[_HOOK_NUMBER])
        if families != BOTH and table in TABLES and (name,) == HOOKS[hook : hook + 1]:
            in_use.add(families)
        elif body[0] == _NETDEV or hook not in (_INPUT, _OUTPUT):
            unread[f"nftables has the chain {name} in table {table}"] = families
    with contextlib.suppress(OSError):
        # A socket's own policy, as an IKE daemon has, has a direction above FWD.
        if any(body[160] <= 2 for body in netlink.dump(netlink.IPSEC, netlink.GET_POLICIES, b"")):
            unread["there are IPsec policies"] = BOTH
    if Path("/sys/module/ebtables").exists() and any(Path("/sys/module").glob("ebtable_*")):
        unread["the legacy ebtables is loaded"] = BOTH
    dumps = (*(_dump(family, "nft") for family in sorted(in_use)), *legacy_dumps())
    for family, tool, text in dumps:
        if not text or "incompatible" in text:
            unread[f"{tool} {'cannot show all rules' if text else 'is missing'}"] = family
    return Filters(dumps, unread)
