"""Fabrics in the lab, with Linux hosts."""

import itertools
import json
import re
from collections import Counter

import pytest

from tests.support.lab import Lab
from tests.support.namespaces import eventually
from tests.support.shared import ROOT, output_of, p4chain, program

pytestmark = pytest.mark.xdist_group("lab")
CUBE, EDGE = ROOT / "examples/fabrics/hypercube.yaml", ROOT / "examples/edge.yaml"
FILE = "/run/lock/topology.yaml"
HOSTS = [f"h{n}" for n in range(8)]
TRIANGLE = """
version: 1
ageing: 2s
nodes: [a, b, c]
links: ["a:1 b:1", "b:2 c:2", "c:1 a:2"]
hosts:
  red1: {at: "a:3", vlan: 10, address: 10.1.0.1/24}
  red2: {at: "b:3", vlan: 10, address: 10.1.0.2/24}
  red3: {at: "c:3", vlan: 10, address: 10.1.0.3/24}
  blue1: {at: "a:4", vlan: 20, address: 10.1.0.11/24}
  blue2: {at: "b:4", vlan: 20, address: 10.1.0.12/24}
"""


@pytest.fixture(scope="module")
def cube():
    with Lab(CUBE) as lab:
        yield lab


@pytest.fixture
def triangle(tmp_path):
    (tmp_path / "triangle.yaml").write_text(TRIANGLE)
    with Lab(tmp_path / "triangle.yaml") as lab:
        for host in ("red1", "red2", "red3", "blue1", "blue2"):
            lab(f"{host} echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6")
        yield lab


def text_of(path):
    return path.read_text() if path.exists() else ""


def status(lab, host="controller"):
    return json.loads(lab(f"{host} p4chain fabric status --json {FILE}"))


def links_down(lab, host="controller"):
    return [" ".join(link["ends"]) for link in status(lab, host)["links"] if not link["up"]]


def mac_of(lab, host):
    return json.loads(lab(f"{host} ip -j link show eth0"))[0]["address"]


def places(lab):
    return {station["mac"]: station["at"] for station in status(lab)["stations"]}


def sent(lab, node, port):
    return json.loads(lab(f"{node} ip -j -s link show port{port}"))[0]["stats64"]["tx"]["packets"]


def assert_all_reach_all(lab, hosts):
    for one, other in itertools.combinations(hosts, 2):
        assert lab.reaches(one, other), (one, other)


def assert_broadcasts_arrive_once(lab, hosts):
    def echoes():
        lines = {host: lab(f"{host} grep Icmp: /proc/net/snmp").splitlines() for host in hosts}
        tables = {h: dict(zip(*map(str.split, own), strict=True)) for h, own in lines.items()}
        return Counter({host: int(table["InEchos"]) for host, table in tables.items()})

    before = echoes()
    for host in hosts:
        lab(f"{host} ping -b -c1 -W0.1 -I eth0 255.255.255.255")
    # Each hears its own too.
    eventually(lambda: (echoes() - before).total() >= len(hosts) ** 2)
    assert echoes() - before == dict.fromkeys(hosts, len(hosts))


def test_a_triangle_carries_unicasts_and_broadcasts_before_and_after_a_cut(triangle):
    hosts = ["red1", "red2", "red3"]
    assert_all_reach_all(triangle, hosts)
    assert_broadcasts_arrive_once(triangle, hosts)
    triangle("a ip link set port1 down")
    eventually(lambda: links_down(triangle) == ["a:1 b:1"])
    assert_all_reach_all(triangle, hosts)
    assert_broadcasts_arrive_once(triangle, hosts)


@pytest.mark.parametrize(
    "options", ["--engine=tuned", "--engine=swx", "--target=bmv2", "--target=fpga"]
)
@pytest.mark.long
def test_all_hosts_reach_each_other_and_a_broadcast_arrives_once(options):
    with Lab(CUBE, options) as lab:
        assert_all_reach_all(lab, HOSTS)
        assert_broadcasts_arrive_once(lab, HOSTS)
        assert lab("h0 curl -sS h7/300000 | wc -c") == "300000"
        assert "1480 bytes" in lab("h0 ping -c1 -w20 -M do -s 1472 h7")


