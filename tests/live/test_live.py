"""`p4chain run` between real clients and servers."""

import json
import os
import random
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from scapy.utils import wrpcap

from tests.support.namespaces import Network, eventually, stop
from tests.support.packets import tcp
from tests.support.shared import P4CHAIN

pytestmark = pytest.mark.xdist_group("live")

EDGE = """
version: 1
ports:
  lan: {device: lan0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}
  wan:
    device: wan0
    address: [203.0.113.1/24, "2001:db8::1/64"]
    gateway: [203.0.113.254, "2001:db8::fe"]
    mtu: 1400
chains:
  - from: [lan, wan]
    functions:
      - nat: {forward: ["tcp 203.0.113.1:8000 > 10.0.0.5:80"]}
      - balance:
          service: tcp 10.0.0.100:80
          backends: [198.51.100.7, {address: 198.51.100.8, drain: false}]
          health: {path: /, interval: 100ms, timeout: 5s, fall: 2}
      - firewall:
          rules:
            - log reject tcp dst port 23
            - allow from lan
            - allow to lan and tcp dst port 80
      - nat: {address: [203.0.113.2, "2001:db8::2"], match: to wan}
      - count: {per: [session]}
"""
WIRE = """
version: 1
ports: {lan: {device: lan0}, wan: {device: wan0}}
chains: [{from: lan, to: wan, functions: [firewall: {rules: [allow tcp dst port 80, allow icmp or icmp6]}]}]
"""


@pytest.fixture(
    scope="module", params=[pytest.param(1, marks=pytest.mark.long), 2], ids=["1 core", "2 cores"]
)
def edge(request, tmp_path_factory):
    """client - box - router - two web servers"""
    with Network(tmp_path_factory.mktemp("edge")) as network:
        client, box, router, one, two = network.hosts("client", "box", "router", "one", "two")
        network.join(client, "eth0", box, "lan0")
        network.join(router, "eth0", box, "wan0")
        client.configure(
            "eth0", "10.0.0.5/24", "2001:db8:1::5/64", gateways=["10.0.0.1", "2001:db8:1::1"]
        )
        router.configure("eth0", "203.0.113.254/24", "2001:db8::fe/64")
        router.set("ipv4/ip_forward", 1)
        router.set("ipv6/conf/all/forwarding", 1)
        for number, server in ((7, one), (8, two)):
            network.join(router, f"to{number}", server, "eth0")
            router.configure(f"to{number}", "198.51.100.1/32", f"2001:db8:{number}::1/64")
            router.run(f"ip route add 198.51.100.{number} dev to{number}")
            addresses = f"198.51.100.{number}/24", f"2001:db8:{number}::7/64"
            server.configure("eth0", *addresses, gateways=["198.51.100.1", f"2001:db8:{number}::1"])
        (network.folder / "large").write_bytes(random.Random(0).randbytes(5 << 20))
        web = {host.label: host.serve_http() for host in (one, two, client)}
        process = box.run_p4chain(EDGE, f"--cores {request.param}")
        yield SimpleNamespace(**locals())
        assert stop(process, signal.SIGINT) == 0
        assert re.search(r"out by wan +[1-9]", process.log.read_text())


def servers_reached(edge, tries=24):
    return Counter(edge.client.fetch("http://10.0.0.100/").stdout for _ in range(tries))


def test_curl_reaches_both_servers_through_firewall_balancer_and_nat(edge):
    assert servers_reached(edge).keys() == {"one 203.0.113.2", "two 203.0.113.2"}
    assert edge.client.fetch("http://[2001:db8:7::7]/").stdout == "one 2001:db8::2"


@pytest.mark.parametrize("server", ["10.0.0.100", "[2001:db8:8::7]"])
def test_a_large_file_arrives_whole(edge, tmp_path, server):
    edge.client.fetch(f"http://{server}/large", f"-o {tmp_path}/copy")
    assert (tmp_path / "copy").read_bytes() == (edge.network.folder / "large").read_bytes()


@pytest.mark.parametrize("options", ["-c 198.51.100.7", "-c 198.51.100.7 -R", "-c 2001:db8:7::7"])
def test_iperf3_runs_and_finds_the_smaller_mtu(edge, options):
    server = edge.one.serve("iperf3 --server --one-off", 5201)
    report = json.loads(edge.client.run(f"iperf3 {options} --bytes 40M --json"))
    assert report["end"]["sum_received"]["bytes"] > 20 << 20 and server.wait(20) == 0


