"""Builds and drives generator.cpp, on the first CPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.contenders.base import Ports
from bench.processes import CPUS, Program, run
from bench.workload import cached

PERCENTILES = ("50", "90", "99", "99.9")
_SOURCE = Path(__file__).with_suffix(".cpp")


class Trial(NamedTuple):
    sent: int
    received: int
    microseconds: list[float]  # at each of PERCENTILES, if a rate was given


def _build(program: Path) -> None:
    flags = run("pkg-config", "--cflags", "--libs", "libdpdk").split()
    run("c++", "-std=c++20", "-O2", _SOURCE, *flags, "-o", program)


class Generator(Program):
    def __init__(
        self, capture: Path, ports: Ports, folder: Path, prefix: Sequence[str] = (), queues: int = 1
    ) -> None:
        program = cached("generator", _SOURCE.read_bytes(), _build)
        eal = [f"--lcores=0@{CPUS[0]}", *ports.eal_arguments()]
        super().__init__([*prefix, program, *eal, "--", capture, queues], folder)

    def trial(self, seconds: float, rate: float = 0) -> Trial:
        """Without a rate, as fast as the frames come back."""
        self.wait_for_text("ready\n")
        seen = len(self.output)
        self.tell(f"{rate:.0f} {seconds}")
        answer = self.wait_for(
            lambda: re.search(r"trial (.*)\n", self.output[seen:]), seconds + 0.1
        )
        sent, received, *nanoseconds = answer[1].split()
        return Trial(int(sent), int(received), [float(delay) / 1000 for delay in nanoseconds])
