"""A switch, workers and a controller as a user would start them, in namespaces."""

from types import SimpleNamespace

from tests.support.certificates import make_certificates, tls_options
from tests.support.namespaces import eventually
from tests.support.shared import P4CHAIN

CHAIN = """
version: 1
ports:
  lan: {id: 1, address: 10.0.0.1/24}
  wan: {id: 2, address: 203.0.113.1/24}
chains:
  - from: lan
    functions:
      - balance: {service: tcp 10.0.0.100:80, backends: [203.0.113.7, 203.0.113.8], health: {interval: 100ms, fall: 2}}
      - firewall: {rules: [log deny tcp dst port 23, allow from lan]}
      - nat: {address: 203.0.113.1}
"""
# Only a SYN opens a TCP session, so one that is lost is not picked up again.
REPLICATED = """
version: 1
replicas: 2
ports:
  lan: {id: 1, address: 10.0.0.1/24}
  wan: {id: 2, address: 203.0.113.1/24}
chains:
  - from: lan
    functions:
      - firewall: {rules: ["allow tcp[tcpflags] & (tcp-syn|tcp-ack) == tcp-syn", allow udp dst port 7000, allow icmp]}
      - nat: {address: 203.0.113.1}
"""
TARGET = """
address: 127.0.0.1:9559
tls: {ca: tls/ca.pem, certificate: tls/controller.pem, key: tls/controller.key}
pipeline: dpdk
workers:
  ports: [10, 11]
  listen: 192.0.2.1:9560
  tls: {ca: tls/ca.pem, certificate: tls/controller.pem, key: tls/controller.key}
"""
PORTS = {1: "lan", 2: "wan", 10: "to10", 11: "to11"}


def says(process, text, times=1):
    eventually(
        lambda: process.log.read_text().count(text) >= times or process.poll() is not None, 60
    )
    assert process.log.read_text().count(text) >= times, process.log.read_text()
    return process


class Site(SimpleNamespace):
    """The controller shares the switch's host. The workers reach it over a management network."""

    def __init__(self, network):
        client, server, box, *servers = network.hosts("client", "server", "box", "ten", "eleven")
        super().__init__(client=client, server=server, box=box, folder=network.folder)
        self.network = network
        self.servers = dict(zip((10, 11), servers, strict=True))
        box.run("ip link add name management type bridge")
        box.configure("management", "192.0.2.1/24")
        for host, name in zip((client, server, *servers), PORTS.values(), strict=True):
            network.join(host, "eth0", box, name)
            box.set(f"ipv6/conf/{name}/disable_ipv6", 1)
            box.configure(name)
        for number, host in self.servers.items():
            box.run(f"ip link set to{number} mtu 1690")
            self.manage(host, number)
        client.configure("eth0", "10.0.0.5/24", gateways=["10.0.0.1"])
        server.configure("eth0", "203.0.113.7/24")
        server.serve_http()
        self.tls = network.folder / "tls"
        make_certificates(self.tls, "switch", "controller", "worker")

    def manage(self, host, number):
        self.network.join(host, "eth1", self.box, f"manage{number}")
        self.box.run(f"ip link set manage{number} master management up")
        host.configure("eth1", f"192.0.2.{number}/24")
        return host

    def start_switch(self, options="", host=None):
        ports = " ".join(f"--port {number}={name}" for number, name in PORTS.items())
        line = f"{P4CHAIN} switch {ports} {tls_options(self.tls, 'switch')} {options}"
        return says((host or self.box).start(line), "Switching on")

    def start_worker(self, number, options="", tls=None):
        line = f"{P4CHAIN} worker --device eth0 --switch-port {number}"
        line += "" if "--controller" in options else " --controller 192.0.2.1:9560"
        return self.servers[number].start(
            f"{line} {tls_options(tls or self.tls, 'worker')} {options}"
        )

    def start_controller(self, target=TARGET, chain=CHAIN, command="run"):
        (self.folder / "switch.yaml").write_text(target)
        (self.folder / "chains.yaml").write_text(chain)
        return self.box.start(
            f"{P4CHAIN} {command} {self.folder}/chains.yaml --target {self.folder}/switch.yaml"
        )

    def answers(self, tries=16, url="http://203.0.113.7/"):
        results = (self.client.fetch(url) for _ in range(tries))
        return {result.stdout or result.stderr for result in results}

    def is_closed(self):
        return self.client.attempt("ping -c3 -i0.05 -W0.2 203.0.113.7").returncode == 1
