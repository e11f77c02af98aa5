"""A PCI device as sysfs shows it. Nothing here opens it, which would disturb its user."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from p4chain.base.errors import InputError
from p4chain.host.devices import full_name
from p4chain.ports.device_names import split_arguments

DEVICES = Path("/sys/bus/pci/devices")
PROCESSES = Path("/proc")
_UIO_DRIVERS = {"uio_pci_generic", "igb_uio"}
# DPDK shares such a NIC with the kernel's driver.
_BIFURCATED_DRIVERS = {"mlx4_core", "mlx5_core"}
_COMMAND, _BUS_MASTER = 4, 4


class PciDevice:
    def __init__(self, name: str) -> None:
        """The name is as in a chain file."""
        self.address = full_name(split_arguments(name)[0]).lower()
        self._folder = DEVICES / self.address
        self.driver = self._target("driver")
        self.iommu_group = self._target("iommu_group")

    def check(self) -> None:
        if not self.is_nic:
            nics = [own.name for own in DEVICES.glob("*") if PciDevice(own.name).is_nic]
            fix = f"use one of: {', '.join(sorted(nics))}" if nics else "this machine has none"
            raise InputError(f"there is no NIC at {self.address}", fix)

    def read(self, file: str) -> str:
        with contextlib.suppress(OSError):
            return (self._folder / file).read_text().strip()
        return ""

    def _target(self, link: str) -> str:
        return (self._folder / link).resolve().name if (self._folder / link).exists() else ""

    @property
    def is_nic(self) -> bool:
        return self.read("class").startswith("0x02")

    @property
    def model(self) -> str:
        return f"{self.read('vendor')[2:]}:{self.read('device')[2:]}"

    @property
    def numa_node(self) -> int | None:
        return int(node) if (node := self.read("numa_node")).isdigit() else None

    @property
    def local_cpus(self) -> set[int]:
        mask = int(self.read("local_cpus").replace(",", "") or "0", 16)
        return {cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1}

    @property
    def interfaces(self) -> list[str]:
        found = [*self._folder.glob("net/*"), *self._folder.glob("virtio*/net/*")]
        return sorted(own.name for own in found)

    @property
    def is_bifurcated(self) -> bool:
        return self.driver in _BIFURCATED_DRIVERS

    @property
    def is_bound_for_dpdk(self) -> bool:
        return self.driver in {"vfio-pci", *_UIO_DRIVERS, *_BIFURCATED_DRIVERS}

    def group_mates(self) -> list[PciDevice]:
        """The others of its IOMMU group that keep VFIO from opening it."""
        others = (PciDevice(own.name) for own in sorted(self._folder.glob("iommu_group/devices/*")))
        harmless = ("", "vfio-pci", "pci-stub", "pcieport")
        return [own for own in others if own.address != self.address and own.driver not in harmless]

    def files(self) -> list[Path]:
        """Those by which a program drives it."""
        found = [*self._folder.glob("uio/*"), *self._folder.glob("vfio-dev/*")]
        groups = [self.iommu_group, f"noiommu-{self.iommu_group}"] * (self.driver == "vfio-pci")
        paths = [Path("/dev", folder, own.name) for own in found for folder in ("", "vfio/devices")]
        return [own for own in (*paths, *(Path("/dev/vfio", g) for g in groups)) if own.exists()]

    def why_in_use(self) -> str:
        """By a program. VFIO refuses a second one, but UIO lets it reset the device."""
        files = set(self.files())
        for folder in PROCESSES.glob("[0-9]*/fd") if files else ():
            with contextlib.suppress(OSError):
                if any(Path(os.path.realpath(own)) in files for own in folder.iterdir()):
                    command = (folder.parent / "comm").read_text().strip()
                    return f"process {folder.parent.name} ({command}) has it open"
        # Its user may be hidden from us. Closing it ends the bus mastering.
        if self.driver in _UIO_DRIVERS:
            with (self._folder / "config").open("rb") as config:
                if config.read(_COMMAND + 1)[_COMMAND] & _BUS_MASTER:
                    return "some program has enabled its DMA"
        return ""
