"""How long one changed rule among many takes to go live, while a core forwards flat out."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

from bench.checks import WrongResult
from bench.contenders.p4chain import P4chain
from bench.throughput import endless_ports
from bench.workload import Workload

RULES = "chains/edge/functions/firewall/rules"


def change_seconds(workload: Workload, rounds: int) -> list[float]:
    """From the request to its answer, which comes once the change is live and stored."""
    seconds = []
    with (
        tempfile.TemporaryDirectory() as folder,
        P4chain(workload, endless_ports(workload, Path(folder)), Path(folder)) as p4chain,
    ):
        p4chain.start()
        api = p4chain.api
        for _ in range(rounds):
            time.sleep(1)
            rules, before = api.call("GET", RULES), api.call("GET", "counters")
            # A rule that lets traffic in, so that turning it round shows.
            allowing = [rule for rule in before["rules"] if rule["rule"].startswith("allow")]
            line = allowing[len(allowing) // 2]["line"]
            (rule,) = (rule for rule in rules if rule["line"] == line)
            denial = rule["rule"].replace("allow", "deny", 1)
            start = time.perf_counter()
            api.call("PUT", f"{RULES}/{rule['position']}", {"rule": denial})
            seconds.append(time.perf_counter() - start)
            if not any(rule["rule"] == denial for rule in api.call("GET", "counters")["rules"]):
                raise WrongResult("the changed rule met no packet")
    return seconds
