"""AF_XDP, packet sockets and the kernel's flow cache on multi-queue virtio-net, with two cores."""

import json
import random
import re
import socket

import pytest

from tests.support.cached_router import COUNT
from tests.support.edge_router import CLIENT, CLIENT6, SERVER, SERVER6, chains
from tests.support.live_wires import in_kernel
from tests.support.namespaces import Network
from tests.vm.guest import Guest
from tests.vm.linux_traffic import (
    Datagrams,
    Route,
    kernel_count,
    links,
    make_client,
    make_server,
    soon,
    waiting,
)
from tests.vm.machine import Nic

NICS = "lan0", "wan0"
# By MTU. Above 1,700 AF_XDP needs larger buffers, and above 3,400 a packet socket takes its place.
HOOKS = {1500: "xdp", 3000: "xdp", 9000: "tc"}


class Router:
    def __init__(self, network):
        self.box = box = Guest(network, *(Nic(name, queues=4) for name in NICS))
        self.client, self.server = make_client(network, box), make_server(network, box)
        # XDP then adds two receive queues, by whose numbers the kernel sends nothing.
        box.run("ethtool --set-channels wan0 combined 1")
        self.process = box.run_p4chain(chains() + COUNT, "--cores 2")

    def route(self, address=SERVER):
        return Route(self.box, self.client, self.server, address)

    def set_mtu(self, mtu):
        self.mtu = mtu
        for host in (self.client, self.server):
            host.run(f"ip link set eth0 mtu {mtu}")
        self.box.batch(f"link set {name} mtu {mtu}" for name in NICS)
        self.await_wan("up")

    def await_wan(self, state):
        wanted = [(self.mtu, HOOKS[self.mtu], own) for own in ("up", state)]
        soon(
            lambda: [(n["mtu"], n["hook"], n["state"]) for n in links(self.box).values()] == wanted
        )
        for address in (SERVER, SERVER6) if state == "up" else ():
            soon(self.route(address).pings)

    def session(self, port):
        return json.loads(self.box.get(f"/v1/sessions?filter=tcp+dst+port+{port}"))["sessions"][0]

    def segments_sent(self):
        hosts = self.client, self.server
        return sum(kernel_count(host, "TcpOutSegs TcpRetransSegs") for host in hosts)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("nics")) as network:
        yield Router(network)


@pytest.fixture(scope="module", params=HOOKS)
def router(request, running):
    running.set_mtu(request.param)
    return running


def test_the_kernel_can_forward_all_flows(router):
    driver = "xdp" if HOOKS[router.mtu] == "xdp" else "packet"
    found = [(link["driver"], link["why_not_in_kernel"]) for link in links(router.box).values()]
    assert found == [(driver, "")] * 2


def test_each_core_forwards_what_any_queue_receives(router):
    def counts():
        queues = re.findall(r"rx_queue_\d_packets: (\d+)", router.box.run("ethtool -S lan0"))
        return [*map(int, queues), *(core["packets"] for core in router.box.counters()["cores"])]

    before = counts()
    for flow in [Datagrams(router.route()) for _ in range(64)]:
        flow.echo()
    assert len(before) == (4 if HOOKS[router.mtu] == "xdp" else 2) + 2
    assert all(now > then for now, then in zip(counts(), before, strict=True))


@pytest.mark.parametrize(("address", "source"), [(SERVER, "203.0.113.1"), (SERVER6, CLIENT6)])
def test_tcp_arrives_whole_and_is_counted_as_its_segments(router, address, source):
    before = router.segments_sent()
    port, seen = router.route(address).check_tcp()
    assert seen == source
    soon(lambda: router.session(port)["state"] == "closed")
    soon(lambda: router.session(port)["packets"] == router.segments_sent() - before)


def test_full_size_frames_pass_on_a_core_and_in_the_kernel(router):
    flow, data = Datagrams(router.route()), random.randbytes(router.mtu - 28)
    flow.echo(data)
    soon(flow.is_in_kernel)
    before = in_kernel(router.box)
    flow.echo(data)
    assert in_kernel(router.box) == before + 2


def test_the_guard_drops_what_is_denied(router):
    before = router.box.counters()["guarded"]
    inside, outside = (
        h.socket(socket.AF_INET, socket.SOCK_DGRAM) for h in (router.client, router.server)
    )
    inside.bind((CLIENT, 0))
    for _ in range(10):
        outside.sendto(b"unasked", inside.getsockname())
    soon(lambda: router.box.counters()["guarded"] == before + 10)
    assert not waiting(inside)


def test_the_host_keeps_its_own_traffic(router):
    router.client.run("ping -c1 -w50 10.0.0.1")
    router.box.run(f"ping -c1 -w50 {SERVER}")


def test_a_session_outlasts_a_link_that_goes_down(router):
    def dropped():
        return router.box.counters()["dropped"].get("link_down", 0)

    def set_link(state):
        if router.mtu == 3000:
            router.box.run(f"ip link set wan0 {state}")
        else:
            router.box.set_link("wan0", state == "up")
        router.await_wan(state)

    flow = Datagrams(router.route())
    soon(flow.is_in_kernel)
    set_link("down")
    before = dropped()
    flow.client.send(b"lost")
    soon(lambda: dropped() == before + 1)
    set_link("up")
    soon(flow.is_in_kernel)


def test_what_the_driver_drops_is_counted(running):
    def dropped():
        return running.box.counters()["device_errors"]["rx_dropped"]

    running.set_mtu(1500)
    running.client.run("ip link set eth0 mtu 9000")
    flow, before = Datagrams(running.route()), dropped()
    for _ in range(5):
        flow.client.send(bytes(5000))  # more than the page that XDP has for a frame
    flow.echo()
    assert dropped() == before + 5


def test_a_stop_gives_the_nics_back(running):
    assert running.process.stop() == 0
    assert "xdp" not in running.box.run("ip link")
