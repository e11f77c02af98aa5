"""The work as a chain file, and its frames as a switch would tag and spread them."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import frames
from bench.contenders.base import Ports
from bench.workload import GATEWAY, ROUTER, Workload
from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.layout import P4_SOURCE, TAG_SIZE
from p4chain.compiler.entries import Server, Wiring, entries_of
from p4chain.compiler.plan import Plan, compile_plan
from p4chain.compiler.worker_plan import worker_plan
from p4chain.config.loader import load_config
from p4chain.p4rt.switch_client import SwitchClient
from p4chain.pipeline import compiled as pipeline
from p4chain.pipeline import tag
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.processes.switch_process import SwitchProcess
from p4chain.workers.client import WorkerClient, calls_over

SEED = 0x9E3779B97F4A7C15  # fixed, so that buckets are known beforehand
SWITCH_SERVER = Server(switch_port=10, cores=1)


def write_chain_file(workload: Workload, ports: Ports, folder: Path) -> Path:
    work = workload.work
    (folder / "firewall.rules").write_text(workload.rule_text)
    functions = [
        {"firewall": {"file": "firewall.rules"}},
        {"nat": {"address": f"{work.pool[0]}-{work.pool[-1]}"}},
        *({"count": {"name": f"count{n}", "per": "session"}} for n in range(work.counters)),
    ]
    inside = {f"lan{number}": {"device": device} for number, device in enumerate(ports.sources)}
    chain = {"name": "edge", "from": list(inside), "functions": functions}
    outside = {}
    if work.routed:
        inside["lan0"] |= {"address": f"{ROUTER}/24", "gateway": str(GATEWAY)}
        inside["lan0"]["mac"] = frames.BOX_MAC.hex(":")
    else:
        outside["wan"], chain["to"] = {"device": ports.sinks[0]}, "wan"
    document = {"version": 1, "ports": inside | outside, "chains": [chain]}
    sessions = {"limit": work.session_limit} if work.session_limit else {}
    document["sessions"] = sessions | ({} if work.cached else {"cached": 0})
    (folder / "chains.yaml").write_text(json.dumps(document))
    return folder / "chains.yaml"


def chain_plan(workload: Workload) -> Plan:
    """For a switch of its own."""
    ports = Ports(["net_null0"], ["net_null1"])
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(write_chain_file(workload, ports, Path(folder)))
    return compile_plan(config, seed=SEED, has_port_layer=False)


def tagged(workload: Workload, plain: Sequence[bytes]) -> list[bytes]:
    """What the real pipeline sends to a worker. It drops the denied frames."""
    plan = chain_plan(workload)
    lan, wan = plan.config.topology.ports
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(contextlib.closing(SwitchProcess("tuned", 1)))
        endpoint = GrpcEndpoint(process.address)
        switch = SwitchClient(endpoint, pipeline.build_in(P4_SOURCE, "dpdk"))
        stack.callback(switch.close)
        # With the worker behind an ordinary port, a replay records what is sent to it.
        wiring = Wiring([Server(wan.switch_id, cores=1)], is_local=True)
        switch.insert(entries_of(plan, wiring))
        workers = WorkerClient(calls_over(stack.enter_context(endpoint.connect())))
        workers.configure(worker_plan(plan, 1))
        _, events = workers.replay((Frame(0, lan.index, data) for data in plain), record=True)
        return [event.data for event in events if event.kind == Kind.SENT]


def split_by_bucket(workload: Workload, plain: Sequence[bytes]) -> list[list[bytes]]:
    """The allowed frames of each core."""
    owners = chain_plan(workload).steering.owners(workload.work.cores)
    shares: list[list[bytes]] = [[] for _ in range(workload.work.cores)]
    for frame in tagged(workload, plain):
        shares[owners[tag.unpack(frame)["bucket"]]].append(frame[TAG_SIZE:])
    return shares