@pytest.mark.parametrize("kind", ["", "-I", "-T -p 80"])
def test_traceroute_sees_every_hop(edge, kind):
    hops = re.findall(
        r"^ \d  (\S+)", edge.client.run(f"traceroute -n -q1 -N1 {kind} 198.51.100.7"), re.MULTILINE
    )
    assert hops == ["10.0.0.1", "203.0.113.254", "198.51.100.7"]


@pytest.mark.parametrize("target", ["198.51.100.8", "2001:db8:8::7", "10.0.0.1"])
def test_a_20000_byte_ping_comes_back(edge, target):
    command = f"ping -n -c1 -w10 -s 20000 {target}"
    if ":" in target:
        edge.client.attempt(command)  # learns the path's MTU
    assert "20008 bytes from" in edge.client.run(command)


def test_a_forward_works_from_outside_and_hairpins_from_inside(edge):
    assert edge.one.fetch("http://203.0.113.1:8000/").stdout == "client 198.51.100.7"
    assert edge.client.fetch("http://203.0.113.1:8000/").stdout == "client 203.0.113.1"


def test_a_reject_refuses_at_once_and_is_logged(edge):
    assert edge.client.fetch("http://198.51.100.7:23/").returncode == 7
    (line, *_) = eventually(
        lambda: [line for line in edge.process.log.read_text().splitlines() if "signature" in line]
    )
    assert (json.loads(line)["dest_port"], json.loads(line)["alert"]["action"]) == (23, "blocked")


def test_the_kernel_gets_what_is_addressed_to_the_box(edge):
    server = edge.box.serve_http()
    assert edge.client.fetch("http://10.0.0.1/").stdout == "box 10.0.0.5"
    assert edge.client.fetch("http://[2001:db8:1::1]/").stdout == "box 2001:db8:1::5"
    stop(server)


def test_a_dead_backend_gets_no_sessions_until_it_is_back(edge):
    def health():
        return [backend["up"] for backend in edge.box.counters()["backends"]]

    stop(edge.web["two"])
    eventually(lambda: health() == [True, False])
    assert servers_reached(edge, 12).keys() == {"one 203.0.113.2"}
    edge.web["two"] = edge.two.serve_http()
    eventually(lambda: health() == [True, True])
    assert len(servers_reached(edge)) == 2


HOLD_CONNECTIONS = """
import http.client, os, sys, time
def ask(connection):
    connection.request("GET", "/")
    return connection.getresponse().read()
connections = [http.client.HTTPConnection("10.0.0.100", timeout=10) for _ in range(24)]
before = [ask(c) for c in connections]
print(len(set(before)), flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
sys.exit([ask(c) for c in connections] != before)
"""


def test_a_draining_backend_keeps_its_sessions_and_a_wrong_file_is_refused(edge, tmp_path):
    def reload(text, message):
        before = edge.process.log.read_text().count(message)
        (edge.network.folder / "chains.yaml").write_text(text)
        edge.process.send_signal(signal.SIGHUP)
        eventually(lambda: edge.process.log.read_text().count(message) > before)

    (tmp_path / "hold.py").write_text(HOLD_CONNECTIONS)
    holder = edge.client.start(f"{sys.executable} {tmp_path}/hold.py {tmp_path}/go")
    assert eventually(holder.log.read_text).strip() == "2"
    reload(EDGE.replace("drain: false", "drain: true"), "is live: the file, on SIGHUP")
    assert servers_reached(edge, 12).keys() == {"one 203.0.113.2"}
    (tmp_path / "go").touch()
    assert holder.wait(20) == 0
    reload(EDGE.replace("port 23", "prot 24"), "nothing was changed")
    reload(EDGE, "is live: the file, on SIGHUP")


def test_the_api_answers_only_under_a_loopback_name(edge):
    answer = edge.box.fetch("http://127.0.0.1:8080/v1/counters", "-H Host:example.com").stdout
    assert json.loads(answer)["status"] == 403


