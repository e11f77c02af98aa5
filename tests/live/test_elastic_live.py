"""Linux's own TCP through workers that are rescaled, drained, killed and cut off."""

import re
import signal
import time

import pytest

from tests.support.load import ask, rescaling, tell, under_load
from tests.support.namespaces import Network, eventually, stop
from tests.support.own_switch import PORTS, REPLICATED, TARGET, Site, says
from tests.support.shared import P4CHAIN

pytestmark = pytest.mark.xdist_group("own switch")


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        yield Site(network)


def start(site, chain=REPLICATED):
    site.start_switch()
    workers = {n: site.start_worker(n, f"--cores 2 --name w{n}") for n in (10, 11)}
    return workers, says(site.start_controller(TARGET, chain, "serve"), "Running on")


def buckets_by_worker(site):
    return [worker["buckets"] for worker in ask(site.box, "status")["workers"]]


def moved(site):
    metrics = site.box.fetch("http://127.0.0.1:8080/metrics").stdout
    return float(re.search(r"^p4chain_moved_buckets_total (.*)", metrics, re.MULTILINE)[1])


def has_copies_of_all(site, count):
    return sum(worker["replicas"] for worker in ask(site.box, "status")["workers"]) >= count


def test_connections_outlast_a_move_and_then_a_failover(site):
    workers, controller = start(site)
    with under_load(site, 20, rate=200) as result:
        tell(site.box, "scale 1")
        assert sorted(buckets_by_worker(site)) == [0, 256]
    assert (result.whole, result.wrong, result.broken) == (20, 0, [])
    assert (result.lost, result.overtaken, result.flows) == ([], [], 16)

    tell(site.box, "sessions --delete all")
    with under_load(site, 20, rate=200) as result:
        eventually(lambda: has_copies_of_all(site, 20 + 16))
        stop(workers[10 + buckets_by_worker(site).index(256)], signal.SIGKILL)
        says(controller, "256 of them to a standby")
    assert (result.whole, result.wrong, result.broken, result.flows) == (20, 0, [], 16)


@pytest.mark.long
def test_a_thousand_connections_outlast_moves_a_drain_and_a_killed_worker(site):
    workers, controller = start(site)
    with under_load(site, 1000) as result:
        with rescaling(site, 1, 4, 2, 3):
            eventually(lambda: moved(site) > 5000, 120)
        tell(site.box, "scale auto")

        assert "can be stopped" in tell(site.box, "drain w10")
        assert buckets_by_worker(site) == [0, 256] and stop(workers[10]) == 0
        workers[10] = site.start_worker(10, "--cores 3 --name w10")
        eventually(lambda: buckets_by_worker(site)[0] > 64 and has_copies_of_all(site, 1000))
    assert (result.whole, result.wrong, result.broken) == (1000, 0, [])
    assert (result.lost, result.overtaken, result.flows) == ([], [], 16)

    tell(site.box, "sessions --delete all")
    with under_load(site, 1000) as result:
        for number in (11, 10):
            with rescaling(site, 2, 4):
                before = moved(site)
                eventually(lambda before=before: moved(site) > before + 500, 60)
            tell(site.box, "scale auto")
            eventually(lambda: all(buckets_by_worker(site)) and has_copies_of_all(site, 1000))
            stop(workers[number], signal.SIGKILL)
            says(controller, "of them to a standby", 1 + (number == 10))
            site.start_worker(number, "--cores 2")
            eventually(lambda: all(buckets_by_worker(site)))
    assert (result.whole, result.wrong, result.broken, result.flows) == (1000, 0, [], 16)


@pytest.mark.long
def test_without_replicas_a_killed_workers_connections_break(site):
    workers, _ = start(site, REPLICATED.replace("replicas: 2", ""))
    with under_load(site, 100) as result:
        stop(workers[11], signal.SIGKILL)
        eventually(lambda: buckets_by_worker(site) == [256, 0])
    assert 20 < result.whole < 80 and len(result.broken) == 100 - result.whole
    assert site.answers(8) == {"server 203.0.113.1"}


