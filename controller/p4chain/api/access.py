"""Where the API listens, and who may use it."""

from __future__ import annotations

import contextlib
import grp
import os
import re
import socket
import ssl
import stat
from pathlib import Path
from typing import NamedTuple

from p4chain.base.endpoints import is_loopback
from p4chain.base.errors import Failure, InputError, quoted

DEFAULT_ADDRESS = "127.0.0.1:8080"


def find_group(name: str | None) -> grp.struct_group | None:
    try:
        if name is None:
            return None
        return grp.getgrgid(int(name)) if re.fullmatch("[0-9]{1,9}", name) else grp.getgrnam(name)
    except KeyError:
        raise InputError(f"there is no group {quoted(name)}", "make it with groupadd") from None


def _starter() -> int:
    """The user who started this process, also through sudo."""
    uid = os.environ.get("SUDO_UID", "")
    return int(uid) if re.fullmatch("[0-9]{1,10}", uid) else os.geteuid()


class Access(NamedTuple):
    address: str | None = None  # None for the default, which need not be free
    admin_token: str = ""
    read_token: str = ""
    certificate: Path | None = None
    key: Path | None = None
    group: grp.struct_group | None = None

    @property
    def owners(self) -> set[int]:
        """The users who need no group."""
        return {0, os.geteuid(), _starter()}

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
        if self.group and self.has_tokens and not self.path:
            raise InputError("with a token, --group lets nobody in", "leave out one of the two")
        address = self.address or DEFAULT_ADDRESS
        try:
            return self._unix_socket(self.path) if self.path else self._tcp_socket(address)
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
        listener = socket.create_server((host, int(port)), family=family, backlog=socket.SOMAXCONN)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def _unix_socket(self, path: Path) -> socket.socket:
        with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
            if stat.S_ISSOCK(path.lstat().st_mode) and probe.connect_ex(str(path)):
                path.unlink()  # left by a controller that was killed
        listener = socket.socket(socket.AF_UNIX)
        os.fchmod(listener.fileno(), 0o600)  # which bind gives the file
        listener.bind(str(path))
        # Only root can give a file away.
        owner = _starter() if os.geteuid() == 0 else -1
        try:
            os.chown(path, owner, self.group.gr_gid if self.group else -1, follow_symlinks=False)
        except OSError as error:
            cause = f"cannot give {path} its owner and group: {error.strerror}"
            raise Failure(cause, "name a --group that this user is in") from None
        if self.group:
            os.chmod(path, 0o660, follow_symlinks=False)  # noqa: PTH101
        listener.listen(socket.SOMAXCONN)
        return listener

    def url_of(self, listener: socket.socket) -> str:
        if self.path:
            return f"unix:{self.path}"
        host, port, *_ = listener.getsockname()
        return f"http{'s' * bool(self.certificate)}://{f'[{host}]' if ':' in host else host}:{port}"
