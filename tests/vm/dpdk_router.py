"""`p4chain run` in a guest, routing between NICs that DPDK drives, with a Linux host at each."""

import contextlib
import json
import random
import select
import socket
from pathlib import Path

from tests.support.namespaces import eventually
from tests.vm.guest import PATIENCE

JUMBO = 9000
_UDP_HEADERS = 28
_FORCE_RECEIVE_BUFFER = 33
# Fewer than the shortest ring holds, so that no frame may be lost however slow the guest is.
_WINDOW = 64
_SECONDS_FOR_A_FRAME = 60


class Neighbour:
    """The host at a NIC's cable."""

    def __init__(self, network, guest, nic, number):
        self.nic, (self.host,) = nic, network.hosts(nic)
        self.address, self.address6 = f"10.0.{number}.5", f"2001:db8:{number}::5"
        self.gateway, self.gateway6 = f"10.0.{number}.1", f"2001:db8:{number}::1"
        guest.wire(nic, self.host)
        self.host.run(f"ip link set dev eth0 mtu {JUMBO}")
        addresses = f"{self.address}/24", f"{self.address6}/64"
        self.host.configure("eth0", *addresses, gateways=[self.gateway, self.gateway6])

    def udp(self):
        end = self.host.socket(socket.AF_INET, socket.SOCK_DGRAM)
        end.setsockopt(socket.SOL_SOCKET, _FORCE_RECEIVE_BUFFER, 1 << 25)
        end.bind((self.address, 0))
        end.settimeout(_SECONDS_FOR_A_FRAME)
        return end


class Router:
    def __init__(self, guest, neighbours, driver, functions, *, cores, mtu):
        self.guest, self.neighbours = guest, neighbours
        ports = "".join(
            f"\n  {nic}: {{device: '{guest.bind(nic, driver)}', mtu: {mtu},"
            f" address: [{own.gateway}/24, '{own.gateway6}/64']}}"
            for nic, own in neighbours.items()
        )
        chain = f"{{from: [{', '.join(neighbours)}], functions: [{', '.join(functions)}]}}"
        self.process = guest.run_p4chain(
            f"version: 1\nports:{ports}\nchains: [{chain}]",
            f"--cores {cores} --state /run/tests/{random.randbytes(4).hex()}",
        )

    def __enter__(self):
        eventually(lambda: set(self.links().values()) == {"up"}, PATIENCE)
        return self

    def __exit__(self, *_):
        assert self.process.stop() == 0, self.process.log.read_text()

    def get(self, path):
        return json.loads(self.guest.get(f"/v1/{path}"))

    def links(self):
        return {link["name"]: link["state"] for link in self.get("status")["links"]}

    def data_plane(self):
        """Its folder in /proc."""
        (pid,) = self.guest.run("pgrep --full p4chain_agent").split()
        return Path("/proc", pid)

    def session(self, client, server):
        """Two UDP sockets that have heard from each other."""
        near, far = self.neighbours[client].udp(), self.neighbours[server].udp()
        near.connect(far.getsockname())
        far.connect(_first_to_arrive(near, far))
        _first_to_arrive(far, near)
        return near, far


def _first_to_arrive(sender, receiver):
    """Gives the source of an empty datagram. Those before it may have waited for ARP in vain."""

    def arrives():
        with contextlib.suppress(OSError):
            sender.send(b"")
        return select.select([receiver], [], [], 2)[0]

    eventually(arrives, _SECONDS_FOR_A_FRAME)
    return receiver.recvfrom(1)[1]


def receive(end):
    """The next datagram that is not empty."""
    while not (payload := end.recv(JUMBO)):
        pass
    return payload


def carry(sender, receiver, sizes):
    """Sends IP packets of these sizes, and insists that each arrives, whole and in order."""
    carry_at_once([(sender, receiver)], sizes)


def carry_at_once(pairs, sizes):
    chance = random.Random(0)
    packets = [(*pair, chance.randbytes(size - _UDP_HEADERS)) for size in sizes for pair in pairs]
    for start in range(0, len(packets), _WINDOW):
        for sender, _, payload in (window := packets[start : start + _WINDOW]):
            sender.send(payload)
        for number, (_, receiver, payload) in enumerate(window, start):
            assert receive(receiver) == payload, f"packet {number}"
