"""Whether a Linux interface is evidently in use, so that taking it would cut somebody off."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from p4chain.host import interfaces, kernel
from p4chain.host.links import Json, Links, kind_of

_WATCHED_SECONDS = 0.5
# More than IPv6 says on a link that has just come up.
_IDLE_FRAMES = 30


def parent_of(link: Json) -> str:
    """Of a VLAN device or the like."""
    return str(link.get("link") or "") if kind_of(link) != "veth" else ""


def why_in_use(name: str, links: Links) -> str:
    """As it is configured."""
    uppers = (f"{other} is on top of it" for other, own in links.items() if parent_of(own) == name)
    return next(_uses(name, links), "") or next(uppers, "")


def _uses(name: str, links: Links) -> Iterator[str]:
    link = links[name]
    if (holder := interfaces.holder_of(name)) is not None:
        yield f"p4chain runs on it, as process {holder}"
    for own in link.get("addr_info", ()):
        if (own["family"], own["scope"]) != ("inet6", "link"):
            yield f"it has the address {own['local']}"
    if master := link.get("master"):
        yield f"it is a member of {master}"
    if kind_of(link) == "bridge" and len(links.members(name)) > 1:
        yield "it bridges several interfaces"
    if "xdp" in link:
        yield "it has an XDP program"
    if link.get("vfinfo_list"):
        yield "it has virtual functions"
    for family in ("-4", "-6"):
        routes = kernel.query(
            "ip", family, "route", "show", "table", "all", "dev", name, may_fail=True
        )
        if any(route.get("protocol") != "kernel" for route in routes):
            yield "a route leads by it"
    if (parent := parent_of(link)) in links:
        yield from (f"it shares {parent}, and {use}" for use in _uses(parent, links))


def carrying_traffic(names: Sequence[str]) -> list[str]:
    """This finds the users that leave no trace in the configuration, such as PPPoE."""

    def frames(name: str) -> int:
        counts = kernel.query("ip", "-statistics", "link", "show", "dev", name)[0]["stats64"]
        return int(counts["rx"]["packets"] + counts["tx"]["packets"])

    before = {name: frames(name) for name in names}
    time.sleep(_WATCHED_SECONDS if names else 0)
    return [name for name in names if frames(name) - before[name] > _IDLE_FRAMES]
