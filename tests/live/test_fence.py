"""No stop, crash or boot lets the kernel forward between the ports, or cuts the host off."""

import configparser
import os
import signal
import threading

import pytest

from tests.support.edge_router import (
    CLIENT,
    CONTAINER,
    SERVER,
    EdgeRouter,
    chains,
    connects,
    is_closed,
)
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import ROOT

pytestmark = pytest.mark.xdist_group("fence")


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as made:
        yield made


def assert_closed_and_reachable(router):
    assert not router.leaks() and is_closed(router.client, SERVER, 22)
    assert connects(router.client, "10.0.0.1", 22) and is_closed(router.server, "203.0.113.1", 22)
    assert connects(router.container, SERVER, 22) and connects(router.client, CONTAINER, 22)


@pytest.mark.parametrize("driver", ["auto", pytest.param("xdp", marks=pytest.mark.long)])
def test_the_ports_stay_closed_until_they_are_released(network, driver):
    router = EdgeRouter(network)
    links = router.box.run("ip -br address")
    assert router.leaks()
    router.start(chains(driver))
    assert router.forwards() and not router.leaks()
    assert "still runs on" in router.p4chain(f"release --state {router.state}").stderr

    # A reload of the host's firewall flushes every table that has no owner.
    router.load_firewall()
    assert router.forwards() and not router.leaks()
    eventually(lambda: "bridge p4chain" in router.box.run("nft list tables"))
    (saved := network.folder / "saved.nft").write_text(router.box.run("nft list ruleset"))
    router.kill_everything()
    assert_closed_and_reachable(router)
    router.box.run("ip link delete wan0")
    router.cable_wan()
    assert_closed_and_reachable(router)

    # As at boot.
    router.load_firewall()
    assert router.leaks()
    assert "between lan0, wan0" in router.p4chain(f"fence --state {router.state}").stdout
    assert_closed_and_reachable(router)
    assert "p4chain release" in router.p4chain("follow lan0 wan0").stderr

    assert "does not hold 'eth9'" in router.p4chain(f"release eth9 --state {router.state}").stderr
    assert "lan0, wan0 back" in router.p4chain(f"release --state {router.state}").stdout
    assert "No ports" in router.p4chain(f"fence --state {router.state}").stdout
    assert router.leaks() and router.forwards() and "p4c" not in router.box.run("nft list tables")
    assert len(router.box.run("ip -br address").splitlines()) == len(links.splitlines())
    router.box.run(f"nft -f {saved}")  # without the veth pairs, as at the next boot


def test_nothing_gets_in_through_a_restart_and_a_stop(network):
    router, leaks, done = EdgeRouter(network), [], threading.Event()
    router.start()

    def probe():
        while not done.is_set():
            leaks.append(connects(router.server, CLIENT, 22, 0.02))

    (prober := threading.Thread(target=probe)).start()
    try:
        os.kill(router.data_plane, signal.SIGKILL)
        eventually(lambda: router.log.count("Running on") == 2, 60)
        assert router.forwards() and stop(router.process) == 0
        assert_closed_and_reachable(router)
    finally:
        done.set()
        prober.join()
    assert len(leaks) > 10 and not any(leaks)


@pytest.mark.long
def test_a_killed_data_plane_leaves_the_ports_addresses_until_the_release(network):
    router = EdgeRouter(network, is_addressed=False)
    router.start(chains("packet"))
    router.kill_everything()
    assert_closed_and_reachable(router)
    router.box.run("ip address add 10.0.0.2/24 dev lan0")
    router.p4chain(f"release --state {router.state}")
    assert router.box.run("ip -4 -br address show lan0").split()[2:] == ["10.0.0.2/24"]
    assert "default" not in router.box.run("ip route")


BRIDGED = """version: 1
ports: {lan: {device: lan0}, wan: {device: wan0}}
chains: [{from: lan, to: wan, functions: [firewall: {rules: [allow all]}]}]
"""


@pytest.mark.long
def test_a_bridge_under_a_wire_forwards_nothing_and_keeps_its_address(network):
    router = EdgeRouter(network, is_addressed=False)
    router.server.run("ip address add 10.0.0.7/24 dev eth0")
    router.box.run("ip link add br0 up address 02:00:00:00:00:99 type bridge")
    router.box.batch(["link set lan0 master br0", "link set wan0 master br0"])
    router.box.run("ip address add 10.0.0.9/24 dev br0")
    eventually(lambda: connects(router.server, CLIENT, 22))
    router.start(BRIDGED)
    assert "the host has an address on this wire" in router.log
    for is_running in (True, False):
        for host in (router.client, router.server, router.box):
            host.run("ip neighbour flush all")
        assert connects(router.client, "10.0.0.7", 22, 2) == is_running
        assert is_closed(router.server, CLIENT, 22)
        assert connects(router.client, "10.0.0.9", 22) and connects(router.box, "10.0.0.7", 22)
        router.kill_everything()


def test_the_fence_is_up_before_the_network_and_after_the_hosts_firewall():
    fence, service = (configparser.ConfigParser(interpolation=None, strict=False) for _ in "12")
    fence.read(ROOT / "packaging/systemd/p4chain-fence.service")
    service.read(ROOT / "packaging/systemd/p4chain.service")
    assert fence["Unit"]["Before"] == fence["Unit"]["Wants"] == "network-pre.target"
    assert "nftables.service" in fence["Unit"]["After"]
    assert service["Install"]["Also"] == "p4chain-fence.service"
    assert fence["Unit"]["RequiresMountsFor"] == f"/var/lib/{service['Service']['StateDirectory']}"
