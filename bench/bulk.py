"""One TCP connection from iperf3, through the routers with their default settings."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import random
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import ClassVar

from bench import frames
from bench.checks import WrongResult
from bench.contenders.routers import INSIDE, NftablesRouter, P4chainRouter, Router
from bench.figures import Figure, factor, ratios, spread
from bench.namespaces import Host
from bench.processes import Program, run
from bench.rules import Firewall
from bench.settings import Settings, can_run
from bench.throughput import blaming
from bench.veth import OTHER_CPU, pinned
from bench.workload import GATEWAY, ROUTER, Workload

LEAST_AGAINST_NFTABLES = 0.9
TRIAL_SECONDS = 1
_CHECKED_BYTES = 16 << 20
_CLIENT_PORTS = range(40000, 40100)


class Tools:
    name: ClassVar[str] = "bulk"
    programs: ClassVar[Sequence[str]] = ("iperf3",)
    needs_root: ClassVar[bool] = True


def _allowed_flow(workload: Workload) -> frames.Flow:
    allows = Firewall(workload.rules).allows
    flows = (frames.parse(frame).flow for frame, _ in workload.sample)
    for flow in (own for own in flows if own.protocol == frames.TCP and own.dst_port):
        if all(allows(flow._replace(src_port=port)) for port in _CLIENT_PORTS):
            return flow
    raise WrongResult("the rules allow no TCP connection from any port")


class _Site:
    """A client, the router and a server."""

    def __init__(self, stack: contextlib.ExitStack, kind: type[Router], workload: Workload) -> None:
        flow, self._client, server = _allowed_flow(workload), Host(stack), Host(stack)
        source, self._address = (str(ipaddress.ip_address(own)) for own in (flow.src, flow.dst))
        self._port, self._pool = flow.dst_port, str(workload.work.pool[0])
        self._router = router = stack.enter_context(kind(workload))
        router.connect(self._client, server)
        self._client.ip(
            f"address add {source} dev lan", f"route add default via {INSIDE} dev lan onlink"
        )
        self._client.write(
            "/proc/sys/net/ipv4/ip_local_port_range", f"{_CLIENT_PORTS[0]} {_CLIENT_PORTS[-1]}"
        )
        server.ip(*(f"address add {own} dev wan" for own in (GATEWAY, self._address)))
        server.ip(f"route add default via {ROUTER} dev wan onlink")
        router.start()
        router.host.ip(f"route add {source} dev lan")
        self._verify(server)
        command = ["iperf3", "--server", f"--port={self._port}"]
        iperf = stack.enter_context(Program(pinned(OTHER_CPU, server) + command, router.folder))
        iperf.wait_for(lambda: server.is_listening(self._port))
        router.rest()

    def _verify(self, server: Host) -> None:
        data, end = random.Random(0).randbytes(_CHECKED_BYTES), (self._address, self._port)
        with contextlib.ExitStack() as stack:
            with server.entered():
                listener = stack.enter_context(socket.create_server(end))
            with self._client.entered():
                sender = stack.enter_context(socket.create_connection(end, timeout=20))
            receiver, (seen_as, _) = listener.accept()
            stack.enter_context(receiver).settimeout(20)
            stack.enter_context(ThreadPoolExecutor(1)).submit(sender.sendall, data)
            arrived = stack.enter_context(receiver.makefile("rb")).read(len(data))
        if arrived != data or seen_as != self._pool:
            raise WrongResult(f"the bytes from {seen_as} were changed, or were not translated")

    def trial(self) -> tuple[float, float]:
        """Bits for each second, and for each second of the router's CPU."""
        rates = []

        def transfer() -> int:
            options = [f"--port={self._port}", f"--time={TRIAL_SECONDS}", "--zerocopy", "--json"]
            report = run(*pinned(OTHER_CPU, self._client), "iperf3", "-c", self._address, *options)
            received = json.loads(report)["end"]["sum_received"]
            rates.append(received["bits_per_second"])
            return 8 * int(received["bytes"])

        for_cpu = self._router.per_cpu_second(transfer)
        return rates[0], for_cpu


def bulk(settings: Settings) -> Iterator[Figure]:
    workload = settings.workload(replace(settings.work, routed=True))
    kinds: list[type[Router]] = [P4chainRouter, NftablesRouter] if can_run(Tools) else []
    with contextlib.ExitStack() as stack:
        sites = {}
        for kind in filter(settings.takes, kinds):
            with blaming(kind.name):
                sites[kind.name] = _Site(stack, kind, workload)
        turns = [{n: site.trial() for n, site in sites.items()} for _ in range(settings.rounds)]
    for place, (how, least) in enumerate(
        [("", LEAST_AGAINST_NFTABLES), (", for each CPU-second", None)]
    ):
        rates = {name: [turn[name][place] / 1e9 for turn in turns] for name in sites}
        for name, own in rates.items():
            yield Figure(name + how, spread(own, ".1f", " Gbit" if how else " Gbit/s"))
        if len(rates) == 2:
            yield factor(f"p4chain against nftables{how}", ratios(*rates.values()), least)
