"""Commands for the kernel's nftables, through libnftables."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from p4chain.base.errors import Failure, quoted
from p4chain.base.layout import IPV4, IPV6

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
        # Asking first which tables there are fails in libnftables 1.0.6, if one has an owner.
        try:
            return list(json.loads(self.run(f"list table {family} {name}"))["nftables"])
        except Failure as failure:
            if os.strerror(errno.ENOENT) not in failure.cause:
                raise
            return []


class LastingTable:
    """One without an owner, which outlasts a crash. `keep` also puts it back after a flush."""

    def __init__(self, family: str, name: str, *, may_be_left: bool = True) -> None:
        """Unless it `may_be_left` by an earlier process, having no table takes no privilege."""
        self._family, self._name = family, name
        self._body = None if may_be_left else ""

    def keep(self, body: str) -> None:
        """An empty one removes it."""
        if body == self._body == "":
            return
        with contextlib.closing(Nftables()) as nftables:
            if body != self._body or not nftables.table(self._family, self._name):
                nftables.run(replacing(f"{self._family} {self._name}", body))
        self._body = body


def replacing(table: str, body: str, *, is_owned: bool = False) -> str:
    """Commands that put a table in the place of any earlier one. With no body, they remove it."""
    head = f"table {table} {{{' flags owner;' * is_owned}"
    return f"{head} }}\ndelete table {table}\n" + f"{head}\n{body}\n}}" * bool(body)


def chain(name: str, rules: Iterable[str]) -> str:
    return f"chain {name} {{\n" + "".join(f"{rule};\n" for rule in rules) + "}"


def interface(name: str) -> str:
    """The language has no way to escape these."""
    if re.search(r'["*\\]', name):
        raise Failure(f"nftables cannot name the interface {quoted(name)}", "rename it")
    return f'"{name}"'


def listed(items: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, items))} }}"
