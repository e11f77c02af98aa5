"""A `limit` holds for several workers together, within the error in docs/switches.md."""

import contextlib
import itertools
import random
import signal
import socket
import time
from collections import Counter, deque

import pytest

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.compiler.entries import Server, Wiring, entries_of
from p4chain.compiler.worker_plan import server_plan
from p4chain.deploy.desired_state import DesiredState
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.traffic import ELEMENT_PORT, WORKER_PORT, Frame, Kind
from p4chain.workers.client import WorkerClient, calls_over
from p4chain_fpga.simulation.switch import SimulatedSwitch
from p4chain_hls.chain import CORE, start_elements
from tests.support.box import START, plan_of, wire
from tests.support.fleet import LEAVING
from tests.support.fpga import model
from tests.support.load import SERVER, ask, tell
from tests.support.namespaces import Network, eventually, stop
from tests.support.own_switch import TARGET, Site, says
from tests.support.packets import udp
from tests.support.placed import FPGA, plan_for_fpga

RATE, BURST = 100, 5
LIMIT = f"limit: {{rate: {RATE}pps, burst: {BURST}}}"
QUOTA = "limit: {rate: 1/hour, burst: 6, per: source}"
STEP = 0.02  # workers that replay report once a step, so this is also the delay
SOURCE = slice(26, 30)


def most(seconds, workers=2, rate=RATE, burst=BURST, delay=STEP):
    error = rate * (0.02 + delay) + (workers - 1) * (burst + rate * delay)
    return burst + rate * seconds + error


def flows(count, source="10.0.0.5"):
    return [bytes(udp(f"{source}:{40000 + n}", "198.51.100.7:53")) for n in range(count)]


def step(fleet, packets=(), seconds=STEP):
    """Gives the frames that pass."""
    fleet.now += round(seconds * 10**9)
    return [event.data for event in fleet.process([Frame(fleet.now, 0, p) for p in packets])]


def flood(fleet, packets, seconds=1):
    return [data for _ in range(round(seconds / STEP)) for data in step(fleet, packets)]


def wait(fleet):
    """Long enough for a heartbeat, a request and its answer."""
    for _ in range(4):
        step(fleet, seconds=0.1)


def reports(fleet):
    return [event.data for event in fleet.events if event.kind == Kind.RELAYED]


def lose_reports(fleet, share=1):
    chance = random.Random(1)
    fleet.is_lost = lambda event: event.kind == Kind.RELAYED and chance.random() < share


def passing_on(fleet, place, packets):
    fleet.gather_on(place)
    passed = step(fleet, packets)
    step(fleet)
    return len(passed)


@pytest.mark.parametrize("workers", [2, pytest.param(3, marks=pytest.mark.long)])
def test_a_flood_gets_the_rate_once_with_no_controller(make_fleet, workers):
    (fleet := make_fleet(wire(LIMIT), workers)).reconciler.disconnect()
    passed = flood(fleet, flows(6 * workers))
    assert RATE <= len(passed) <= most(1, workers)


def test_workers_that_are_cut_off_allow_the_rate_each_and_owe_nothing_afterwards(make_fleet):
    lose_reports(fleet := make_fleet(wire(LIMIT)))
    assert len(flood(fleet, flows(12), 0.5)) > most(0.5)
    lose_reports(fleet, 0)
    assert 0.4 * RATE <= len(flood(fleet, flows(12), 0.5)) <= most(0.5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("per", "ends"),
    [
        ("source", ("10.0.0.5", "10.0.0.6")),
        ("prefix", ("10.0.0.5", "10.0.1.5")),
        ("pair", ("10.0.0.5", "10.0.0.6")),
    ],
)
def test_each_group_gets_the_rate_in_bytes_once(make_fleet, per, ends):
    packets = [packet for source in ends for packet in flows(12, source)]
    size = len(packets[0])
    fleet = make_fleet(
        wire(f"limit: {{rate: {RATE * size}B/s, burst: {BURST * size}, per: {per}}}")
    )
    passed = Counter(data[SOURCE] for data in flood(fleet, packets))
    assert len(passed) == 2 and all(RATE <= count <= most(1) for count in passed.values())


def test_traffic_on_one_worker_gets_exactly_the_rate_and_burst(make_fleet):
    (fleet := make_fleet(wire(LIMIT))).gather_on(1)
    assert len(flood(fleet, flows(6), 0.5)) == BURST + round(RATE * (0.5 - STEP))


def test_traffic_at_the_very_limit_passes_whole_with_a_burst_of_one(make_fleet):
    fleet = make_fleet(wire("limit: {rate: 2000pps, burst: 1}"))
    packets = random.Random(1).choices(flows(12), k=150)
    assert [data for packet in packets for data in step(fleet, [packet], 1 / 2000)] == packets


