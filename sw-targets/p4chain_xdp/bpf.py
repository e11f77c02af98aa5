"""BPF maps that remember what they hold, and the programs that p4chain was built with."""

from __future__ import annotations

import errno
import functools
import mmap
import os
from collections.abc import Iterable, Mapping

from p4chain_xdp import PROGRAMS, _libbpf
from p4chain_xdp._libbpf import Kind, Program

if not os.environ.get("P4CHAIN_BPF_LOG"):
    _libbpf.silence()


class Map(_libbpf.Map):
    def __init__(self, kind: Kind, value_size: int, entries: int, key_size: int = 4) -> None:
        entries = max(entries, 1)
        super().__init__(kind, key_size, value_size, entries)
        self._bytes = value_size * entries
        self.held: dict[bytes, bytes] = {}

    @classmethod
    def array_of(cls, value_size: int, contents: bytes) -> Map:
        """The kernel pads values to 8 bytes, so `value_size` must be a multiple of that."""
        array = cls(Kind.ARRAY, value_size, len(contents) // value_size)
        array.memory[: len(contents)] = contents
        return array

    @functools.cached_property
    def memory(self) -> mmap.mmap:
        """An array's values."""
        return mmap.mmap(self.descriptor, self._bytes)

    def update(self, entries: Mapping[bytes, bytes]) -> None:
        for key, value in entries.items():
            if self.held.get(key) != value:
                self.put(key, value)
                self.held[key] = value

    def remove(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            self.discard(key)
            del self.held[key]

    def replace(self, entries: Mapping[bytes, bytes]) -> None:
        self.remove(self.held.keys() - entries.keys())
        self.update(entries)


def load_program(file: str, name: str, maps: Mapping[str, Map], device: int = 0) -> Program:
    """With a `device`, it runs only there, and can ask the driver about a frame."""
    if not (path := PROGRAMS / f"{file}.o").exists():
        raise FileNotFoundError(errno.ENOENT, "p4chain was built without clang")
    return Program(str(path), name, maps, device)
