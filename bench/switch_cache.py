"""How many packets of bulk TCP still reach a worker, behind BMv2 and the simulated FPGA."""

from __future__ import annotations

import contextlib
import hashlib
import random
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, NamedTuple

from bench.checks import WrongResult
from bench.contenders.p4chain import P4CHAIN
from bench.figures import Figure
from bench.namespaces import Host
from bench.processes import Program
from bench.settings import Settings, can_run
from p4chain.client.api import Api

CONNECTIONS = 2
NAT_BYTES, ROUTED_BYTES = 5_000_000, 500_000  # for each
MOST_OF_LONG_FLOWS = 0.05
CLIENT, OUTSIDE, SERVER = "10.0.0.5", "203.0.113.1", "203.0.113.7"
# A slow switch drops what does not fit its queues.
_BUFFER_BYTES = 1 << 16
_PATIENCE_SECONDS = 300

_CHAIN_FILE = f"""
version: 1
ports:
  lan: {{device: lan, address: 10.0.0.1/24}}
  wan: {{device: wan, address: {OUTSIDE}/24}}
chains:
  - from: [lan, wan]
    functions:
"""
_NAT = f"""
      - firewall: {{rules: [allow from lan]}}
      - nat: {{address: {OUTSIDE}, match: to wan}}
      - count: {{per: session}}
"""
_ROUTED = """
      - firewall: {stateful: false, rules: [allow tcp]}
"""


class Bmv2:
    name: ClassVar[str] = "BMv2"
    target: ClassVar[str] = "bmv2"
    programs: ClassVar[Sequence[str]] = ("simple_switch_grpc",)
    needs_root: ClassVar[bool] = True


class Fpga(Bmv2):
    name = "the simulated FPGA"
    target = "fpga"
    programs = ("verilator",)


class Counts(NamedTuple):
    forwarded: int
    to_workers: int


class _Site(contextlib.ExitStack):
    def __init__(self, target: str, functions: str) -> None:
        super().__init__()
        with contextlib.ExitStack() as stack:
            self._client, box, self._server = Host(stack), Host(stack), Host(stack)
            for host, port, address, gateway in (
                (self._client, "lan", CLIENT, "10.0.0.1"),
                (self._server, "wan", SERVER, OUTSIDE),
            ):
                box.join(port, host, "eth0")
                host.ip(f"address add {address}/24 dev eth0", f"route add default via {gateway}")
                host.run("ethtool", "--features", "eth0", "tx", "off")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
            (folder / "chains.yaml").write_text(_CHAIN_FILE + functions)
            options = f"--target={target}", f"--listen=unix:{folder}/api", f"--state={folder}/state"
            command = [*box.prefix, P4CHAIN, "run", folder / "chains.yaml", *options]
            stack.enter_context(Program(command, folder)).wait_for_text("Running on")
            self._api = Api(f"unix:{folder}/api", None, None)
            self.push(stack.pop_all())

    def counts(self) -> Counts:
        found = self._api.call("GET", "counters")
        return Counts(sum(found["out"].values()), found["to_cores"])

    def transfer(self, size: int, source: str) -> None:
        """The server must get the client's very bytes, from this address."""
        with self._server.entered():
            listener = self.enter_context(socket.create_server((SERVER, 0)))
        with self._client.entered():
            senders = [self.enter_context(socket.socket()) for _ in range(CONNECTIONS)]
        listener.settimeout(_PATIENCE_SECONDS)
        try:
            with ThreadPoolExecutor(2 * CONNECTIONS) as pool:
                got = [pool.submit(_receive, listener) for _ in senders]
                sent = [pool.submit(_send, own, listener.getsockname(), size) for own in senders]
                is_intact = {own.result() for own in got} == {(source, s.result()) for s in sent}
        except OSError as error:
            raise WrongResult(f"a connection failed: {error}") from None
        if not is_intact:
            raise WrongResult(f"the server did not get the client's bytes from {source}")


def _send(connection: socket.socket, server: tuple[str, int], size: int) -> bytes:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    connection.settimeout(_PATIENCE_SECONDS)
    connection.connect(server)
    connection.sendall(data := random.randbytes(size))
    connection.shutdown(socket.SHUT_WR)
    return hashlib.sha256(data).digest()


def _receive(listener: socket.socket) -> tuple[str, bytes]:
    connection, (source, _) = listener.accept()
    with connection:
        connection.settimeout(_PATIENCE_SECONDS)
        digest = hashlib.sha256()
        while chunk := connection.recv(_BUFFER_BYTES):
            digest.update(chunk)
    return source, digest.digest()


def _long_flows(kind: type[Bmv2]) -> Figure:
    with _Site(kind.target, _NAT) as site:
        site.transfer(NAT_BYTES, OUTSIDE)
        forwarded, to_workers = site.counts()
    return Figure(
        f"Packets of NATed {NAT_BYTES // 10**6} MB flows that reach a worker, behind {kind.name}",
        f"{to_workers / forwarded:.1%}: {to_workers:,} of {forwarded:,}",
        f"Under {MOST_OF_LONG_FLOWS:.0%}",
        to_workers < MOST_OF_LONG_FLOWS * forwarded,
    )


def _routed(kind: type[Bmv2]) -> Figure:
    with _Site(kind.target, _ROUTED) as site:
        site.transfer(1, CLIENT)  # resolves both next hops
        time.sleep(1)
        before = site.counts()
        site.transfer(ROUTED_BYTES, CLIENT)
        forwarded, to_workers = (now - own for now, own in zip(site.counts(), before, strict=True))
    return Figure(
        f"The same for a stateless routed chain with known next hops, behind {kind.name}",
        f"{to_workers:,} of {forwarded:,}",
        "None",
        to_workers == 0 < forwarded,
    )


def switch_cache(_: Settings) -> Iterator[Figure]:
    for kind in filter(can_run, (Bmv2, Fpga)):
        yield _long_flows(kind)
        yield _routed(kind)
