"""Changes under real traffic, and controllers that are killed in the middle of one."""

import contextlib
import json
import random
import re
import signal
import socket
import sys
import time

import pytest

from p4chain.host.veth import Veth
from tests.support import numbered
from tests.support.namespaces import Network, eventually, stop
from tests.support.own_switch import TARGET, Site, says
from tests.support.shared import P4CHAIN, needs_bmv2, needs_namespaces, p4chain, program

pytestmark = pytest.mark.xdist_group("hitless")
NUMBERED = f"{sys.executable} {numbered.__file__}"
PORTS = """version: 1
ports:
  lan: {device: lan0, address: 10.0.0.1/24}
  wan: {device: wan0, address: 203.0.113.1/24}
"""
NAT = "nat: {address: 203.0.113.1, match: udp}"
# Each admits the same traffic, and denies port 7001 in a way that half of the next would not.
VERSIONS = [
    ["firewall: {rules: [deny dst port 7001, allow from lan]}", NAT],
    ["firewall: {rules: [allow dst port 7000, allow tcp]}", NAT, "count: {per: session}"],
    [
        "limit: {rate: 1000000pps, per: session}",
        "balance: {service: tcp 10.0.0.100:80, backends: ['203.0.113.2:5201']}",
        "firewall: {default: allow, rules: [deny dst portrange 7001-7999]}",
        NAT,
    ],
    ["count: {per: [source, session]}", NAT, "firewall: {rules: [allow not dst port 7001]}"],
    ["firewall: {stateful: false, default: allow, rules: [deny port 7001]}", NAT],
]


def text_of(functions):
    return PORTS + f"chains: [{{from: lan, functions: [{', '.join(functions)}]}}]\n"


