"""Where a NIC sits in the machine, whichever driver has it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from p4chain.cli import doctor
from p4chain.cli.doctor import Finding
from p4chain.host.pci import PciDevice


def free_huge_megabytes(node: int | None = None) -> int:
    pools = doctor.HUGE_PAGE_POOLS if node is None else doctor.NUMA_NODES / f"node{node}/hugepages"
    return sum(
        int(own.read_text()) * int(own.parent.name.removeprefix("hugepages-")[:-2]) >> 10
        for own in pools.glob("*/free_hugepages")
    )


def _lanes(device: PciDevice, which: str) -> str:
    speed, width = (device.read(f"{which}_link_{own}") for own in ("speed", "width"))
    return f"{speed.removesuffix(' PCIe')} x{width}" if speed[:1].isdigit() else ""


def offers(device: PciDevice) -> dict[str, object]:
    return {
        "pci_address": device.address,
        "pci_id": device.model,
        "pci_link": _lanes(device, "current") or None,
        "numa_node": device.numa_node,
        "iommu_group": device.iommu_group or "none",
        "bound_to": device.driver or "none",
        "free_huge_pages_mb": free_huge_megabytes(),
    }


def findings(device: PciDevice) -> Iterator[Finding]:
    if present := _lanes(device, "current"):
        problem = f"it runs at {present}, and could at {(most := _lanes(device, 'max'))}"
        finding = Finding("PCI slot", "the NIC's full rate")
        yield finding.unless(problem * (present != most), "move the card to a faster slot")
    if device.numa_node is not None and os.sched_getaffinity(0) - device.local_cpus:
        problem = f"the cores may run on other CPUs than those of node {device.numa_node}"
        fix = f"taskset --cpu-list {device.read('local_cpulist')} p4chain run chains.yaml"
        yield Finding("near CPUs", "speed").lacking(problem, fix)
