"""The followed interfaces, and the bridges that they are in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from p4chain.base.addresses import parse_mac
from p4chain.base.layout import IPV4, IPV6
from p4chain.host import kernel
from p4chain.host.links import kind_of

Json = dict[str, Any]
BOTH = IPV4 | IPV6


class Link(NamedTuple):
    """What routes and rules name. Each flag has a bit for each family."""

    number: int
    ifindex: int
    mac: int
    mtus: tuple[int, int]  # for IPv4 and IPv6
    is_bridge: bool
    routes: int
    filters_bridged: int
    reverse_path: int  # IPv4's rp_filter


class Port(NamedTuple):
    number: int
    ifindex: int
    link: str
    mtu: int


class Links(NamedTuple):
    ports: dict[str, Port]  # those that the pipeline can serve
    links: dict[str, Link]
    hindrances: list[str]


def settings_of(name: str) -> tuple[int, ...]:
    """Those that matter, of which the kernel announces only some."""
    paths = [f"ipv4/conf/{name}/forwarding", "ipv6/conf/all/forwarding"]
    paths += [f"ipv6/conf/{name}/disable_ipv6", f"ipv6/conf/{name}/mtu"]
    paths += ["bridge/bridge-nf-call-iptables", "bridge/bridge-nf-call-ip6tables"]
    paths += [f"ipv4/conf/{own}/rp_filter" for own in ("all", name)]
    return tuple(map(kernel.setting, paths))


def all_links() -> dict[str, Json]:
    return {link["ifname"]: link for link in kernel.query("ip", "-details", "link", "show")}


def read_links(followed: Sequence[int], most_mtus: Sequence[int], numbers: dict[str, int]) -> Links:
    """`followed` are indexes. A link that is new to `numbers` is added, and so keeps its number."""
    present, result = all_links(), Links({}, {}, [])
    queues = kernel.query("tc", "qdisc", "show")
    for name, own in ((name, own) for name, own in present.items() if own["ifindex"] in followed):
        link = present[own.get("master", name)]
        if hindrance := next(_hindrances(own, link, queues), ""):
            result.hindrances.append(f"all traffic of {name}, as {hindrance}")
            continue
        number, link_name = followed.index(own["ifindex"]), link["ifname"]
        result.ports[name] = Port(
            number, own["ifindex"], link_name, min(own["mtu"], most_mtus[number])
        )
        result.links[link_name] = _link(link, numbers.setdefault(link_name, len(numbers)))
    return result


def _hindrances(own: Json, link: Json, queues: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if "LOWER_UP" not in own["flags"] or "UP" not in link["flags"]:
        yield "it is down"
    for queue in (queue for queue in queues if queue["dev"] in (own["ifname"], link["ifname"])):
        if queue["kind"] not in kernel.PLAIN_QUEUES:
            yield f"{queue['dev']} has the qdisc {queue['kind']}"
    if link is own:
        return
    if kind_of(link) != "bridge" or "master" in link or "xdp" in link:
        yield f"it is in {link['ifname']}, which is no plain bridge"
        return
    port = own["linkinfo"]["info_slave_data"]
    if link["linkinfo"]["info_data"].get("vlan_filtering"):
        yield f"{link['ifname']} filters VLANs"
    if port["state"] != "forwarding":
        yield f"it is {port['state']} in its bridge"
    yield from (f"it is {flag}" for flag in ("isolated", "locked") if port.get(flag))


def _link(link: Json, number: int) -> Link:
    routes4, routes6, has_no_ipv6, mtu6, filters4, filters6, *reverse = settings_of(link["ifname"])
    is_bridge = kind_of(link) == "bridge"
    own = link["linkinfo"]["info_data"] if is_bridge else {}
    return Link(
        number,
        link["ifindex"],
        parse_mac(link["address"]),
        (link["mtu"], min(mtu6, link["mtu"])),
        is_bridge,
        IPV4 * bool(routes4) | IPV6 * bool(routes6 and not has_no_ipv6),
        IPV4 * bool(filters4 or own.get("nf_call_iptables"))
        | IPV6 * bool(filters6 or own.get("nf_call_ip6tables")),
        max(reverse),
    )
