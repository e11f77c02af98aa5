"""`p4chain doctor --device` on virtual interfaces and DPDK's virtual devices. See also tests/vm."""

import json

import pytest

from tests.support.cables import json_of, looped_box, problems_in, settings_of
from tests.support.namespaces import Network
from tests.support.shared import P4CHAIN

long = pytest.mark.long


@pytest.fixture
def box(tmp_path):
    with Network(tmp_path) as network:
        yield looped_box(network)


def test_it_changes_nothing_and_its_fixes_work(box):
    box.batch(["link add name br0 type bridge", "link set dev b0 master br0 up"])
    box.run("ethtool -K a0 rx-gro-list on")
    before = settings_of(box)
    report = json_of(box, "doctor --device a0 --device br0")
    assert settings_of(box) == before
    veth, bridge = (own["offers"] for own in report["devices"])
    assert (veth["driver"], veth["link"], veth["queues"]) == ("veth", "down", {"now": 2, "most": 2})
    assert veth["mtu"] == {"now": 1500, "least": 68, "most": 65535} and "tso" in veth["offloads_on"]
    assert (bridge["driver"], bridge["members"]) == ("bridge", ["b0"])
    lacking = [own for own in report["checks"] if not own["ok"]]
    assert [own["name"] for own in lacking] == ["link", "plain hooks", "link"] and report["ok"]
    for own in lacking:
        box.run(own["fix"])
    assert problems_in(json_of(box, "doctor --device a0")) == {}


@long
def test_it_foretells_the_choice_of_run_and_then_finds_the_interface_busy(box):
    told = json_of(box, "doctor --device a0 --device b0")["devices"]
    box.run_p4chain("version: 1\nports: {a: {device: a0}, b: {device: b0}}\nchains: []")
    links = json.loads(box.run(f"{P4CHAIN} status --json"))["links"]
    for device, link in zip(told, links, strict=True):
        assert all(device["uses"][key] == link[key] for key in ("driver", "why_not_xdp", "mtu"))
    result = box.attempt(f"{P4CHAIN} doctor --device a0")
    assert result.returncode == 1 and "p4chain already runs on a0, as process" in result.stdout


@long
def test_a_user_gets_the_facts_and_is_told_of_the_rights(box):
    result = box.attempt(f"unshare --map-user=1000 --map-group=1000 {P4CHAIN} doctor --device a0")
    assert result.returncode == 1 and "  driver        veth\n" in result.stdout
    assert "need CAP_NET_ADMIN and CAP_NET_RAW\n  fix: run it with sudo" in result.stdout


def test_a_virtual_device_is_opened_out_of_reach_of_its_interface_and_files(box, tmp_path):
    (capture := tmp_path / "kept.pcap").write_text("precious")
    before = settings_of(box)
    devices = f"--device net_pcap0,rx_iface=a0,tx_pcap={capture} --device net_tap0,iface=b0"
    report = json_of(box, f"doctor {devices} --cores 2")
    assert (capture.read_text(), settings_of(box)) == ("precious", before)
    pcap, tap = report["devices"]
    assert report["ok"] and (pcap["offers"]["driver"], pcap["uses"]["queues"]) == ("net_pcap", 1)
    # p4chain's table of drivers overrules what this one offers.
    assert "tcp_tso" in tap["offers"]["tx_offloads"]
    assert (tap["uses"]["queues"], tap["uses"]["offloads_for_end_points"]) == (2, ["checksums"])


@long
def test_virtual_devices_that_do_not_open_or_are_not_opened(box):
    report = json_of(box, "doctor --device net_pcap0,rx_pcap=/absent")
    assert not report["ok"] and "cannot open" in problems_in(report)["DPDK's driver"]["problem"]
    report = json_of(box, "doctor --device net_vhost0,iface=/absent")
    assert report["ok"] and "does not open" in problems_in(report)["DPDK's driver"]["problem"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a1", "there is no interface 'a1'"),
        pytest.param("lo", "not an Ethernet interface", marks=long),
        pytest.param("ff:1f.7", "there is no NIC at 0000:ff:1f.7", marks=long),
        pytest.param("net_af_packet0,iface=a1", "there is no interface 'a1'", marks=long),
        pytest.param("net_nothing0", "no interface or DPDK driver", marks=long),
    ],
)
def test_a_missing_device_is_a_wrong_input(box, name, cause):
    result = box.attempt(f"{P4CHAIN} doctor --device {name}")
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
