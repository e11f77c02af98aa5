"""Functions that end connections, under more clients than is good for them."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import nuisance
from tests.support.namespaces import Network, eventually
from tests.support.three_hosts import PORTS, SERVER, three_hosts

LARGE = 4 << 20


@pytest.fixture
def make_site(tmp_path):
    def make(streams):
        client, box, server = three_hosts(network)
        client.batch(f"address add 10.0.0.{n}/24 dev eth0" for n in range(10, 31))
        (tmp_path / "small").write_text("small")
        (tmp_path / "large").write_bytes(bytes(LARGE))
        for name in ("small", "large"):
            os.utime(tmp_path / name, (0, 0))  # so old that they may be kept
        server.serve_http()
        chains = "chains: [{from: lan, functions: [cache, nat: {address: 203.0.113.32/29}]}]"
        box.run_p4chain(f"version: 1\n{PORTS}\nstreams: {streams}\n{chains}")
        site = SimpleNamespace(client=client, box=box)
        assert (size_of(site, "small"), size_of(site, "large")) == (5, LARGE)
        return site

    with Network(tmp_path) as network:
        yield make


def size_of(site, name):
    options = "--fail -H Host:a -o /dev/null -w %{size_download}"
    return int(site.client.fetch(f"http://{SERVER}/{name}", options).stdout)


def memory_of(site):
    """Of all the box's processes."""
    pids = site.box.run(f"ip netns pids {site.box.name}").split()
    states = (path.read_text() for pid in pids if (path := Path(f"/proc/{pid}/status")).exists())
    return sum(int(kb) << 10 for text in states for kb in re.findall(r"VmRSS:\s+(\d+)", text))


def hold(site, hosts, count, path):
    for host in hosts:
        program = f"prlimit --nofile={count + 100} {sys.executable} {nuisance.__file__}"
        own = site.client.start(f"{program} hold {SERVER} 10.0.0.{host} {count} {path}")
        eventually(own.log.read_text, 120)
        assert own.log.read_text() == "holding\n"


@pytest.mark.long
def test_100000_idle_connections_fit_in_200_mb(make_site):
    site = make_site("{}")
    hold(site, [10], 5000, "/small")  # the packet buffers take memory only as they are used
    before = memory_of(site)
    hold(site, range(11, 31), 5000, "/small")
    growth = memory_of(site) - before
    print(f"{growth / 1e6:.0f} MB")
    assert site.box.counters()["sessions"] >= 105_000 and growth < 200e6


def test_slow_readers_neither_use_up_memory_nor_shut_out_a_client(make_site):
    site = make_site("{memory: 16MiB}")
    before = memory_of(site)
    hold(site, [10, 11], 3000, "/large")
    assert site.box.counters()["dropped"]["stream_limit"] > 4000
    assert memory_of(site) - before < 48 << 20 and size_of(site, "large") == LARGE


def test_a_syn_flood_neither_uses_up_memory_nor_shuts_out_a_client(make_site):
    site = make_site("{backlog: 1000}")
    before = memory_of(site)
    site.client.start(f"{sys.executable} {nuisance.__file__} flood {SERVER}")
    eventually(lambda: site.box.counters()["in"] > 100_000, 60)
    assert [size_of(site, "small") for _ in range(10)] == [5] * 10
    assert site.box.counters()["sessions"] < 30_000 and memory_of(site) - before < 100 << 20
