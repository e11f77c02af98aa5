"""The fabric: a node's rate in transit, the time to heal, and the time to work out routes."""

from __future__ import annotations

import contextlib
import itertools
import re
import signal
import statistics
import struct
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from finsy.proto import p4r

from bench.checks import WrongResult
from bench.contenders.base import Contender, Counters, Ports
from bench.contenders.p4chain import P4CHAIN
from bench.contenders.testpmd import Testpmd
from bench.figures import Figure, packet_rate, ratios, share, spread
from bench.frames import read_capture, write_capture
from bench.processes import freeze, run
from bench.settings import Settings
from bench.throughput import Runner, started, take_turns
from bench.workload import ROOT
from p4chain.base.collector import without_collections
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.config.fabric_topology import parse_layout
from p4chain.fabric import entries, planner
from p4chain.fabric.paths import Socket
from p4chain.fabric.shapes import hypercube
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline.compiled import FABRIC_BUILDS
from p4chain.workers.client import WorkerClient, calls_over

LEAST_SHARE_OF_TESTPMD = 0.5
MOST_SECONDS_TO_HEAL = 1
MOST_SECONDS_FOR_ROUTES = 10
_NODES, _HOPS, _SAMPLE = 64, 20, 4096
_OWN, _PEERS = 1, {1: Socket(2, 1), 2: Socket(3, 1), 3: Socket(4, 1)}
_PING_SECONDS = 0.01


def _macs(port: int) -> tuple[bytes, bytes]:
    """The node's and its neighbour's."""
    own, peer = entries.mac_of(Socket(_OWN, port)), entries.mac_of(_PEERS[port])
    return own.to_bytes(6), peer.to_bytes(6)


def _wrapped(frame: bytes, number: int) -> bytes:
    trill = struct.pack("!HHHH", 0x22F3, _HOPS, 3 + number % (_NODES - 2), 2)
    return b"".join([*_macs(1), trill, frame[:12], b"\x81\0\0\1", frame[12:]])


class OnePath(Contender):
    """Frames come by port 1, for 62 other nodes."""

    name = "p4chain, one path"
    ways: tuple[int, ...] = (2,)

    def start(self) -> None:
        endpoint = GrpcEndpoint(f"unix:{self.folder}/switch")
        ports = (f"--port={n}={device}" for n, device in enumerate(self.ports.devices, start=1))
        command = [P4CHAIN, "switch", "--fabric", f"--listen={endpoint.address}", *ports]
        self.launch(*command, ends_by=signal.SIGKILL).wait_for_text("Switching on")
        text = "version: 1\nnodes: {node: {ports: [1, 2, 3]}}"
        node = parse_layout(text, self.folder).nodes["node"]
        tables = entries.port_tables(node, entries.ConfigVersion(_OWN, _OWN, _HOPS, _PEERS, (), ()))
        ways = sum(1 << port for port in self.ways)
        tables["routes"] = {(to,): entries.route(ways, to) for to in range(2, _NODES + 1)}
        with contextlib.closing(SwitchClient(endpoint, FABRIC_BUILDS["dpdk"])) as client:
            codec = entries.Codec(client.encoder)
            client.write(
                codec.update(p4r.Update.INSERT, name, *entry)
                for name in entries.TABLES
                for entry in tables.get(name, {}).items()
            )
        self._cores = WorkerClient(calls_over(self.enter_context(endpoint.connect())))

    def counters(self) -> Counters:
        (core,) = self._cores.report(groups=False).cores
        return Counters(core.received, sum(core.sent))

    def sessions(self) -> int:
        return 0


class TwoPaths(OnePath):
    name = "p4chain, two paths"
    ways = (2, 3)


