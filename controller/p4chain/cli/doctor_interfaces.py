"""`doctor --device` for Linux interfaces. It only reads, and needs no privilege for that."""

from __future__ import annotations

import resource
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from p4chain.base.errors import Failure
from p4chain.cli import doctor, doctor_pci
from p4chain.cli.doctor import Examination, Finding
from p4chain.host import ethtool, interfaces, usage, xdp_features
from p4chain.host.devices import capabilities
from p4chain.host.drivers import Wish, choose_drivers
from p4chain.host.filters import Filters, keeps_frames_in_lists
from p4chain.host.links import Json, Links, kind_of
from p4chain.host.pci import PciDevice
from p4chain.host.veth import ingress_ifb
from p4chain.ports.device_names import is_pci
from p4chain_fpga.boards.linux_drivers import board_of

_OFFLOADS = {
    "rx-checksumming": "rx",
    "tx-checksumming": "tx",
    "tcp-segmentation-offload": "tso",
    "generic-receive-offload": "gro",
    "large-receive-offload": "lro",
    "rx-vlan-offload": "rxvlan",
    "tx-vlan-offload": "txvlan",
}
_GOOD_RING = 1024
_IPC_LOCK, _SYS_ADMIN, _PERFMON_AND_BPF = 1 << 14, 1 << 21, 3 << 38


def examine(names: Sequence[str], links: Links, cores: int) -> dict[str, Examination]:
    """Together, since `auto` chooses for all at once."""
    choices = choose_drivers(links, {name: Wish(obstacle=_obstacle(links[name])) for name in names})
    found = {}
    for name, (why_not_xdp, _) in choices.items():
        uses: dict[str, object] = {"driver": "packet" if why_not_xdp else "xdp"}
        uses |= {"why_not_xdp": why_not_xdp} if why_not_xdp else {}
        uses |= {"queues": 1 if why_not_xdp else _queues(name)[0], "mtu": links[name]["mtu"]}
        findings = [*_findings(name, links, has_xdp=not why_not_xdp)]
        for nic in [own["ifname"] for own in links.beneath(name) if not kind_of(own)] or [name]:
            findings += _nic_findings(nic, 1 if why_not_xdp else cores)
        found[name] = Examination(offers(name, links), uses, findings)
    return found


def _obstacle(link: Json) -> str:
    """What `run` would find by trying."""
    if not doctor.xdp_programs().ok:
        return "p4chain was built without clang"
    is_ours = interfaces.holder_of(link["ifname"]) is not None
    return "it has another XDP program" if "xdp" in link and not is_ours else ""


def _pci_of(name: str) -> PciDevice | None:
    return PciDevice(bus) if is_pci(bus := ethtool.about(name).get("bus-info", "")) else None


def _queues(name: str) -> tuple[int, int]:
    """How many it receives on, and could."""
    channels = ethtool.channels(name)
    present = sum(channels.get(kind, (0, 0))[0] for kind in ("combined", "rx"))
    return max(present, 1), max(channels.get(kind, (1, 1))[1] for kind in ("combined", "rx"))


def _state(link: Json) -> str:
    return (
        "up" if "LOWER_UP" in link["flags"] else "no carrier" if "UP" in link["flags"] else "down"
    )


def offers(name: str, links: Links) -> dict[str, object]:
    link, about, features = links[name], ethtool.about(name), ethtool.features(name)
    rings, table, pci = ethtool.rings(name), ethtool.rss_table(name), _pci_of(name)
    present, most = _queues(name)
    rss = {"entries": len(table), "queues": len(set(table))}
    hashed = [kind for kind, has_ports in ethtool.hashes_ports(name).items() if has_ports]
    stacking = {
        "members": [own["ifname"] for own in links.members(name)],
        "parent": usage.parent_of(link),
        "member_of": link.get("master"),
    }
    return {
        "driver": about.get("driver"),
        "firmware": about.get("firmware-version"),
        **{key: own for key, own in stacking.items() if own},
        "link": _state(link),
        "speed": ethtool.speed(name),
        "mtu": {"now": link["mtu"], "least": link.get("min_mtu"), "most": link.get("max_mtu")},
        "queues": {"now": present, "most": most},
        **{f"{way}_ring": {"now": own[0], "most": own[1]} for way, own in rings.items()},
        "rss": rss | {"ports_of": hashed} if table else None,
        "offloads_on": [short for key, short in _OFFLOADS.items() if features.get(key)],
        "offloads_off": [short for key, short in _OFFLOADS.items() if features.get(key) is False],
        "xdp": xdp_features.runs_programs(link),
        "zero_copy": xdp_features.has_zero_copy(link),
        **(doctor_pci.offers(pci) if pci else {}),
    }


