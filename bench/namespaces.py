"""Network namespaces of our own, so that no benchmark touches the machine's network."""

from __future__ import annotations

import contextlib
import itertools
import os

from bench.processes import run

_serials = itertools.count()


def can_make_namespaces() -> bool:
    return os.geteuid() == 0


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
