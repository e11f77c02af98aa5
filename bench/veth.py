"""A box between two hosts, joined by veth pairs, with one CPU to itself.

All that the box's CPU does counts as the box's cost, whether in a process or in the kernel. Frames
are received on the CPU of the host that they reach, and the box's processes are pinned there.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from bench.cpu_meter import CpuMeter
from bench.frames import BOX_MAC
from bench.namespaces import Host
from bench.processes import CPUS, Program, freeze, thaw

BOX_CPU, OTHER_CPU = CPUS[-1], CPUS[0]
COALESCED = ", with interrupts coalesced"
_COALESCING_NANOSECONDS = 200_000


def pinned(cpu: int, host: Host) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu), *host.prefix]


def _receiving_threads() -> set[int]:
    found = set()
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            found |= {int(path.parent.name)} if path.read_text().startswith("napi/") else set()
    return found


def _receive_in_thread(host: Host, device: str, cpu: int) -> None:
    before = _receiving_threads()
    host.write(f"/sys/class/net/{device}/threaded", 1)
    for pid in _receiving_threads() - before:
        os.sched_setaffinity(pid, {cpu})


class Box(contextlib.ExitStack, ABC):
    """Its devices are `lan` and `wan`, and so are those that they lead to."""

    name: ClassVar[str]
    programs: ClassVar[Sequence[str]] = ()
    needs_root: ClassVar[bool] = True

    def connect(self, inside: Host, outside: Host) -> None:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.host, self.pids = Host(self), list[int]()
        self.peers = {"lan": inside, "wan": outside}
        for device, other in (("lan", inside), ("wan", outside)):
            self.host.join(device, other, device)
            self.host.receive_on(device, BOX_CPU)
            other.receive_on(device, OTHER_CPU)
        self.host.ip(f"link set lan address {BOX_MAC.hex(':')}")

    @abstractmethod
    def start(self) -> None: ...

    def settle_xdp(self) -> None:
        """With XDP a veth receives on its sender's CPU, unless it has a thread of its own."""
        for device in self.peers:
            if "xdp" in self.host.run("ip", "link", "show", device):
                _receive_in_thread(self.host, device, BOX_CPU)

    def coalesce_interrupts(self) -> None:
        """As a NIC does. Without it, a box that outruns its sender is woken for every frame.

        A veth then polls for what its peer sends, unless that has segmentation offload.
        """
        for device, peer in self.peers.items():
            peer.run("ethtool", "--features", device, "tso", "off")
            self.host.run("ethtool", "--features", device, "gro", "on")
            _receive_in_thread(self.host, device, BOX_CPU)
            for name, value in {
                "queues/rx-0/rps_cpus": 0,
                "gro_flush_timeout": _COALESCING_NANOSECONDS,
                "napi_defer_hard_irqs": 2,
            }.items():
                self.host.write(f"/sys/class/net/{device}/{name}", value)

    def let_xdp_send(self) -> None:
        """A veth takes frames from XDP only with GRO on."""
        for device, peer in self.peers.items():
            peer.run("ethtool", "--features", device, "gro", "on")
            _receive_in_thread(peer, device, OTHER_CPU)

    def launch(self, *command: object) -> Program:
        program = self.enter_context(Program([*pinned(BOX_CPU, self.host), *command], self.folder))
        self.pids.append(program.pid)
        return program

    def rest(self) -> None:
        """Until its next turn."""
        freeze(self.pids)
        self.callback(thaw, self.pids)

    def per_cpu_second(self, work: Callable[[], int], warm_up: Callable[[], object] = int) -> float:
        """`work` gives how much it got done. The caches have gone stale during the rest."""
        thaw(self.pids)
        warm_up()
        with CpuMeter(BOX_CPU, self.folder) as meter:
            done = work()
        self.rest()
        return done / meter.busy_seconds
