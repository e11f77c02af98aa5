"""One NAT address, with real clients and more connections than it has ports."""

import sys
from types import SimpleNamespace

import pytest

from tests.support import nuisance
from tests.support.namespaces import Network
from tests.support.three_hosts import PORTS, SERVER, three_hosts

pytestmark = pytest.mark.long

CHAINS = (
    "chains: [{from: lan, functions: [firewall: {default: allow}, nat: {address: 203.0.113.2}]}]"
)


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = three_hosts(network)
        client.batch(f"address add 10.0.0.{n}/24 dev eth0" for n in range(10, 20))
        server.serve_http()
        box.run_p4chain(f"version: 1\n{PORTS}\n{CHAINS}")

        def fetch(count, syns=0):
            return client.start(
                f"{sys.executable} {nuisance.__file__} fetch {SERVER} {count} {syns}"
            )

        yield SimpleNamespace(box=box, fetch=fetch)


def assert_completes(process):
    assert process.wait() == 0, process.log.read_text()


def test_70000_short_connections_to_one_server_all_complete(site):
    assert_completes(site.fetch(70_000))
    assert "nat_exhausted" not in site.box.counters()["dropped"]


def test_clients_connect_during_a_syn_flood(site):
    flooding = site.fetch(1000, syns=150)
    while flooding.poll() is None:
        assert_completes(site.fetch(200))
    assert_completes(flooding)
    counters = site.box.counters()
    assert counters["out"]["wan"] > 150_000 and 64_000 < counters["sessions"] < 65_000
    assert "nat_exhausted" not in counters["dropped"]
