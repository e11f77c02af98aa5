"""The boards' Linux drivers, and what must change in them for Linux 5.15 or later."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from p4chain.base.errors import InputError, Location
from p4chain_fpga.boards import patches
from p4chain_fpga.boards.patches import Patch

INTERFACES = Path("/sys/class/net")
PATCH_STEP = "run p4chain fpga patch-driver on the driver's source, then build and load it again"
# The reference NIC's DMA engine holds a frame of 2,000 bytes.
SUME_MAX_MTU = 1800
# onic receives into one page, less XDP's headroom and the kernel's notes on the buffer.
OPENNIC_MAX_MTU = 3400


def _allow_mtu(most: int) -> dict[str, str]:
    """Linux refuses an MTU above max_mtu, which is 1500 unless the driver sets it."""
    return {r"(\w+)->netdev_ops = &\w+;": rf"\g<0>\n\t\1->max_mtu = {most};"}


# A driver that has ndo_change_mtu must store the value itself.
_STORE_MTU = {
    r"_change_mtu\(struct net_device \*(\w+), int (\w+)\)\s*\{": r"\g<0>\n\t\1->mtu = \2;"
}
_SUME = {
    **_allow_mtu(SUME_MAX_MTU),
    **_STORE_MTU,
    # Since Linux 5.15, private requests no longer reach ndo_do_ioctl.
    r"\.ndo_do_ioctl\b": ".ndo_siocdevprivate",
    r"(_do_ioctl\([^()]*ifreq \*\w+,)": r"\1 void __user *p4chain_unused,",
    # It has one frame in flight, and would drop the rest of a burst.
    r"(?s)(!= SUME_RIFFA_CHAN_STATE_IDLE\) \{)\s*\S+tx_dropped\+\+;([^}]*?)kfree_skb[^}]*": (
        r"\1\2return NETDEV_TX_BUSY;\n\t"
    ),
    # What newer kernels no longer compile.
    r"(_tx_timeout\(struct net_device \*\w+)\)": r"\1, unsigned int p4chain_unused)",
    r"memcpy\((\w+)->dev_addr, ([^,]+), [^;]+;": r"eth_hw_addr_set(\1, \2);",
    r"(\w+)->dev_addr\[([^]]+)\] = (\w+);": r"dev_addr_mod(\1, \2, &(u8){\3}, 1);",
    r"pci_alloc_consistent\(\s*([\w>-]+),([^;]+)\);": (
        r"dma_alloc_coherent(&\1->dev,\2, GFP_KERNEL);"
    ),
    r"pci_free_consistent\(([\w>-]+),": r"dma_free_coherent(&\1->dev,",
    r"pci_set_dma_mask\((\w+),": r"dma_set_mask(&\1->dev,",
    r"pci_set_consistent_dma_mask\((\w+),": r"dma_set_coherent_mask(&\1->dev,",
}


class _Driver(NamedTuple):
    name_in_sysfs: str  # a word of it, in lower case
    patches: Sequence[Patch]


_DRIVERS = {
    "sume": _Driver("riffa", [Patch("sume_riffa.c", _SUME)]),
    "opennic": _Driver(
        "onic",
        [Patch("onic_main.c", _allow_mtu(OPENNIC_MAX_MTU)), Patch("onic_netdev.c", _STORE_MTU)],
    ),
}


def board_of(interface: str) -> str | None:
    """The board whose driver has this interface."""
    name = (INTERFACES / interface.replace("/", "") / "device/driver").resolve().name.lower()
    words = name.replace("(", " ").replace("_", " ").split()
    return next((board for board, own in _DRIVERS.items() if own.name_in_sysfs in words), None)


def board_interfaces() -> list[str]:
    return sorted(path.name for path in INTERFACES.glob("*") if board_of(path.name))


def patch_driver(folder: Path) -> list[Path]:
    """Gives the files that it changed."""
    landmarks = {driver.patches[0].files: driver for driver in _DRIVERS.values()}
    for name, driver in landmarks.items():
        if (folder / name).is_file():
            return patches.apply(driver.patches, folder)
    cause = f"there is no {' or '.join(landmarks)}"
    raise InputError(cause, "name the folder of the driver's source", Location(str(folder)))
