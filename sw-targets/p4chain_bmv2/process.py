"""Starts and stops simple_switch_grpc."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from p4chain.base.children import Child
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Failure
from p4chain_bmv2 import DEVICE_ID

if TYPE_CHECKING:
    from p4chain_bmv2.frames import FrameStream

PROGRAM = "simple_switch_grpc"
_WITHOUT_NETWORK = ("unshare", "--map-root-user", "--net")


def find_program() -> str:
    if program := shutil.which(PROGRAM):
        return program
    raise Failure(
        f"BMv2 is not installed: {PROGRAM} is not on the PATH",
        "build github.com/p4lang/PI and then github.com/p4lang/behavioral-model with "
        "--with-pi --without-thrift, or use --target dpdk",
    )


def _usage() -> str:
    return subprocess.run(
        [find_program(), "--help"], capture_output=True, text=True, timeout=60
    ).stdout


def opens_thrift_port() -> bool:
    """A BMv2 built with Thrift serves it on every address, and has no option against that."""
    return "--thrift-port" in _usage()


def command_line(folder: Path, interfaces: Mapping[int, str]) -> list[str]:
    """It serves P4Runtime on `folder`/switch. With no interfaces, frames go by `folder`/frames."""
    own = ["--no-p4", "--device-id", str(DEVICE_ID), "--log-level", "error"]
    for number, name in interfaces.items():
        own += ["--interface", f"{number}@{name}"]
    if "--notifications-addr" in _usage():
        own += ["--notifications-addr", f"ipc://{folder}/notifications"]
    targets = ["--grpc-server-addr", f"unix:{folder}/switch"]
    targets += [] if interfaces else ["--dp-grpc-server-addr", f"unix:{folder}/frames"]
    return [find_program(), *own, "--", *targets]


def _may_leave_network() -> bool:
    with contextlib.suppress(OSError):
        return (
            subprocess.run([*_WITHOUT_NETWORK, "true"], capture_output=True, timeout=60).returncode
            == 0
        )
    return False


class Bmv2Process(contextlib.ExitStack):
    def __init__(self, interfaces: Mapping[int, str] | None = None) -> None:
        super().__init__()
        find_program()
        # Only its owner can enter the folder, and so reach the sockets.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="p4chain-")))
        prefix = _WITHOUT_NETWORK if not interfaces and _may_leave_network() else ()
        command = [*prefix, *command_line(self._folder, interfaces or {})]
        self.child = self.enter_context(Child("BMv2", command, self._folder / "log"))

    def _socket(self, name: str) -> GrpcEndpoint:
        self.child.wait_until((self._folder / name).exists)
        return GrpcEndpoint(f"unix:{self._folder / name}")

    @property
    def endpoint(self) -> GrpcEndpoint:
        return self._socket("switch")

    @property
    def frames_endpoint(self) -> GrpcEndpoint:
        return self._socket("frames")

    def open_frames(self) -> FrameStream:
        from p4chain_bmv2.frames import FrameStream  # gRPC is slow to load

        return FrameStream(self.frames_endpoint)
