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


def split_arguments(name: str) -> tuple[str, list[tuple[str, str]]]:
    """A DPDK device's own name, and the keys and values that follow it."""
    own, *arguments = name.split(",")
    return own, [argument.partition("=")[::2] for argument in arguments]


def interfaces_under(name: str) -> list[str]:
    """The Linux interfaces that a virtual device uses. A tap's `iface` is one that it makes."""
    own, arguments = split_arguments(name)
    keys = {"iface", "rx_iface", "rx_iface_in", "tx_iface"}
    if not re.match("(net|eth)_(af_packet|af_xdp|pcap)", own):
        keys = {"remote"}
    return [*dict.fromkeys(value for key, value in arguments if key in keys)]
