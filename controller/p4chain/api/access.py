"""Where the API listens, and who may use it."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import ssl
import stat
from pathlib import Path
from typing import NamedTuple

from p4chain.errors import Failure, InputError, Location, quoted
from p4chain.runtime.endpoints import is_loopback
from p4chain.textfile import read_text

DEFAULT_ADDRESS = "127.0.0.1:8080"


def read_token(path: Path | None) -> str:
    if path is None:
        return ""
    token = read_text(path, 1 << 20).strip()
    if not re.fullmatch(r"[!-~]{16,1024}", token):
        cause = "a token is one word of 16 to 1,024 ASCII characters"
        raise InputError(cause, "make one with: openssl rand -hex 32", Location(str(path)))
    return token


class Access(NamedTuple):
    address: str | None = None  # None for the default, which need not be free
    admin_token: str = ""
    read_token: str = ""
    certificate: Path | None = None
    key: Path | None = None

    @property
    def has_tokens(self) -> bool:
        return bool(self.admin_token or self.read_token)

    @property
    def path(self) -> Path | None:
        is_path = self.address and self.address.startswith("unix:")
        return Path(self.address[5:]) if self.address and is_path else None

    def listen(self) -> socket.socket:
        self._check_tls()
        if self.admin_token and self.admin_token == self.read_token:
            raise InputError("the two tokens are the same", "make another for reading")
        address = self.address or DEFAULT_ADDRESS
        try:
            return _private_socket(self.path) if self.path else self._tcp_socket(address)
        except OSError as error:
            cause = f"cannot listen on {address}: {error.strerror or error}"
            raise Failure(cause, "choose another with --listen") from None

    def _check_tls(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InputError("--certificate and --key go together", "give both")
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                    self.certificate, self.key, ""
                )
            except OSError as error:
                fix = "give PEM files, the key without a password and belonging to the certificate"
                raise InputError(f"cannot use the TLS files: {error.strerror}", fix) from None

    def _tcp_socket(self, address: str) -> socket.socket:
        host, _, port = address.rpartition(":")
        host = host.strip("[]")
        if not (host and re.fullmatch("[0-9]{1,5}", port) and int(port) < 65536):
            raise InputError(f"{quoted(address)} is not an address", "write HOST:PORT or unix:PATH")
        if not is_loopback(host) and not (self.has_tokens and self.certificate):
            raise InputError(
                f"{host} is not a loopback address, so the API needs a token and TLS",
                "add --certificate, --key, and --token-file or --read-token-file",
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, int(port)), family=family)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url_of(self, listener: socket.socket) -> str:
        if self.path:
            return f"unix:{self.path}"
        host, port, *_ = listener.getsockname()
        return f"http{'s' * bool(self.certificate)}://{f'[{host}]' if ':' in host else host}:{port}"


def _private_socket(path: Path) -> socket.socket:
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(path.lstat().st_mode) and probe.connect_ex(str(path)):
            path.unlink()  # left by a controller that was killed
    listener = socket.socket(socket.AF_UNIX)
    os.fchmod(listener.fileno(), 0o600)  # which bind gives the file
    listener.bind(str(path))
    listener.listen()
    return listener
