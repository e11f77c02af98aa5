"""Every form of capture reads the same, and a damaged one says where."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.l2 import CookedLinux, CookedLinuxV2, Loopback
from scapy.utils import PcapWriter

from p4chain.base.errors import InputError
from p4chain.captures.reader import Capture
from tests.support.packets import udp
from tests.support.shared import ROOT, output_of

EXAMPLE = ROOT / "examples/edge.pcap"


@pytest.mark.parametrize("form", ["pcap", "pcapng", "nsecpcap", "modpcap"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_wiresharks_formats_read_alike(tmp_path, form, pack):
    output_of("editcap", "-F", form, EXAMPLE, tmp_path / "plain")
    (tmp_path / "capture").write_bytes(pack((tmp_path / "plain").read_bytes()))
    assert list(Capture(tmp_path / "capture")) == list(Capture(EXAMPLE)) != []


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize(
    ("link_type", "link"), [(101, None), (113, CookedLinux), (276, CookedLinuxV2), (108, Loopback)]
)
def test_other_links_become_ethernet(tmp_path, order, link_type, link):
    packets = [udp("10.0.0.5:1", "10.0.0.6:2", bytes(9000)), udp("[::5]:1", "[::6]:2")]
    with PcapWriter(str(tmp_path / "capture"), linktype=link_type, endianness=order) as writer:
        for packet in packets:
            header = (
                b""
                if link is None
                else bytes(link() if link is Loopback else link(proto=packet.type))
            )
            writer.write(header + bytes(packet.payload))
    assert [data[12:] for _, data in Capture(tmp_path / "capture")] == [
        bytes(packet)[12:] for packet in packets
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: b"version: 1\n" * 9, "not a pcap or pcapng"),
        (lambda data: data[:130], "packet 2 is cut off"),
        (lambda data: data[:20] + b"\x7f" + data[21:], "link type 127"),
        (lambda data: data[:32] + b"\xff" * 4 + data[36:], "packet 1 claims a size"),
        (lambda data: gzip.compress(data)[:-20], "gzip"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    (tmp_path / "capture").write_bytes(damage(EXAMPLE.read_bytes()))
    with pytest.raises(InputError, match=message):
        list(Capture(tmp_path / "capture"))


@pytest.fixture(scope="module")
def pcapng(tmp_path_factory):
    path = tmp_path_factory.mktemp("captures") / "whole"
    output_of("editcap", "-F", "pcapng", "-r", EXAMPLE, path, "1-3")
    return path


@given(position=st.integers(0, 400), value=st.sampled_from([0, 1, 3, 9, 127, 255]))
def test_any_damaged_byte_gives_frames_or_an_error(pcapng, position, value):
    data = bytearray(pcapng.read_bytes())
    data[position % len(data)] = value
    pcapng.with_name("damaged").write_bytes(data)
    try:
        assert len(list(Capture(pcapng.with_name("damaged")))) <= 3
    except InputError as error:
        assert error.fix