def _verify(runner: Runner, source: Ports, frames: list[bytes], folder: Path) -> None:
    assert issubclass(runner.contender, OnePath)
    outputs = {port: folder / f"out{port}.pcap" for port in runner.contender.ways}
    sinks = [f"net_pcap_out{port},tx_pcap={path}" for port, path in outputs.items()]
    with started(runner, source._replace(sinks=sinks)) as node:
        while node.counters().sent < 8 * _SAMPLE:
            time.sleep(0.001)
    onward = {(_HOPS - 1).to_bytes(2) + frame[16:] for frame in frames}
    for port, path in outputs.items():
        head = b"".join([*reversed(_macs(port)), b"\x22\xf3"])
        left = itertools.islice(read_capture(path), _SAMPLE)
        if sum(frame[:14] == head and frame[14:] in onward for frame in left) != _SAMPLE:
            raise WrongResult(f"wrong frames left port {port}")


def transit(settings: Settings) -> Iterator[Figure]:
    workload = settings.workload(settings.work)
    frames = [_wrapped(frame, n) for n, frame in enumerate(read_capture(workload.capture))]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        source = f"net_pcap0,rx_pcap={write_capture(folder / 'in.pcap', frames)},infinite_rx=1"
        contenders: dict[str, Contender] = {}
        kinds: list[type[Contender]] = [OnePath, TwoPaths, Testpmd]
        for kind in (kind for kind in kinds if settings.takes(kind)):
            sinks = [f"net_null{n},no-rx=1" for n in range(1 + (kind is TwoPaths))]
            runner, ports = Runner(kind, workload), Ports([source], sinks, len(frames))
            if issubclass(kind, OnePath):
                _verify(runner, ports, frames, folder)
            contenders[kind.name] = stack.enter_context(started(runner, ports))
            freeze(contenders[kind.name].pids)
        rates = take_turns(contenders, settings.rounds)
    yield from (Figure(name, packet_rate(own)) for name, own in rates.items())
    for name in (OnePath.name, TwoPaths.name) if Testpmd.name in rates else ():
        shares = ratios(rates[name], rates[Testpmd.name])
        yield share(f"{name}, against testpmd", shares, LEAST_SHARE_OF_TESTPMD)


def healing(settings: Settings) -> Iterator[Figure]:
    """The longest silence between the answers to a ping, around each cut of its only link."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        steps = ["h0 ping -c1 -w10 h1"]
        for number in range(settings.rounds):
            pause = 0.5 + number * 0.07 % 0.15  # so that cuts fall all over the hello time
            steps += [
                f"h0 ping -D -i{_PING_SECONDS} -w3 h1 > {folder}/{number} & sleep {pause}",
                "n1 ip link set port1 down; sleep 2.6; ip link set port1 up; sleep 1",
            ]
        cube = ROOT / "examples/fabrics/hypercube.yaml"
        run(P4CHAIN, "lab", cube, *(f"--exec={s}" for s in steps))
        logs = [path.read_text() for path in Path(folder).iterdir()]
    seconds = []
    for log in logs:
        times = [float(moment) for moment in re.findall(r"\[([\d.]+)] 64 bytes", log)]
        if not times or times[-1] - times[0] < 2:
            raise WrongResult("the link did not heal")
        seconds.append(max(after - before for before, after in itertools.pairwise(times)))
    yield Figure(
        "A cut link of 8 nodes, until pings come back",
        f"{spread(seconds, '.2f', ' s')}, at most {max(seconds):.2f}",
        f"At most {MOST_SECONDS_TO_HEAL} s",
        max(seconds) <= MOST_SECONDS_TO_HEAL,
    )


@without_collections()
def _route_seconds(nodes: int) -> float:
    layout = parse_layout(planner.topology_file(hypercube(nodes)), Path("plan"))
    start = time.perf_counter()
    routes = sum(len(tables["routes"]) for tables in planner.every_nodes_paths(layout))
    if routes != nodes * (nodes - 1):
        raise WrongResult(f"{nodes} nodes got {routes:,} routes")
    return time.perf_counter() - start


def routes(settings: Settings) -> Iterator[Figure]:
    for nodes in (80, 1024):
        seconds = [_route_seconds(nodes) for _ in range(min(settings.rounds, 3))]
        yield Figure(
            f"Routes and trees for a hypercube of {nodes:,}",
            spread(seconds, ".2f", " s"),
            f"At most {MOST_SECONDS_FOR_ROUTES} s",
            statistics.median(seconds) <= MOST_SECONDS_FOR_ROUTES,
        )
