"""gRPC addresses and their TLS. Beyond loopback, we serve only with mutual TLS."""

from __future__ import annotations

import ipaddress
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from p4chain.base.errors import Failure, InputError, quoted

if TYPE_CHECKING:
    import grpc

SWITCH_ADDRESS = "127.0.0.1:9559"
WORKERS_ADDRESS = "127.0.0.1:9560"
# gRPC metadata on a P4Runtime write that only follows the workers' plan. Any other write ends the
# flow entries of our own switch, whose packets skip the tables.
FOLLOWS_PLAN = ("p4chain-follows-plan", "1")
MAX_MESSAGE_BYTES = 1 << 30
MAX_METADATA_BYTES = 8 << 20
_OPTIONS = (
    ("grpc.max_metadata_size", MAX_METADATA_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
)
_KEEPALIVE = (
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 10000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
)
_RETRIES = (("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 400))


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Tls(NamedTuple):
    ca: bytes
    certificate: bytes | None
    key: bytes | None
    name: str = ""  # that the server's certificate must bear, if not the address's host

    @classmethod
    def read(
        cls, ca: Path | None, certificate: Path | None, key: Path | None, *, name: str = ""
    ) -> Tls | None:
        if not (ca or certificate or key):
            return None
        if ca is None or (certificate is None) != (key is None):
            raise InputError("TLS needs a ca, and a certificate goes with its key", "give them")
        # gRPC would only say that it cannot connect.
        try:
            context = ssl.create_default_context(cafile=ca)
            if certificate:
                context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            fix = "give PEM files, the key without a password and belonging to the certificate"
            raise InputError(f"cannot use the TLS files: {error.strerror}", fix) from None
        return cls(
            ca.read_bytes(),
            certificate.read_bytes() if certificate else None,
            key.read_bytes() if key else None,
            name,
        )


class GrpcEndpoint(NamedTuple):
    address: str
    tls: Tls | None = None

    @classmethod
    def parse(cls, address: str, tls: Tls | None = None) -> GrpcEndpoint:
        host, _, port = address.rpartition(":")
        is_port = port.isascii() and port.isdigit() and 0 < int(port[:6]) < 65536
        if not (address.startswith("unix:") and address[5:]) and not (host and is_port):
            raise InputError(f"{quoted(address)} is not an address", "write HOST:PORT or unix:PATH")
        return cls(address, tls)

    @property
    def is_local(self) -> bool:
        host = self.address.rpartition(":")[0].strip("[]")
        return self.address.startswith("unix:") or is_loopback(host)

    def check_may_serve(self, fix: str) -> None:
        if self.tls.key is None if self.tls else not self.is_local:
            raise InputError(f"serving on {self.address} needs mutual TLS", fix)

    def connect(self, *, keepalive: bool = False) -> grpc.Channel:
        import grpc

        options: list[tuple[str, int | str]] = [*_OPTIONS, *_RETRIES, *_KEEPALIVE * keepalive]
        if self.tls is None:
            return grpc.insecure_channel(self.address, options)
        options += [("grpc.ssl_target_name_override", self.tls.name)] * bool(self.tls.name)
        credentials = grpc.ssl_channel_credentials(self.tls.ca, self.tls.key, self.tls.certificate)
        return grpc.secure_channel(self.address, credentials, options)

    def make_server(self, threads: int, *, timeout: float = 0) -> grpc.Server:
        """Bound, and not yet started. It cuts off a client that is silent for `timeout` seconds."""
        from concurrent.futures import ThreadPoolExecutor

        import grpc

        # gRPC would otherwise share a port with whatever has it.
        options = [*_OPTIONS, ("grpc.so_reuseport", 0)]
        if milliseconds := round(timeout * 1000):
            waits = ("grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms")
            pings = dict.fromkeys(waits, milliseconds) | {
                "grpc.keepalive_time_ms": milliseconds // 4
            }
            options += (dict(_KEEPALIVE) | pings).items()
        server = grpc.server(ThreadPoolExecutor(threads), options=options)
        try:
            if self.tls is None:
                server.add_insecure_port(self.address)
            else:
                assert self.tls.key and self.tls.certificate
                own = [(self.tls.key, self.tls.certificate)]
                credentials = grpc.ssl_server_credentials(own, self.tls.ca, True)
                server.add_secure_port(self.address, credentials)
        except RuntimeError:
            fix = "check that it is this machine's and that nothing else has it"
            raise Failure(f"cannot listen on {self.address}", fix) from None
        return server
