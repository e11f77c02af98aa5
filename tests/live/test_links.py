"""`p4chain run` follows its interfaces, and says how they stand."""

import os
import signal

import pytest

from tests.support.edge_router import SERVER, SERVER6, EdgeRouter, chains, connects, is_closed
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN

pytestmark = pytest.mark.xdist_group("links")


@pytest.fixture(scope="module", params=["auto", pytest.param("xdp", marks=pytest.mark.long)])
def router(request, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("router")) as network:
        made = EdgeRouter(network, is_addressed=False)
        made.driver = request.param
        made.start(chains(request.param))
        yield made


def wan(router):
    return router.get("/v1/status")["links"][1]


def await_health(router):
    eventually(router.is_ready)
    eventually(router.forwards)
    eventually(lambda: connects(router.box, SERVER, 22) and connects(router.box, SERVER6, 22))
    assert not router.leaks() and is_closed(router.server, "203.0.113.1", 2222)


def metrics(router):
    return router.box.fetch("http://127.0.0.1:8080/metrics").stdout


def test_a_link_that_goes_down_is_shown_and_its_routes_return_with_it(router):
    router.box.run("ip link set wan0 down")
    eventually(lambda: router.get("/readyz").get("status") == 503)
    assert wan(router)["state"] == "down" and 'p4chain_port_up{port="wan"} 0' in metrics(router)
    assert "port wan is down: wan0 has no link" in router.p4chain("status").stdout
    router.box.run("ip link set wan0 up")
    await_health(router)
    assert "port wan is down" in router.log and "port wan is up again" in router.log


def test_an_interface_that_is_made_again_is_taken_again(router):
    driver = wan(router)["driver"]
    router.box.run("ip link delete wan0")
    eventually(lambda: wan(router)["state"] == "missing")
    assert not router.is_ready() and not router.forwards()
    router.cable_wan()
    await_health(router)
    assert wan(router)["driver"] == driver


def test_the_host_may_give_a_new_interface_its_address_before_p4chain_does(tmp_path):
    with Network(tmp_path) as network:
        router = EdgeRouter(network)
        router.start(chains("packet"))
        router.box.run("ip link delete wan0")
        eventually(lambda: wan(router)["state"] == "missing")
        network.join(router.server, "eth0", router.box, "wan0")
        eventually(lambda: "metric 60000" in router.box.run("ip route show dev wan0"))
        router.box.run("ip address add 203.0.113.1/24 dev wan0")
        # It has not set the other one again.
        eventually(lambda: "2001:db8::1/64" in router.box.run("ip address show dev wan0"))


@pytest.mark.long
def test_an_interface_that_is_renamed_is_the_kernels_alone(router):
    router.box.batch(["link set wan0 down", "link set wan0 name other0 up"])
    eventually(lambda: wan(router)["state"] == "missing")
    assert "other0" not in router.box.run("nft list ruleset")
    assert "xdp" not in router.box.run("ip link show other0")
    router.box.batch(["link set other0 down", "link set other0 name wan0 up"])
    await_health(router)


@pytest.mark.long
def test_a_data_plane_starts_again_without_an_interface_that_is_gone(router):
    router.box.run("ip link delete wan0")
    os.kill(router.data_plane, signal.SIGKILL)
    eventually(lambda: router.log.count("Running on") == 2, 60)
    assert wan(router)["state"] == "missing" and connects(router.client, "10.0.0.1", 22)
    router.cable_wan()
    await_health(router)


def test_a_lower_mtu_is_told_to_senders_and_a_higher_one_is_used(router):
    def set_mtu(size, *places):
        for host, device in ((router.box, "wan0"), *places):
            host.run(f"ip link set {device} mtu {size}")
        eventually(lambda: wan(router)["mtu"] == size)
        router.client.run("ip route flush cache")

    set_mtu(1300)
    assert "mtu = 1300" in router.client.attempt(f"ping -c1 -w5 -Mdo -s1400 {SERVER}").stdout
    assert router.box.counters()["dropped"]["too_big"] == 1
    assert "its MTU is now 1300, and was 1500" in router.log
    others = (router.box, "lan0"), (router.client, "eth0"), (router.server, "eth0")
    set_mtu(3000, *others)
    eventually(lambda: router.client.attempt(f"ping -c1 -W1 -Mdo -s2900 {SERVER}").returncode == 0)
    set_mtu(1500, *others)


