"""Asks a server whether it is up, through the kernel's own connections."""

from __future__ import annotations

import asyncio
import contextlib
import re
from typing import NamedTuple


class Check(NamedTuple):
    host: str
    port: int
    seconds: float
    request: str  # empty if a connection is enough


async def is_healthy(check: Check) -> bool:
    """It takes a connection and answers any request with 2xx or 3xx."""
    try:
        async with asyncio.timeout(check.seconds):
            reader, writer = await asyncio.open_connection(check.host, check.port)
            with contextlib.closing(writer):
                if not check.request:
                    return True
                writer.write(check.request.encode())
                return bool(re.match(rb"HTTP/1\.\d [23]\d\d", await reader.readline()))
    except (OSError, ValueError):
        return False
