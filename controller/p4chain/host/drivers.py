"""Chooses AF_XDP or a packet socket for each of a box's Linux interfaces.

tc can send by any interface, but XDP only by one that runs XDP too. So `auto` takes XDP only if
that can send by all of them, and the kernel then forwards between every pair.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from p4chain.base.errors import Failure
from p4chain.host import xdp_features
from p4chain.host.filters import Filters
from p4chain.host.links import Links, kind_of

# A frame must fit one page, beside the kernel's own needs.
MOST_XDP_MTU = 3400


class Wish(NamedTuple):
    driver: str = "auto"
    is_hosts_wire: bool = False  # it has a wire port, and the host has an address there
    # One that the links do not show: what trying XDP has found, or that of an interface now gone.
    obstacle: str = ""


class Choice(NamedTuple):
    why_not_xdp: str  # empty if it gets XDP
    obstacle: str  # why XDP could not send by it, whatever the others get


def choose_drivers(links: Links, wishes: Mapping[str, Wish]) -> dict[str, Choice]:
    """By the interfaces' names. It only reads."""
    obstacles = {
        name: (_obstacle(name, links, wish) if name in links else "") or wish.obstacle
        for name, wish in wishes.items()
    }
    shared = next((f"XDP could not send by {name}" for name, own in obstacles.items() if own), "")
    return {
        name: Choice(_refusal(name, links) if wishes[name].driver == "xdp" else own or shared, own)
        for name, own in obstacles.items()
    }


def _refusal(name: str, links: Links) -> str:
    """Why AF_XDP cannot work there."""
    if links.get(name, {}).get("mtu", 0) > MOST_XDP_MTU:
        return f"its MTU is above {MOST_XDP_MTU}"
    # AF_XDP takes only the frames that came in by the socket's own interface.
    if any(other.get("master") == name for other in links.values()):
        return "other interfaces receive for it"
    return ""


def _obstacle(name: str, links: Links, wish: Wish) -> str:
    if wish.driver == "packet":
        return "the chain file says so"
    if refusal := _refusal(name, links):
        return refusal
    if wish.driver == "auto":
        if (kind := kind_of(links[name])) == "veth":
            return "XDP would cost a veth its large segments"
        if kind:
            return f"it is a {kind} device"
        if wish.is_hosts_wire:
            return "the host has an address on this wire, and XDP cannot share broadcasts"
        if not (runs := xdp_features.runs_programs(links[name])):
            return "its driver has no XDP" if runs is False else "its driver is not known for XDP"
    try:
        shaping = Filters.of(name).shaping
    except Failure:  # it has gone since `links` were read
        return ""
    return f"it has the qdisc {shaping}" if shaping else ""
