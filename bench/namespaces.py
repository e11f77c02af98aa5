"""Network namespaces of our own, so that no benchmark touches the machine's network."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bench.processes import run

_ALL_PROTOCOLS = 3
_serials = itertools.count()


def _enter(namespace: IO[bytes]) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Host:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.name = f"p4chain-bench-{os.getpid()}-{next(_serials)}"
        self.prefix = ["ip", "netns", "exec", self.name]
        run("ip", "netns", "add", self.name)
        stack.callback(run, "ip", "netns", "delete", self.name)
        # Its kernel would add router solicitations to the traffic.
        self.write("/proc/sys/net/ipv6/conf/default/disable_ipv6", 1)
        self.ip("link set lo up")

    def run(self, *command: object, text: str = "") -> str:
        return run(*self.prefix, *command, text=text)

    def ip(self, *lines: str) -> None:
        run("ip", "-netns", self.name, "-batch", "-", text="\n".join(lines))

    def write(self, path: str, value: object) -> None:
        self.run("tee", path, text=str(value))

    def join(self, device: str, other: Host, other_device: str) -> None:
        self.ip(f"link add {device} up type veth peer name {other_device} netns {other.name}")
        other.ip(f"link set {other_device} up")

    def receive_on(self, device: str, cpu: int) -> None:
        """As an interrupt would. A veth otherwise receives on its sender's CPU."""
        words = f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32)
        self.write(f"/sys/class/net/{device}/queues/rx-0/rps_cpus", words)

    def is_listening(self, port: int) -> bool:
        return bool(self.run("ss", "-Hlnt", f"sport = :{port}"))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """A socket that is made meanwhile stays in this namespace."""
        with (
            Path("/proc/thread-self/ns/net").open("rb") as home,
            Path("/run/netns", self.name).open("rb") as own,
        ):
            _enter(own)
            try:
                yield
            finally:
                _enter(home)

    def packet_socket(self, device: str) -> socket.socket:
        with self.entered():
            link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            link.bind((device, _ALL_PROTOCOLS))
        return link
