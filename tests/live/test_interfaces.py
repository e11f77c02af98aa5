"""What the kernel counts on a port's interface, and what is stacked on it while p4chain runs."""

import json
import socket

import pytest

from tests.support.edge_router import SERVER, EdgeRouter
from tests.support.namespaces import Network, eventually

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
