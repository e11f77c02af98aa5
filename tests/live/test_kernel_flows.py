"""All that holds for a session still holds while the kernel forwards its packets."""

import itertools
import json
import select
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from scapy.layers.inet import UDP
from scapy.utils import rdpcap

from tests.support import load, numbered
from tests.support.cached_router import COUNT, OPTIONS, Flow, Router, connection, transfer
from tests.support.edge_router import SERVER, SERVER6
from tests.support.live_wires import HOOKS, in_kernel, prepare_hook
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN

pytestmark = pytest.mark.xdist_group("kernel-flows")
long = pytest.mark.long
EACH_HOOK = [pytest.param(hook, marks=[long] * (hook != "tc")) for hook in HOOKS]
both_families = pytest.mark.parametrize(
    "address", [SERVER, pytest.param(SERVER6, marks=long)], ids=["ipv4", "ipv6"]
)
NO_CACHE = "sessions: {cached: 0}"
SO_RCVBUFFORCE, UDP_SEGMENT = 33, 103
SEGMENTS = 16  # to each system call, which is more than a core can take


@pytest.fixture(scope="module", params=EACH_HOOK)
def router(request, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("router")) as network:
        yield Router(network, request.param)


def test_the_status_names_the_hook(router):
    assert (router.link(0)["hook"], router.link(0)["why_not_in_kernel"]) == (
        router.hook[:3].strip("-"),
        "",
    )
    # Its owner can still add one.
    assert ("ingress" in router.box.run("tc qdisc show dev lan0")) == HOOKS[router.hook][1]


@both_families
def test_a_connection_is_counted_as_its_segments_and_ends_with_its_fins(router, address):
    def segments():
        lines = (
            host.run("nstat -asz TcpOutSegs TcpRetransSegs").splitlines()[1:]
            for host in (router.client, router.server)
        )
        return sum(int(line.split()[1]) for own in lines for line in own)

    sent, before = segments(), in_kernel(router.box)
    with connection(router, address) as (client, server, port):
        for _ in range(10):
            transfer(client, server, 1), transfer(server, client, 1)
        transfer(client, server, 4 << 20), transfer(server, client, 4 << 20)
        assert router.session(port)["state"] == "established"
    eventually(lambda: router.session(port)["state"] == "closed")
    eventually(lambda: router.session(port)["packets"] == segments() - sent, 5)
    assert in_kernel(router.box) - before > (8 << 20) / 1500 / 2


@both_families
def test_a_reset_ends_a_cached_session(router, address):
    with connection(router, address) as (client, server, port):
        before = in_kernel(router.box)
        eventually(lambda: transfer(client, server, 1) or in_kernel(router.box) > before + 10)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        with pytest.raises(ConnectionResetError):
            server.recv(1)
    assert router.session(port)["state"] == "closed"


@both_families
def test_a_denied_flow_stops_before_the_change_is_answered(router, address):
    flow, other = Flow(router, address), Flow(router, address)
    router.apply(f"deny udp dst port {flow.port}, ")
    assert not flow.passes() and not flow.passes(is_reply=True)
    assert other.is_in_kernel()
    router.apply()


@both_families
def test_no_packet_overtakes_one_that_needs_the_core(router, address):
    flow = Flow(router, address)
    with router.frozen():
        assert flow.passes()
        flow.client.sendmsg([b"0"], [OPTIONS[flow.client.family]])
        for number in range(1, 100):
            flow.client.send(b"%d" % number)
        assert not select.select([flow.server], [], [], 0.05)[0]
    assert flow.numbers(100) == list(range(100))
    flow.await_kernel()


@both_families
def test_packets_stay_in_order_while_their_entries_come_and_go(router, address):
    flow, sent, before = Flow(router, address), 0, in_kernel(router.box)
    with ThreadPoolExecutor(1) as thread:
        changes = thread.submit(lambda: [router.apply(more=own) for own in (NO_CACHE, "") * 2])
        while not changes.done():
            for number in range(sent, sent + 100):
                flow.client.send(b"%d" % number)
            assert flow.numbers(100) == list(range(sent, sent + 100))
            sent += 100
        changes.result()
    assert 0 < in_kernel(router.box) - before < sent
    flow.await_kernel()


@both_families
def test_a_flow_that_is_too_fast_for_its_core_gets_into_the_kernel_in_order(router, address):
    def flood(start):
        numbers = range(start, start + SEGMENTS)
        flow.client.send(b"".join(b"%08d" % number for number in numbers))

    def keep_flooding():
        while not has_arrived.is_set():
            flood(next(starts))

    flow, has_arrived = Flow(router, address), threading.Event()
    starts = itertools.count(1, SEGMENTS)
    flow.server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 29)
    flow.client.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 8)
    before = router.box.counters()
    with ThreadPoolExecutor(1) as thread:
        with router.frozen():
            flow.client.sendmsg([b"0"], [OPTIONS[flow.client.family]])
            for _ in range(20_000):
                flood(next(starts))
            thread.submit(keep_flooding)
        try:
            eventually(lambda: in_kernel(router.box) > before["cached"]["kernel"] + 1000)
        finally:
            has_arrived.set()
    numbers = []
    while select.select([flow.server], [], [], 0.2)[0]:
        numbers += flow.numbers(1)
    after = router.box.counters()
    assert after["dropped"]["queue_full"] > before["dropped"].get("queue_full", 0)
    assert len(numbers) > after["to_cores"] - before["to_cores"] > 1000
    assert all(one < other for one, other in itertools.pairwise(numbers))