@pytest.mark.long
def test_tshark_decodes_the_frames(cube, tmp_path):
    program("tshark")
    assert cube.reaches("h0", "h1")
    log, capture = tmp_path / "log", tmp_path / "capture"
    only_pings = "ether proto 0x22f3 and ether[36:2] = 0x800 and ether[47] = 1"
    cube(f"n0 dumpcap -q -i port1 -c 3 -f '{only_pings}' -w - > {capture} 2> {log} &")
    eventually(lambda: "File" in text_of(log))
    cube("h0 ping -c1 h1; ping -b -c1 -W0.1 10.9.0.255; while pgrep dumpcap; do sleep 0.1; done")
    names = ["multi_dst", "hop_cnt", "egress_nick", "ingress_nick"]
    fields = [*(f"-etrill.{name}" for name in names), "-evlan.id", "-eip.dst", "-e_ws.expert"]
    lines = output_of("tshark", "-nr", capture, "-Tfields", *fields)
    lines = lines.replace("False", "0").replace("True", "1")
    assert [line.split() for line in lines.splitlines()] == [
        ["0", "8", "2", "1", "1", "10.9.0.2"],
        ["0", "8", "1", "2", "1", "10.9.0.1"],
        ["1", "8", "1", "1", "1", "10.9.0.255"],
    ]


@pytest.mark.long
def test_sessions_spread_over_equal_paths(cube):
    before = [sent(cube, "n0", port) for port in (1, 2, 3)]
    cube("h0 for n in $(seq 90); do curl -sS h7/50000; done > /dev/null")
    shares = [sent(cube, "n0", port) - count for port, count in enumerate(before, start=1)]
    assert min(shares) > sum(shares) / 6, shares


@pytest.mark.parametrize("how", ["down", "silent one way"])
@pytest.mark.long
def test_a_cut_link_heals_with_the_connection_intact(cube, tmp_path, how):
    cut, mend = {
        "down": ("ip link set port1 down", "ip link set port1 up"),
        "silent one way": (
            "tc qdisc add dev port1 root pfifo limit 0",
            "tc qdisc del dev port1 root",
        ),
    }[how]
    got, done = tmp_path / "got", tmp_path / "done"
    cube("h1 tc qdisc replace dev eth0 root tbf rate 16mbit burst 20k latency 50ms")
    cube(f"h0 (curl -sS -o {got} h1/6000000; echo $? > {done}) > /dev/null 2>&1 &")
    eventually(lambda: got.exists() and got.stat().st_size)
    assert cube(f"n1 {cut}") == "" and not done.exists()
    eventually(lambda: text_of(done))
    assert (done.read_text(), got.stat().st_size) == ("0\n", 6_000_000)
    assert links_down(cube) == ["n0:1 n1:1"] and "link n0:1 n1:1 is down" in cube("log")
    assert_broadcasts_arrive_once(cube, HOSTS)
    cube(f"n1 {mend}")
    cube("h1 tc qdisc del dev eth0 root")
    eventually(lambda: not links_down(cube))
    assert_broadcasts_arrive_once(cube, HOSTS)


@pytest.mark.long
def test_the_others_go_round_a_failed_node_and_take_it_back(cube):
    cube.signal("n0", "STOP")  # the root of a tree
    rest = HOSTS[1:]
    eventually(lambda: "link n0:3 n4:3 is down" in cube("log"))
    assert_all_reach_all(cube, rest)
    assert_broadcasts_arrive_once(cube, rest)
    cube.signal("n0", "CONT")
    eventually(lambda: not links_down(cube))
    assert_all_reach_all(cube, HOSTS)


@pytest.mark.long
def test_a_link_with_too_small_an_mtu_is_named_and_not_used(cube):
    cube("n2 ip link set port1 mtu 1500")
    eventually(lambda: "to n2:1: set its MTU to 1524" in cube("log"))
    assert "1480 bytes" in cube("h2 ping -c1 -w20 -M do -s 1472 h3")
    cube("n2 ip link set port1 mtu 1714")
    eventually(lambda: not links_down(cube))


@pytest.mark.long
def test_a_moved_host_is_found_again(triangle):
    assert triangle.reaches("red1", "red2")
    mac = mac_of(triangle, "red2")
    triangle("red2 ip link set eth0 down")
    triangle(f"red3 ip link set eth0 address {mac}; ip address add 10.1.0.2/24 dev eth0")
    assert triangle.reaches("red3", "red1")
    assert places(triangle)[mac] == "c:3"
    assert triangle("red1 curl -sS 10.1.0.2") == "red3 saw 10.1.0.1"


@pytest.mark.long
def test_only_a_silent_host_is_forgotten(triangle):
    triangle("red1 ping -i0.2 red3 > /dev/null &")
    assert triangle.reaches("red2", "red3")
    talker, silent = mac_of(triangle, "red1"), mac_of(triangle, "red2")
    eventually(lambda: silent not in places(triangle))
    assert places(triangle)[talker] == "a:3"
    assert triangle.reaches("red3", "red2")


