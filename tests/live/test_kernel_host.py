"""Linux keeps its own job while it runs flow entries."""

import select
import sys

import pytest
from scapy.layers.inet import IP
from scapy.utils import rdpcap

from tests.support.cached_router import Flow, Router, connection, transfer
from tests.support.edge_router import SERVER, SERVER6, connects, is_closed
from tests.support.live_wires import HOOKS, in_kernel
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import output_of, program

pytestmark = pytest.mark.long
PROGRAM = '__attribute__((section("%s"))) int other(void* context) { return %d; }'
AT_TCX = """
import signal, socket, sys
from p4chain_xdp._libbpf import Link, Place, Program
link = Link(Program(sys.argv[1], "other", {}, 0), socket.if_nametoindex("lan0"), Place.INGRESS)
print("attached", flush=True)
signal.pause()
"""


@pytest.fixture(params=list(HOOKS))
def own_router(request, tmp_path):
    with Network(tmp_path) as network:
        yield Router(network, request.param)


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("router")) as network:
        yield Router(network, "tc")


def compiled(folder, section, verdict):
    (folder / "other.c").write_text(PROGRAM % (section, verdict))
    path = folder / f"{section}{verdict}.o"
    output_of(program("clang"), "-target", "bpf", "-O2", "-c", folder / "other.c", "-o", path)
    return path


def test_the_hosts_firewall_daemons_and_conntrack_see_only_their_own(own_router):
    router, flow = own_router, Flow(own_router, SERVER)
    assert connects(router.client, "10.0.0.1", 22) and is_closed(router.server, "203.0.113.1", 22)
    assert connects(router.container, SERVER, 22)
    tracked = router.box.run("cat /proc/net/nf_conntrack")
    assert "dport=22 " in tracked and f"dport={flow.port} " not in tracked
    router.load_firewall()  # which begins with a flush
    flow.await_kernel()
    assert not router.leaks()
    assert stop(router.process) == 0
    assert not flow.passes() and not router.leaks()


def test_tcpdump_sees_a_cached_flow_on_both_ports(router, tmp_path):
    flow = Flow(router, SERVER)
    line = f"tcpdump --immediate-mode -Z root -c 8 udp port {flow.port}"
    dumps = {n: router.box.start(f"{line} -i {n} -w {tmp_path}/{n}") for n in ("lan0", "wan0")}
    eventually(lambda: all("listening on" in own.log.read_text() for own in dumps.values()))
    assert flow.is_in_kernel()
    for name, client in (("lan0", flow.client.getsockname()), ("wan0", flow.server.getpeername())):
        assert dumps[name].wait(20) == 0
        packets = rdpcap(f"{tmp_path}/{name}")
        assert {(own[IP].src, own.sport) for own in packets[::2]} == {client}
        assert {(own[IP].dst, own.dport) for own in packets[1::2]} == {client}


@pytest.mark.parametrize(
    "hook", ["ingress device lan0 priority -700", "egress devices = {docker0, wan0} priority 0"]
)
def test_the_owners_netdev_chains_act_on_a_cached_flow(router, hook):
    flow, other = Flow(router, SERVER), Flow(router, SERVER6)
    rules = f"type filter hook {hook}; udp dport {flow.port} drop;"
    router.box.run(f"nft 'table netdev own {{ chain own {{ {rules} }}; }}'")
    eventually(lambda: not flow.passes())
    assert not any(flow.passes(0.02) for _ in range(10))
    if "egress" in hook:
        eventually(lambda: "the nftables table own of wan0" in router.link(0)["why_not_in_kernel"])
        assert other.passes(5)
    else:
        other.await_kernel()
    router.box.run("nft delete table netdev own")
    flow.await_kernel()


def test_other_programs_act_on_a_cached_flow(router, tmp_path):
    flow = Flow(router, SERVER)
    (tmp_path / "attach.py").write_text(AT_TCX)
    for verdict, is_dropped in ((2, True), (0, False)):
        path = compiled(tmp_path, "tc", verdict)
        other = router.box.start(f"{sys.executable} {tmp_path}/attach.py {path}")
        eventually(other.log.read_text)
        if "Invalid argument" in other.log.read_text():
            pytest.skip("the kernel has no tcx")
        eventually(lambda: not flow.passes()) if is_dropped else flow.await_kernel()
        stop(other)
        flow.await_kernel()
    router.box.run(f"ip link set lan0 xdp object {compiled(tmp_path, 'xdp', 1)} section xdp")
    assert not flow.passes()
    router.box.run(f"ip -force link set lan0 xdp object {compiled(tmp_path, 'xdp', 2)} section xdp")
    flow.await_kernel()
    router.box.run("ip link set lan0 xdp off")


