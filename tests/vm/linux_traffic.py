"""Traffic between hosts outside a guest, through `p4chain run` on the guest's Linux interfaces."""

import json
import select
import socket

from tests.support.cached_router import connection, transfer
from tests.support.edge_router import CLIENT, CLIENT6, GATEWAY, SERVER, SERVER6, family_of
from tests.support.live_wires import in_kernel
from tests.support.namespaces import eventually
from tests.vm.guest import PATIENCE

BULK_BYTES = 300_000
LARGEST_MTU = 9000


def soon(condition):
    return eventually(condition, PATIENCE)


def attach(guest, host, *nics):
    """Puts the NICs and the host's eth0 on one switch.

    The host may send large segments. What it gets is cut and summed first, so that it checks the
    checksums which the guest has left to its NIC.
    """
    switch, end = f"{nics[0]}-switch", f"{nics[0]}-end"
    guest.outside.batch(
        [
            f"link add {switch} up type bridge mcast_snooping 0",
            f"link add {end} type veth peer name eth0 netns {host.name}",
            *(f"link set {own} mtu {LARGEST_MTU} master {switch} up" for own in (end, *nics)),
        ]
    )
    guest.outside.run(f"ethtool --features {end} tx off")


def make_client(network, guest):
    """As in tests.support.edge_router."""
    (client,) = network.hosts("client")
    attach(guest, client, "lan0")
    gateways = ["10.0.0.1", "2001:db8:1::1"]
    client.configure("eth0", f"{CLIENT}/24", f"{CLIENT6}/64", gateways=gateways)
    return client


def make_server(network, guest):
    (server,) = network.hosts("server")
    attach(guest, server, "wan0")
    gateways = ["203.0.113.1", "2001:db8::1"]
    server.configure("eth0", f"{GATEWAY}/24", "2001:db8::fe/64", gateways=gateways)
    server.configure("lo", SERVER, SERVER6)
    return server


def links(guest):
    return {link["name"]: link for link in json.loads(guest.get("/v1/status"))["links"]}


def kernel_count(host, names):
    return sum(int(row.split()[1]) for row in host.run(f"nstat -asz {names}").splitlines()[1:])


def waiting(receiver):
    """The datagrams that have come, each with its sender."""
    found = []
    while select.select([receiver], [], [], 0)[0]:
        found.append(receiver.recvfrom(LARGEST_MTU))
    return found


class Route:
    """From a client to a server's address."""

    def __init__(self, box, client, server, address=SERVER):
        self.box, self.client, self.server, self.address = box, client, server, address

    def pings(self, options=""):
        return self.client.attempt(f"ping -c1 -W1 {options} {self.address}").returncode == 0

    def check_tcp(self, *, is_in_kernel=True):
        """Gives the server's port, and the client's address as the server saw it."""
        with connection(self, self.address) as (client, server, port):
            ways = (client, server), (server, client)
            client.settimeout(PATIENCE), server.settimeout(PATIENCE)
            for way in ways * 6:
                transfer(*way, 1)
            for way in ways:
                before = in_kernel(self.box)
                transfer(*way, BULK_BYTES)
                segments = BULK_BYTES // client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)
                assert not is_in_kernel or in_kernel(self.box) - before >= segments
            source = server.getpeername()[0]
        errors = "IpExtInCsumErrors TcpInCsumErrors UdpInCsumErrors Udp6InCsumErrors"
        assert [kernel_count(host, errors) for host in (self.client, self.server)] == [0, 0]
        return port, source


class Datagrams:
    """One UDP session."""

    def __init__(self, route):
        self._box, kind = route.box, (family_of(route.address), socket.SOCK_DGRAM)
        self.client, self.server = route.client.socket(*kind), route.server.socket(*kind)
        for end in (self.client, self.server):
            end.settimeout(PATIENCE)
            end.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE
        self.server.bind((route.address, 0))
        self.client.connect(self.server.getsockname())
        self.client.send(b"first")
        self.server.connect(self.server.recvfrom(99)[1])

    def echo(self, data=b"there and back"):
        for sender, receiver in ((self.client, self.server), (self.server, self.client)):
            sender.send(data)
            assert receiver.recv(len(data) + 1) == data

    def is_in_kernel(self):
        before = in_kernel(self._box)
        for _ in range(4):
            self.echo()
        return in_kernel(self._box) == before + 8
