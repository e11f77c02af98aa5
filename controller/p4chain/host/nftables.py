"""Commands for the kernel's nftables, through libnftables."""

from __future__ import annotations

import ctypes
import functools
import json
import re
from collections.abc import Iterable
from typing import Any

from p4chain.errors import Failure, quoted
from p4chain.layout import IPV4, IPV6

FAMILIES = {IPV4: "ip", IPV6: "ip6"}
_JSON_OUTPUT = 1 << 4


@functools.cache
def library() -> ctypes.CDLL:
    try:
        found = ctypes.CDLL("libnftables.so.1")
    except OSError:
        raise Failure("libnftables not found", "apt-get install libnftables1") from None
    found.nft_ctx_new.restype = ctypes.c_void_p
    found.nft_ctx_get_output_buffer.restype = ctypes.c_char_p
    found.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
    return found


class Nftables:
    """A table with the flag `owner` lasts as long as this connection, and nobody can flush it."""

    def __init__(self) -> None:
        self._context = context = ctypes.c_void_p(library().nft_ctx_new(0))
        library().nft_ctx_buffer_output(context)
        library().nft_ctx_buffer_error(context)
        library().nft_ctx_output_set_flags(context, _JSON_OUTPUT)

    def close(self) -> None:
        library().nft_ctx_free(self._context)

    def run(self, commands: str) -> str:
        """All take effect, or none."""
        has_failed = library().nft_run_cmd_from_buffer(self._context, commands.encode())
        output: bytes = library().nft_ctx_get_output_buffer(self._context)
        errors: bytes = library().nft_ctx_get_error_buffer(self._context)
        if has_failed:
            cause = errors.decode(errors="replace").strip()[:500]
            raise Failure(f"nftables refuses: {cause}", "check that the kernel has nf_tables")
        return output.decode(errors="replace")

    def table(self, family: str, name: str) -> list[dict[str, Any]]:
        """Its sets, chains and rules; nothing if there is no such table."""
        tables = json.loads(self.run(f"list tables {family}"))["nftables"]
        if all(item.get("table", {}).get("name") != name for item in tables):
            return []
        return list(json.loads(self.run(f"list table {family} {name}"))["nftables"])


def interface(name: str) -> str:
    """The language has no way to escape these."""
    if re.search(r'["*\\]', name):
        raise Failure(f"nftables cannot name the interface {quoted(name)}", "rename it")
    return f'"{name}"'


def listed(items: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, items))} }}"
