"""The ports' drivers and the guard, with the model as the judge."""

import random
import re
import socket
from pathlib import Path

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Dot1Q, Ether

from p4chain.model.box import Model
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.workers.reports import statistics_record
from tests.support.box import START, config_of
from tests.support.live_wires import in_kernel
from tests.support.namespaces import Network, eventually, stop
from tests.support.packets import reply_to, tcp, udp
from tests.support.shared import P4CHAIN
from tests.support.wires import Wires

pytestmark = pytest.mark.xdist_group("guard")

WIRE = """
version: 1
ports: {lan: {device: lan0}, wan: {device: wan0%s}}
chains:
  - {from: lan, to: wan, functions: [firewall: {rules: [%s]}]}
"""
DRIVERS = ["auto", "xdp"]


def wire_with(driver, rules, options=""):
    return (WIRE % (options, rules)).replace("device:", f"driver: {driver}, device:")


@pytest.fixture
def wires(tmp_path):
    with Network(tmp_path) as network:
        made = Wires(network, ["lan0", "wan0"])
        made.box.set("ipv6/conf/all/disable_ipv6", 1)
        made.take()
        yield made


def passing(wires, place, frame):
    """What comes of it, once the box has counted it."""
    before = wires.box.counters()["in"]
    wires.put(place, frame)
    eventually(lambda: wires.box.counters()["in"] > before)
    return [Ether(data) for _, data in wires.take(0.05)]


def random_rules(chance, count):
    for _ in range(count):
        a, port = chance.randrange(16), chance.randrange(64)
        net = chance.choice([f"10.{a}.0.0/16", f"10.{a}.{port}.0/24", f"2001:db8:{a}::/48"])
        test = chance.choice([f"udp dst port {port}", f"tcp dst portrange {port}-{port + 2}"])
        yield f"'{chance.choice(['allow', 'deny'])} {chance.choice(['src', 'dst'])} net {net} and {test}'"


def random_packet(chance):
    is_ipv6 = chance.random() < 0.4
    ends = [
        (f"[2001:db8:{a}::{b}]" if is_ipv6 else f"10.{a}.{b}.1") + f":{chance.randrange(1, 64)}"
        for a, b in ((chance.randrange(16), chance.randrange(64)) for _ in "sd")
    ]
    return chance.choice([tcp, udp])(*ends)


@pytest.mark.parametrize("driver", ["auto", pytest.param("xdp", marks=pytest.mark.long)])
def test_the_guard_drops_and_counts_what_the_model_does(wires, tmp_path, driver):
    chance = random.Random(1)
    text = wire_with(driver, ", ".join(random_rules(chance, 700)))
    process = wires.box.run_p4chain(text, "--cores 2")
    says = {"auto": "a packet socket: XDP would cost a veth its large segments", "xdp": "AF_XDP"}
    assert f"lan0 uses {says[driver]}" in process.log.read_text()
    model = Model(config := config_of(text))

    def send(place, frames):
        events = [e for f in frames for e in model.receive(Frame(START, place, bytes(f)))]
        for frame in frames:
            wires.put(place, frame)
        eventually(lambda: wires.box.counters()["in"] == model.statistics.received)
        expected = sorted((e.port, e.data) for e in events if e.kind == Kind.SENT)
        assert sorted(wires.take(0.1)) == expected

    requests = [random_packet(chance) for _ in range(300)]
    send(0, requests)
    send(1, [reply_to(request) for request in requests])
    expected, got = statistics_record(config, model.statistics), wires.box.counters()
    assert got["dropped"] == expected["dropped"] and got["out"]["lan"] > 10
    assert [(r["rule"], r["bytes"]) for r in got["rules"]] == [
        (r["rule"], r["bytes"]) for r in expected["rules"]
    ]
    assert got["guarded"] >= sum(got["dropped"].values()) - 1 > 200

    # A change swaps the guard, and keeps its counts and the sessions that it spares.
    (tmp_path / "new.yaml").write_text(wire_with(driver, "deny udp dst port 99, allow all"))
    wires.box.run(f"{P4CHAIN} apply {tmp_path}/new.yaml")
    assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:99")) == []
    (request,) = passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:98"))
    wires.box.run(f"{P4CHAIN} scale 1")
    assert passing(wires, 1, reply_to(request))
    assert wires.box.counters()["guarded"] == got["guarded"] + 1
    wires.box.run(f"{P4CHAIN} sessions --delete udp")
    assert passing(wires, 1, reply_to(request)) == []
    assert wires.box.counters()["guarded"] == got["guarded"] + 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("driver", "says"), [("xdp", "AF_XDP"), ("packet", "a packet socket: the chain file")]
)
def test_a_port_can_do_without(wires, driver, says):
    process = wires.box.run_p4chain(wire_with(driver, "allow udp", ", guard: false"))
    assert f"wan0 uses {says}" in process.log.read_text()
    assert passing(wires, 1, udp("10.0.0.1:9", "10.0.0.2:9")) == []
    assert wires.box.counters()["guarded"] == 0


