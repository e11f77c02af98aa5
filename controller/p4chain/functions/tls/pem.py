"""Certificates and private keys in PEM files. No message quotes any of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from p4chain.base.errors import InputError, Location

MAX_FILE_BYTES = 1 << 20
MAX_IDENTITIES = 256
LEAST_RSA_BITS = 2048
_PEM = serialization.Encoding.PEM
_BEGIN = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----")


class Certificate(NamedTuple):
    parsed: x509.Certificate
    where: Location

    @property
    def text(self) -> str:
        return self.parsed.public_bytes(_PEM).decode()


@dataclass
class Contents:
    certificates: list[Certificate] = field(default_factory=list)
    keys: list[tuple[PrivateKeyTypes, Location]] = field(default_factory=list, repr=False)

    def add(self, text: str, file: str) -> None:
        if len(text) > MAX_FILE_BYTES:
            raise InputError("a PEM file has at most 1 MiB", "check the path", Location(file))
        before = len(self.certificates) + len(self.keys)
        for kind, block, where in _blocks(text, file):
            try:
                if kind == "CERTIFICATE":
                    certificate = x509.load_pem_x509_certificate(block)
                    certificate.public_key()
                    self.certificates.append(Certificate(certificate, where))
                elif kind.endswith("PRIVATE KEY"):
                    self.keys.append((_private_key(block, where), where))
            except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
                raise InputError(f"this {kind.lower()} is damaged", "copy it anew", where) from None
        if len(self.certificates) + len(self.keys) == before:
            fix = "give a PEM file; for DER: openssl x509 -inform der -in FILE"
            raise InputError("it holds no certificate or key", fix, Location(file))

    def identities(self) -> list[Identity]:
        """Each certificate that has its key here, in whichever file or order."""
        if len(self.keys) > MAX_IDENTITIES:
            where = self.keys[MAX_IDENTITIES][1]
            raise InputError(f"more than {MAX_IDENTITIES} keys", "use fewer", where)
        by_subject = {own.parsed.subject: own for own in reversed(self.certificates)}
        publics = [(key.public_key(), key) for key, _ in self.keys]
        found = []
        for own in self.certificates:
            public = own.parsed.public_key()
            if key := next((key for other, key in publics if other == public), None):
                chain = [own]
                while (up := by_subject.get(chain[-1].parsed.issuer)) and up not in chain:
                    chain.append(up)
                found.append(Identity(chain, key))
        for key, where in self.keys:
            if not any(key.public_key() == own.key.public_key() for own in found):
                raise InputError("this key fits no certificate", "add its own to 'file'", where)
        return found


@dataclass(frozen=True)
class Identity:
    chain: Sequence[Certificate]  # its own, and then those that vouch for it
    key: PrivateKeyTypes = field(repr=False)

    def texts(self) -> tuple[str, str]:
        form = serialization.PrivateFormat.PKCS8
        key = self.key.private_bytes(_PEM, form, serialization.NoEncryption())
        return "".join(own.text for own in self.chain), key.decode()


def _blocks(text: str, file: str) -> Iterator[tuple[str, bytes, Location]]:
    at, line = 0, 1
    while found := _BEGIN.search(text, at):
        where = Location(file, line + text.count("\n", at, found.start()))
        if (end := text.find(last := f"-----END {found[1]}-----", found.end())) < 0:
            raise InputError(f"this {found[1].lower()} has no end", "copy it anew", where)
        line, at = where.line + text.count("\n", found.start(), end), end
        body = text[found.end() : end]
        if "ENCRYPTED" in found[1] or "Proc-Type:" in body:
            fix = "take it off with: openssl pkey -in FILE -out PLAIN"
            raise InputError("this key has a passphrase", fix, where)
        yield found[1], "\n".join([found[0], *body.split(), last]).encode(errors="replace"), where


def _private_key(block: bytes, where: Location) -> PrivateKeyTypes:
    key = serialization.load_pem_private_key(block, None)
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size < LEAST_RSA_BITS:
        raise InputError(
            f"this key has {key.key_size} bits", f"use {LEAST_RSA_BITS} or more", where
        )
    return key
