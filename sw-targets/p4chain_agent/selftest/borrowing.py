"""Takes devices for the test only if nobody uses them, and leaves them as they were."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from p4chain.base.errors import Conflict, Failure, InputError
from p4chain.host import interfaces, usage
from p4chain.host.devices import check_device, check_privileges
from p4chain.host.links import Links, kind_of
from p4chain.host.pci import PciDevice
from p4chain.ports.device_names import interfaces_under, is_pci, split_arguments

_USE_ANOTHER = "the test would cut its traffic off; free it, or use other ports"


def interfaces_of(device: str, links: Links) -> list[str]:
    """Those of the kernel that its frames pass."""
    if device in links:
        return [device]
    return PciDevice(device).interfaces if is_pci(device) else interfaces_under(device)


def check_unused(devices: Sequence[str], links: Links) -> None:
    parts: list[str] = []
    for device in devices:
        check_device(device, links)
        if is_pci(device) and device not in links:
            parts.append(_check_pci(PciDevice(device)))
        elif device not in links:
            parts.append(split_arguments(device)[0])
        parts += interfaces_of(device, links)
    if twice := next((part for part in parts if parts.count(part) > 1), None):
        raise InputError(f"both ports are {twice}", "name the two ends of a cable")
    names = [name for device in devices for name in interfaces_of(device, links)]
    for name in names:
        check_device(name, links)
        if use := usage.why_in_use(name, links):
            raise Conflict(f"{name} is in use: {use}", _USE_ANOTHER)
    if names:
        check_privileges()
    for name in usage.carrying_traffic(names):
        raise Conflict(f"{name} is in use: it carries traffic", _USE_ANOTHER)


def _check_pci(device: PciDevice) -> str:
    device.check()
    if not device.is_bound_for_dpdk:
        fix = f"see p4chain doctor --device {device.address}"
        names = "".join(f", or test it as {name}" for name in device.interfaces[:1])
        raise Failure(f"{device.address} is not bound to a driver for DPDK", fix + names)
    if use := device.why_in_use():
        raise Conflict(f"{device.address} is in use: {use}", _USE_ANOTHER)
    return device.address


@contextlib.contextmanager
def borrowed(name: str, links: Links, *, is_under_dpdk: bool) -> Iterator[None]:
    """It is up meanwhile, also while it is being opened again."""
    link = links[name]
    with contextlib.ExitStack() as undo:
        undo.enter_context(interfaces.prepared(link, 0))
        undo.callback(_restore, name, link["mtu"], was_promiscuous="PROMISC" in link["flags"])
        if is_under_dpdk:
            undo.enter_context(interfaces.claim(name))
        yield


def _restore(name: str, mtu: int, *, was_promiscuous: bool) -> None:
    """DPDK's drivers leave an interface promiscuous."""
    link = Links.read().get(name)
    if link and link["mtu"] != mtu:
        interfaces.set_link(name, "mtu", str(mtu))
    if link and "PROMISC" in link["flags"] and not was_promiscuous:
        interfaces.set_link(name, "promisc", "off")


def largest_mtu(name: str, links: Links) -> int:
    """That of a VLAN device or a bridge follows other interfaces, which are not ours to change."""
    link, kind = links[name], kind_of(links[name])
    if kind == "bond":
        members = [own["ifname"] for own in links.members(name)]
        return min((largest_mtu(own, links) for own in members), default=int(link["mtu"]))
    return int(max(link["mtu"], link.get("max_mtu", 0) if kind in ("", "veth") else 0))