def assert_nothing_lost_or_leaked(folder):
    eventually((folder / "result").exists)
    sent, missing, mappings = json.loads(eventually((folder / "result").read_text))
    assert (missing, mappings) == ([], numbered.FLOWS) and sent > 100
    assert not (folder / "leaked").exists()


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("options", "rate", "bits"),
    [
        ("--workers=0 --cores=2", 4000, "200M"),
        pytest.param("--workers=2", 2000, "50M", marks=pytest.mark.long),
        pytest.param("--target=bmv2", 100, "500K", marks=pytest.mark.long),
        pytest.param("--target=fpga", 100, "500K", marks=pytest.mark.long),
    ],
)
def test_changes_lose_no_packet_and_leak_none(tmp_path, options, rate, bits, count):
    needs_namespaces()
    program("mnexec")
    if "bmv2" in options:
        needs_bmv2()
    # TCP has no NAT, so a backend at its server moves its session to another bucket and worker.
    texts = [text_of(functions) for functions in VERSIONS]
    (tmp_path / "chains.yaml").write_text(texts[0])
    (tmp_path / "texts").write_text(json.dumps(texts))
    steps = [
        f"wan {NUMBERED} echo . & iperf3 --server --one-off >/dev/null &",
        "wan until [ -e echoing ] && ss -Hlnt | grep -q 5201; do sleep 0.05; done",
        f"lan {NUMBERED} send . 203.0.113.2 {rate} &",
        f"lan iperf3 -c wan -P4 -t0 -b{bits} -l8K --json > iperf & echo $! > pid; until [ -e sending ]; do sleep 0.05; done",
        "lan until [ $(ss -Hnt | grep -c 5201) = 5 ]; do sleep 0.05; done",
        f"switch {NUMBERED} change . {count}",
        "switch curl -sS 127.0.0.1:8080/v1/counters",
        "lan touch stop; kill -INT $(cat pid); until [ -s result ] && [ -s iperf ]; do sleep 0.05; done",
    ]
    result = p4chain(
        "lab",
        "chains.yaml",
        *options.split(),
        *(f"--exec={s}" for s in steps),
        cwd=tmp_path,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    assert_nothing_lost_or_leaked(tmp_path)
    # A reply that missed its session would be dropped as no_chain.
    assert json.loads(result.stdout)["dropped"].keys() <= {"firewall", "unknown_port"}
    report = json.loads((tmp_path / "iperf").read_text())
    assert all(stream["sender"]["bytes"] > 0 for stream in report["end"]["streams"])


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = network.hosts("client", "box", "server")
        network.join(client, "eth0", box, "lan0")
        network.join(server, "eth0", box, "wan0")
        client.configure("eth0", "10.0.0.5/24", gateways=["10.0.0.1"])
        server.configure("eth0", "203.0.113.2/24", gateways=["203.0.113.1"])
        yield client, box, server


@pytest.mark.parametrize(
    ("target", "kills"),
    [
        ("dpdk", 1),
        *(pytest.param(t, 30, marks=pytest.mark.long) for t in ("dpdk", "bmv2")),
        pytest.param("fpga", 10, marks=pytest.mark.long),
    ],
)
def test_a_controller_killed_during_changes_comes_back_to_the_old_or_the_new(
    site, tmp_path, target, kills
):
    if target == "bmv2":
        needs_bmv2()
    client, box, server = site
    for host in (client, server):
        host.run("ethtool --features eth0 tx off")
    server.start(f"{NUMBERED} echo {tmp_path}")
    server.serve_http()
    eventually((tmp_path / "echoing").exists)

    def version(number):
        """Only this one lets in a request from its own two ports."""
        marks = f"allow tcp src port ({20000 + 2 * number} or {20001 + 2 * number}), deny tcp"
        return text_of([f"firewall: {{default: allow, rules: [{marks}]}}", *VERSIONS[number % 5]])

    def passes(port, patience):
        return (
            client.fetch(
                "http://203.0.113.2/", f"--local-port {port} --max-time {patience}"
            ).returncode
            == 0
        )

    chance, number = random.Random(kills), 0
    controller = box.run_p4chain(version(0), f"--target {target}")
    data_plane = re.search(r"process \d+;", controller.log.read_text())[0]
    client.start(f"{NUMBERED} send {tmp_path} 203.0.113.2 100")
    eventually((tmp_path / "sending").exists)
    for _ in range(kills):
        for later in range(number + 1, number + 30):
            (tmp_path / f"{later}.yaml").write_text(version(later))
        put = f"curl -sf --noproxy 127.0.0.1 -T {tmp_path}/$n.yaml 127.0.0.1:8080/v1/config"
        applying = box.start(
            f"sh -c 'for n in $(seq {number + 1} {number + 29}); do {put} || exit; done'"
        )
        eventually(applying.log.read_text)
        time.sleep(chance.uniform(0, 0.4))
        stop(controller, signal.SIGKILL)
        applying.wait(20)
        acknowledged = number + applying.log.read_text().count('"revision"')
        controller = box.run_p4chain(version(0), f"--target {target}")
        number = json.loads(box.run(f"{P4CHAIN} status --json"))["revision"] - 1
        assert number in (acknowledged, acknowledged + 1)
        assert box.fetch("http://127.0.0.1:8080/v1/config").stdout == version(number)
        assert data_plane in controller.log.read_text(), "it found the same process"
        assert passes(20000 + 2 * number, 10)
        assert not any(passes(20001 + 2 * other, 0.2) for other in (number - 1, number + 1))
    (tmp_path / "stop").touch()
    assert_nothing_lost_or_leaked(tmp_path)
    assert stop(controller) == 0 and box.run("tc filter show dev lan0 ingress") == ""


# A limit would keep the flows on their workers.
FOR_THE_SWITCH = [text_of(f for f in own if not f.startswith("limit")) for own in VERSIONS]


def finished_in_the_switch(box):
    return box.counters()["cached"]["switch"]


def change_while_flows_pass_the_switch(folder, client, box, server, texts, rate, count):
    """Each change comes once entries of the one before have finished packets."""
    for host in (client, server):
        host.run("ethtool --features eth0 tx off")
    address = json.loads(server.run("ip -4 -json address show eth0"))[0]["addr_info"][0]["local"]
    server.start(f"{NUMBERED} echo {folder}")
    server.serve("iperf3 --server --one-off", 5201)
    eventually((folder / "echoing").exists)
    client.start(f"{NUMBERED} send {folder} {address} {rate}")
    stream = client.start(f"iperf3 -c {address} -P2 -t0 -b{rate * 500} -l1K")
    eventually((folder / "sending").exists)
    eventually(lambda: client.run("ss -Hnt dport = :5201").count("ESTAB") == 3)
    for number in range(1, count + 1):
        before = finished_in_the_switch(box)
        eventually(lambda: finished_in_the_switch(box) > before)  # noqa: B023
        (folder / "next.yaml").write_text(texts[number % len(texts)])
        answer = box.fetch("http://127.0.0.1:8080/v1/config", f"--fail -T {folder}/next.yaml")
        assert answer.returncode == 0, answer.stderr
    (folder / "stop").touch()
    assert_nothing_lost_or_leaked(folder)
    assert stream.poll() is None, stream.log.read_text()
    assert box.counters()["dropped"].keys() <= {"firewall", "unknown_port", "not_routable"}


@pytest.mark.parametrize(
    ("workers", "count"), [([10], 5), pytest.param([10, 11], 200, marks=pytest.mark.long)]
)
def test_changes_lose_and_leak_nothing_of_flows_in_our_own_switch(tmp_path, workers, count):
    texts = [
        text.replace("device: lan0", "id: 1").replace("device: wan0", "id: 2")
        for text in FOR_THE_SWITCH
    ]
    with Network(tmp_path) as network:
        own = Site(network)
        own.server.run("ip route add default via 203.0.113.1")
        own.start_switch()
        for number in workers:
            own.start_worker(number)
        says(own.start_controller(TARGET.replace("[10, 11]", str(workers)), texts[0]), "Running on")
        hosts = own.client, own.box, own.server
        change_while_flows_pass_the_switch(tmp_path, *hosts, texts, 2000, count)
    assert len(workers) > 1 or json.loads((tmp_path / "overtaken").read_text()) == []


@pytest.mark.long
@pytest.mark.parametrize(("target", "count"), [("bmv2", 200), ("fpga", 20)])
def test_changes_lose_and_leak_nothing_of_flows_in_the_switch(site, tmp_path, target, count):
    if target == "bmv2":
        needs_bmv2()
    site[1].run_p4chain(FOR_THE_SWITCH[0], f"--target {target}")
    change_while_flows_pass_the_switch(tmp_path, *site, FOR_THE_SWITCH, 100, count)
    assert json.loads((tmp_path / "overtaken").read_text()) == []


@pytest.mark.long
@pytest.mark.parametrize("function", ["firewall: {stateful: false, default: allow}", NAT])
def test_the_switch_follows_next_hops_and_the_hosts_discard_routes(site, function):
    needs_bmv2()
    client, box, server = site
    for host in (client, server):
        host.run("ethtool --features eth0 tx off")
    box.run_p4chain(text_of([function]), "--target bmv2")
    sender, receiver = (host.socket(socket.AF_INET, socket.SOCK_DGRAM) for host in (client, server))
    receiver.bind(("", 7000))
    receiver.settimeout(0.2)

    def passes():
        sender.sendto(mark := random.randbytes(8), ("203.0.113.2", 7000))
        with contextlib.suppress(TimeoutError):
            while receiver.recv(8) != mark:
                pass
            return True
        return False

    def passes_in_the_switch():
        before = box.counters()["to_cores"]
        return all(passes() for _ in range(20)) and box.counters()["to_cores"] == before

    eventually(passes_in_the_switch)
    server.set("ipv4/conf/eth0/arp_notify", 1)
    server.run("ip link set eth0 address 02:00:00:00:00:77")
    eventually(passes_in_the_switch, 5)
    box.run("ip route add blackhole 203.0.113.2")
    eventually(lambda: not passes() and box.counters()["dropped"].get("discard_route"), 5)
    assert not any(passes() for _ in range(5))
    box.run("ip route delete blackhole 203.0.113.2")
    eventually(passes_in_the_switch)
    # No ARP tells of this one, so the worker must ask again though it sees no packets.
    server.set("ipv4/conf/eth0/arp_notify", 0)
    server.run("ip link set eth0 address 02:00:00:00:00:78")
    assert not passes()
    eventually(passes_in_the_switch, 30)


@pytest.mark.long
def test_bmv2_gets_room_for_bursts_and_the_interface_keeps_its_offloads(site):
    needs_bmv2()
    _, box, _ = site
    box.run("ethtool --features lan0 gro on tx-tcp6-segmentation off")
    before = box.run("ethtool --show-features lan0")
    controller = box.run_p4chain(text_of(VERSIONS[0]), "--target bmv2")
    rings = dict(re.findall(r"\*:(\w+) .*\n.*\n.*frm_nr:(\d+)", box.run("ss -0e")))
    assert int(rings[Veth("lan0").own_end]) > 1000 and min(map(int, rings.values())) > 1000
    assert box.run("ethtool --show-features lan0") == before
    assert stop(controller) == 0
    assert box.run("ethtool --show-features lan0") == before


@pytest.mark.long
def test_addresses_change_for_the_kernel_too_and_the_log_can_be_json(site, tmp_path, monkeypatch):
    client, box, _ = site
    with contextlib.closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        monkeypatch.chdir(tmp_path)
        systemd.bind("notify")
        systemd.settimeout(20)
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        controller = box.run_p4chain(text := text_of(VERSIONS[0]), "--log-format json")
        assert systemd.recv(99) == b"READY=1"
    box.serve_http()
    (tmp_path / "new.yaml").write_text(text.replace("10.0.0.1/24", "10.0.0.9/24"))
    box.run(f"{P4CHAIN} apply new.yaml")
    assert client.fetch("http://10.0.0.9/").stdout == "box 10.0.0.5"
    assert "10.0.0.1/" not in box.run("ip address") and stop(controller) == 0
    assert [json.loads(line)["kind"] for line in controller.log.read_text().splitlines()] == [
        "start",
        "change",
    ]
