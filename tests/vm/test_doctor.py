"""`doctor --device` and `selftest` on emulated NICs, under the kernel's drivers and under vfio-pci."""

import json

import pytest

from tests.support.cables import json_of, problems_in, results_in, settings_of
from tests.support.namespaces import Network, eventually
from tests.support.shared import P4CHAIN
from tests.vm.guest import PATIENCE, Guest
from tests.vm.machine import E1000E, Nic

KERNELS, VIRTIOS, DPDKS = ("intel0", "intel1"), ("virt0", "virt1"), ("intel2", "virt2")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    nics = [Nic(name, E1000E) for name in (*KERNELS, "intel2")]
    nics += [*(Nic(name, queues=2) for name in VIRTIOS), Nic("virt2", queues=2, options="rss=on")]
    with Network(tmp_path_factory.mktemp("doctor")) as network:
        guest = Guest(network, *nics, iommu=True)
        for pair in (KERNELS, VIRTIOS, DPDKS):
            guest.cable(*pair)
        yield guest


def doctor(guest, *devices):
    return json_of(guest, "doctor --cores 2" + "".join(f" --device {own}" for own in devices))


def selftest(guest, ports):
    before = settings_of(guest)
    report = json_of(guest, f"selftest {' '.join(ports)} --seconds 0.2")
    assert settings_of(guest) == before
    assert not (failed := results_in(report, "failed")), json.dumps(failed)
    return report


def apply_fixes(guest, report, *names):
    fixes = dict.fromkeys(
        own["fix"] for own in report["checks"] if own["name"] in names and own["fix"]
    )
    guest.run("sh -ec '{}'".format("\n".join(fixes)))


def test_a_nic_under_a_bond_and_a_vlan_device_is_examined_and_its_fix_works(guest):
    guest.batch(
        [
            "link add name bond0 type bond",
            "link set dev intel0 master bond0",
            "link set dev bond0 up",
            "link add name vlan5 link bond0 up type vlan id 5",
        ]
    )
    eventually(lambda: guest.read("/sys/class/net/intel0/operstate") == "up\n", PATIENCE)
    changes = guest.read("/sys/class/net/intel0/carrier_changes")
    report = doctor(guest, "intel0", "vlan5")
    assert guest.read("/sys/class/net/intel0/carrier_changes") == changes
    nic, vlan = report["devices"]
    told = [nic["offers"][key] for key in ("driver", "speed", "pci_id", "rx_ring", "member_of")]
    assert told == ["e1000e", 1000, "8086:10d3", {"now": 256, "most": 4096}, "bond0"]
    assert nic["uses"]["why_not_xdp"] == "its driver is not known for XDP"
    assert (vlan["offers"]["parent"], vlan["uses"]["why_not_xdp"]) == (
        "bond0",
        "it is a vlan device",
    )
    rings = [own["device"] for own in report["checks"] if own["fix"] == "ethtool -G intel0 rx 1024"]
    assert rings == ["intel0", "vlan5"] and problems_in(report)["the bond"]["device"] == "intel0"
    apply_fixes(guest, report, "a large ring")
    guest.batch(["link delete bond0"])


def test_selftest_through_packet_sockets(guest):
    report = selftest(guest, KERNELS)
    assert report["ports"]["A"]["through"].startswith("a packet socket")
    assert "9,014 bytes" in results_in(report, "ok")["jumbo frames B->A"]


def test_selftest_gets_the_driver_and_queues_that_doctor_foretells(guest):
    foretold = doctor(guest, *VIRTIOS)["devices"][0]["uses"]
    report = selftest(guest, VIRTIOS)
    assert (foretold["driver"], foretold["queues"]) == ("xdp", 2)
    assert (report["ports"]["A"]["through"], report["ports"]["A"]["queues"]) == (
        "AF_XDP, with copies",
        2,
    )
    assert "queues A->B" in results_in(report, "ok")


def test_doctors_commands_hand_nics_to_dpdk_and_they_pass_the_selftest(guest):
    addresses = [*map(guest.machine.address, DPDKS)]
    report = doctor(guest, *addresses)
    assert {"binding", "huge pages"} <= problems_in(report).keys() and not report["ok"]
    assert report["devices"][0]["offers"]["interface"] == "intel2"
    apply_fixes(guest, report, "binding", "huge pages")

    report = selftest(guest, addresses)
    passed = results_in(report, "ok")
    assert "by the device" in passed["checksums A->B"] and "9,014" in passed["jumbo frames A->B"]
    assert passed["queues A->B"].endswith("received by 2") and "0000:" not in json.dumps(report)

    group = guest.run(f"readlink /sys/bus/pci/devices/{addresses[0]}/iommu_group").split("/")[-1]
    holder = guest.start(f"sh -c 'exec sleep 9999 < /dev/vfio/{group.strip()}'")
    eventually(lambda: guest.read(f"/proc/{holder.pid}/comm") == "sleep\n", PATIENCE)
    report = doctor(guest, *addresses)
    busy = f"process {holder.pid} (sleep) has it open"
    assert [(own["device"], own["problem"]) for own in problems_in(report).values()] == [
        (addresses[0], busy)
    ]
    offers, uses = (report["devices"][1][part] for part in ("offers", "uses"))
    assert [offers[key] for key in ("driver", "bound_to", "link")] == [
        "net_virtio",
        "vfio-pci",
        "up",
    ]
    assert uses["queues"] == 2 and "tcp4" in uses["rss"] and uses["huge_pages_mb"] > 100
    result = guest.attempt(f"{P4CHAIN} selftest {' '.join(addresses)}")
    assert result.returncode == 2 and busy in result.stderr
