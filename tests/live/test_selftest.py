"""`p4chain selftest` on veth pairs and DPDK's virtual devices, with sound and faulty cables."""

import json
import re
import signal
import socket
import sys

import pytest

from tests.support.cables import (
    box_and_path,
    connect,
    json_of,
    looped_box,
    results_in,
    settings_of,
)
from tests.support.namespaces import Network, eventually, stop
from tests.support.shared import P4CHAIN, ROOT

CHECKS = ["cable", "sizes", "VLAN tags", "queues", "rate", "checksums", "segmentation"]
CHECKS += ["jumbo frames"]
long = pytest.mark.long


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as network:
        yield network


def selftest(box, arguments="a0 b0"):
    before = settings_of(box)
    report = json_of(box, f"selftest --seconds 0.05 {arguments}")
    assert settings_of(box) == before
    return report


def both_ways(*names):
    return {f"{name} {way}" for name in names for way in ("A->B", "B->A")}


def frames_at(path, end):
    return json.loads(path.run(f"ip -json -s link show dev {end}"))[0]["stats64"]["rx"]["packets"]


def test_a_sound_cable_passes_every_check_through_af_xdp(network):
    report = selftest(looped_box(network), "a0 b0 --driver xdp")
    assert results_in(report, "ok").keys() == both_ways(*CHECKS) and report["ok"]
    assert results_in(report, "ok")["queues A->B"] == "sent by 2 queues, received by 2"
    assert report["ports"]["B"]["through"] == "AF_XDP, with copies"


def test_the_report_names_versions_and_drivers_but_no_host_interface_or_address(network):
    box = looped_box(network)
    box.run("ip link set dev a0 address 02:11:22:33:44:55 name enx021122334455")
    result = box.attempt(
        f"{P4CHAIN} selftest enx021122334455 b0 --seconds 0.05 --min-rate 900Gbit/s"
    )
    assert result.returncode == 1
    for expected in ("p4chain 0.", "DPDK 2", "Linux ", "veth", "a packet socket", "to 9,014 bytes"):
        assert expected in result.stdout
    failed = [line for line in result.stdout.splitlines() if line.startswith("failed")]
    assert len(failed) == 2 and all("1,514 bytes" in own and "--min-rate" in own for own in failed)
    assert not re.search(rf"0211|02:11|\b(b0|{re.escape(socket.gethostname())})\b", result.stdout)


def test_two_virtual_devices(network):
    report = selftest(network.hosts("box")[0], "net_memif0,role=server net_memif1,role=client")
    assert results_in(report, "ok").keys() == both_ways(*CHECKS) - both_ways(
        "queues", "jumbo frames"
    )
    assert report["ok"] and report["ports"]["A"]["driver"] == "net_memif"


@long
def test_interfaces_under_virtual_devices_are_left_as_they_were(network):
    report = selftest(looped_box(network), "net_af_packet0,iface=a0 net_pcap0,iface=b0")
    # DPDK 22.11's af_packet puts every outer tag back as 802.1Q's.
    assert results_in(report, "failed").keys() <= {"VLAN tags B->A"}
    assert both_ways("sizes", "rate", "segmentation") <= results_in(report, "ok").keys()


@long
def test_a_device_that_does_not_open_is_reported_without_its_arguments(network):
    report = selftest(looped_box(network), "a0 net_pcap0,rx_pcap=/private/name")
    assert results_in(report, "failed")["opening A<>B"].startswith("DPDK cannot open B")
    assert report["ports"]["A"]["driver"] == "veth" and "private" not in json.dumps(report)


@pytest.mark.parametrize(
    ("fault", "failing", "detail"),
    [
        (
            "meta protocol { ip, ip6 } @nh,360,8 set 0",
            ["sizes", "VLAN tags", "rate", "checksums", "segmentation", "jumbo frames"],
            ("sizes", "a frame of 60 bytes arrived with byte 59 changed"),
        ),
        pytest.param(
            "udp length > 4000 drop",
            ["jumbo frames"],
            ("jumbo frames", "a frame of 4,076 bytes was lost"),
            marks=long,
        ),
        pytest.param(
            "udp length 1234 drop",
            ["sizes"],
            ("sizes", "a frame of 1,268 bytes was lost"),
            marks=long,
        ),
        pytest.param(
            "udp length 26 numgen inc mod 100 == 99 drop",
            ["rate"],
            ("rate", "arrived intact"),
            marks=long,
        ),
        pytest.param(
            "meta protocol ip6 tcp sequence 1 @th,128,16 set 1",
            ["checksums", "segmentation"],
            ("checksums", "byte 70 changed"),
            marks=long,
        ),
    ],
    ids=["corrupts", "drops large frames", "drops one size", "drops a few", "spoils checksums"],
)
def test_a_faulty_path_fails_the_checks_that_meet_the_fault(network, fault, failing, detail):
    box, path = box_and_path(network)
    for port in ("a0", "b0"):
        box.run(f"ethtool -K {port} tx off")  # so that the path sees the frames of a wire
    connect(path, fault)
    failed = results_in(selftest(box), "failed")
    assert failed.keys() == {f"{name} A->B" for name in failing}
    assert detail[1] in failed[f"{detail[0]} A->B"]


