"""DPDK's drivers for PCI devices, on emulated NICs.

Each class has one `p4chain run`, since that takes far longer to start than its tests take.
"""

import random
import re
import select
import socket
import struct
import sysconfig
from pathlib import Path

import pytest

from tests.support.namespaces import Network, eventually
from tests.support.shared import output_of
from tests.support.wires import ALL_PROTOCOLS
from tests.vm.dpdk_router import JUMBO, Neighbour, Router, carry, carry_at_once, receive
from tests.vm.guest import PATIENCE, Guest
from tests.vm.machine import E1000, E1000E, VMXNET3, Nic

NICS = (
    Nic("e1000e", E1000E, is_remote=True),
    Nic("second", E1000E, is_remote=True),
    Nic("third", E1000E, is_remote=True),
    Nic("e1000", E1000),
    Nic("vmxnet3", VMXNET3),
    Nic("virtio", queues=2),
    Nic("virtio-rss", queues=2, options="rss=on"),
    Nic("wan", queues=2, options="rss=on"),
)
SESSIONS = "firewall: {rules: [allow udp, allow tcp, allow icmp or icmp6]}"
OUTSIDE = f"10.0.{len(NICS)}.2"  # on wan's network
RING = 1024
PAGE = random.Random(0).randbytes(300_000)
_SOL_PACKET, _OFFLOAD_HEADER, _NEEDS_CHECKSUM, _FORCE_RECEIVE_BUFFER = 263, 15, 1, 33


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("dpdk")) as network:
        yield network


@pytest.fixture(scope="module")
def guest(network):
    guest = Guest(network, *NICS, cpus=3, megabytes=4096, iommu=True)
    guest.reserve_huge_pages(1200)
    return guest


@pytest.fixture(scope="module")
def make_router(network, guest):
    neighbours = {nic.name: Neighbour(network, guest, nic.name, n) for n, nic in enumerate(NICS, 1)}

    def make(nics, *arguments, **options):
        return Router(guest, {nic: neighbours[nic] for nic in nics}, *arguments, **options)

    return make


@pytest.fixture(scope="module")
def hoard(network, guest):
    """While this file exists, the data planes that start from now on have no free buffers."""
    library, switch = network.folder / "hoard.so", network.folder / "hoard"
    flags = output_of("pkg-config", "--cflags", "libdpdk").split()
    source = Path(__file__).with_name("hoard.cpp")
    output_of(
        "g++",
        "-std=c++17",
        "-shared",
        "-fPIC",
        *flags,
        source,
        "-lrte_mempool",
        "-lrte_eal",
        "-o",
        library,
    )
    guest.write(
        Path(sysconfig.get_path("purelib"), "hoard.pth"),
        "import sys; 'p4chain_agent' in sys.orig_argv and"
        f" __import__('ctypes').CDLL({str(library)!r}).start_hoarding({bytes(switch)!r})",
    )
    return switch


def losses(router):
    counters = router.get("counters")
    return counters["device_errors"] | {"queue_full": counters["dropped"].get("queue_full", 0)}


def cpus_of_cores(router):
    tasks = f"{router.data_plane()}/task"
    lines = router.guest.run(f"grep -rhE '^(Name|Cpus_allowed_list)' --include=status {tasks}")
    return sorted(re.findall(r"p4chain-core\d+\nCpus_allowed_list:\s+(\S+)", lines))


class TestThreeE1000eWithJumboFrames:
    """Their rings hold more large buffers than a pool of a fixed size had."""

    @pytest.fixture(scope="class")
    @classmethod
    def router(cls, make_router, hoard):
        nics = "e1000e", "second", "third"
        with make_router(nics, "vfio-pci", [SESSIONS], cores=1, mtu=JUMBO) as router:
            yield router

    def test_a_lack_of_buffers_is_counted_and_passes(self, router, hoard):
        """It comes first, since a send ring that has gone round frees a buffer for each frame."""
        near, far = router.session("second", "third")
        sent = 0

        def lacks_buffers():
            nonlocal sent
            for number in range(sent, sent := sent + 16):
                near.send(b"%d" % number)
            return losses(router)["rx_nombuf"]

        hoard.touch()
        try:
            eventually(lacks_buffers, PATIENCE)
        finally:
            hoard.unlink()
        assert [int(receive(far)) for _ in range(sent)] == list(range(sent))
        # The metrics leave the counters out if reading them takes too long.
        metric = re.compile(r'errors_total{kind="rx_nombuf"} [1-9]')
        eventually(lambda: metric.search(router.guest.get("/metrics")), 120)

    def test_two_ports_go_on_when_all_of_their_rings_are_full(self, router):
        near, far = router.session("e1000e", "second")
        carry(near, far, [JUMBO] * 200 + [100] * RING)
        carry(far, near, [JUMBO] * 200 + [100] * RING)

    def test_a_third_port_starts_and_forwards(self, router):
        near, far = router.session("e1000e", "third")
        carry(near, far, [100] * RING + [JUMBO] * 10)
        carry(far, near, [JUMBO] * 10)

    def test_the_core_and_the_buffers_are_on_the_node_of_the_nics(self, router):
        assert cpus_of_cores(router) == ["1"]
        path = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/{}_hugepages"
        near, far = (
            int(router.guest.read(path.format(node, "nr")))
            - int(router.guest.read(path.format(node, "free")))
            for node in (1, 0)
        )
        assert 2 * near << 20 > 6 * RING * JUMBO > 2 * far << 20


