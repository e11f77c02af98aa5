"""A TAP device, which stands in for a port that the kernel has no interface for."""

from __future__ import annotations

import fcntl
import os
import struct

from p4chain.host import kernel

_TUNSETIFF, _TAP_WITHOUT_PREFIX = 0x400454CA, 0x1002


def open_tap(alias: str) -> tuple[int, str]:
    """Gives its descriptor and its name. It vanishes when the descriptor closes."""
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    try:
        request = struct.pack("16sH22x", b"p4chain%d", _TAP_WITHOUT_PREFIX)
        name = fcntl.ioctl(descriptor, _TUNSETIFF, request)[:16].rstrip(b"\0").decode()
        for setting in ("accept_dad", "accept_ra"):
            kernel.set_setting(f"ipv6/conf/{name}/{setting}", 0)
        kernel.run_tool("ip", "link", "set", "dev", name, "alias", alias)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor, name
