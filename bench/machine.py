"""What the figures need to know of this machine."""

from __future__ import annotations

import functools
import os
import re
import time
from pathlib import Path


@functools.cache
def tsc_hertz() -> float:
    """Linux sets BogoMIPS to twice the time-stamp counter's rate."""
    bogomips = re.findall(r"bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]
    return float(bogomips) * 1e6 / 2


def busy_seconds(cpu: int) -> float:
    """From an arbitrary start. Linux measures idle time, and only samples the other kinds."""
    ticks = re.findall(rf"^cpu{cpu} (.*)", Path("/proc/stat").read_text(), re.M)[0].split()
    idle, waiting = int(ticks[3]), int(ticks[4])
    return time.monotonic() - (idle + waiting) / os.sysconf("SC_CLK_TCK")
