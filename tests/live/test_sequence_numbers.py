"""A live tunnel's sequence numbers only rise, and its receiver never accepts a packet twice."""

import contextlib
import itertools
import re
import shutil
import signal
import socket

import pytest
from scapy.layers.inet import IP
from scapy.layers.ipsec import ESP

from tests.support.esp import Peer
from tests.support.namespaces import Network, eventually, stop
from tests.support.own_switch import CHAIN, TARGET, Site, says
from tests.support.packets import ether, udp
from tests.support.restarts import Gateway, small_disk
from tests.support.shared import P4CHAIN
from tests.support.three_hosts import SERVER, three_hosts

pytestmark = pytest.mark.xdist_group("live")

NEAR, FAR = ("10.0.0.5", 7), ("198.51.100.7", 7)
TUNNEL = f"ipsec: {{peer: {SERVER}, remote: 198.51.100.0/24, file: 1000.keys}}"
ONE_END = f"""version: 1
ports:
  lan: {{device: lan0, address: 10.0.0.1/24}}
  wan: {{device: wan0, address: 203.0.113.1/24, gateway: {SERVER}}}
chains: [{{from: [lan, wan], functions: [{TUNNEL}]}}]
"""


def waiting(own, seconds=0.2):
    own.settimeout(seconds)
    with contextlib.suppress(TimeoutError):
        while True:
            yield own.recv(2000)


class Foreign:
    """A peer that is Scapy and skips no numbers, and a host behind the box."""

    def __init__(self, client, server, folder):
        self._peer, self._sent, self.numbers = Peer(folder, peer=SERVER), [], []
        self._esp = server.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ESP)
        self._host = client.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._host.bind(NEAR)
        self._accepted = []

    def _send(self, packets):
        for packet in packets:
            self._esp.sendto(packet, ("203.0.113.1", 0))

    def _send_next(self, count=1):
        for number in range(len(self._sent) + 1, len(self._sent) + count + 1):
            inner = udp("{}:{}".format(*FAR), "{}:{}".format(*NEAR), b"%d" % number)
            self._sent.append(bytes(self._peer.seal(inner, number)[ESP]))
        self._send(self._sent[-count:])
        self._accepted += map(int, waiting(self._host))
        return len(self._sent) in self._accepted

    def _receive(self):
        self._host.sendto(b"out", FAR)
        frames = [ether() / IP(data) for data in waiting(self._esp)]
        self.numbers += [frame[ESP].seq for frame in frames]
        return any(self._peer.open(frame).endswith(b"out") for frame in frames)

    def check(self, step=1):
        """Replays all, and then sends `step` at a time. Gives how many numbers the box skipped."""
        before = max(self.numbers, default=0)
        self._send(self._sent)
        assert not [*waiting(self._host)]
        eventually(lambda: self._send_next(step), 10)
        eventually(self._receive)
        assert len(set(self._accepted)) == len(self._accepted)
        assert all(one < other for one, other in itertools.pairwise(self.numbers))
        return self.numbers[-1] - before

    def burst(self, count):
        eventually(lambda: self._send_next(count))


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as made:
        yield made


def test_with_another_implementation_through_every_kind_of_restart(network, tmp_path):
    client, box, server = three_hosts(network)
    gateway = Gateway(box, tmp_path / "box", ONE_END)
    peer = Foreign(client, server, gateway.file.parent)
    with small_disk(gateway.state) as fill:
        gateway.start()
        peer.check()
        fill()
        gateway.lose_power()
        fill()
        gateway.start()
        assert 1000 < peer.check(step=32) < 2 << 20
        gateway.crash_controller()
        for _ in range(4):  # far beyond the bound that the controller last saw
            peer.burst(100)
        gateway.crash()
        gateway.start()
        assert peer.check() < 1000
        gateway.crash_data_plane()
        assert peer.check() < 1000
        gateway.stop()


@pytest.mark.long
def test_a_key_that_comes_back_and_a_clean_reboot_skip_nothing(network, tmp_path):
    client, box, server = three_hosts(network)
    gateway = Gateway(box, tmp_path / "box", ONE_END)
    peer = Foreign(client, server, gateway.file.parent)
    gateway.start()
    peer.check()
    for name in ("one", "two", "three"):
        (tmp_path / "plain.yaml").write_text(ONE_END.replace(TUNNEL, f"count: {{name: {name}}}"))
        gateway.call("config", f"-T {tmp_path}/plain.yaml")
    box.run(f"{P4CHAIN} rollback 1")
    assert peer.check() < 1000
    gateway.stop()
    assert not any(memory.exists() for memory in gateway.shared_memory())
    gateway.start()
    assert peer.check() < 1000


