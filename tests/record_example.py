"""Records examples/edge.pcap anew. As root: python -m tests.record_example"""

import signal
import tempfile
from pathlib import Path

from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import ROOT

with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
    client, server = network.hosts("client", "server")
    network.join(client, "eth0", server, "eth0")
    for host in (client, server):
        # So that the capture holds what a cable would: whole checksums, and frames within the MTU.
        host.run("ethtool -K eth0 tx off tso off gso off")
    server.configure(
        "eth0",
        "10.0.0.1/24",
        "2001:db8:1::1/64",
        "198.51.100.7/32",
        "203.0.113.10/32",
        "2001:db8:9::7/128",
    )
    client.configure(
        "eth0", "10.0.0.5/24", "2001:db8:1::5/64", gateways=["10.0.0.1", "2001:db8:1::1"]
    )
    (network.folder / "page").write_text("A page of some length.\n" * 200)
    server.serve_http()
    client.run("ping -c1 -w10 2001:db8:9::7")
    wanted = "(tcp or icmp or (icmp6 and ip6[40] < 130))"
    recorder = client.start(
        f"tcpdump --immediate-mode -Z root -i eth0 -w {ROOT}/examples/edge.pcap '{wanted}'"
    )
    eventually(lambda: "listening" in recorder.log.read_text())
    for url in (
        "198.51.100.7/page",
        "[2001:db8:9::7]/",
        *["203.0.113.10/"] * 3,
        "198.51.100.7:23/",
    ):
        client.fetch(f"http://{url}")
    client.run("ping -c1 -s 3000 198.51.100.7")
    client.run("ping -c2 -i0.2 2001:db8:9::7")
    stop(recorder, signal.SIGINT)
