"""What kind of device a port's `device` names."""

from __future__ import annotations

import re

_PCI = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](,.*)?", re.IGNORECASE)
_VIRTUAL = re.compile(r"(net_|eth_|virtio_user)\w+(,.*)?")


def is_pci(name: str) -> bool:
    return bool(_PCI.fullmatch(name))


def is_for_dpdk(name: str) -> bool:
    """Unless a Linux interface has this name."""
    return is_pci(name) or bool(_VIRTUAL.fullmatch(name))
