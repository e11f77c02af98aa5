"""A client, a box with the interfaces lan0 and wan0, and a server, over cables that may be bad."""

import sys

from tests.support import lossy_link
from tests.support.namespaces import eventually

SERVER = "203.0.113.7"
PORTS = """ports:
  lan: {device: lan0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}
  wan: {device: wan0, address: [203.0.113.1/24, "2001:db8::1/64"]}"""


def three_hosts(network, loss=0, delay=0):
    client, box, server = network.hosts("client", "box", "server")
    for host, device in ((client, "lan0"), (server, "wan0")):
        if not loss:
            network.join(host, "eth0", box, device)
            continue
        (link,) = network.hosts("link")
        network.join(host, "eth0", link, "one")
        network.join(box, device, link, "other")
        host.run("ethtool -K eth0 tx off")
        box.run(f"ethtool -K {device} tx off")
        for name in ("one", "other"):
            link.configure(name)
        cable = link.start(f"{sys.executable} {lossy_link.__file__} one other {loss} {delay}")
        eventually(lambda cable=cable: "carrying" in cable.log.read_text())
    client.configure(
        "eth0", "10.0.0.5/24", "2001:db8:1::5/64", gateways=["10.0.0.1", "2001:db8:1::1"]
    )
    server.configure("eth0", f"{SERVER}/24", "2001:db8::7/64", gateways=["2001:db8::1"])
    return client, box, server


def tcp_counter(host, name):
    rows = [line.split() for line in host.run("cat /proc/net/netstat").splitlines()[:2]]
    return int(dict(zip(*rows, strict=True))[name])
