"""How long one changed rule among many takes to go live, while a core forwards flat out."""

from __future__ import annotations

import time
from pathlib import Path

from bench.throughput import WrongResult, running_p4chain

RULES = "chains/edge/functions/firewall/rules"


def change_seconds(workload: Path, rounds: int) -> list[float]:
    """From the request to its answer, which comes once the change is live and stored."""
    seconds = []
    with running_p4chain(workload) as api:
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
