"""The units of packaging/systemd, installed as the manual says, through a reboot."""

import contextlib
import re
import socket
import threading

import pytest

from tests.support.docs import Page
from tests.support.edge_router import CLIENT, CLIENT6, chains
from tests.support.namespaces import Network
from tests.support.shared import P4CHAIN, ROOT
from tests.vm.guest import Guest
from tests.vm.linux_traffic import Datagrams, Route, links, make_client, make_server, soon, waiting
from tests.vm.machine import Nic

# It has its place in a boot as systemd-networkd has, and likewise leaves the links up at shutdown.
NETWORK_UNIT = """[Unit]
DefaultDependencies=no
Wants=network.target
After=network-pre.target systemd-sysctl.service
Before=network.target shutdown.target
Conflicts=shutdown.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip -batch /etc/links.ip
[Install]
WantedBy=multi-user.target
"""
LINKS = """link set lan0 up
link set wan0 up
address add 10.0.0.1/24 dev lan0
address add 2001:db8:1::1/64 dev lan0 nodad
address add 203.0.113.1/24 dev wan0
address add 2001:db8::1/64 dev wan0 nodad
"""
DROP_INS = "/etc/systemd/system/p4chain.service.d"
# The host is a router by itself, as it was before p4chain came.
HOST_FILES = {
    "/etc/sysctl.d/router.conf": "net.ipv4.ip_forward=1\nnet.ipv6.conf.all.forwarding=1\n",
    "/etc/nftables.conf": "flush ruleset\ntable inet host {}\n",
    "/etc/systemd/system/links.service": NETWORK_UNIT,
    "/etc/links.ip": LINKS,
    # Emulation on a busy machine can outlast the unit's five minutes.
    f"{DROP_INS}/emulated.conf": "[Service]\nTimeoutStartSec=infinity\n",
}
CAP_IPC_LOCK = 1 << 14


class Service:
    def __init__(self, network):
        self.folder = network.folder
        self.box = box = Guest(
            network, *(Nic(name, queues=2) for name in ("lan0", "wan0")), systemd=True
        )
        self.client, self.server = make_client(network, box), make_server(network, box)
        mac = box.machine.mac("wan0")
        for address in ("203.0.113.1", "2001:db8::1"):  # so that it never pauses to ask
            self.server.run(f"ip neighbour replace {address} lladdr {mac} dev eth0")
        self.route = Route(box, self.client, self.server)
        box.run(f"mkdir -p /etc/sysctl.d {DROP_INS}")
        for path, text in HOST_FILES.items():
            box.write(path, text)
        box.run("systemctl enable --now nftables links")
        box.run("systemctl restart systemd-sysctl")

    def install(self):
        self.box.run(f"ln -sf {P4CHAIN} /usr/local/bin/p4chain")
        (self.folder / "chains.yaml").write_text(chains())
        blocks = Page(ROOT / "docs/install.md").blocks()
        (steps,) = (text for _, text in blocks if "systemctl enable" in text)
        steps = steps.replace("sudo ", "").replace("packaging/", f"{ROOT}/packaging/")
        (self.folder / "install.sh").write_text(f"cd {self.folder}\n{steps}")
        self.box.run(f"sh -e {self.folder}/install.sh")

    @contextlib.contextmanager
    def probed(self):
        """Gives a socket inside, to which the server keeps sending what the chain denies."""
        inside = self.client.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        inside.bind(("::", 0))
        outside, done = self.server.socket(socket.AF_INET6, socket.SOCK_DGRAM), threading.Event()

        def probe():
            while not done.wait(0.05):
                for address in (f"::ffff:{CLIENT}", CLIENT6):
                    outside.sendto(b"unasked", (address, inside.getsockname()[1]))

        (prober := threading.Thread(target=probe)).start()
        try:
            yield inside
        finally:
            done.set()
            prober.join()

    def fenced(self):
        rules = self.box.run("nft list chain inet p4chain forward")
        return int(re.findall(r"packets (\d+)", rules)[0])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("systemd")) as network:
        made = Service(network)
        with made.probed() as inside:  # both families get in so far
            soon(lambda: len({sender for _, sender in waiting(inside)}) == 2)
        made.install()
        yield made


def test_the_service_runs_the_chain_file(service):
    soon(service.route.pings)
    assert service.route.check_tcp()[1] == "203.0.113.1"


def test_it_returns_from_a_reboot_as_it_was_and_nothing_gets_in_meanwhile(service):
    box, changed = service.box, chains(rules="deny icmp, ")
    (path := service.folder / "changed.yaml").write_text(changed)
    box.run(f"curl -sS --fail -T {path} http://127.0.0.1:8080/v1/config")
    box.write(f"{DROP_INS}/limited.conf", "[Service]\nCapabilityBoundingSet=~CAP_IPC_LOCK\n")
    with service.probed() as inside:
        box.reboot()
        box.run("sh -c 'until systemctl --quiet is-active p4chain; do sleep 5; done'")
        assert service.fenced() > 0  # the kernel would have forwarded these
        soon(lambda: box.counters()["guarded"] > 0)
        assert not waiting(inside)
    assert box.get("/v1/config") == changed and not service.route.pings()
    soon(Datagrams(service.route).is_in_kernel)


def test_under_the_units_limit_af_xdp_needs_no_capability_to_lock_memory(service):
    box = service.box
    pid = int(box.read("/var/lib/p4chain/data-plane/pid"))
    (capabilities,) = re.findall(r"CapEff:\s*(\w+)", box.read(f"/proc/{pid}/status"))
    assert not int(capabilities, 16) & CAP_IPC_LOCK
    assert [link["driver"] for link in links(box).values()] == ["xdp", "xdp"]

    box.run(f"prlimit --pid {pid} --memlock={8 << 20}")  # systemd's default
    box.run("ip link set wan0 mtu 2000")  # for which the sockets are made again
    soon(lambda: "memlock limit" in links(box)["wan"]["why_not_xdp"])
    soon(lambda: [link["hook"] for link in links(box).values()] == ["tc", "tc"])
    soon(Datagrams(service.route).is_in_kernel)


def test_the_fence_follows_a_restart_of_the_hosts_firewall(service):
    service.box.run("systemctl stop p4chain")
    service.box.run("systemctl restart nftables")
    soon(lambda: service.box.attempt("nft list chain inet p4chain forward").returncode == 0)
    with service.probed() as inside:
        before = service.fenced()
        soon(lambda: service.fenced() > before + 10)
        assert not waiting(inside)
