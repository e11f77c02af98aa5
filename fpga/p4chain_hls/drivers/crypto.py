"""Drivers of the ciphers, the hashes and ESP. No message quotes a key."""

from __future__ import annotations

import hashlib
import secrets
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from p4chain.base.addresses import Address
from p4chain.base.errors import InputError
from p4chain.base.options import AddressText, parsed_by
from p4chain.functions.ipsec.keys import SUITES, Association, parse_hex, parse_keys
from p4chain_hls.drivers.base import Driver, read_file
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal

_STAGE_KEYS, _ASSOCIATE = range(2)
_SHA_BLOCK = 64

Key = Annotated[bytes, parsed_by(parse_hex)]


class Aes(Driver):
    key: Key

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        if len(self.key) not in (16, 24, 32):
            raise InputError(f"the key has {len(self.key)} bytes", "give it 16, 24 or 32")
        yield Signal("set_key", len(self.key), self.key)


class Sha(Driver):
    bits: Literal["160", "256"] = "256"
    key: Key | None = None

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        is_sha256, key = self.bits == "256", self.key or b""
        if len(key) > _SHA_BLOCK:
            key = hashlib.new("sha256" if is_sha256 else "sha1", key).digest()
        yield Signal("configure", 0, bytes([is_sha256, self.key is not None]) + key)


class _Esp(Driver):
    file: str
    local: AddressText
    peer: AddressText
    replay_window: bool = True

    def _keys(self, element: Element, folder: Path) -> tuple[Association, list[Association]]:
        if self.local.family != self.peer.family:
            raise InputError("local and peer are of different families", "change one")
        return parse_keys(read_file(element, folder, self.file), str(folder / self.file))

    def _load(
        self, keys: Association, ends: tuple[Address, Address], name: int, mark: int
    ) -> Iterator[Signal]:
        sized = len(keys.cipher_key), keys.cipher_key, keys.salt, keys.integrity_key
        yield Signal(_STAGE_KEYS, 0, struct.pack("B32s4s32s", *sized))
        # Keys outlast a run, and an IV must never come twice under one.
        data = keys.identity.to_bytes(8) + secrets.token_bytes(8)
        data += b"".join(end.value.to_bytes(16) for end in ends)
        rest = ends[0].family, SUITES.index(keys.suite) + 1, self.replay_window
        yield Signal(_ASSOCIATE, 0, data + struct.pack(">IHHHBB?", keys.spi, name, mark, 0, *rest))


class EspOut(_Esp):
    mark: int = Field(1, ge=1, le=0xFFFF)

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        return self._load(self._keys(element, folder)[0], (self.local, self.peer), self.mark, 0)


class EspIn(_Esp):
    mark: int = Field(0, ge=0, le=0xFFFF)

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        for number, keys in enumerate(self._keys(element, folder)[1], start=1):
            yield from self._load(keys, (self.peer, self.local), number, self.mark)
