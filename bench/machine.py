"""What the figures need to know of this machine."""

from __future__ import annotations

import functools
import re
from pathlib import Path


@functools.cache
def tsc_hertz() -> float:
    """Linux sets BogoMIPS to twice the time-stamp counter's rate."""
    bogomips = re.findall(r"bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]
    return float(bogomips) * 1e6 / 2
