"""Taking a Linux interface for one data plane, and leaving it as it was."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Iterator
from typing import Any

from p4chain.base.errors import Failure
from p4chain.host import kernel


def _address(name: str) -> str:
    """An abstract socket belongs to the network namespace and ends with its process."""
    return f"\0p4chain/{name}"


def holder_of(name: str) -> int | None:
    """The process that has claimed it."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if probe.connect_ex(_address(name)):
            return None
        credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
    return int(struct.unpack("i", credentials)[0])


def claim(name: str) -> socket.socket:
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(_address(name))
    except OSError:
        held.close()
        cause = f"a p4chain data plane already runs on {name}"
        raise Failure(cause, f"end it: kill {holder_of(name)}") from None
    held.listen()
    return held


def set_link(name: str, *settings: str, may_fail: bool = False) -> None:
    kernel.run_tool("ip", "link", "set", "dev", name, *settings, may_fail=may_fail)


@contextlib.contextmanager
def without_lro(link: dict[str, Any]) -> Iterator[None]:
    """Frames that a NIC has merged cannot be cut again. Linux does the same when it forwards."""
    name = link["ifname"]
    features = kernel.run_tool("ethtool", "--show-features", name, may_fail=True)
    if was_on := "large-receive-offload: on" in features.splitlines():
        kernel.run_tool("ethtool", "--features", name, "lro", "off")
    try:
        yield
    finally:
        if was_on and (link["ifindex"], name) in socket.if_nameindex():
            kernel.run_tool("ethtool", "--features", name, "lro", "on", may_fail=True)


@contextlib.contextmanager
def prepared(link: dict[str, Any], least_mtu: int, mac: int | None = None) -> Iterator[None]:
    """The kernel must have the port's MAC address too, as both speak for its IP addresses."""
    name = link["ifname"]

    def restore(*settings: str) -> None:
        if (link["ifindex"], name) in socket.if_nameindex():
            set_link(name, *settings, may_fail=True)

    with contextlib.ExitStack() as undo:
        if link["mtu"] < least_mtu:
            try:
                set_link(name, "mtu", str(least_mtu))
            except Failure as failure:
                cause = f"{name} needs an MTU of {least_mtu} to carry full-size frames with a tag"
                fix = "use a link that can, or lower the ports' mtu in the chain file"
                raise Failure(f"{cause}, and {failure}", fix) from None
            undo.callback(restore, "mtu", str(link["mtu"]))
        if mac is not None and (wanted := mac.to_bytes(6).hex(":")) != link["address"]:
            set_link(name, "address", wanted)
            undo.callback(restore, "address", link["address"])
        if "UP" not in link["flags"]:
            set_link(name, "up")
            undo.callback(restore, "down")
        yield