class TestTwoCores:
    CLIENTS = "e1000e", "e1000", "vmxnet3", "virtio", "virtio-rss"

    @pytest.fixture(scope="class")
    @classmethod
    def router(cls, make_router, network):
        nat = f"nat: {{address: {OUTSIDE}, match: to wan and udp}}"
        functions = [SESSIONS, "cache: {memory: 16MiB}", nat]
        nics = *cls.CLIENTS, "wan"
        with make_router(nics, "vfio-pci", functions, cores=2, mtu=JUMBO) as router:
            (network.folder / "page").write_bytes(PAGE)
            router.neighbours["wan"].host.serve_http()
            yield router

    @pytest.mark.parametrize("nic", CLIENTS)
    def test_packets_of_all_sizes_pass_a_nat_both_ways(self, router, nic):
        near, far = router.session(nic, "wan")
        assert far.getpeername()[0] == OUTSIDE
        sizes = [29, 46, 47, 1500, 1501, 2034, 2035, 4096, 8178, 8179, JUMBO - 1, JUMBO]
        carry(near, far, sizes)
        carry(far, near, sizes)

    @pytest.mark.parametrize("nic", CLIENTS)
    def test_many_sessions_stay_in_order_and_run_on_the_receiving_core(self, router, nic):
        sessions = [router.session(nic, "wan") for _ in range(8)]
        directions = [*sessions, *((far, near) for near, far in sessions)]

        def all_are_cached():
            before = router.get("counters")["cached"]["receiving_core"]
            carry_at_once(directions, [100] * 4)
            cached = router.get("counters")["cached"]["receiving_core"] - before
            return cached == 4 * len(directions)

        eventually(all_are_cached, 120)

    def test_rss_gives_packets_to_both_cores(self, router):
        sessions = [router.session("virtio-rss", "wan") for _ in range(32)]
        before = router.get("cores")
        carry_at_once(sessions, [100] * 20)
        for earlier, core in zip(before, router.get("cores"), strict=True):
            assert core["packets"] - earlier["packets"] >= 20

    @pytest.mark.parametrize("family", [4, 6])
    @pytest.mark.parametrize("nic", CLIENTS)
    def test_an_end_point_leaves_checksums_and_segmentation_to_the_nic(
        self, router, network, nic, family
    ):
        client, server = router.neighbours[nic], router.neighbours["wan"]
        tap = router.guest.outside.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        tap.setsockopt(_SOL_PACKET, _OFFLOAD_HEADER, 1)
        tap.setsockopt(socket.SOL_SOCKET, _FORCE_RECEIVE_BUFFER, 1 << 24)
        tap.bind((nic, ALL_PROTOCOLS))
        gateway, address = (
            (client.gateway, server.address)
            if family == 4
            else (client.gateway6, f"[{server.address6}]")
        )
        client.host.run(f"ip route replace default via {gateway} advmss 1400")
        copy = network.folder / f"{nic}-{family}"
        fetched = client.host.fetch(f"http://{address}/page", f"--max-time 55 -o {copy} -D -")
        assert "Cache-Status" in fetched.stdout, fetched.stderr
        assert copy.read_bytes() == PAGE
        left = []
        while select.select([tap], [], [], 0)[0]:
            header, (_, _, direction, *_) = tap.recvfrom(64)
            left += [struct.unpack_from("BB", header)] * (direction != socket.PACKET_OUTGOING)
        tap.close()
        # QEMU's e1000 finishes the checksums itself, and DPDK's driver of both offers no cutting.
        assert any(flags & _NEEDS_CHECKSUM for flags, _ in left) == (nic != "e1000")
        assert any(cutting for _, cutting in left) == (not nic.startswith("e1000"))

    @pytest.mark.parametrize("nic", ["e1000e", "vmxnet3", "virtio-rss"])
    def test_a_link_goes_down_and_comes_back(self, router, nic):
        near, far = router.session(nic, "wan")
        other = router.session("virtio", "wan")
        router.guest.set_link(nic, False)
        eventually(lambda: router.links()[nic] == "down", 60)
        before = router.get("counters")["dropped"].get("link_down", 0)
        far.send(b"")
        eventually(lambda: router.get("counters")["dropped"].get("link_down", 0) > before, 60)
        carry(*other, [100] * 10)
        router.guest.set_link(nic, True)
        eventually(lambda: router.links()[nic] == "up", 60)
        carry(near, far, [100] * 10)
        carry(far, near, [100] * 10)

    def test_so_far_no_device_has_lost_a_frame(self, router):
        assert not any(losses(router).values())

    def test_the_frames_that_a_full_ring_loses_are_counted(self, router):
        near, far = router.session("vmxnet3", "e1000")
        sent, before = 3 * RING, losses(router)["queue_full"]
        # The controller too, or it would take the data plane for hung.
        pids = f"{router.process.pid} {router.data_plane().name}"
        router.guest.outside.run(f"ip link set dev vmxnet3 txqueuelen {2 * sent}")
        router.guest.run(f"kill -STOP {pids}")
        for _ in range(sent):
            near.send(b"x")
        router.guest.run(f"kill -CONT {pids}")
        arrived = 0

        def is_accounted_for():
            nonlocal arrived
            while select.select([far], [], [], 0)[0]:
                arrived += len(far.recv(1))
            return arrived + losses(router)["queue_full"] - before == sent

        eventually(is_accounted_for, 60)
        assert 0 < arrived < sent


class TestUioPciGeneric:
    """It needs physical addresses, though the guest has an IOMMU and so DPDK favours virtual ones."""

    @pytest.fixture(scope="class")
    @classmethod
    def router(cls, make_router):
        nics = "e1000e", "vmxnet3"
        with make_router(nics, "uio_pci_generic", [SESSIONS], cores=3, mtu=1500) as router:
            yield router

    def test_it_forwards_with_a_number_of_cores_that_is_no_power_of_two(self, router):
        for _ in range(8):
            near, far = router.session("e1000e", "vmxnet3")
            carry(near, far, [29, 1500] * 5)
            carry(far, near, [29, 1500] * 5)
