"""Cached responses to wrk, for each second of the cache's CPU."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from bench.balancing import CONNECTIONS, TRIAL_SECONDS, get, request_rates
from bench.checks import WrongResult, answered_requests
from bench.contenders.balancers import BACKENDS, CLIENT, LAN, SERVICE, WAN
from bench.contenders.caches import CACHES, NGINX
from bench.figures import Figure, factor, ratios, spread
from bench.namespaces import Host
from bench.processes import Program, run
from bench.settings import Settings
from bench.veth import OTHER_CPU, Box, pinned

LEAST_AGAINST_NGINX = 2
# The size of the body, and wrk's options. The first has the target.
MANNERS = {
    "1 kB": (1000, ()),
    "1 kB, a connection each": (1000, ("--header", "Connection: close")),
    "100 kB": (100_000, ()),
}


class _Site:
    """A client, the cache and the server."""

    def __init__(self, stack: contextlib.ExitStack, kind: type[Box]) -> None:
        self._client, self._server = Host(stack), Host(stack)
        self.box = box = stack.enter_context(kind())
        box.connect(self._client, self._server)
        self._client.ip(f"address add {CLIENT}/24 dev lan", f"route add default via {LAN}")
        self._client.write("/proc/sys/net/ipv4/tcp_tw_reuse", 1)
        self._server.ip(f"address add {BACKENDS[0]}/24 dev wan", f"route add default via {WAN}")
        server = f"root {box.folder}; expires 1h; location = /status {{ stub_status; }}"
        text = NGINX.format(folder=box.folder, name="server", more="", server=server)
        (path := box.folder / "server.conf").write_text(text)
        command = [*pinned(OTHER_CPU, self._server), "nginx", "-e", "stderr", "-c", path]
        stack.enter_context(Program(command, box.folder)).wait_for(
            lambda: self._server.is_listening(80)
        )
        box.start()
        for size, _ in MANNERS.values():
            (box.folder / str(size)).write_text(body := "0123456789" * (size // 10))
            if any(get(self._client, SERVICE, f"/{size}") != body for _ in range(2)):
                raise WrongResult("it gives a wrong body")
        box.rest()

    def _served(self) -> int:
        return int(re.findall(r"\d+", get(self._server, BACKENDS[0], "/status"))[3])

    def load(self, manner: str) -> int:
        size, more = MANNERS[manner]
        options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={TRIAL_SECONDS}"]
        wrk = [*pinned(OTHER_CPU, self._client), "wrk", *options, *more]
        before, report = self._served(), run(*wrk, f"http://{SERVICE}/{size}")
        if self._served() != before + 1:
            raise WrongResult("requests reached the server")
        return answered_requests(report)


def caching(settings: Settings) -> Iterator[Figure]:
    rates = request_rates(settings, CACHES, _Site, MANNERS)
    for number, (manner, by_name) in enumerate(rates.items()):
        for name, own in by_name.items():
            yield Figure(f"{name}, {manner}", spread(own, ",.0f", " requests"))
        if len(by_name) == len(CACHES):
            gains = ratios(by_name["p4chain"], by_name["nginx"])
            least = None if number else LEAST_AGAINST_NGINX
            yield factor(f"p4chain against nginx, {manner}", gains, least)
