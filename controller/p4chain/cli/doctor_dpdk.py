"""`doctor --device` for DPDK's devices. It opens one only where that can disturb nobody."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from p4chain.base.errors import InputError, quoted
from p4chain.cli import doctor, doctor_interfaces, doctor_pci
from p4chain.cli.doctor import Examination, Finding
from p4chain.host import usage
from p4chain.host.devices import check_device, full_name
from p4chain.host.links import Links
from p4chain.host.pci import DEVICES, PciDevice
from p4chain.ports.device_names import interfaces_under, is_pci, split_arguments

_OPENS = Finding("DPDK's driver", "run", required=True)
# In a network namespace of its own and with these arguments, such a device reaches nothing.
_SELF_CONTAINED = re.compile(r"(net|eth)_(null|ring|pcap|af_packet|af_xdp|tap|memif)")
_HARMLESS = {"tx_pcap": os.devnull, "role": "server", "socket-abstract": "yes"}
_LOGGED_LINES = 3
_MORE_PAGES = 1024


def examine(name: str, links: Links, cores: int) -> Examination:
    found = Examination({}, {"driver": "dpdk"}, [])
    (_examine_pci if is_pci(name) else _examine_virtual)(found, name, links, cores)
    return found


def _may_open(found: Examination) -> bool:
    return all(finding.ok for finding in found.findings if finding.required)


def _examine_virtual(found: Examination, name: str, links: Links, cores: int) -> None:
    own, arguments = split_arguments(name)
    under = interfaces_under(name)
    for interface in under:
        check_device(interface, links)
    if not _SELF_CONTAINED.match(own):
        _check_driver(own)
        problem = "doctor does not open such a device, since that could disturb its peer"
        found.findings.append(replace(_OPENS, required=False).lacking(problem, "use selftest"))
        found.offers["driver"] = None
        return
    if under or "_tap" in own:
        found.findings.append(replace(doctor.privileges(), required=True))
    if _may_open(found):
        harmless = ",".join(
            [own, *(f"{k}={_HARMLESS.get(k, v)}" if v else k for k, v in arguments)]
        )
        _take_in(
            found, doctor.probe_dpdk(harmless, str(cores), *under, within=doctor.in_own_network())
        )
    for key in ("link", "speed"):  # which were a stand-in's
        found.offers.pop(key, None)
    found.offers["interfaces"] = under
    found.findings.extend(map(doctor_interfaces.unclaimed, under))


def _check_driver(name: str) -> None:
    drivers = doctor.probe_dpdk().get("drivers")
    usual = re.sub("^eth_", "net_", name).replace("virtio_user", "net_virtio")
    if drivers and not usual.startswith(tuple(drivers)):
        fix = "name an interface, a PCI address or a device such as net_pcap0"
        raise InputError(f"there is no interface or DPDK driver for {quoted(name)}", fix)


def _examine_pci(found: Examination, name: str, links: Links, cores: int) -> None:
    (device := PciDevice(name)).check()
    names = [own for own in device.interfaces if own in links]
    for interface in names[:1]:
        found.offers.update({"interface": interface} | doctor_interfaces.offers(interface, links))
    found.findings.extend([*_binding(device, names, links), *_huge_pages(device)])
    # The kernel's driver shares such a NIC, and may carry traffic that we cannot see.
    if _may_open(found) and not device.is_bifurcated:
        _take_in(found, doctor.probe_dpdk(full_name(name), str(cores)))
    if "interface" not in found.offers and found.offers.get("link") == "down":
        fix = "check the cable, and the port at its other end"
        found.findings.append(Finding("link", "traffic").lacking("it has no carrier", fix))
    found.offers.update(doctor_pci.offers(device))
    found.findings.extend(doctor_pci.findings(device))


def _bind(device: PciDevice, driver: str) -> str:
    folder = DEVICES / device.address
    unbind = [f"echo {device.address} > {folder}/driver/unbind"] * bool(device.driver)
    probe = f"echo {device.address} > {DEVICES.parent}/drivers_probe"
    return "\n".join(
        [f"modprobe {driver}", f"echo {driver} > {folder}/driver_override", *unbind, probe]
    )


def _binding(device: PciDevice, names: list[str], links: Links) -> Iterator[Finding]:
    driver = "vfio-pci" if device.iommu_group else "uio_pci_generic"
    problem = ""
    if not device.is_bound_for_dpdk:
        problem = f"it is bound to {device.driver or 'no driver'}"
        problem += "".join(f". Binding it anew removes {name}" for name in names[:1])
    elif "uio" in device.driver and device.read("iommu_group/type").startswith("DMA"):
        problem = f"under {device.driver}, the IOMMU would block its DMA"
    uses = [f"{own} is in use: {use}" for own in names if (use := usage.why_in_use(own, links))]
    yield Finding("a free device", "run", required=True).unless(
        next(iter(uses), "") or device.why_in_use(), "stop that use, or take another NIC"
    )
    yield Finding("binding", "DPDK", required=True).unless(problem, _bind(device, driver))
    if not device.is_bifurcated:
        yield Finding("IOMMU", "vfio-pci, which confines the NIC's DMA").unless(
            "the device has none" * (not device.iommu_group),
            "turn it on in the firmware, and boot with intel_iommu=on iommu=pt",
        )
    if device.driver == "vfio-pci" or (problem and device.iommu_group):
        mates = device.group_mates()
        yield Finding("IOMMU group", "vfio-pci", required=True).unless(
            ", ".join(f"{own.address} shares it, and is bound to {own.driver}" for own in mates),
            "bind those to vfio-pci too if you can spare them, or move the card to another slot",
        )
    files = device.files() if device.driver == "vfio-pci" else []
    may_open = os.geteuid() == 0 or any(os.access(own, os.R_OK | os.W_OK) for own in files)
    yield Finding("privileges", "opening it", required=True).unless(
        "this user may not open it" * (not may_open), "run it with sudo"
    )


def _more_pages(node: int | None = None) -> str:
    pools = doctor.HUGE_PAGE_POOLS if node is None else doctor.NUMA_NODES / f"node{node}/hugepages"
    pool = pools / "hugepages-2048kB/nr_hugepages"
    return f"echo {(int(pool.read_text()) if pool.exists() else 0) + _MORE_PAGES} > {pool}"


def _huge_pages(device: PciDevice) -> Iterator[Finding]:
    finding, node = replace(doctor.huge_pages(), required=True), device.numa_node
    yield finding.unless(finding.problem, _more_pages())
    if finding.ok and node is not None and not doctor_pci.free_huge_megabytes(node):
        problem = f"node {node} has none that are free"
        yield Finding("near huge pages", "speed").lacking(problem, _more_pages(node))


def _take_in(found: Examination, probed: dict[str, Any]) -> None:
    if error := probed.get("load_error") or probed["start_error"]:
        logged = probed.get("log", "").splitlines()[:_LOGGED_LINES]
        fix = _more_pages() if "huge pages" in error else "check its arguments, and p4chain doctor"
        found.findings.append(_OPENS.lacking("\n  ".join([error, *logged]), fix))
        return
    facts = probed["facts"]
    found.findings.append(_OPENS)
    found.offers.update(
        driver=facts["driver"],
        firmware=facts["firmware"] or None,
        link=facts["link"],
        speed=facts["speed"] or None,
        mtu={"least": facts["min_mtu"], "most": facts["max_mtu"]},
        queues={"most": facts["max_rx_queues"]},
        rx_ring={"most": facts["max_rx_ring"]},
        tx_ring={"most": facts["max_tx_ring"]},
        rss={"entries": facts["rss_entries"], "types": facts["rss_offered"]},
        rx_offloads=[name.lower() for name in facts["rx_offloads"]],
        tx_offloads=[name.lower() for name in facts["tx_offloads"]],
    )
    offloads = {"checksums": facts["sums"], "segmentation": facts["largest_to_cut"]}
    found.uses.update(
        {key: facts[key] for key in ("queues", "tx_queues", "rx_ring", "tx_ring") if facts[key]},
        rss=facts["rss"],
        own_rss_key=bool(facts["has_rss_key"]),
        offloads_for_end_points=[name for name, is_used in offloads.items() if is_used],
    )
    if facts["huge_page_bytes"]:
        found.uses.update(iova=facts["iova"], huge_pages_mb=facts["huge_page_bytes"] >> 20)
