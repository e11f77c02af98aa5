"""The README's router on a box with a life of its own: a firewall, daemons and a container."""

import contextlib
import json
import os
import re
import signal
import socket
from pathlib import Path

from tests.support.namespaces import eventually
from tests.support.shared import P4CHAIN

CLIENT, SERVER, GATEWAY = "10.0.0.5", "198.51.100.7", "203.0.113.254"
CLIENT6, SERVER6 = "2001:db8:1::5", "2001:db8:7::7"
CONTAINER = "172.17.0.2"

CHAINS = """version: 1
ports:
  lan: {{device: lan0, driver: {driver}, address: [10.0.0.1/24, "2001:db8:1::1/64"]}}
  wan:
    device: wan0
    driver: {driver}
    address: [203.0.113.1/24, "2001:db8::1/64"]
    gateway: [203.0.113.254, "2001:db8::fe"]
chains:
  - from: [lan, wan]
    functions:
      - balance: {{service: "tcp 192.0.2.10:80", backends: 10.0.0.5}}
      - firewall: {{rules: [{rules}allow from lan, allow to lan and tcp dst port 80]}}
      - nat: {{address: 203.0.113.1, match: to wan and ip}}
"""
HOST_FIREWALL = """
table inet host {
  chain input { type filter hook input priority 0; iifname "wan0" tcp dport { 22, 2222 } drop; }
  chain out { type nat hook postrouting priority 100; ip saddr 172.17.0.0/24 oifname "wan0" masquerade; }
}
"""


def chains(driver="auto", rules=""):
    return CHAINS.format(driver=driver, rules=rules)


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listen(host, port):
    listener = host.socket(socket.AF_INET6, socket.SOCK_STREAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("::", port))
    listener.listen(4096)
    return listener


def connects(host, address, port, seconds=5):
    with host.socket(family_of(address), socket.SOCK_STREAM) as client:
        client.settimeout(seconds)
        return client.connect_ex((address, port)) == 0


def is_closed(host, address, port):
    return not connects(host, address, port, 0.3)


class EdgeRouter:
    """client - lan0, box, wan0 - server. Every host listens on ports 22 and 2222."""

    def __init__(self, network, *, is_addressed=True):
        self.network, self.process, self._is_addressed = network, None, is_addressed
        hosts = network.hosts("client", "box", "server", "container")
        self.client, self.box, self.server, self.container = hosts
        self.box.set("ipv4/ip_forward", 1)
        self.box.set("ipv6/conf/all/forwarding", 1)
        self.server.batch([f"address add {SERVER} dev lo", f"address add {SERVER6} dev lo"])
        self.cable_lan()
        self.cable_wan()
        network.join(self.container, "eth0", self.box, "docker0")
        self.box.configure("docker0", "172.17.0.1/24")
        self.container.configure("eth0", f"{CONTAINER}/24", gateways=["172.17.0.1"])
        self.load_firewall()
        self.listeners = {(h.label, port): listen(h, port) for h in hosts for port in (22, 2222)}
        network.callback(self.kill_everything)

    def cable_lan(self):
        self.network.join(self.client, "eth0", self.box, "lan0")
        gateways = ["10.0.0.1", "2001:db8:1::1"]
        self.client.configure("eth0", f"{CLIENT}/24", f"{CLIENT6}/64", gateways=gateways)
        self.box.configure("lan0", *["10.0.0.1/24", "2001:db8:1::1/64"] * self._is_addressed)

    def cable_wan(self):
        self.network.join(self.server, "eth0", self.box, "wan0")
        gateways = ["203.0.113.1", "2001:db8::1"]
        self.server.configure("eth0", f"{GATEWAY}/24", "2001:db8::fe/64", gateways=gateways)
        addresses = ["203.0.113.1/24", "2001:db8::1/64"] * self._is_addressed
        self.box.configure("wan0", *addresses, gateways=[GATEWAY] * self._is_addressed)

    def load_firewall(self):
        (path := self.network.folder / "host.nft").write_text("flush ruleset" + HOST_FIREWALL)
        self.box.run(f"nft -f {path}")

    def start(self, text=None, options=""):
        self.state = self.network.folder / "state"
        self.process = self.box.run_p4chain(text or chains(), f"--state {self.state} {options}")
        return self.process

    def p4chain(self, line):
        return self.box.attempt(f"{P4CHAIN} {line}")

    def get(self, path):
        return json.loads(self.box.fetch(f"http://127.0.0.1:8080{path}").stdout or "{}")

    def is_ready(self):
        return self.get("/readyz") == {"ready": True}

    @property
    def log(self):
        return self.process.log.read_text()

    @property
    def data_plane(self):
        return int(re.findall(r"process (\d+)", self.log)[-1])

    def kill_everything(self):
        """The controller first, or it would start another data plane."""
        if self.process is None or self.process.poll() is not None:
            return
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            pid = int((self.state / "data-plane" / "pid").read_text())
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: not any(Path(f"/proc/{pid}/task").glob("*/fd/*")))

    def forwards(self):
        return connects(self.client, SERVER, 22, 1)

    def leaks(self):
        return not (is_closed(self.server, CLIENT, 22) and is_closed(self.server, CLIENT6, 22))