@long
def test_a_path_that_strips_tags(network):
    """Linux gives a packet socket its frames without the outer tag."""
    box, path = box_and_path(network)
    for port in ("a0", "b0"):
        box.run(f"ethtool -K {port} tx off")
    relay = path.start(f"{sys.executable} {ROOT}/tests/support/lossy_link.py x y 0")
    eventually(relay.log.read_text)
    failed = results_in(selftest(box, "a0 b0 --mtu 1500"), "failed")
    assert failed == dict.fromkeys(
        both_ways("VLAN tags"), "802.1Q: a frame of 64 bytes lost its tag"
    )


@long
def test_a_queue_that_gets_nothing(network):
    box, path = box_and_path(network)
    path.batch(f"link set dev {end} mtu 1500" for end in "xy")  # or Linux refuses XDP
    connect(path)
    failed = results_in(selftest(box, "a0 b0 --driver xdp --mtu 1500"), "failed")
    assert "spread over the queues as [128, 0]" in failed["queues A->B"]


@long
def test_without_a_cable_it_sends_only_a_few_frames(network):
    box, path = box_and_path(network)
    for port in ("a0", "b0"):
        box.set(f"ipv6/conf/{port}/disable_ipv6", 1)
    report = selftest(box)
    assert [own["result"] for own in report["checks"]] == ["failed"] * 2
    assert "cabled to each other" in results_in(report, "failed")["cable B->A"]
    assert (frames_at(path, "x"), frames_at(path, "y")) == (10, 10)


@pytest.mark.parametrize(
    ("use", "ports", "cause"),
    [
        ("address add 10.0.0.1/24 dev b0", "a0 b0", "b0 is in use: it has the address 10.0.0.1"),
        *(
            pytest.param(*row, marks=long)
            for row in [
                ("address add 10.0.0.1/24 dev a0", "net_pcap0,iface=a0 b0", "a0 is in use"),
                ("link add name br0 type bridge\nlink set dev a0 master br0", "a0 b0", "of br0"),
                ("link add name m0 link a0 type macvlan", "a0 b0", "m0 is on top of it"),
                ("link set dev a0 up\nroute add 10.0.0.0/8 dev a0", "a0 b0", "a route leads by it"),
                (
                    "link add name m0 link a0 type macvlan\naddress add 10.0.0.1/24 dev a0",
                    "m0 b0",
                    "it shares a0",
                ),
                ("", "a0 net_pcap0,iface=a0", "both ports are a0"),
                ("", "a0 b9", "there is no interface 'b9'"),
                ("", "a0 ff:1f.7", "there is no NIC at 0000:ff:1f.7"),
            ]
        ),
    ],
)
def test_it_refuses_and_changes_nothing(network, use, ports, cause):
    box = looped_box(network)
    box.batch([use])
    before = settings_of(box)
    result = box.attempt(f"{P4CHAIN} selftest {ports}")
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
    assert settings_of(box) == before


@long
def test_it_refuses_an_interface_that_carries_traffic_or_that_p4chain_runs_on(network):
    box, path = box_and_path(network)
    box.run("ip link set dev a0 up")
    path.run("ip address add 10.0.0.1/24 dev x")
    path.run("ip neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev x")
    code = "import socket, time\nwhile 1: socket.socket(2, 2).sendto(b'', ('10.0.0.2', 9)); time.sleep(.001)"
    sender = path.start(f'{sys.executable} -c "{code}"')
    eventually(lambda: frames_at(box, "a0") > 100)
    assert "a0 is in use: it carries traffic" in box.attempt(f"{P4CHAIN} selftest a0 b0").stderr
    stop(sender)
    box.run_p4chain("version: 1\nports: {a: {device: a0}, b: {device: b0}}\nchains: []")
    assert "a0 is in use: p4chain runs on it" in box.attempt(f"{P4CHAIN} selftest a0 b0").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=long)])
def test_an_interruption_restores_the_ports(network, number):
    box = looped_box(network)
    box.batch(f"link set dev {port} mtu 1000" for port in ("a0", "b0"))
    before = settings_of(box)
    process = box.start(f"{P4CHAIN} selftest a0 b0 --seconds 600")
    eventually(lambda: "queues        B->A" in process.log.read_text(), 60)
    assert "mtu 1280" in box.run("ip link show dev a0")
    eventually(lambda: process.send_signal(number) or process.poll() is not None)  # impatiently
    assert process.returncode == 1 and "error: interrupted" in process.log.read_text()
    assert settings_of(box) == before