@long
@both_families
def test_bulk_tcp_returns_to_the_kernel_from_a_core(router, address):
    def is_in_kernel():
        first, _, last = router.box.counters(), time.sleep(0.1), router.box.counters()
        return last["in"] - first["in"] > 1000 + 100 * (last["to_cores"] - first["to_cores"])

    server = router.server.serve("iperf3 --server --one-off", 5201)
    client = router.client.start(f"iperf3 -c {address} -t0 --zerocopy")
    for _ in range(3):
        eventually(is_in_kernel, 5)
        router.apply(more=NO_CACHE), router.apply()
    eventually(is_in_kernel, 5)
    stop(client), stop(server)


@long
@both_families
def test_a_flow_keeps_its_session_alive_and_loses_it_when_it_idles(router, address):
    router.apply(more="sessions: {timeouts: {udp: 2s}}")
    flow = Flow(router, address)
    for _ in range(20):
        assert flow.passes(5, is_reply=True)
        time.sleep(0.2)
    assert flow.is_in_kernel()
    time.sleep(4)
    assert not flow.passes(is_reply=True) and router.session(flow.port) is None
    router.apply()


@long
@both_families
def test_a_block_stops_the_flows_that_meet_its_monitor_and_no_others(router, address):
    flow, other = Flow(router, address), Flow(router, address)
    router.apply(more=f"      - monitor: {{match: port {flow.port} or port 9}}\n")
    other.await_kernel()
    assert flow.passes(5) and not flow.is_in_kernel()
    url = f"http://127.0.0.1:8080/v1/blocks/{flow.server.getpeername()[0]}"
    assert router.box.fetch(url, "--fail -X PUT --json {}").returncode == 0
    assert not flow.passes()
    other.await_kernel()
    router.apply()
    flow.await_kernel()


@long
@both_families
def test_a_trace_and_a_capture_see_a_cached_flow(router, address, tmp_path):
    flow, other = Flow(router, address), Flow(router, address)
    trace = router.box.start(f"{P4CHAIN} trace 'port {flow.port}'")
    eventually(lambda: flow.passes() and "in by lan" in trace.log.read_text())
    other.await_kernel()
    stop(trace, signal.SIGINT)
    flow.await_kernel()
    url = f"http://127.0.0.1:8080/v1/capture?filter=port+{flow.port}&seconds=20&count=5&side=in"
    capture = router.box.start(f"curl --noproxy * -sSfX POST -o {tmp_path}/pcap {url}")
    eventually(lambda: flow.passes() and capture.poll() == 0)
    assert [packet[UDP].load for packet in rdpcap(f"{tmp_path}/pcap")] == [b"secret"] * 5


@both_families
def test_a_flow_follows_its_next_hop_to_another_mac_address(router, address):
    flow = Flow(router, address)
    router.server.set("ipv4/conf/eth0/arp_notify", 1)
    router.server.set("ipv6/conf/eth0/ndisc_notify", 1)
    router.server.run(f"ip link set eth0 address 02:00:00:00:07:{len(address):02}")
    flow.await_kernel()


@long
@both_families
def test_a_cached_flow_obeys_the_hosts_routes_and_addresses(router, address):
    flow = Flow(router, address)
    for line in (
        f"route {{}} blackhole {address}",
        f"route {{}} {address} dev docker0",
        f"address {{}} {address} dev lo",
    ):
        router.box.run(f"ip {line.format('add')}")
        eventually(lambda: not flow.passes())
        assert not flow.passes()
        router.box.run(f"ip {line.format('delete')}")
        flow.await_kernel()


@long
@both_families
def test_a_cached_flow_follows_its_link(router, address):
    flow = Flow(router, address)
    router.box.run("ip link set wan0 mtu 1300")
    eventually(lambda: router.link(1)["mtu"] == 1300)
    flow.await_kernel()
    flow.client.send(bytes(1400))
    with pytest.raises(OSError, match="Message too long"):
        flow.client.recv(1)
    router.box.run("ip link set wan0 mtu 1500")
    router.server.run("ip link set eth0 down")
    eventually(lambda: not flow.passes() and router.box.counters()["dropped"].get("link_down"))
    router.box.run("ip link delete wan0")
    eventually(lambda: router.link(1)["state"] == "missing")
    router.cable_wan()
    prepare_hook(router.hook, router.box, {"wan0": (router.server, "eth0")})
    flow.await_kernel()
    router.client.run("ip route flush cache"), router.client.run("ip -6 route flush cache")


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=long)])
def test_changes_under_traffic_lose_nothing_and_leak_nothing(router, tmp_path, count):
    denials = [f"deny dst port {numbered.DENIED}, ", "deny udp dst portrange 7001-7999, "]
    texts = [router.text(rules) for rules in denials]
    texts += [texts[0].replace(COUNT, ""), texts[1] + "sessions: {cached: 8}"]
    (tmp_path / "texts").write_text(json.dumps(texts))
    router.server.run(f"ip address replace {load.SERVER}/24 dev eth0")
    router.server.run(f"ip route replace 203.0.113.1 dev eth0 src {load.SERVER}")
    router.apply(denials[1])
    site = SimpleNamespace(folder=tmp_path, client=router.client, server=router.server)
    before = in_kernel(router.box)
    with load.under_load(site, connections=20, rate=4000) as result:
        changes = router.box.start(f"{load.script('numbered')} change {tmp_path} {count}")
        assert changes.wait(600) == 0, changes.log.read_text()
    assert (result.lost, result.overtaken, result.flows) == ([], [], numbered.FLOWS)
    assert (result.broken, result.wrong, result.whole) == ([], 0, 20)
    assert not (tmp_path / "leaked").exists() and in_kernel(router.box) - before > result.sent / 4
    router.apply()