FAILURES = {
    "killed": (),
    "frozen": (),
    "unplugged": ("manage10", "to10"),
    "cut off from the controller": ("manage10",),
    "cut off from the switch": ("to10",),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.long
def test_a_failed_workers_buckets_go_elsewhere_within_a_second_and_come_back(site, failure):
    """That worker also stands for the box."""
    workers, controller = start(site)
    links = FAILURES[failure]
    with under_load(site, 100) as result:
        eventually(lambda: has_copies_of_all(site, 100))
        if not links:
            workers[10].send_signal(signal.SIGKILL if failure == "killed" else signal.SIGSTOP)
        for link in links:
            site.box.run(f"ip link set {link} down")
        says(controller, "buckets have gone" if links != ("to10",) else "it gets no buckets")
        eventually(lambda: buckets_by_worker(site) == [0, 256])
        site.client.run("ping -c1 -w5 10.0.0.1")
        time.sleep(2)
        if failure == "killed":
            site.start_worker(10)
        workers[10].send_signal(signal.SIGCONT)
        for link in links:
            site.box.run(f"ip link set {link} up")
        eventually(lambda: all(buckets_by_worker(site)), 40)
    assert (result.whole, result.wrong, result.broken, result.flows) == (100, 0, [], 16)
    assert result.seconds_lost < 1


@pytest.mark.long
def test_the_last_worker_cannot_be_drained_and_a_drain_can_be_undone(site):
    start(site)
    tell(site.box, "drain 11")
    for words, complaint in (
        ("drain w10", "no other worker can take"),
        ("drain w12", "there is no worker"),
        ("scale 3", "it can have 2 cores, not 3"),
    ):
        refused = site.box.attempt(f"{P4CHAIN} {words}")
        assert refused.returncode == 2 and complaint in refused.stderr
    assert "drained" in tell(site.box, "status")
    tell(site.box, "drain w11 --undo")
    assert min(buckets_by_worker(site)) > 110


@pytest.mark.long
def test_two_switches_front_the_same_workers(site):
    """Requests come by one switch and replies by the other, until the first has failed."""
    (other,) = site.network.hosts("other")
    site.manage(other, 2)
    for host, name in zip(
        (site.client, site.server, *site.servers.values()), PORTS.values(), strict=True
    ):
        site.network.join(host, "eth2", other, name)
        other.set(f"ipv6/conf/{name}/disable_ipv6", 1)
        other.run(f"ip link set {name} up mtu {1690 if 'to' in name else 1500}")
    for host, address in ((site.client, "10.0.0.5/24"), (site.server, "203.0.113.7/24")):
        host.run(f"ip link set eth2 up address {host.run('cat /sys/class/net/eth0/address')}")
        host.run(f"ip address add {address} dev eth2 noprefixroute")
        for device in ("all", "eth0", "eth2"):
            host.set(f"ipv4/conf/{device}/rp_filter", 0)
    site.server.run("ip route add 203.0.113.1 dev eth2")
    first = site.start_switch()
    site.start_switch("--listen 192.0.2.2:9559", other)
    for number in (10, 11):
        site.start_worker(number, "--also-device eth2 --cores 2")
    target = TARGET.replace("127.0.0.1:9559", "[127.0.0.1:9559, 192.0.2.2:9559]")
    controller = says(site.start_controller(target, REPLICATED, "serve"), "Running on")

    with under_load(site, 100) as result, rescaling(site, 1, 4, 2):
        eventually(lambda: moved(site) > 2000, 60)
        (site.folder / "new.yaml").write_text(
            REPLICATED.replace("allow icmp", "allow icmp, deny sctp")
        )
        tell(site.box, f"apply {site.folder}/new.yaml")
    assert (result.whole, result.broken, result.lost, result.overtaken) == (100, [], [], [])

    def route_by(device):
        site.client.run(f"ip route replace default via 10.0.0.1 dev {device} onlink")

    with under_load(site, 100) as result:
        stop(first, signal.SIGKILL)
        route_by("eth2")
        says(controller, "127.0.0.1:9559 has gone")
        tell(site.box, "scale 3")
        tell(site.box, "rollback")
        site.start_switch()
        says(controller, "the switch is back")
        route_by("eth0")
    assert (result.whole, result.wrong, result.broken) == (100, 0, [])


@pytest.mark.long
def test_on_one_machine_no_packet_is_lost_or_overtaken_while_cores_come_and_go(site):
    chain = REPLICATED.replace("id: 1", "device: lan").replace("id: 2", "device: wan")
    site.box.run_p4chain(chain + "cores: {min: 1}", "--cores 3")
    assert ask(site.box, "scale")[0]["cores"] == 1
    with under_load(site, 200, rate=4000) as result, rescaling(site, 3, 1, 2):
        eventually(lambda: moved(site) > 20000, 120)
    assert (result.whole, result.broken, result.lost, result.overtaken) == (200, [], [], [])
    tell(site.box, "scale 3")
    tell(site.box, "scale auto")
    eventually(lambda: ask(site.box, "scale")[0]["cores"] == 1, 30)


@pytest.mark.long
def test_busy_cores_wake_others_and_idle_ones_are_parked(site):
    chain = REPLICATED.replace("id: 1", "device: lan").replace("id: 2", "device: wan")
    chain += "      - replace: {find: 'a[^b]{9}c', with: x, regex: true}\ncores: {max: 2}"
    controller = site.box.run_p4chain(chain, "--cores 3")
    (site.folder / "large").write_bytes(b"a" * 10**7)
    downloads = site.client.start(
        "curl --noproxy * -s --parallel --parallel-immediate --parallel-max 32 "
        "-o /dev/null http://203.0.113.7/large?[1-9999]"
    )
    says(controller, "now on 2 cores")
    stop(downloads)
    says(controller, "now on 1 core")