@pytest.fixture
def wire(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = network.hosts("client", "box", "server")
        network.join(client, "eth0", box, "lan0")
        network.join(server, "eth0", box, "wan0")
        client.configure("eth0", "10.0.0.5/24", "2001:db8::5/64")
        server.configure("eth0", "10.0.0.7/24", "2001:db8::7/64")
        server.serve_http()
        yield SimpleNamespace(**locals())


def state_of(host):
    links = [
        (link["ifname"], "UP" in link["flags"], link["promiscuity"])
        for link in json.loads(host.run("ip -d -j link"))
    ]
    return links, re.findall("clsact|ingress", host.run("tc qdisc")), host.run("ip -4 route")


def data_plane_of(process):
    return int(re.findall(r"process (\d+)", process.log.read_text())[-1])


@pytest.mark.parametrize("engine", ["tuned", "swx"])
@pytest.mark.long
def test_a_bump_in_the_wire_filters_and_leaves_the_interfaces_as_they_were(wire, engine):
    before = state_of(wire.box)
    process = wire.box.run_p4chain(WIRE, f"--engine {engine}")
    assert wire.client.fetch("http://10.0.0.7/").stdout == "server 10.0.0.5"
    assert wire.client.fetch("http://[2001:db8::7]/").stdout == "server 2001:db8::5"
    assert wire.server.attempt("ping -c1 -W0.3 10.0.0.5").returncode == 1
    assert wire.box.counters()["dropped"]["no_chain"] > 0
    assert stop(process) == 0 and state_of(wire.box) == before
    assert "warning" not in process.log.read_text()


@pytest.mark.long
def test_a_link_that_goes_down_lets_the_core_sleep_and_comes_back(wire):
    core = next(
        task
        for task in Path(f"/proc/{data_plane_of(wire.box.run_p4chain(WIRE))}/task").iterdir()
        if (task / "comm").read_text() == "p4chain-core0\n"
    )
    wire.box.run("ip link set lan0 down")
    # One that spins is never seen asleep.
    eventually(lambda: all("poll" in (core / "wchan").read_text() for _ in range(100)))
    wire.box.run("ip link set lan0 up")
    eventually(lambda: wire.client.attempt("ping -c1 -W1 10.0.0.7").returncode == 0)


@pytest.mark.long
def test_the_data_plane_outlives_a_killed_controller_and_is_not_taken_by_a_stranger(wire, tmp_path):
    before = state_of(wire.box)
    process = wire.box.run_p4chain(WIRE)
    data_plane = data_plane_of(process)
    try:
        stop(process, signal.SIGKILL)
        assert wire.client.fetch("http://10.0.0.7/").stdout == "server 10.0.0.5"
        second = wire.box.attempt(f"{P4CHAIN} run {tmp_path}/chains.yaml --state {tmp_path}/other")
        assert second.returncode == 1 and f"kill {data_plane}" in second.stderr
        assert wire.client.fetch("http://10.0.0.7/").returncode == 0
    finally:
        os.kill(data_plane, signal.SIGTERM)
    eventually(lambda: not Path(f"/proc/{data_plane}/exe").exists())
    assert state_of(wire.box) == before


SEND_TAGGED = """
import socket, sys
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(("eth0", 0))
for tag in ("8100000b", "8100000a"):
    link.send(bytes.fromhex("020000000002 020000000001" + tag + "88b5") + bytes(50))
"""


@pytest.mark.long
def test_vlan_ports_share_a_device(wire, tmp_path):
    ports = (
        "{a: {device: lan0, vlan: 10}, b: {device: lan0, vlan: 12}, c: {device: wan0, vlan: 20}}"
    )
    wire.box.run_p4chain(f"version: 1\nports: {ports}\nchains: [{{from: a, to: c}}]")
    listener = wire.server.start("tcpdump --immediate-mode -lnec1 -i eth0 vlan")
    eventually(lambda: "listening" in listener.log.read_text())
    (tmp_path / "send.py").write_text(SEND_TAGGED)
    wire.client.run(f"{sys.executable} {tmp_path}/send.py")
    assert listener.wait(20) == 0 and "vlan 20" in listener.log.read_text()
    assert wire.box.counters()["out"] == {"a": 0, "b": 0, "c": 1}


@pytest.mark.long
def test_dpdk_devices_carry_traffic(wire):
    """DPDK's own packet socket driver takes no oversized segments, so this stays with ping."""
    for device in ("lan0", "wan0"):
        wire.box.configure(device)
    text = re.sub(r"device: ((lan|wan)0)", r"device: 'net_af_packet_\2,iface=\1'", WIRE)
    wire.box.run_p4chain(text, "--cores 2")
    assert "3 received" in wire.client.run("ping -c3 -i0.05 -w10 10.0.0.7")
    assert wire.server.attempt("ping -c1 -W0.3 10.0.0.5").returncode == 1


@pytest.mark.long
def test_frames_that_wait_at_the_start_are_not_lost(wire, tmp_path):
    wrpcap(str(tmp_path / "in.pcap"), [tcp(f"10.0.0.5:{n}", "10.0.0.7:80") for n in range(1, 51)])
    text = WIRE.replace("lan0", f"'net_pcap0,rx_pcap={tmp_path}/in.pcap'")
    wire.box.run_p4chain(text.replace("wan0", "'net_null0,no-rx=1'"))
    eventually(lambda: wire.box.counters()["in"] == 50)
    assert wire.box.counters()["out"]["wan"] == 50
