"""The README's router with its flows in the kernel, and traffic that is known to run there."""

import contextlib
import json
import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.edge_router import EdgeRouter, chains, family_of
from tests.support.live_wires import in_kernel, prepare_hook
from tests.support.namespaces import eventually, frozen

COUNT = "      - count: {per: session}\n"
# What gives a datagram an option or an extension header.
OPTIONS = {
    socket.AF_INET: (socket.IPPROTO_IP, socket.IP_RETOPTS, bytes([1, 1, 1, 0])),
    socket.AF_INET6: (socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, bytes([0, 0, 1, 4, 0, 0, 0, 0])),
}


class Router(EdgeRouter):
    def __init__(self, network, hook):
        super().__init__(network)
        peers = {"lan0": (self.client, "eth0"), "wan0": (self.server, "eth0")}
        self.hook, self.driver = hook, prepare_hook(hook, self.box, peers)
        self.start(self.text(), "--cores 2")
        eventually(self.forwards)

    def text(self, rules="", more=""):
        return chains(self.driver, rules) + COUNT + more

    def apply(self, rules="", more=""):
        (path := self.network.folder / "new.yaml").write_text(self.text(rules, more))
        answer = self.box.fetch("http://127.0.0.1:8080/v1/config", f"--fail -T {path}")
        assert answer.returncode == 0, answer.stderr

    def session(self, port):
        listed = json.loads(
            self.box.fetch(f"http://127.0.0.1:8080/v1/sessions?filter=port+{port}").stdout
        )
        return next(iter(listed["sessions"]), None)

    def link(self, port):
        return self.get("/v1/status")["links"][port]

    def frozen(self):
        """The controller too, or it would start another data plane."""
        return frozen(self.process.pid, self.data_plane)


class Flow:
    """Datagrams between the client and the server. It starts out in the kernel."""

    def __init__(self, router, address):
        self._router, kind = router, (family_of(address), socket.SOCK_DGRAM)
        self.client, self.server = router.client.socket(*kind), router.server.socket(*kind)
        self.server.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE
        self.server.bind((address, 0))
        self.port = self.server.getsockname()[1]
        self.client.connect(self.server.getsockname())
        self.server.settimeout(10), self.client.settimeout(10)
        self.client.send(b"first")
        self.server.connect(self.server.recvfrom(99)[1])
        self.await_kernel()

    def passes(self, seconds=0.2, *, is_reply=False):
        sender, receiver = (self.server, self.client) if is_reply else (self.client, self.server)
        with contextlib.suppress(OSError):  # an ICMP error about an earlier one
            sender.send(b"secret")
            return bool(select.select([receiver], [], [], seconds)[0] and receiver.recv(99))
        return False

    def is_in_kernel(self):
        before = in_kernel(self._router.box)
        have_passed = all(self.passes(is_reply=bool(n % 2)) for n in range(8))
        return have_passed and in_kernel(self._router.box) == before + 8

    def await_kernel(self):
        eventually(self.is_in_kernel)

    def numbers(self, count):
        return [int(self.server.recv(99)) for _ in range(count)]


@contextlib.contextmanager
def connection(router, address):
    family = family_of(address)
    with router.server.socket(family) as listener, router.client.socket(family) as client:
        listener.bind((address, 0)), listener.listen()
        client.settimeout(20), client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            server.settimeout(20)
            yield client, server, server.getsockname()[1]


def transfer(sender, receiver, size):
    data = random.Random(size).randbytes(size)
    with ThreadPoolExecutor(1) as thread, receiver.makefile("rb") as reader:
        thread.submit(sender.sendall, data)
        assert reader.read(size) == data
