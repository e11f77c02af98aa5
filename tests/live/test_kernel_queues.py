"""A flow takes one transmit queue, whether the kernel or a core forwards its packets."""

import fcntl
import os
import termios

import pytest
from scapy.layers.inet import ICMP, IP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import Dot1Q, Ether

from tests.support.cached_router import OPTIONS, Flow, Router
from tests.support.edge_router import SERVER, SERVER6
from tests.support.live_wires import LiveWires, in_kernel
from tests.support.namespaces import Network, eventually, stop
from tests.support.packets import SENDER_MAC
from tests.support.wires import mac_of

pytestmark = pytest.mark.xdist_group("kernel-queues")
long = pytest.mark.long
QUEUES = 4
FLOWS = 6  # by chance, a flow takes the same queue one time in four
RUN = 10  # packets in a row that the kernel, or a core, forwards
MASK_PATHS = "/sys/class/net/%s/queues/tx-*/xps_cpus"
WIRE = """version: 1
ports:
  left: {device: left0}
  right: {device: right0, vlan: 20}
chains: [{from: left, to: right, functions: [firewall: {default: allow}]}]
"""


class ManyQueues(Network):
    """Each queue of wan0 is slow."""

    def join(self, one, device, other, other_device):
        queues = f"numtxqueues {QUEUES} numrxqueues {QUEUES}"
        peer = f"peer name {other_device} {queues} netns {other.name}"
        one.run(f"ip link add name {device} {queues} type veth {peer}")
        if other_device == "wan0":
            slow_down(other, other_device)


def slow_down(box, device):
    box.run(f"tc qdisc add dev {device} root handle 1: mq")
    for queue in range(1, QUEUES + 1):
        box.run(f"tc qdisc add dev {device} parent 1:{queue} tbf rate 4mbit burst 2k limit 1m")


def sent_by_queues(box, device):
    shown = box.run(f"tc -s qdisc show dev {device}").split("qdisc tbf")[1:]
    return [int(own.split(" pkt")[0].split()[-1]) for own in shown]


def busy_queues(box, device, before):
    """Neighbour discovery adds a few packets."""
    now = sent_by_queues(box, device)
    return [n for n, (old, new) in enumerate(zip(before, now, strict=True)) if new - old >= RUN - 2]


def steer_by_cpu(box, device):
    """As most drivers do."""
    box.run(f"sh -c 'n=1; for f in {MASK_PATHS % device}; do echo $n > $f; n=2; done'")


def masks(box, device):
    return [
        int(own.replace(",", ""), 16)
        for own in box.run(f"sh -c 'cat {MASK_PATHS % device}'").split()
    ]


def check_flows(router, address):
    """Their packets go through the kernel, through a core, and through the kernel again."""
    taken, cpus = set(), os.sched_getaffinity(0)
    for flow in (Flow(router, address) for _ in range(FLOWS)):
        before, cached = sent_by_queues(router.box, "wan0"), in_kernel(router.box)
        try:
            for number in range(3 * RUN):
                os.sched_setaffinity(0, {sorted(cpus)[number // RUN % len(cpus)]})
                options = [OPTIONS[flow.client.family]] * (number // RUN == 1)
                flow.client.sendmsg([b"%-999d" % number], options)
                # `fq` would tell them from the cores' packets if they still had their socket.
                assert fcntl.ioctl(flow.client, termios.TIOCOUTQ, bytes(4)) == bytes(4)
        finally:
            os.sched_setaffinity(0, cpus)
        assert flow.numbers(3 * RUN) == list(range(3 * RUN))
        (queue,) = busy_queues(router.box, "wan0", before)
        assert in_kernel(router.box) - cached >= RUN
        taken.add(queue)
    return taken


@pytest.mark.parametrize("hook", ["tc", pytest.param("tc-behind-filters", marks=long)])
def test_a_flow_keeps_its_queue_and_its_order(tmp_path, hook):
    with ManyQueues(tmp_path) as network:
        router = Router(network, hook)
        # With a flow label, Linux takes a packet that has an extension header for another flow.
        router.client.set("ipv6/auto_flowlabels", 0)
        assert len(check_flows(router, SERVER) | check_flows(router, SERVER6)) > 1


@long
def test_it_does_with_a_driver_that_steers_by_cpu(tmp_path):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("it needs two CPUs")
    with ManyQueues(tmp_path) as network:
        router = Router(network, "tc")
        steer_by_cpu(router.box, "wan0"), steer_by_cpu(router.box, "docker0")
        router.box.batch(["link set wan0 down", "link set wan0 up"])
        eventually(lambda: masks(router.box, "wan0") == [0] * QUEUES)
        check_flows(router, SERVER)
        assert masks(router.box, "docker0") == [1, 2, 2, 2]
        assert stop(router.process) == 0
        assert masks(router.box, "wan0") == [1, 2, 2, 2]


@long
def test_the_members_of_a_bridge_do_not_steer_by_cpu_either(tmp_path):
    with ManyQueues(tmp_path) as network:
        box, outside = network.hosts("box", "outside")
        for name in ("left0", "member0"):
            network.join(box, name, outside, name)
        box.batch(["link add right0 type bridge", "link set member0 up master right0"])
        steer_by_cpu(box, "member0")
        box.run_p4chain(WIRE)
        assert masks(box, "member0") == [0] * QUEUES
        box.run("ip link set member0 nomaster")
        eventually(lambda: masks(box, "member0") == [1, 2, 2, 2])


@long
def test_a_flow_keeps_its_queue_on_a_vlan(tmp_path):
    """Linux hashes a tagged frame from a packet socket by its length."""
    link = Ether(src=SENDER_MAC, dst=mac_of(0))
    with Network(tmp_path) as network:
        wires = LiveWires(network, ["left0", "right0"], "tc", queues=QUEUES)
        slow_down(wires.box, "right0")
        wires.start(WIRE, [link / IP(src="10.9.0.8", dst="10.9.0.9") / ICMP()])
        four, six = {"src": "10.9.0.5", "dst": "10.9.0.7"}, {"src": "2001:db8::5", "dst": SERVER6}
        for plain, unusual in (
            (IP(**four), IP(**four, options=[IPOption_NOP()] * 4)),
            (IPv6(**six), IPv6(**six) / IPv6ExtHdrDestOpt()),
        ) * (FLOWS // 2):
            ports = UDP(sport=4000 + sum(sent_by_queues(wires.box, "right0")), dport=80)
            for _ in range(RUN):
                wires.put(0, link / plain / ports)
                wires.settle([0])
            before, cached = sent_by_queues(wires.box, "right0"), in_kernel(wires.box)
            payloads = [b"%d" % number + bytes(900 + number) for number in range(3 * RUN)]
            frames = [
                bytes(link / (unusual if number // RUN == 1 else plain) / ports / payload)
                for number, payload in enumerate(payloads)
            ]
            for frame in frames:
                wires.put(0, frame)
            came = [Ether(frame) for _, frame in wires.await_frames(len(frames))]
            assert [(own[Dot1Q].vlan, own[UDP].load) for own in came] == [(20, p) for p in payloads]
            assert len(busy_queues(wires.box, "right0", before)) == 1
            assert in_kernel(wires.box) - cached >= RUN