def test_a_new_mac_address_is_used_and_announced(router):
    await_health(router)  # an announcement only updates the neighbours that know the address
    router.box.run("ip link set wan0 address 02:00:00:00:77:01")
    eventually(lambda: wan(router)["mac"] == "02:00:00:00:77:01")
    for address in ("203.0.113.1", "2001:db8::1"):
        eventually(lambda a=address: "77:01" in router.server.run(f"ip neighbour show {a}"))
    await_health(router)


def test_an_address_is_announced_when_it_becomes_ours(router, tmp_path):
    router.server.run("ip neighbour add 203.0.113.10 lladdr 02:de:ad:00:00:01 dev eth0 nud stale")
    (path := tmp_path / "new.yaml").write_text(
        chains(router.driver).replace("192.0.2", "203.0.113")
    )
    assert router.p4chain(f"apply {path}").returncode == 0
    eventually(lambda: wan(router)["mac"] in router.server.run("ip neighbour show 203.0.113.10"))


def sent_by(router, device):
    return int(router.box.run(f"tc -s qdisc show dev {device} root").split("Sent ")[1].split()[0])


def test_shapers_that_are_added_later_shape_the_chains_traffic_too(router):
    if router.driver == "xdp":
        pytest.skip("AF_XDP sends past a shaper, as the chain file has asked")
    shaper = "root tbf rate 100mbit burst 64k latency 50ms"
    router.box.run("ip link add ifb9 up type ifb")
    for line in (
        f"qdisc add dev wan0 {shaper}",
        f"qdisc add dev ifb9 {shaper}",
        "qdisc add dev wan0 ingress",
        "filter add dev wan0 ingress pref 10 u32 match u32 0 0 action mirred egress redirect dev ifb9",
    ):
        router.box.run(f"tc {line}")
    eventually(lambda: "0x7034" in router.box.run("tc filter show dev wan0 ingress"))
    eventually(lambda: wan(router)["why_not_in_kernel"] == "ifb9 shapes what comes in")
    await_health(router)
    before = [sent_by(router, device) for device in ("wan0", "ifb9")]
    router.client.run(f"ping -c10 -i0.01 -w10 -s1000 {SERVER}")
    assert sent_by(router, "wan0") > before[0] + 10_000
    assert sent_by(router, "ifb9") > before[1] + 10_000
    for end in ("root", "ingress"):
        router.box.run(f"tc qdisc delete dev wan0 {end}")
    eventually(lambda: not wan(router)["why_not_in_kernel"])
    await_health(router)


@pytest.mark.long
def test_a_dpdk_port_has_a_tap_device_if_the_user_may_make_one(tmp_path):
    text = chains().replace("lan0", "'net_null0,no-rx=1'").replace("wan0", "'net_null1,no-rx=1'")
    with Network(tmp_path) as network:
        (box,) = network.hosts("box")
        process = box.run_p4chain(text)
        assert "via 203.0.113.254 dev p4chain1" in box.run("ip route")
        assert stop(process) == 0
        limited = f"setpriv --bounding-set -net_admin {P4CHAIN} run {tmp_path}/chains.yaml"
        log = box.start(limited).log
        eventually(lambda: "Running on" in log.read_text(), 60)
        assert "the kernel will not get port wan's packets" in log.read_text()


@pytest.mark.long
def test_a_stacked_device_takes_a_packet_socket(tmp_path):
    """A bridge's frames come in by its members, as a bond's do."""
    with Network(tmp_path) as network:
        router = EdgeRouter(network, is_addressed=False)
        router.box.batch(["link add br0 up type bridge", "link set wan0 master br0"])
        (forced := tmp_path / "xdp.yaml").write_text(chains("xdp").replace("wan0", "br0"))
        assert "br0 cannot have XDP: other interfaces" in router.p4chain(f"run {forced}").stderr
        router.start(chains().replace("wan0", "br0"))
        assert "br0 uses a packet socket: other interfaces receive for it" in router.log
        eventually(router.forwards)
        assert not router.leaks() and connects(router.server, "203.0.113.1", 2222)