def _findings(name: str, links: Links, *, has_xdp: bool) -> Iterator[Finding]:
    link, word, held = links[name], shlex.quote(name), capabilities()
    yield replace(doctor.privileges(), required=True)
    yield replace(doctor.nftables_library(), required=True)
    yield unclaimed(name)
    master = link.get("master", "")
    if kind_of(links.get(master, {})) == "bond":
        problem = f"it is a member of {master}, whose traffic it carries only in part"
        yield Finding("the bond", "all of its traffic").lacking(problem, f"use device: {master}")
    yield Finding("link", "traffic").unless(
        *{
            "up": ("", ""),
            "down": ("it is down, until p4chain runs", f"ip link set dev {word} up"),
            "no carrier": ("it has no carrier", "check the cable, and the port at its other end"),
        }[_state(link)]
    )
    yield doctor.xdp_programs()
    may_load = held & _SYS_ADMIN or held & _PERFMON_AND_BPF == _PERFMON_AND_BPF
    yield Finding("BPF privileges", "XDP, the guard, and flows in the kernel").unless(
        "it lacks CAP_BPF or CAP_PERFMON" * (not may_load), "run it with sudo"
    )
    is_limited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] != resource.RLIM_INFINITY
    if has_xdp:
        problem = "it lacks CAP_IPC_LOCK, and its memlock limit may be too low"
        yield Finding("locked memory", "AF_XDP").unless(
            problem * (is_limited and not held & _IPC_LOCK), "run it with sudo"
        )
    else:
        yield _flows_at_tc(name, links)


def unclaimed(name: str) -> Finding:
    holder = interfaces.holder_of(name)
    problem = f"p4chain already runs on {name}, as process {holder}" * (holder is not None)
    return Finding("a free device", "run", required=True).unless(problem, f"end it: kill {holder}")


def _flows_at_tc(name: str, links: Links) -> Finding:
    finding, word = Finding("plain hooks", "flows in the kernel"), shlex.quote(name)
    if keeps_frames_in_lists(name):
        return finding.lacking("it has rx-gro-list on", f"ethtool -K {word} rx-gro-list off")
    if ifb := ingress_ifb(name, links):
        return finding.lacking(f"{ifb} shapes what comes in", "use p4chain's limit in its place")
    try:
        table = Filters.of(name).egress_table
    except Failure:  # it has gone
        table = ""
    problem = f"the nftables table {table} has a chain on its egress hook" * bool(table)
    return finding.unless(problem, "move those rules into the chain file")


def _nic_findings(name: str, pollers: int) -> Iterator[Finding]:
    word, (queues, most) = shlex.quote(name), _queues(name)
    if (has_lro := ethtool.features(name).get("large-receive-offload")) is not None:
        yield Finding("LRO off", "frames that leave as they came").unless(
            f"{name} merges frames for good" * has_lro, f"ethtool -K {word} lro off"
        )
    if ring := ethtool.rings(name).get("rx"):
        wanted = min(ring[1], _GOOD_RING)
        yield Finding("a large ring", "bursts").unless(
            f"{name} has room for only {ring[0]} frames" * (ring[0] < wanted),
            f"ethtool -G {word} rx {wanted}",
        )
    if pollers > 1:
        kind = "combined" if "combined" in ethtool.channels(name) else "rx"
        yield Finding("queues", f"{pollers} cores").unless(
            f"{name} receives on only {queues}" * (queues < min(most, pollers)),
            f"ethtool -L {word} {kind} {min(most, pollers)}",
        )
    if queues > 1 and (hashed := ethtool.hashes_ports(name)):
        blind = [kind for kind, has_ports in hashed.items() if not has_ports]
        yield Finding("RSS by port", "many flows between few hosts").unless(
            f"{name} hashes only the addresses of {' and '.join(blind)}" * bool(blind),
            "\n".join(f"ethtool -N {word} rx-flow-hash {kind} sdfn" for kind in blind),
        )
    if pci := _pci_of(name):
        yield from doctor_pci.findings(pci)
    yield from doctor.board_driver([name] * bool(board_of(name)))