def test_what_was_overspent_is_owed(make_fleet):
    fleet, packets = make_fleet(wire("limit: {rate: 1pps, burst: 3}")), flows(16)
    assert len(step(fleet, packets)) == 6
    step(fleet)
    assert not step(fleet, packets, 3.5) and step(fleet, packets, 0.6)


def test_a_lost_report_is_made_up_for_with_no_more_traffic(make_fleet):
    wait(fleet := make_fleet(wire(QUOTA)))
    lose_reports(fleet)
    assert passing_on(fleet, 0, flows(4)) == 4
    lose_reports(fleet, 0)
    wait(fleet)
    assert passing_on(fleet, 1, flows(4)) == 2


@pytest.mark.long
def test_losing_one_report_in_ten_adds_less_than_a_tenth(make_fleet):
    lose_reports(fleet := make_fleet(wire(LIMIT)), 0.1)
    assert 4 * RATE <= len(flood(fleet, flows(12), 4)) <= most(4) + 0.4 * RATE


def test_what_a_failed_worker_spent_stays_spent(make_fleet):
    fleet = make_fleet(wire(QUOTA))
    assert passing_on(fleet, 0, flows(4)) == 4
    fleet.fail(0)
    assert len(step(fleet, flows(4))) == 2


def test_a_worker_that_joins_learns_what_was_spent(make_fleet):
    (fleet := make_fleet(wire(QUOTA))).fail(1)
    sources = [f"10.0.0.{n}" for n in range(30)]  # more than one report holds
    packets = [packet for source in sources for packet in flows(4, source)]
    assert len(step(fleet, packets)) == 4 * len(sources)
    for _ in range(4):
        wait(fleet)
    fleet.machines[1].direct.stop()
    fleet.bring_back(1)
    fleet.migrator.mend()
    wait(fleet)
    assert passing_on(fleet, 1, packets) == 2 * len(sources)


def test_a_change_keeps_the_buckets_and_shares_a_new_limit(make_fleet):
    def change(*functions):
        reconciler = fleet.reconciler
        plan = plan_of(wire(*functions), has_port_layer=False, previous=reconciler.plan)
        reconciler.change(DesiredState(plan, reconciler.deployment, reconciler.encoder), {})
        reconciler.settle()

    fleet = make_fleet(wire("count: {}"))
    wait(fleet)
    assert not reports(fleet)
    change("count: {}", QUOTA)
    fleet.gather_on(0)
    assert len(step(fleet, flows(4))) == 4
    change("firewall: {default: allow}", "count: {}", QUOTA)
    assert passing_on(fleet, 1, flows(4)) == 2


@pytest.mark.parametrize(
    ("limit", "workers"), [(LIMIT, 1), ("limit: {rate: 100pps, per: session}", 2)]
)
def test_nothing_is_sent_when_nothing_is_shared(make_fleet, limit, workers):
    fleet = make_fleet(wire(limit), workers)
    assert flood(fleet, flows(4), 0.2) and not reports(fleet)


@pytest.mark.long
def test_many_groups_neither_raise_the_traffic_nor_hide_a_heavy_one(make_fleet):
    (fleet := make_fleet(wire("limit: {rate: 1/hour, burst: 16, per: source}"))).gather_on(0)
    wait(fleet)
    (packet,) = flows(1)
    crowd = [packet[:26] + n.to_bytes(4) + packet[30:] for n in range(2**24, 2**24 + 1000)]
    assert len(step(fleet, crowd + flows(16))) == len(crowd) + 16
    fleet.events.clear()
    step(fleet, seconds=0.002)
    assert 8 <= len(reports(fleet)) <= 9 and max(map(len, reports(fleet))) <= 1500
    lose_reports(fleet)
    assert passing_on(fleet, 1, flows(4)) == 0


