"""How long a CPU is busy, interrupts included.

Linux counts much of the interrupts that wake a tickless CPU as idle time, which flatters a box with
no timers by a factor of three. So a program of the lowest priority takes all idle time instead.
"""

from __future__ import annotations

from pathlib import Path

from bench.processes import Program, run
from bench.workload import cached

_SOURCE = Path(__file__).with_suffix(".cpp")


def _build(program: Path) -> None:
    run("c++", "-std=c++20", "-O2", _SOURCE, "-o", program)


class CpuMeter(Program):
    def __init__(self, cpu: int, folder: Path) -> None:
        program = cached("cpu_meter", _SOURCE.read_bytes(), _build)
        super().__init__(["taskset", "--cpu-list", cpu, "chrt", "--idle", 0, program], folder)
        self.wait_for(lambda: self.output.startswith("ready\n"), pause=0.001)

    @property
    def busy_seconds(self) -> float:
        """Once it has ended."""
        return float(self.output.split()[-1])
