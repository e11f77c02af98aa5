"""One NAT address, with real clients and more connections than it has ports."""

import sys
from types import SimpleNamespace

import pytest

from tests.support import nuisance
from tests.support.namespaces import Network, eventually
from tests.support.three_hosts import PORTS, SERVER, three_hosts

pytestmark = pytest.mark.long

CHAINS = (
    "chains: [{from: lan, functions: [firewall: {default: allow}, nat: {address: 203.0.113.2}]}]"
)
FETCHER = """
import socket, sys
for number in range(int(sys.argv[1])):
    source = f"10.0.0.{10 + number % 10}", 0
    with socket.create_connection((sys.argv[2], 80), 20, source) as connection:
        connection.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        assert connection.makefile("rb").read().endswith(b"server 203.0.113.2")
print("fetched", number + 1)
"""


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = three_hosts(network)
        client.batch(f"address add 10.0.0.{n}/24 dev eth0" for n in range(10, 20))
        server.serve_http()
        box.run_p4chain(f"version: 1\n{PORTS}\n{CHAINS}")
        (fetcher := tmp_path / "fetcher.py").write_text(FETCHER)

        def fetch(count):
            process = client.start(f"{sys.executable} {fetcher} {count} {SERVER}")
            process.wait()
            assert process.log.read_text() == f"fetched {count}\n"

        yield SimpleNamespace(client=client, box=box, fetch=fetch)


def test_70000_short_connections_to_one_server_all_complete(site):
    site.fetch(70_000)
    assert "nat_exhausted" not in site.box.counters()["dropped"]


def test_clients_connect_during_a_syn_flood(site):
    site.client.start(f"{sys.executable} {nuisance.__file__} flood {SERVER}")
    eventually(
        lambda: (own := site.box.counters())["sessions"] > 64_000 and own["in"] > 200_000, 300
    )
    site.fetch(200)
    assert "nat_exhausted" not in site.box.counters()["dropped"]
