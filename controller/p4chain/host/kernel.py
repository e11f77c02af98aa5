"""The kernel's network tools and settings."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from p4chain.base.errors import Failure

# They only queue, so that a packet which is sent past them comes out the same.
PLAIN_QUEUES = {"noqueue", "noop", "mq", "pfifo_fast", "fq_codel", "fq"}
_TOOL_SECONDS = 60


def find_tool(tool: str) -> str | None:
    return shutil.which(tool, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def run_tool(tool: str, *arguments: str, may_fail: bool = False) -> str:
    if (program := find_tool(tool)) is None:
        raise Failure(
            f"{tool} not found", f"install {'ethtool' if tool == 'ethtool' else 'iproute2'}"
        )
    try:
        result = subprocess.run(
            [program, *arguments], capture_output=True, errors="replace", timeout=_TOOL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"'{tool} {' '.join(arguments)}' does not finish") from None
    if result.returncode and not may_fail:
        raise Failure(f"'{tool} {' '.join(arguments)}' failed: {result.stderr.strip()}")
    return result.stdout


def query(tool: str, *arguments: str, may_fail: bool = False) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(
        run_tool(tool, "-json", *arguments, may_fail=may_fail) or "[]"
    )
    return found


def version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def setting(path: str) -> int:
    """One that the kernel lacks is 0."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/sys/net", path).read_text())
    return 0


def set_setting(path: str, value: int) -> None:
    with contextlib.suppress(OSError):
        Path("/proc/sys/net", path).write_text(str(value))