class PlacedFleet(contextlib.ExitStack):
    """The simulated FPGA and its elements in front of several workers."""

    def __init__(self, plan, processes):
        super().__init__()
        self.now, self.on_cores, self._workers = START, Counter(), {}
        self._ports = plan.config.topology.ports
        servers = [Server(WORKER_PORT + n, p.cores) for n, p in enumerate(processes)]
        switch = self.enter_context(SimulatedSwitch(model("chain"), FPGA.hardware))
        self._elements = self.enter_context(start_elements())
        control = self.enter_context(contextlib.closing(SwitchClient(switch.endpoint, FPGA.build)))
        control.insert(entries_of(plan, Wiring(servers)))
        for number, process in enumerate(processes):
            channel = self.enter_context(GrpcEndpoint(process.address).connect())
            worker = self._workers[WORKER_PORT + number] = WorkerClient(calls_over(channel))
            worker.configure(server_plan(plan, servers, number))
        self._frames = self.enter_context(switch.open_frames())

    def _serve(self, port, data):
        if port == ELEMENT_PORT:
            self._elements.send(CORE, data)
            self._elements.run(self._elements.now)
            return [(port, out.data) for out in self._elements.take() if out.port == CORE]
        events = list(self._workers[port].replay([Frame(self.now, 0, data)], record=True)[1])
        self.on_cores[port] += sum(e.kind == Kind.SENT and bool(data) for e in events)
        return [(port, event.data) for event in events if event.kind in LEAVING]

    def process(self, frames):
        self._elements.set_time(self.now)
        left, pending = [], deque(out for port in self._workers for out in self._serve(port, b""))
        for frame in (None, *frames):
            pending += [(self._ports[frame.port].switch_id, frame.data)] if frame else []
            while pending:
                for port, data in filter(None, self._frames.pass_through([pending.popleft()])):
                    if port < WORKER_PORT:
                        left.append(Frame(self.now, port, data))
                    else:
                        pending += self._serve(port, data)
        return left


@pytest.mark.long
@pytest.mark.parametrize("new_flows", [0, 1, 10])
def test_a_placed_limit_holds_for_the_elements_and_the_workers_together(switches, new_flows):
    """The elements finish a session's later packets, and leave its first to a worker."""
    limit = LIMIT.replace("}", ", place: fpga}")
    plan = plan_for_fpga(wire(limit, "nat: {address: 203.0.113.1, place: fpga}"))
    packets, chance = iter(flows(12 + 100 * new_flows)), random.Random(1)
    lasting, passed = list(itertools.islice(packets, 12)), []
    with PlacedFleet(plan, [switches(cores=2), switches(cores=3)]) as fleet:
        for _ in range(100):
            offered = [*lasting, *itertools.islice(packets, new_flows)]
            passed += step(fleet, chance.sample(offered, len(offered)))
        assert all(fleet.on_cores.values())
        assert new_flows or fleet.on_cores.total() < len(passed) / 2
    assert 1.8 * RATE <= len(passed) <= most(2, delay=2 * STEP)


LIVE_CHAIN = f"""
version: 1
ports:
  lan: {{id: 1, address: 10.0.0.1/24}}
  wan: {{id: 2, address: 203.0.113.1/24}}
chains:
  - from: [lan, wan]
    functions:
      - limit: {{rate: {RATE}pps, burst: 20, per: source, match: udp}}
"""


@pytest.mark.long
@pytest.mark.xdist_group("own switch")
def test_live_workers_hold_the_rate_through_a_drain_a_failure_and_with_no_controller(tmp_path):
    def assert_holds(seconds=5):
        start, passed = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            for sender in senders:
                sender.sendto(b"x", (SERVER, 7000))
            time.sleep(0.03)
            with contextlib.suppress(BlockingIOError):
                while True:
                    passed += len(receiver.recv(1))
        # The delay is that of a machine that runs all of this, and other tests too.
        bound = most(time.monotonic() - start, burst=20, delay=0.25)
        print(f"{passed} passed, of at most {bound:.0f}")
        assert 0.8 * RATE * seconds <= passed <= bound

    def have_buckets():
        return [worker["buckets"] > 64 for worker in ask(site.box, "status")["workers"]]

    with Network(tmp_path) as network:
        (site := Site(network)).start_switch()
        workers = {n: site.start_worker(n, f"--cores 2 --name w{n}") for n in (10, 11)}
        target = TARGET + "  timeout: 5s\n"
        controller = says(site.start_controller(target, LIVE_CHAIN, "serve"), "Running on")
        site.server.run("ip route add default via 203.0.113.1")
        eventually(lambda: site.client.attempt(f"ping -c1 -W1 {SERVER}").returncode == 0)
        receiver, *senders = (
            network.enter_context(host.socket(socket.AF_INET, socket.SOCK_DGRAM))
            for host in (site.server, *[site.client] * 32)
        )
        receiver.bind((SERVER, 7000))
        receiver.setblocking(False)
        eventually(lambda: all(have_buckets()), 60)
        assert_holds()
        tell(site.box, "drain w10")
        assert_holds()
        tell(site.box, "drain w10 --undo")
        stop(workers[11], signal.SIGKILL)
        says(controller, "buckets have gone")
        assert_holds()
        site.start_worker(11, "--cores 2 --name w11")
        eventually(lambda: all(have_buckets()), 60)
        stop(controller)
        assert_holds()
