"""A tunnel's file of keys. No message quotes any of it."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field

from p4chain.base.errors import InputError, Location

GCM = "aes-gcm"
SUITES = (GCM, "hmac-sha1", "hmac-sha256")  # the last two go with aes-ctr
MAX_INBOUND = 2
MAX_FILE_BYTES = 1 << 16

_INTEGRITY_BYTES = {"hmac-sha1": 20, "hmac-sha256": 32}
_SALT_BYTES = 4
_FORMS = "write 'out SPI aes-gcm KEY' or 'in SPI aes-ctr KEY hmac-sha256 KEY'"


@dataclass(frozen=True)
class Association:
    spi: int
    suite: str
    cipher_key: bytes = field(repr=False)
    salt: bytes = field(repr=False)
    integrity_key: bytes = field(repr=False)

    @property
    def icv_bytes(self) -> int:
        return 12 if self.suite == "hmac-sha1" else 16

    @property
    def _digest(self) -> bytes:
        whole = f"{self.spi} {self.suite} ".encode() + self.cipher_key + self.salt
        return hashlib.sha256(whole + self.integrity_key).digest()

    @property
    def identity(self) -> int:
        """A secret of the two ends, by which one knows the other's request to skip numbers."""
        return int.from_bytes(self._digest[:8])

    @property
    def label(self) -> str:
        """For files and messages."""
        return f"{self.spi:#x}-{self._digest[8:16].hex()}"


def without_keys(text: str) -> str:
    """Any file. One of keys loses all that could be a key, even in a comment."""
    if not re.search(r"(?im)^[^\S\n]*(in|out)[^\S\n]+\S+[^\S\n]+aes-", text):
        return text
    return re.sub(r"(?:0[xX])?[0-9a-fA-F]{32,}", "(hidden)", text)


def parse_hex(text: str) -> bytes:
    if not (found := re.fullmatch(r"(?:0x)?((?:[0-9a-f]{2})+)", text.strip().lower())):
        raise InputError(
            "a key is an even number of hex digits", "make one with: openssl rand -hex 20"
        )
    return bytes.fromhex(found[1])


def _association(words: list[str]) -> Association:
    is_gcm = len(words) == 4 and words[2] == GCM
    is_ctr = len(words) == 6 and words[2] == "aes-ctr" and words[4] in _INTEGRITY_BYTES
    if words[0] not in ("in", "out") or not (is_gcm or is_ctr):
        raise InputError("this is not a line of keys", _FORMS)
    is_number = re.fullmatch(r"0x[0-9a-f]{1,8}|[0-9]{1,10}", words[1])
    spi = int(words[1], 16 if "x" in words[1] else 10) if is_number else 0
    if not 256 <= spi < 1 << 32:
        raise InputError("an SPI is a number from 256 to 0xffffffff", "write it like 0x1001")
    material, integrity = parse_hex(words[3]), parse_hex(words[5]) if is_ctr else b""
    if len(material) - _SALT_BYTES not in (16, 24, 32):
        fix = "give 20, 28 or 36: the AES key, and then 4 of salt"
        raise InputError(f"the cipher's key has {len(material)} bytes", fix)
    if is_ctr and len(integrity) != (wanted := _INTEGRITY_BYTES[words[4]]):
        raise InputError(f"the key for {words[4]} has {len(integrity)} bytes", f"give {wanted}")
    key, salt = material[:-_SALT_BYTES], material[-_SALT_BYTES:]
    return Association(spi, GCM if is_gcm else words[4], key, salt, integrity)


def parse_keys(text: str, file: str) -> tuple[Association, list[Association]]:
    """The outgoing association, and the incoming ones."""
    if len(text) > MAX_FILE_BYTES:
        raise InputError("a file of keys has at most 64 KiB", "check the path", Location(file))
    found: dict[str, list[Association]] = {"out": [], "in": []}
    for number, line in enumerate(text.split("\n"), start=1):
        if not (words := line.partition("#")[0].lower().split()):
            continue
        try:
            new = _association(words)
            if any(new.cipher_key == old.cipher_key for each in found.values() for old in each):
                raise InputError("an earlier line has the same key", "give each its own")
            if any(new.spi == old.spi for old in found[words[0]]):
                raise InputError("an earlier line has the same SPI", "give each its own")
            if len(found[words[0]]) == (MAX_INBOUND if words[0] == "in" else 1):
                raise InputError(
                    f"a tunnel has one 'out' and up to {MAX_INBOUND} 'in'", "remove one"
                )
        except InputError as error:
            raise error.at(Location(file, number)) from None
        found[words[0]].append(new)
    for direction in (direction for direction, each in found.items() if not each):
        raise InputError(f"there is no '{direction}' line", _FORMS, Location(file))
    return found["out"][0], found["in"]
