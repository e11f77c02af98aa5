"""Maps, programs and links, through libbpf. Each lasts as long as its object."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import struct
import weakref
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum

from p4chain_xdp import PROGRAMS

_NO_PREALLOCATION, _MAPPABLE = 1, 1 << 10
_BOUND_TO_DEVICE, _XDP, _IN_DRIVER = 1 << 6, 37, 4


class Kind(IntEnum):
    HASH = 1
    ARRAY = 2
    ARRAY_PER_CPU = 6
    PREFIXES = 11
    SOCKETS = 17


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libbpf.so.1", use_errno=True)
    if not os.environ.get("P4CHAIN_BPF_LOG"):
        library.libbpf_set_print(None)
    return library


def _call(name: str, *arguments: object) -> int:
    if (result := int(getattr(_library(), name)(*arguments))) < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def _pointer(name: str, *arguments: object) -> ctypes.c_void_p:
    function = getattr(_library(), name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


class Handle:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)


class Map(Handle):
    def __init__(self, kind: Kind, value_size: int, entries: int, key_size: int = 4) -> None:
        flags = {
            Kind.ARRAY: _MAPPABLE,
            Kind.HASH: _NO_PREALLOCATION,
            Kind.PREFIXES: _NO_PREALLOCATION,
        }
        options = struct.pack("N6I", 32, 0, 0, 0, 0, 0, flags.get(kind, 0))
        entries = max(entries, 1)
        super().__init__(
            _call("bpf_map_create", int(kind), b"p4chain", key_size, value_size, entries, options)
        )
        self._value_size, self._entries = value_size, entries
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
        return mmap.mmap(self.descriptor, self._value_size * self._entries)

    def update(self, entries: Mapping[bytes, bytes]) -> None:
        for key, value in entries.items():
            if self.held.get(key) != value:
                _call("bpf_map_update_elem", self.descriptor, key, value, ctypes.c_uint64(0))
                self.held[key] = value

    def remove(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                _call("bpf_map_delete_elem", self.descriptor, key)
            del self.held[key]

    def replace(self, entries: Mapping[bytes, bytes]) -> None:
        self.remove(self.held.keys() - entries.keys())
        self.update(entries)

    def read(self, key: bytes) -> bytes:
        value = ctypes.create_string_buffer(self._value_size)
        _call("bpf_map_lookup_elem", self.descriptor, key, value)
        return value.raw


def _parts(next_part: str, loaded: ctypes.c_void_p) -> Iterator[ctypes.c_void_p]:
    part = ctypes.c_void_p()
    while part := _pointer(next_part, loaded, part):
        yield part


def _name(kind: str, part: ctypes.c_void_p) -> str:
    return ctypes.string_at(_pointer(f"bpf_{kind}__name", part)).decode()


class Program(Handle):
    def __init__(self, file: str, name: str, maps: Mapping[str, Map], device: int = 0) -> None:
        """With a `device`, it runs only there, and can ask the driver about a frame."""
        if not (path := PROGRAMS / f"{file}.o").exists():
            raise FileNotFoundError(2, "p4chain was built without clang")
        if not (loaded := _pointer("bpf_object__open_file", bytes(path), None)):
            raise OSError(ctypes.get_errno(), f"cannot read {path.name}")
        try:
            for part in _parts("bpf_object__next_map", loaded):
                _call("bpf_map__reuse_fd", part, maps[_name("map", part)].descriptor)
            programs = {_name("program", p): p for p in _parts("bpf_object__next_program", loaded)}
            for other, part in programs.items():
                _call("bpf_program__set_autoload", part, other == name)
            if device:
                _pointer("bpf_program__set_ifindex", programs[name], device)
                _call("bpf_program__set_flags", programs[name], _BOUND_TO_DEVICE)
            _call("bpf_object__load", loaded)
            super().__init__(os.dup(_call("bpf_program__fd", programs[name])))
        finally:
            _pointer("bpf_object__close", loaded)


class Link(Handle):
    """A program in an interface's driver. Even a killed process leaves none behind."""

    def __init__(self, program: Program, interface: int) -> None:
        options = struct.pack("N2I", 16, _IN_DRIVER, 0)
        super().__init__(_call("bpf_link_create", program.descriptor, interface, _XDP, options))

    def swap(self, program: Program) -> None:
        _call("bpf_link_update", self.descriptor, program.descriptor, None)
