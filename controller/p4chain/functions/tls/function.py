"""`tls`: ends TLS, so that the functions after it see plain text."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

from p4chain.base.errors import InputError, Notice, quoted
from p4chain.base.options import Lowered, OneOrMore, parsed_by
from p4chain.functions.base import FunctionOptions, Place, read_beside
from p4chain.functions.streaming import Proxy
from p4chain.functions.tls.settings_pb2 import Settings
from p4chain.match.tree import Tree, equals

if TYPE_CHECKING:
    from p4chain.functions.tls.pem import Contents


_PRIVATE_KEY = re.compile(r"(?s)(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY-----).*?(-----END |\Z)")


def _server_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", text, re.ASCII):
        raise InputError(f"{quoted(text)} is not a server's name", "write it like www.example.com")
    return text.lower()


class TlsOptions(FunctionOptions):
    file: OneOrMore[str]
    others: Annotated[Literal["reject", "pass"], Lowered] = "reject"
    encrypt: bool = False
    ca: OneOrMore[str] = []
    server_name: Annotated[str, parsed_by(_server_name)] = ""


class Tls(Proxy):
    kind = "tls"
    file_options = ("file", "ca")

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._options = options = TlsOptions.read(place.node)
        for name in ("ca", "server_name"):
            if getattr(options, name) and not options.encrypt:
                cause = f"{name} is for the connection to the server, which is plain"
                raise InputError(cause, "add 'encrypt: true'", place.where(name))
        self._identities = self._read("file").identities()
        if not self._identities:
            fix = "list the certificate's file and the key's"
            raise InputError("there is no private key", fix, place.where("file"))
        self._authorities = self._read("ca").certificates
        if options.ca and not self._authorities:
            raise InputError("there is no certificate", "give the authority's", place.where("ca"))
        for certificate in (identity.chain[0] for identity in self._identities):
            if (end := certificate.parsed.not_valid_after_utc) < datetime.now(UTC):
                place.warnings.append(Notice(certificate.where, f"it expired on {end:%Y-%m-%d}"))
        text = "end TLS, and begin it anew" if options.encrypt else "end TLS"
        self.end_connections(options, text, equals("dst_port", 443))

    def _read(self, option: str) -> Contents:
        from p4chain.functions.tls.pem import Contents  # slow to load

        place, contents = self.place, Contents()
        for number, name in enumerate(getattr(self._options, option)):
            text = read_beside(place.files.read, name, place.where(option, number))
            contents.add(text, str(place.files.folder / name))
        return contents

    @staticmethod
    def without_secrets(text: str) -> str:
        return _PRIVATE_KEY.sub(r"\1\n(hidden)\n\2", text)

    def summary(self) -> str:
        return f"{len(self._identities)} certificate{'s' * (len(self._identities) != 1)}"

    def worker_options(self) -> Settings:
        texts = (identity.texts() for identity in self._identities)
        return Settings(
            stream=self.stream_options(),
            identities=[Settings.Identity(certificates=chain, key=key) for chain, key in texts],
            passes_others=self._options.others == "pass",
            encrypts=self._options.encrypt,
            authorities="".join(own.text for own in self._authorities),
            server_name=self._options.server_name,
        )


def decrypted_before(place: Place) -> list[Tree]:
    """The connections that a function at this place gets as plain text."""
    return [own.cases[0].expression.tree for own in place.earlier if isinstance(own, Tls)]