@pytest.mark.long
def test_vlans_are_apart(triangle):
    assert triangle.reaches("blue1", "blue2") and triangle.reaches("red1", "red2")
    for host in ("blue1", "blue2"):
        mac = mac_of(triangle, host)
        triangle(f"red1 ip neighbour replace 10.1.0.1{host[-1]} lladdr {mac} dev eth0")
        assert not triangle.reaches("red1", host, 1)
        assert "10.1.0.1 " not in triangle(f"{host} ip neighbour")


@pytest.mark.long
def test_a_flood_of_addresses_fills_only_its_own_share(triangle, tmp_path):
    (tmp_path / "flood.py").write_text(
        "import socket, time\n"
        "(wire := socket.socket(socket.AF_PACKET, socket.SOCK_RAW)).bind(('eth0', 0))\n"
        "for n in range(10**9):\n"
        "    wire.send(b'\\2' * 8 + n.to_bytes(4) + b'\\x88\\xb5' + bytes(46))\n"
        "    time.sleep(0.0005)\n"
    )
    triangle(f"blue1 python3 {tmp_path}/flood.py > /dev/null 2>&1 &")
    eventually(lambda: len(places(triangle)) > 100)
    assert triangle.reaches("red1", "red2")
    assert places(triangle)[mac_of(triangle, "red1")] == "a:3" and not links_down(triangle)


@pytest.mark.long
def test_nodes_forward_without_a_controller_and_a_new_one_changes_nothing(tmp_path):
    with Lab(CUBE) as lab:
        for host in HOSTS:
            lab(f"{host} echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6")
        assert_all_reach_all(lab, HOSTS)
        before = status(lab)
        lab.signal("controller", "KILL", "fabric run")
        assert_all_reach_all(lab, HOSTS)
        lab(f"controller p4chain fabric run {FILE} > {tmp_path}/log 2>&1 &")
        text = eventually(lambda: text_of(tmp_path / "log"))
        assert text == "Running on 8 of 8 nodes and 12 links; 0 updates written\n"
        assert status(lab)["stations"] == before["stations"]


@pytest.mark.long
def test_swapped_cables_are_used_and_named(triangle, tmp_path):
    triangle.signal("controller", "KILL", "fabric run")
    wrong = "s/a:1 b:1/a:2 b:1/; s/a:2 c:1/a:1 c:1/"
    triangle(f"controller sed '{wrong}' {FILE} > {tmp_path}/wrong.yaml")
    triangle(f"controller p4chain fabric run {tmp_path}/wrong.yaml > {tmp_path}/log 2>&1 &")
    eventually(lambda: "a:1 leads to b:1, and the file has c:1" in text_of(tmp_path / "log"))
    assert triangle.reaches("red1", "red2")


@pytest.mark.parametrize("shape", ["full_mesh", "fat_tree", "hypercube"])
@pytest.mark.long
def test_the_lab_runs_what_the_planner_writes(tmp_path, shape):
    assert p4chain("fabric", "plan", "--nodes=6", "--ports=5", f"--out={tmp_path}").returncode == 0
    hosts = re.findall(r"(h\d+):", (tmp_path / f"{shape}.yaml").read_text())
    with Lab(tmp_path / f"{shape}.yaml") as lab:
        assert len(hosts) > 1 and not links_down(lab)
        assert_all_reach_all(lab, hosts)


def buckets(lab):
    held = Counter()
    for core in json.loads(lab("switch curl -sS 127.0.0.1:8080/v1/cores")):
        held[core["worker"]] += core["buckets"]
    return held


@pytest.mark.parametrize("target", ["dpdk", "bmv2"])
@pytest.mark.long
def test_a_chain_works_with_its_worker_two_hops_away(target):
    with Lab(EDGE, f"--fabric={CUBE}", f"--target={target}") as lab:
        fetch = "lan for n in $(seq 20); do curl -sS wan; done | uniq -c"
        assert lab(fetch) == "20 wan saw 203.0.113.1"
        assert lab("lan curl -sS wan/2000000 | wc -c") == "2000000"
        assert buckets(lab) == {"worker1": 256, "worker2": 0}, "the nearer"
        assert lab.reaches("h0", "h7"), "tenants share the fabric"
        for port in (1, 2):
            lab(f"n3 tc qdisc add dev port{port} root pfifo limit 0")
        eventually(lambda: len(links_down(lab, "switch")) == 2)
        assert lab.reaches("lan", "wan") and lab(fetch) == "20 wan saw 203.0.113.1"
        lab.signal("worker1", "KILL")
        eventually(lambda: buckets(lab)["worker2"] == 256)
        assert lab(fetch) == "20 wan saw 203.0.113.1"
