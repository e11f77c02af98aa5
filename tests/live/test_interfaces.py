"""What the kernel counts on a port's interface, and what is stacked on it while p4chain runs."""

import json
import socket

import pytest

from tests.support.edge_router import GATEWAY, SERVER, EdgeRouter, chains, connects
from tests.support.esp import Peer
from tests.support.namespaces import Network, eventually
from tests.support.shared import P4CHAIN

pytestmark = pytest.mark.xdist_group("interfaces")


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("router")) as network:
        made = EdgeRouter(network)
        made.start()
        yield made


def test_an_interfaces_drops_stay_counted_when_it_is_made_again(router):
    def dropped():
        return router.box.counters()["device_errors"]["tx_dropped"]

    for _ in range(2):
        eventually(router.forwards)
        before = dropped()
        router.server.run("ip link set eth0 mtu 1280")  # a veth drops what its peer cannot take
        sender = router.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
        for _ in range(5):
            sender.sendto(bytes(1400), (SERVER, 9))
        eventually(lambda before=before: dropped() == before + 5)
        router.box.run("ip link delete wan0")
        assert dropped() >= before + 5
        router.cable_wan()


def test_a_device_that_comes_later_is_recorded_for_the_next_boot(router):
    router.box.run("ip link add late0 link lan0 type macvlan")
    eventually(lambda: ["wan0", "late0"] in json.loads((router.state / "fence.json").read_text()))
    assert "between lan0, late0, wan0" in router.p4chain(f"fence --state {router.state}").stdout


@pytest.mark.long
def test_af_xdp_gets_a_socket_for_a_queue_that_is_added(tmp_path):
    with Network(tmp_path) as network:
        router = EdgeRouter(network)
        router.start(chains("xdp"))
        if router.box.attempt("ethtool --set-channels lan0 rx 2").returncode:
            pytest.skip("a veth has no more queues than the machine has CPUs")
        router.client.run("ethtool --set-channels eth0 tx 2")
        eventually(lambda: all(connects(router.client, SERVER, 22, 0.9) for _ in range(32)))
        assert router.get("/v1/status")["links"][0]["driver"] == "xdp"
        assert "rx_queue_1_xdp_redirect: 0\n" not in router.box.run("ethtool -S lan0")


@pytest.mark.long
def test_a_tunnel_runs_without_the_tun_device_and_the_host_sends_nothing_past_it(tmp_path):
    with Network(tmp_path) as network:
        router, peer = EdgeRouter(network), Peer(tmp_path, peer=GATEWAY)
        tunnel = f"      - ipsec: {{peer: {GATEWAY}, remote: {SERVER}/32, file: {peer.file}}}\n"
        (path := tmp_path / "chains.yaml").write_text(chains() + tunnel)
        line = f"mount -t tmpfs none /dev/net && exec {P4CHAIN} run {path}"
        process = router.box.start(f"unshare --mount sh -c '{line}'")
        eventually(lambda: "Running on" in process.log.read_text() or process.poll(), 60)
        assert "the kernel will not get port wan's packets" in process.log.read_text()
        assert connects(router.box, GATEWAY, 22) and not connects(router.box, SERVER, 22, 0.3)
