"""What every contender on DPDK ports offers, and what they share."""

from __future__ import annotations

import contextlib
import operator
import signal
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from bench.checks import Expected, check_counters
from bench.processes import Program
from bench.workload import Work, Workload

SPARE_BUFFERS = 32768
_BUFFER_BYTES = 4200  # without huge pages, DPDK gives each its own page


class Ports(NamedTuple):
    """DPDK devices, one of each for every core. Without sinks, frames leave by their source."""

    sources: Sequence[str]
    sinks: Sequence[str]
    held_frames: int = 0  # that the sources keep in packet buffers

    @property
    def devices(self) -> list[str]:
        return [*self.sources, *self.sinks]

    def eal_arguments(self, more_megabytes: int = 0) -> list[str]:
        """As p4chain chooses them: huge pages only for a PCI device."""
        virtual = [f"--vdev={device}" for device in self.devices if device.startswith("net_")]
        real = [f"--allow={device}" for device in self.devices if not device.startswith("net_")]
        megabytes = ((self.held_frames + SPARE_BUFFERS) * _BUFFER_BYTES >> 20) + 128
        memory = ["--no-huge", "--no-pci", "--no-shconf", "-m", str(megabytes + more_megabytes)]
        return ["--no-telemetry", *(["--in-memory"] if real else memory), *real, *virtual]


class Counters(NamedTuple):
    received: int
    sent: int


class Contender(contextlib.ExitStack, ABC):
    """It forwards from `start` until it is closed, on the last CPUs."""

    name: ClassVar[str]
    programs: ClassVar[Sequence[str]] = ()
    needs_root: ClassVar[bool] = False
    filters: ClassVar[bool] = True
    translates: ClassVar[bool] = True
    output_queues: ClassVar[int] = 1
    lost_while_starting: ClassVar[int] = 0  # frames, at most

    def __init__(self, workload: Workload, ports: Ports, folder: Path) -> None:
        super().__init__()
        self.workload, self.work, self.ports, self.folder = workload, workload.work, ports, folder
        self.pids: list[int] = []  # the last is the one that forwards
        self._settled = Counters(0, 0)

    @classmethod
    def can_do(cls, work: Work) -> bool:
        return not (work.ipv6 or work.is_one_armed or work.cores > 1)

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def counters(self) -> Counters:
        """Quick, since a rate comes from two of these."""

    @abstractmethod
    def sessions(self) -> int: ...

    def expected(self) -> Expected:
        pool = {address.packed for address in self.work.pool if self.translates}
        return Expected(self.filters, pool)

    def settle(self) -> None:
        """From now on, no packet may be lost."""
        # Packets flow between the readings. In this order, those do not look lost.
        sent = self.counters().sent
        self._settled = Counters(self.counters().received, sent)

    def check(self) -> None:
        """After a timed run."""
        received, sent = map(operator.sub, self.counters(), self._settled)
        check_counters(received, sent, self.sessions(), self.work.flows * self.translates)

    def launch(self, *command: object, ends_by: int = signal.SIGTERM) -> Program:
        program = self.enter_context(Program(command, self.folder, ends_by))
        self.pids.append(program.pid)
        return program
