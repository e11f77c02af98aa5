"""The step that makes the boards' drivers fit, on small stand-ins for their sources."""

import json
import socket

import pytest

from p4chain.base.errors import Failure, InputError
from p4chain.cli import doctor
from p4chain.host.links import Links
from p4chain.pipeline.traffic import uplink_mtu
from p4chain_fpga.boards import linux_drivers
from p4chain_fpga.boards.linux_drivers import board_of, patch_driver
from p4chain_fpga.driver.buses import SumeDriver, open_bus
from tests.support.shared import p4chain

OPS = "void make(void) { d->netdev_ops = &ops; }\n"
MTU = "int x_change_mtu(struct net_device *d, int size)\n{ return 0; }\n"
# Each line that must change in SUME's driver, and what it must become.
SUME = {
    ".ndo_do_ioctl = x_do_ioctl,": ".ndo_siocdevprivate = x_do_ioctl,",
    "x_do_ioctl(struct net_device *d, struct ifreq *r, int c)": (
        "x_do_ioctl(struct net_device *d, struct ifreq *r, void __user *p4chain_unused, int c)"
    ),
    "if (s != SUME_RIFFA_CHAN_STATE_IDLE) { n.tx_dropped++; unlock(); kfree_skb(b); return 0; }": (
        "if (s != SUME_RIFFA_CHAN_STATE_IDLE) { unlock(); return NETDEV_TX_BUSY; }"
    ),
    "x_tx_timeout(struct net_device *d)": (
        "x_tx_timeout(struct net_device *d, unsigned int p4chain_unused)"
    ),
    "memcpy(d->dev_addr, given, 6);": "eth_hw_addr_set(d, given);",
    "d->dev_addr[5] = n;": "dev_addr_mod(d, 5, &(u8){n}, 1);",
    "pci_alloc_consistent(a->p, n, &at);": "dma_alloc_coherent(&a->p->dev, n, &at, GFP_KERNEL);",
    "pci_free_consistent(a->p, n, b, at);": "dma_free_coherent(&a->p->dev, n, b, at);",
    "pci_set_dma_mask(p, m);": "dma_set_mask(&p->dev, m);",
    "pci_set_consistent_dma_mask(p, m);": "dma_set_coherent_mask(&p->dev, m);",
}


def words_in(path):
    return " ".join(path.read_text().split())


def test_sumes_driver_gets_private_requests_and_room_for_the_tag(tmp_path):
    (source := tmp_path / "sume_riffa.c").write_text(OPS + MTU + "\n".join(SUME))
    assert p4chain("fpga", "patch-driver", tmp_path).stdout.startswith(f"Changed {source}")
    text = words_in(source)
    assert " ".join(SUME.values()) in text
    assert "&ops; d->max_mtu = 1800;" in text and "{ d->mtu = size; return" in text
    assert uplink_mtu(1500) <= 1800
    assert patch_driver(tmp_path) == [] and words_in(source) == text


def test_onic_is_changed_in_both_files_or_in_none(tmp_path):
    with pytest.raises(InputError, match=r"no sume_riffa\.c or onic_main\.c"):
        patch_driver(tmp_path)
    (main := tmp_path / "onic_main.c").write_text(OPS)
    (netdev := tmp_path / "onic_netdev.c").write_text("")
    with pytest.raises(InputError, match="does not know this version"):
        patch_driver(tmp_path)
    assert main.read_text() == OPS
    netdev.write_text(MTU)
    assert patch_driver(tmp_path) == [main, netdev]
    assert "d->max_mtu = 3400;" in words_in(main) and "d->mtu = size;" in words_in(netdev)


@pytest.fixture
def interfaces(tmp_path, monkeypatch):
    for name, driver in (("nf0", "NetFPGA SUME (RIFFA DMA)"), ("on0", "onic"), ("eth0", "ionic")):
        (tmp_path / name / "device").mkdir(parents=True)
        (tmp_path / name / "device/driver").symlink_to(tmp_path / driver)
    monkeypatch.setattr(linux_drivers, "INTERFACES", tmp_path)


def test_a_driver_is_known_by_the_name_that_it_has_in_sysfs(interfaces):
    assert [*map(board_of, ("nf0", "on0", "eth0", "lo"))] == ["sume", "opennic", None, None]
    assert isinstance(open_bus("sume", "nf0", None), SumeDriver)


def test_a_driver_that_private_requests_do_not_reach_is_told_the_step():
    """The loopback device has no ndo_siocdevprivate either."""
    with pytest.raises(Failure) as caught:
        SumeDriver(socket.if_indextoname(1), 0).read(0)
    assert "p4chain fpga patch-driver" in caught.value.fix


@pytest.mark.parametrize(("most", "problem"), [(1500, "nf0, on0 "), (1800, "")])
def test_doctor_names_the_step(interfaces, monkeypatch, capsys, most, problem):
    links = Links({name: {"max_mtu": most} for name in ("nf0", "on0", "eth0")})
    monkeypatch.setattr(Links, "read", lambda: links)
    monkeypatch.setattr(doctor, "_data_plane", list)
    doctor.doctor(as_json=True)
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    check = checks["FPGA board's driver"]
    assert check["ok"] == (not problem) and check["problem"].startswith(problem)
    assert ("p4chain fpga patch-driver" in check["fix"]) == bool(problem)
