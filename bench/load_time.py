"""How long a large firewall takes from its file to the switch."""

from __future__ import annotations

import contextlib
import json
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.contenders.p4chain import P4CHAIN
from bench.figures import Figure, spread
from bench.large_rules import enlarged
from bench.processes import Program, run
from bench.rules import rule_text
from bench.settings import Settings
from bench.workload import Work
from p4chain.compiler.plan import compile_plan
from p4chain.compiler.proof import prove
from p4chain.config.loader import load_config
from p4chain.config.target import describe_target
from p4chain.processes.switch_process import SwitchProcess
from p4chain.replay.deployed import DeploymentTarget

_RULES_OF_ALL_ROUNDS = 50_000


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # the sum of each process's own peak of resident memory


def load_seconds(chain_file: Path) -> tuple[dict[str, float], int]:
    """The time of each step, one after another, and the number of entries."""
    seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with step("compile"):
        plan = compile_plan(load_config(chain_file))
    with step("prove"):
        prove(plan)
    with contextlib.ExitStack() as stack, step("start and load"):
        process = stack.enter_context(contextlib.closing(SwitchProcess("tuned", 1)))
        stack.enter_context(
            DeploymentTarget.on_dpdk(process, plan, describe_target(), record=False)
        )
    return seconds, plan.entry_count


def write_idle_chain(rules: str, folder: Path) -> Path:
    """Firewall, NAT and counter between two ports on which nothing arrives."""
    (folder / "firewall.rules").write_text(rules)
    ports = {name: {"device": f"net_null{n},no-rx=1"} for n, name in enumerate(("lan", "wan"))}
    functions = [
        {"firewall": {"file": "firewall.rules"}},
        {"nat": {"address": "203.0.113.1"}},
        {"count": {"per": ["session"]}},
    ]
    chains = [{"name": "edge", "from": "lan", "to": "wan", "functions": functions}]
    chain_file = folder / "chains.yaml"
    chain_file.write_text(json.dumps({"version": 1, "ports": ports, "chains": chains}))
    return chain_file


def run_cost(chain_file: Path) -> Cost:
    """From starting `p4chain run` until it says that it runs, for controller and data plane."""
    with tempfile.TemporaryDirectory() as state:
        start = time.perf_counter()
        command = [P4CHAIN, "run", chain_file, "--listen=127.0.0.1:0", f"--state={state}/state"]
        with Program(command, Path(state)) as controller:
            data_plane = int(controller.wait_for_text(r"Running on .* process (\d+)")[1])
            seconds = time.perf_counter() - start
            return Cost(seconds, _peak_bytes(controller.pid) + _peak_bytes(data_plane))


def check_seconds(chain_file: Path) -> float:
    """Of `p4chain check`, which also looks for rules that can never match."""
    start = time.perf_counter()
    run(P4CHAIN, "check", chain_file)
    return time.perf_counter() - start


def command_figures(settings: Settings, count: int, most: Cost) -> Iterator[Figure]:
    for name in ("fw1_10k", "acl1_10k"):
        rules = enlarged(settings.workload(Work(rules=name)).rules, count)
        work = f"{count:,} rules from `{name}`"
        with tempfile.TemporaryDirectory() as folder:
            chain_file = write_idle_chain(rule_text(rules), Path(folder))
            rounds = range(max(1, min(settings.rounds, _RULES_OF_ALL_ROUNDS // count)))
            costs = [run_cost(chain_file) for _ in rounds]
            checks = [check_seconds(chain_file) for _ in rounds]
        seconds, peak = [cost.seconds for cost in costs], max(cost.peak_bytes for cost in costs)
        yield Figure(
            f"`run`: {work}",
            f"{spread(seconds, '.1f', ' s')}, {peak / 1e9:.2f} GB",
            f"At most {most.seconds} s and {most.peak_bytes / 1e9:g} GB",
            statistics.median(seconds) <= most.seconds and peak <= most.peak_bytes,
        )
        yield Figure(
            f"`check`: {work}",
            spread(checks, ".1f", " s"),
            f"At most {most.seconds} s",
            statistics.median(checks) <= most.seconds,
        )


def _peak_bytes(pid: int) -> int:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) << 10