@pytest.mark.long
def test_a_tunnel_that_cannot_store_its_numbers_sends_nothing_and_says_so(network, tmp_path):
    client, box, server = three_hosts(network)
    gateway = Gateway(box, tmp_path / "box", ONE_END)
    peer = Foreign(client, server, gateway.file.parent)
    gateway.state.mkdir()
    (gateway.state / "ipsec").touch()
    gateway.start()
    eventually(lambda: "cannot store its sequence numbers" in gateway.said)
    client.attempt("ping -c1 -W0.2 198.51.100.7")
    eventually(lambda: gateway.call("counters")["dropped"].get("ipsec_exhausted"))
    (gateway.state / "ipsec").unlink()
    peer.check()


@pytest.mark.long
def test_a_worker_on_a_new_machine_goes_on_from_the_controllers_copy(network, monkeypatch):
    site = Site(network)
    peer = Foreign(site.client, site.server, site.folder)
    chain = CHAIN.partition("chains:")[0].replace("1/24}\n", f"1/24, gateway: {SERVER}}}\n")
    chain = chain.replace(f", gateway: {SERVER}", "", 1) + ONE_END[ONE_END.index("chains:") :]
    site.start_switch()
    controller = site.start_controller(TARGET.replace("10, 11", "10"), chain)
    monkeypatch.setenv("STATE_DIRECTORY", str(disk := site.folder / "disk"))
    worker = site.start_worker(10)
    says(controller, "Running on")
    peer.check()
    # It takes the copy in the same round as it looks at the trial, or in the next.
    for number in (1, 2, 3):
        (site.folder / "next.yaml").write_text(f"{chain}# {number}")
        site.box.run(f"{P4CHAIN} apply {site.folder}/next.yaml --confirm 1s")
        says(controller, "as nobody confirmed", number)
    stop(worker, signal.SIGTERM)
    shutil.rmtree(disk)
    site.start_worker(10)
    says(controller, "is back")
    assert peer.check(step=32) > 1000


TWO_ENDS = """version: 1
ports:
  lan: {{device: lan0, address: 10.{0}.0.1/24}}
  wan: {{device: wan0, address: 192.0.2.{0}/24, gateway: 192.0.2.{1}}}
chains:
  - from: [lan, wan]
    functions:
      - ipsec: {{peer: 192.0.2.{1}, remote: 10.{1}.0.0/24, file: keys, place: fpga}}
"""


def two_gateways(network, options):
    client, one, two, server = network.hosts("client", "one", "two", "server")
    network.join(one, "wan0", two, "wan0")
    gateways = []
    for own, other, host, box in ((1, 2, client, one), (2, 1, server, two)):
        network.join(host, "eth0", box, "lan0")
        host.configure("eth0", f"10.{own}.0.5/24", gateways=[f"10.{own}.0.1"])
        host.run("ethtool -K eth0 tx off")
        folder = network.folder / f"gateway{own}"
        gateways.append(Gateway(box, folder, TWO_ENDS.format(own, other), options * (own == 1)))
        (folder / "keys").write_text(
            f"out 30{own} aes-gcm {f'{own}' * 40}\nin 30{other} aes-gcm {f'{other}' * 40}"
        )
    return client, *(gateway.start() for gateway in gateways)


def lost_of(client, count):
    said = client.run(f"ping -f -c{count} -w120 10.2.0.5")
    return int(re.search(r"(\d+) packets transmitted", said)[1]) - count


@pytest.mark.long
@pytest.mark.parametrize("options", ["--cores 2", "--target fpga"])
def test_after_heavy_traffic_a_few_packets_bring_two_gateways_together_again(network, options):
    def assert_recovers():
        client.run("ping -c1 -i0.2 -w10 10.2.0.5")
        lost_of(client, 600)

    client, one, two = two_gateways(network, options)
    assert_recovers()
    for gateway in (one, two):
        gateway.lose_power()
        gateway.start()
        assert_recovers()
    for place in ("cores", "fpga"):
        one.file.write_text(re.sub(r"place: \w+", f"place: {place}", one.file.read_text()))
        one.host.run(f"{P4CHAIN} apply {one.file}")
        assert_recovers()
    one.crash_data_plane()
    assert_recovers()
    one.stop()


@pytest.mark.long
def test_the_numbers_rise_through_changes_of_place(network, tmp_path):
    client, box, server = three_hosts(network)
    client.run("ethtool -K eth0 tx off")
    gateway = Gateway(box, tmp_path / "box", ONE_END, "--target fpga")
    peer = Foreign(client, server, gateway.file.parent)
    gateway.start()
    peer.check()
    for place in ("fpga", "cores", "fpga"):
        gateway.file.write_text(ONE_END.replace("keys}", f"keys, place: {place}}}"))
        box.run(f"{P4CHAIN} apply {gateway.file}")
        peer.check(step=32)
    gateway.crash_data_plane()
    peer.check(step=64)
    for _ in range(20):
        peer.burst(40)
    before = gateway.call("counters")["to_cores"]
    for _ in range(5):
        peer.burst(40)
    assert gateway.call("counters")["to_cores"] < before + 100, "the elements have it again"
