"""Firewall, NAT and counter on one core, against testpmd over the same virtual ports.

Both read one capture from memory through DPDK's pcap port, without end, and send to its null port.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from p4chain.commands.client import Api

WARM_UP_SECONDS = 1
MEASURED_SECONDS = 3
BURSTS = (32, 64)  # testpmd's default, and p4chain's
P4CHAIN = Path(sys.executable).with_name("p4chain")


class WrongResult(Exception):
    """A rate counts only if the work was done."""


def devices(capture: Path) -> tuple[str, str]:
    return f"net_pcap0,rx_pcap={capture},infinite_rx=1", "net_null0,no-rx=1"


def write_chain_file(workload: Path) -> Path:
    source, sink = devices(workload.with_suffix(".pcap"))
    functions = [
        {"firewall": {"file": workload.with_suffix(".rules").name}},
        {"nat": {"address": "203.0.113.1"}},
        {"count": {"per": ["session"]}},
    ]
    chain_file = workload.with_suffix(".yaml")
    ports = {"lan": {"device": source}, "wan": {"device": sink}}
    chains = [{"name": "edge", "from": "lan", "to": "wan", "functions": functions}]
    chain_file.write_text(json.dumps({"version": 1, "ports": ports, "chains": chains}))
    return chain_file


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[Iterator[str]]:
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout is not None
        try:
            yield process.stdout
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def testpmd_rate(workload: Path) -> float:
    return max(_testpmd_rate(workload, burst) for burst in BURSTS)


def _testpmd_rate(workload: Path, burst: int) -> float:
    cpus = sorted(os.sched_getaffinity(0))
    command = [
        "stdbuf",
        "-oL",
        "dpdk-testpmd",
        "--no-huge",
        "-m",
        "512",
        "--no-pci",
        "--no-shconf",
        "--no-telemetry",
    ]
    command += [f"--lcores=0@{cpus[0]},1@{cpus[-1]}"]
    command += [f"--vdev={device}" for device in devices(workload.with_suffix(".pcap"))]
    command += ["--", "--total-num-mbufs=35840", "--stats-period=1", f"--burst={burst}"]
    with _running(command) as lines:
        # Each report lists the two ports; the second sends.
        rates = (int(found[1]) for line in lines if (found := re.search(r"Tx-pps: +(\d+)", line)))
        reports = [
            rate
            for _, rate in zip(
                range(2 * (1 + WARM_UP_SECONDS + MEASURED_SECONDS)), rates, strict=False
            )
        ]
    measured = reports[1::2][1 + WARM_UP_SECONDS :]
    if len(measured) < MEASURED_SECONDS or not all(measured):
        raise WrongResult("testpmd did not forward")
    return sum(measured) / len(measured)


@contextlib.contextmanager
def running_p4chain(workload: Path) -> Iterator[Api]:
    command = [str(P4CHAIN), "run", str(write_chain_file(workload)), "--listen=127.0.0.1:0"]
    with tempfile.TemporaryDirectory() as state, _running([*command, f"--state={state}"]) as lines:
        first_line = next(lines, "")
        if not (url := re.search(r"http://\S+", first_line)):
            raise WrongResult(f"p4chain did not start: {first_line}")
        yield Api(url[0], None, None)


def p4chain_rate(workload: Path, flows: int) -> float:
    with running_p4chain(workload) as api:
        api.call("GET", "counters")
        time.sleep(WARM_UP_SECONDS)
        before = api.call("GET", "counters")
        time.sleep(MEASURED_SECONDS)
        after = api.call("GET", "counters")
    counted = sum(rule["packets"] for rule in after["rules"] if rule["function"] == "count")
    if after["sessions"] != flows or not after["in"] == after["out"]["wan"] == counted:
        raise WrongResult(f"p4chain lost packets or sessions: {after['dropped']}")
    return float((after["out"]["wan"] - before["out"]["wan"]) / (after["time"] - before["time"]))
