"""`doctor --device` on stand-ins for sysfs and ethtool, with what no emulated NIC has."""

import json
import os

import pytest

from p4chain.cli import doctor, doctor_interfaces
from p4chain.cli.doctor_devices import examine_devices
from p4chain.host import ethtool, pci, xdp_features
from p4chain.host.links import Links

ADDRESS, MATE = "0000:3b:00.0", "0000:3b:00.1"
ANSWERS = {
    "--driver": f"driver: ixgbe\nfirmware-version: 0x800003df\nbus-info: {ADDRESS}\n",
    "": "\tSpeed: 10000Mb/s\n",
    "--show-channels": "RX:\tn/a\nCombined:\t63\nCurrent hardware settings:\nRX:\tn/a\nCombined:\t2\n",
    "--show-ring": "RX:\t4096\nRX Mini:\tn/a\nCurrent hardware settings:\nRX:\t512\nRX Mini:\tn/a\n",
    "--show-features": "rx-checksumming: on\nlarge-receive-offload: on\nrx-vlan-offload: off [fixed]\n",
    "--show-rxfh": "    0:      0     1     0     1\n    4:      0     1     0     1\nRSS hash key:\n12:34\n",
    "--show-ntuple tcp4": "IP SA\nIP DA\nL4 bytes 0 & 1 [TCP/UDP src port]\n",
    "--show-ntuple udp4": "IP SA\nIP DA\n",
}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def add_nic(tmp_path, monkeypatch):
    """On node 1, whose CPU is not ours and which has no huge pages, in too slow a slot."""
    monkeypatch.setattr(pci, "DEVICES", tmp_path / "devices")
    monkeypatch.setattr(doctor, "HUGE_PAGE_POOLS", tmp_path / "pools")
    monkeypatch.setattr(doctor, "NUMA_NODES", tmp_path)
    monkeypatch.setattr(doctor, "probe_dpdk", lambda *_: pytest.fail("it opened the device"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(Links, "read", Links)
    write(tmp_path / "pools/hugepages-2048kB", free_hugepages="512")

    def add(address, driver, group_type=None, command="\0"):
        files = {"class": "0x020000", "vendor": "0x8086", "device": "0x10fb", "numa_node": "1"}
        files |= {"local_cpus": "0,00000002", "local_cpulist": "1", "config": f"\0\0\0\0{command}"}
        files |= {"current_link_speed": "5.0 GT/s PCIe", "current_link_width": "4"}
        files |= {"max_link_speed": "5.0 GT/s PCIe", "max_link_width": "8"}
        folder = write(pci.DEVICES / address, **files)
        (folder / "driver").symlink_to(write(tmp_path / driver))
        if group_type:
            (folder / "iommu_group").symlink_to(write(tmp_path / "7", type=group_type))
            write(tmp_path / "7/devices" / address)

    return add


def examine(capsys, name, cores=1):
    status = examine_devices([name], cores, as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert status == (0 if report["ok"] else 1)
    return report["devices"][0], {own["name"]: own for own in report["checks"] if not own["ok"]}


def test_a_nic_in_the_wrong_place_without_an_iommu(add_nic, capsys):
    add_nic(ADDRESS, "ixgbe")
    device, lacking = examine(capsys, "3b:00.0")
    told = [device["offers"][key] for key in ("numa_node", "pci_link", "free_huge_pages_mb")]
    assert told == [1, "5.0 GT/s x4", 1024]
    assert lacking["binding"]["fix"].startswith("modprobe uio_pci_generic\n")
    assert "intel_iommu=on" in lacking["IOMMU"]["fix"] and "x8" in lacking["PCI slot"]["problem"]
    assert lacking["near CPUs"]["fix"].startswith("taskset --cpu-list 1 ")
    assert "node1/hugepages" in lacking["near huge pages"]["fix"]


@pytest.mark.parametrize(
    ("own", "check", "problem"),
    [
        (("vfio-pci", "identity"), "IOMMU group", f"{MATE} shares it, and is bound to ixgbe"),
        (("uio_pci_generic", "DMA-FQ"), "binding", "the IOMMU would block its DMA"),
        (("uio_pci_generic", None, "\6"), "a free device", "some program has enabled its DMA"),
    ],
)
def test_a_bound_nic_that_must_not_be_opened(add_nic, capsys, own, check, problem):
    add_nic(ADDRESS, *own)
    add_nic(MATE, "ixgbe", own[1])
    lacking = examine(capsys, ADDRESS)[1][check]
    assert lacking["required"] and problem in lacking["problem"]


def test_a_nic_that_dpdk_shares_with_the_kernel_needs_no_binding(add_nic, capsys):
    add_nic(ADDRESS, "mlx5_core")
    assert not {"binding", "IOMMU"} & examine(capsys, ADDRESS)[1].keys()


def test_an_interface_is_told_each_setting_and_a_board_its_step(add_nic, monkeypatch, capsys):
    add_nic(ADDRESS, "ixgbe")
    link = {"ifname": "nic9", "link_type": "ether", "flags": ["UP"], "mtu": 1500, "max_mtu": 1500}
    monkeypatch.setattr(Links, "read", lambda: Links(nic9=link))
    monkeypatch.setattr(
        ethtool, "_ask", lambda option, _, *more: ANSWERS.get(" ".join([option, *more[1:]]), "")
    )
    monkeypatch.setattr(xdp_features, "_family", dict)  # as before Linux 6.3
    monkeypatch.setattr(doctor_interfaces, "board_of", lambda _: "opennic")
    device, lacking = examine(capsys, "nic9", cores=4)
    assert device["uses"] == {"driver": "xdp", "queues": 2, "mtu": 1500}
    assert device["offers"]["rss"] == {"entries": 8, "queues": 2, "ports_of": ["tcp4"]}
    assert (device["offers"]["offloads_on"], device["offers"]["offloads_off"]) == (
        ["rx", "lro"],
        [],
    )
    assert [own["fix"] for own in lacking.values() if own["fix"].startswith("ethtool")] == [
        "ethtool -K nic9 lro off",
        "ethtool -G nic9 rx 1024",
        "ethtool -L nic9 combined 4",
        "ethtool -N nic9 rx-flow-hash udp4 sdfn",
    ]
    assert "p4chain fpga patch-driver" in lacking["FPGA board's driver"]["fix"]
    assert lacking["link"]["problem"] == "it has no carrier"