@pytest.mark.parametrize("address", [SERVER, SERVER6], ids=["ipv4", "ipv6"])
def test_any_offloads_give_the_same_bytes(router, address):
    for hosts, box in (
        ("tx off rx off", "tx on gro on"),
        ("tx off rx off", "tx off gro on"),
        ("tx on rx off", "tx off gro off"),
        ("tx off rx off", "tx off gro off"),
        ("tx on rx on", "tx on gro off"),
    ):
        for host, device in ((router.client, "lan0"), (router.server, "wan0")):
            host.run(f"ethtool --features eth0 {hosts}")
            router.box.run(f"ethtool --features {device} {box}")
        before = in_kernel(router.box)
        with connection(router, address) as (client, server, _):
            for size in (*[1] * 10, 2 << 20):
                transfer(client, server, size), transfer(server, client, size)
        assert in_kernel(router.box) - before > 1000
    for host in (router.client, router.server):
        assert host.run("nstat -asz TcpInCsumErrors").split()[-2] == "0"


def test_frames_that_gro_keeps_in_lists_go_to_the_cores(router):
    flow = Flow(router, SERVER)
    router.box.run("ethtool --features lan0 rx-gro-list on")
    eventually(lambda: "rx-gro-list" in router.link(0)["why_not_in_kernel"])
    assert flow.passes(5) and not flow.is_in_kernel()
    router.box.run("ethtool --features lan0 rx-gro-list off")
    flow.await_kernel()


def test_the_owners_filters_and_shapers_act_on_a_cached_flow(own_router):
    box, flow = own_router.box, Flow(own_router, SERVER)
    box.run("tc qdisc add dev wan0 root tbf rate 1gbit burst 64k latency 50ms")
    if own_router.hook == "xdp":
        eventually(lambda: "past the qdisc tbf" in own_router.link(0)["why_not_in_kernel"])
        assert flow.passes() and not flow.is_in_kernel()
        return
    flow.await_kernel()
    for _ in range(100):
        assert flow.passes()
    assert int(box.run("tc -s qdisc show dev wan0 root").split(" pkt")[0].split()[-1]) > 100
    if own_router.hook == "tc":
        box.run("tc qdisc add dev lan0 ingress")
    box.run("tc filter add dev lan0 ingress pref 60000 bpf da bytecode '1,6 0 0 2'")  # drops all
    eventually(lambda: not flow.passes())
    box.run("tc filter change dev lan0 ingress pref 60000 handle 1 bpf da bytecode '1,6 0 0 0'")
    flow.await_kernel()


def test_xdp_sends_by_a_veth_only_while_its_peer_can_take_that(tmp_path):
    with Network(tmp_path) as network:
        flow = Flow(router := Router(network, "xdp"), SERVER)
        router.server.run("ethtool --features eth0 gro off")
        eventually(lambda: "only if its peer has GRO on" in router.link(0)["why_not_in_kernel"])
        assert all(flow.passes(5) for _ in range(100)) and not flow.is_in_kernel()
        router.server.run("ethtool --features eth0 gro on")
        flow.await_kernel()


def test_a_frozen_or_killed_data_plane_forwards_nothing_and_leaves_the_host_alone(own_router):
    router, flows = own_router, [Flow(own_router, address) for address in (SERVER, SERVER6)]
    with router.frozen():
        eventually(lambda: not any(flow.passes() for flow in flows), 5)
        assert connects(router.client, "10.0.0.1", 22)
    for flow in flows:
        flow.await_kernel()
        while select.select([flow.server], [], [], 0.1)[0]:
            flow.server.recv(99)
    router.kill_everything()
    eventually(lambda: not any(flow.passes() for flow in flows), 2)
    assert not router.leaks()
    # The guard would have taken this for a denied packet.
    router.box.run("ip address add 192.0.2.77 dev lo")
    router.box.run("nft flush chain inet host input")
    eventually(lambda: connects(router.server, "192.0.2.77", 22, 1), 5)
    assert router.p4chain(f"release --state {router.state}").returncode == 0
    assert router.leaks() and router.forwards()
