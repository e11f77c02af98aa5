"""A container's flow keeps its order in the qdiscs of a NIC, between the kernel and a core."""

import socket
import sys

import pytest

from tests.support.live_wires import in_kernel
from tests.support.namespaces import Network, eventually
from tests.vm.guest import PATIENCE, Guest
from tests.vm.machine import Nic

RUN = 8  # packets in a row that the kernel, or a core, forwards
CHAINS = """version: 1
ports:
  lan: {device: lan0, address: 10.0.0.1/24}
  wan: {device: wan0, address: 203.0.113.1/24}
chains:
  - from: [lan, wan]
    functions: [firewall: {rules: [allow from lan]}, nat: {address: 203.0.113.1, match: to wan}]
"""
# It answers with one small datagram, or with three runs, of which the second has an IP option.
CLIENT = f"""
import socket
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.connect(("203.0.113.7", 7000))
while True:
    own.send(b"ready")
    if own.recv(9) == b"runs":
        for number in range(3 * {RUN}):
            option = socket.IPPROTO_IP, socket.IP_RETOPTS, bytes([1, 1, 1, 0])
            own.sendmsg([b"%-999d" % number], [option] * (number // {RUN} == 1))
"""
SLOW = "tbf rate 64kbit burst 2k limit 1m"
QDISCS = {
    "queues": ["root handle 1: mq", f"parent 1:1 {SLOW}", f"parent 1:2 {SLOW}"],
    "fq": ["root fq maxrate 64kbit quantum 1100 initial_quantum 1100"],
    "fq_codel": [f"root handle 2: {SLOW}", "parent 2:1 fq_codel target 100s interval 100s"],
}
MASKS = [f"/sys/class/net/wan0/queues/tx-{queue}/xps_cpus" for queue in range(2)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("order")) as network:
        guest, (host,) = Guest(network, Nic("wan0", queues=2)), network.hosts("server")
        guest.plug("wan0", host)
        host.configure("eth0", "203.0.113.7/24")
        server = host.socket(socket.AF_INET, socket.SOCK_DGRAM)
        server.bind(("", 7000)), server.settimeout(PATIENCE)
        guest.batch(["netns add inner", "link add lan0 up type veth peer name eth0 netns inner"])
        for line in ("link set eth0 up", "address add 10.0.0.5/24 dev eth0"):
            guest.run(f"ip -n inner {line}")
        guest.run("ip -n inner route add default via 10.0.0.1")
        assert all(int(guest.read(path), 16) for path in MASKS), "virtio-net no longer steers"
        guest.run_p4chain(CHAINS)
        (network.folder / "client.py").write_text(CLIENT)
        guest.start(f"ip netns exec inner {sys.executable} -S {network.folder}/client.py")
        server.connect(server.recvfrom(9)[1])
        yield guest, server


@pytest.mark.parametrize("kind", QDISCS)
def test_no_packet_overtakes(site, kind):
    guest, server = site

    def is_in_kernel():
        before = in_kernel(guest)
        server.send(b"one"), server.recv(9)
        return in_kernel(guest) == before + 2

    guest.attempt("tc qdisc delete dev wan0 root")
    for line in QDISCS[kind]:
        guest.run(f"tc qdisc add dev wan0 {line}")
    eventually(is_in_kernel, PATIENCE)
    before = in_kernel(guest)
    server.send(b"runs")
    came = [server.recv(999).strip() for _ in range(3 * RUN + 1)]
    assert came == [*(b"%d" % number for number in range(3 * RUN)), b"ready"]
    assert in_kernel(guest) - before > RUN
    assert not any(int(guest.read(path), 16) for path in MASKS)
