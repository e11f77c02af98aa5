"""The ways to a board's registers."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import mmap
import re
import socket
import struct
from pathlib import Path

from p4chain.base.errors import Failure, InputError, quoted
from p4chain_fpga.boards.linux_drivers import PATCH_STEP, board_of
from p4chain_fpga.registers import WINDOW_BYTES

# The 250 MHz box in BAR 2, and the lookup in the reference NIC.
BASES = {"opennic": 0x100000, "sume": 0x44020000}
PCI_DEVICES = Path("/sys/bus/pci/devices")
_SUME_WRITE, _SUME_READ = 0x89F1, 0x89F2  # SIOCDEVPRIVATE + 1 and + 2


class Bar:
    """A PCIe BAR, as its file in sysfs."""

    def __init__(self, path: Path, base: int) -> None:
        start = base - base % mmap.ALLOCATIONGRANULARITY
        try:
            with path.open("r+b") as file:
                self._map = mmap.mmap(file.fileno(), base - start + WINDOW_BYTES, offset=start)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is too small"
            fix = "check --device and --base, and run as root"
            raise Failure(f"cannot map {path}: {reason}", fix) from None
        # An item of this view is one access of 32 bits.
        self._words = memoryview(self._map)[base - start :].cast("I")

    def read(self, address: int) -> int:
        return self._words[address // 4]

    def write(self, address: int, value: int) -> None:
        self._words[address // 4] = value


class SumeDriver:
    """SUME's BAR leads only to its DMA engine, whose driver passes register accesses on."""

    def __init__(self, interface: str, base: int) -> None:
        self._interface, self._base = interface, base
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    def _access(self, request: int, address: int, value: int) -> int:
        words = (ctypes.c_uint32 * 2)(self._base + address, value)
        argument = struct.pack("16sP16x", self._interface.encode(), ctypes.addressof(words))
        try:
            fcntl.ioctl(self._socket, request, argument)
        except OSError as error:
            cause = f"cannot reach the registers through {self._interface}: {error.strerror}"
            fix = "load the sume_riffa driver, and run as root"
            raise Failure(cause, PATCH_STEP if error.errno == errno.EOPNOTSUPP else fix) from None
        return int(words[1])

    def read(self, address: int) -> int:
        return self._access(_SUME_READ, address, 0)

    def write(self, address: int, value: int) -> None:
        self._access(_SUME_WRITE, address, value)


def open_bus(board: str, device: str, base: int | None) -> Bar | SumeDriver:
    base = BASES[board] if base is None else base
    if base % WINDOW_BYTES or not 0 <= base < 1 << 32:
        raise InputError(f"--base {base:#x} is not a 32-bit multiple of 4 KiB", "leave it out")
    if board == "sume":
        # The same request means something else to any other driver.
        if board_of(device) != "sume":
            cause = f"{quoted(device)} is not an interface of the sume_riffa driver"
            raise InputError(cause, "load that driver, and write --device nf0")
        return SumeDriver(device, base)
    if device.startswith("/"):
        return Bar(Path(device), base)
    if not (
        found := re.fullmatch(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", device.lower())
    ):
        fix = "write it like 0000:3b:00.0; lspci -d 10ee: lists the boards"
        raise InputError(f"--device {quoted(device)} is not a PCI address", fix)
    return Bar(PCI_DEVICES / f"{'' if found[1] else '0000:'}{found[0]}" / "resource2", base)