@pytest.mark.long
def test_an_interface_that_cannot_have_xdp(wires, tmp_path):
    wires.box.run("ip link set wan0 mtu 9000")
    process = wires.box.run_p4chain(WIRE % ("", "allow udp"))
    assert "wan0 uses a packet socket: its MTU" in process.log.read_text()
    assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:9")) and stop(process) == 0
    (tmp_path / "xdp.yaml").write_text(WIRE % (", driver: xdp", "allow udp"))
    assert "wan0 cannot have XDP" in wires.box.attempt(f"{P4CHAIN} run {tmp_path}/xdp.yaml").stderr
    assert "xdp" not in wires.box.run("ip link")


@pytest.mark.long
def test_a_process_that_may_not_lock_memory_has_no_af_xdp(wires, tmp_path):
    (tmp_path / "wire.yaml").write_text(wire_with("xdp", "allow udp"))
    limited = "prlimit --memlock=65536 setpriv --bounding-set -ipc_lock"
    refusal = wires.box.attempt(f"{limited} {P4CHAIN} run {tmp_path}/wire.yaml").stderr
    assert "lan0 cannot have XDP" in refusal
    assert "no AF_XDP socket without CAP_IPC_LOCK or a higher memlock limit" in refusal


@pytest.mark.long
@pytest.mark.parametrize("driver", DRIVERS)
def test_the_capabilities_in_the_manual_are_enough(wires, tmp_path, driver):
    (tmp_path / "wire.yaml").write_text(wire_with(driver, "allow udp"))
    for end in ("end0", "end1"):
        wires.outside.run(f"ethtool --features {end} gro on")
    kept = "+net_admin,+net_raw,+bpf,+perfmon" + ",+ipc_lock" * (driver == "xdp")
    limited = f"prlimit --memlock=65536 setpriv --no-new-privs --bounding-set -all,{kept}"
    process = wires.box.start(f"{limited} {P4CHAIN} run {tmp_path}/wire.yaml")
    eventually(lambda: "Running on" in process.log.read_text() or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()
    for _ in range(10):
        assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:9"))
    assert in_kernel(wires.box) > 0


@pytest.mark.long
def test_a_process_that_may_load_no_program_leaves_all_to_the_cores(wires, tmp_path):
    (tmp_path / "wire.yaml").write_text(WIRE % (", guard: true", "allow udp"))
    limited = "setpriv --bounding-set -bpf,-perfmon,-sys_admin"
    process = wires.box.start(f"{limited} {P4CHAIN} run {tmp_path}/wire.yaml")
    eventually(lambda: "Running on" in process.log.read_text() or process.poll() is not None)
    for _ in range(10):
        assert passing(wires, 0, udp("10.0.0.1:9", "10.0.0.2:9"))
    assert passing(wires, 1, udp("10.0.0.1:8", "10.0.0.2:8")) == []
    assert (wires.box.counters()["guarded"], in_kernel(wires.box)) == (0, 0)
    why = "the BPF program does not load: Operation not permitted"
    assert f"Flows from lan need the cores: {why}" in wires.box.run(f"{P4CHAIN} status")
    assert f"flows from lan0 need the cores: {why}" in process.log.read_text()
    assert "'guard' has no effect, since wan0 has no BPF program" in process.log.read_text()


@pytest.mark.long
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_trace_shows_what_the_guard_would_drop(wires, driver):
    wires.box.run_p4chain(wire_with(driver, "allow tcp"))
    trace = wires.box.start(f"{P4CHAIN} trace udp")
    eventually(
        lambda: wires.put(0, udp("10.0.0.1:9", "10.0.0.2:9")) or "deny" in trace.log.read_text()
    )


@pytest.mark.long
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_tag_that_a_veth_hands_over_beside_the_frame_is_kept(wires, driver):
    """A bridge takes the tag out of the frame."""
    wires.outside.batch(
        [
            "link add bridge up type bridge",
            "link add feed up type veth peer name fed",
            *(f"link set {name} up master bridge" for name in ("fed", "end0")),
        ]
    )
    wires.box.run_p4chain(wire_with(driver, "allow udp"))
    feed = wires.outside.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    plain = udp("10.0.0.1:9", "10.0.0.2:9")
    frame = bytes(Ether(src=plain.src, dst=plain.dst) / Dot1Q(vlan=7, prio=3) / plain.payload)
    feed.sendto(frame, ("feed", 0))
    (out,) = (data for place, data in wires.take(0.3) if place == 1 and UDP in Ether(data))
    assert out[-28:] == frame[-28:] and wires.box.counters()["out"]["wan"] == 1
    listener = wires.outside.start("tcpdump --immediate-mode -lnec1 -i end1 vlan 7")
    eventually(
        lambda: feed.sendto(frame, ("feed", 0)) and "vlan 7, p 3" in listener.log.read_text()
    )


@pytest.mark.long
def test_an_idle_core_sleeps(wires):
    process = wires.box.run_p4chain(WIRE % ("", "allow udp"))
    tasks = Path(f"/proc/{re.findall(r'process ([0-9]+)', process.log.read_text())[-1]}/task")
    core = next(t for t in tasks.iterdir() if (t / "comm").read_text() == "p4chain-core0\n")
    eventually(lambda: all("poll" in (core / "wchan").read_text() for _ in range(100)))
