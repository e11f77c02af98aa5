"""HTTP requests from wrk to nginx, for each second of the balancer's CPU."""

from __future__ import annotations

import contextlib
import functools
import http.client
import re
import statistics
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import ClassVar, Protocol

from bench.checks import WrongResult, answered_requests
from bench.contenders.balancers import (
    BACKENDS,
    BALANCERS,
    CLIENT,
    LAN,
    SERVICE,
    WAN,
    NftablesBalancer,
    P4chainBalancer,
)
from bench.figures import Figure, factor, ratios, spread
from bench.namespaces import Host
from bench.processes import Program, run
from bench.settings import Settings, can_run
from bench.throughput import blaming
from bench.veth import COALESCED, OTHER_CPU, Box, pinned

CONNECTIONS = 128
TRIAL_SECONDS = 1
LEAST_AGAINST_HAPROXY = 3
LEAST_AGAINST_NFTABLES = 1.2  # for keep-alive, with coalescing
MANNERS = {"keep-alive": (), "a connection each": ("--header", "Connection: close")}
_PROBES = 32
_WAKING_SECONDS = 0.3  # in which a box does the chores that fell due during its rest

_NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{
    listen 80 backlog=4096;
    location = / {{ return 200 $server_addr; }}
    location = /status {{ stub_status; }}
  }}
}}
"""


class Tools:
    name: ClassVar[str] = "http"
    programs: ClassVar[Sequence[str]] = ("wrk", "nginx")
    needs_root: ClassVar[bool] = True


def get(host: Host, address: str, path: str) -> str:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=5)) as connection:
        try:
            with host.entered():
                connection.connect()
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise WrongResult(f"{address} does not answer: {error}") from None


class _Site:
    """A client, the balancer and the backends."""

    def __init__(self, stack: contextlib.ExitStack, kind: type[Box]) -> None:
        self._client, self._servers = Host(stack), Host(stack)
        self.box = box = stack.enter_context(kind())
        box.connect(self._client, self._servers)
        self._client.ip(f"address add {CLIENT}/24 dev lan", f"route add default via {LAN}")
        self._client.write("/proc/sys/net/ipv4/tcp_tw_reuse", 1)
        self._servers.ip(*(f"address add {address}/24 dev wan" for address in BACKENDS))
        self._servers.ip(f"route add default via {WAN}")
        (box.folder / "nginx.conf").write_text(_NGINX.format(folder=box.folder))
        command = ["nginx", "-e", "stderr", "-c", box.folder / "nginx.conf"]
        nginx = stack.enter_context(Program(pinned(OTHER_CPU, self._servers) + command, box.folder))
        nginx.wait_for(lambda: self._servers.is_listening(80))
        box.start()
        answers = {get(self._client, SERVICE, "/") for _ in range(_PROBES)}
        if answers != set(BACKENDS):
            raise WrongResult(f"the answers were {answers}, and not one from each backend")
        box.rest()

    def _served(self) -> int:
        return int(re.findall(r"\d+", get(self._servers, BACKENDS[0], "/status"))[3])

    def load(self, manner: str) -> int:
        options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={TRIAL_SECONDS}"]
        wrk = [*pinned(OTHER_CPU, self._client), "wrk", *options, *MANNERS[manner]]
        before, report = self._served(), run(*wrk, f"http://{SERVICE}/")
        return answered_requests(report, self._served() - before)


class Site(Protocol):
    box: Box

    def load(self, manner: str) -> int: ...


def request_rates(
    settings: Settings,
    boxes: Iterable[type[Box]],
    build: Callable[[contextlib.ExitStack, type[Box]], Site],
    manners: Collection[str],
) -> dict[str, dict[str, list[float]]]:
    """By manner and box. The boxes take turns."""
    kinds = list(filter(settings.takes, boxes)) if can_run(Tools) else []
    rates = {manner: {kind.name: list[float]() for kind in kinds} for manner in manners}
    with contextlib.ExitStack() as stack:
        sites = {}
        for kind in kinds:
            with blaming(kind.name):
                sites[kind.name] = build(stack, kind)
        for manner in list(manners) * settings.rounds:
            for name, site in sites.items():
                with blaming(name):
                    load = functools.partial(site.load, manner)
                    wake = functools.partial(time.sleep, _WAKING_SECONDS)
                    rates[manner][name].append(site.box.per_cpu_second(load, wake))
    return rates


def _coalescing_site(stack: contextlib.ExitStack, kind: type[Box]) -> Site:
    site = _Site(stack, kind)
    site.box.coalesce_interrupts()
    return site


def balancing(settings: Settings) -> Iterator[Figure]:
    rates = request_rates(settings, BALANCERS, _Site, MANNERS)
    in_kernel: list[type[Box]] = [P4chainBalancer, NftablesBalancer]
    for manner, by_name in request_rates(settings, in_kernel, _coalescing_site, MANNERS).items():
        rates[manner + COALESCED] = by_name
    for manner, by_name in rates.items():
        for name, own in by_name.items():
            yield Figure(f"{name}, {manner}", spread(own, ",.0f", " requests"))
        if modes := [own for name, own in by_name.items() if name.startswith("haproxy")]:
            gains = ratios(by_name["p4chain"], max(modes, key=statistics.median))
            label = f"p4chain against HAProxy's better mode, {manner}"
            yield factor(label, gains, LEAST_AGAINST_HAPROXY)
        if "nftables" in by_name:
            gains = ratios(by_name["p4chain"], by_name["nftables"])
            label = f"p4chain against nftables, {manner}"
            yield factor(
                label, gains, LEAST_AGAINST_NFTABLES if manner == f"keep-alive{COALESCED}" else None
            )
