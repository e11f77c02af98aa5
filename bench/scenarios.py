"""The races on DPDK ports, and their targets."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bench.figures import Figure, factor, packet_rate, ratios, share, spread
from bench.frames import SYN
from bench.lineup import CONTENDERS
from bench.settings import Settings
from bench.throughput import Outcome, Runner, race
from bench.workload import IMIX, Work

MILLION = Work(flows=1_000_000, addresses=32)
MOST_SESSION_BYTES = 192
MOST_FOR_A_COUNTER = 0.04


def _race(settings: Settings, entries: Mapping[str, tuple[str, Work]]) -> dict[str, Outcome]:
    """Each entry names a contender and its work. Those that cannot run are left out."""
    runners = {
        label: Runner(CONTENDERS[name], settings.workload(work))
        for label, (name, work) in entries.items()
        if CONTENDERS[name].can_do(work) and settings.takes(CONTENDERS[name])
    }
    return race(runners, settings.rounds)


def _side_by_side(settings: Settings, work: Work, *names: str) -> dict[str, Outcome]:
    return _race(settings, {name: (name, work) for name in ("p4chain", *names)})


def _rates(outcomes: Mapping[str, Outcome]) -> Iterator[Figure]:
    return (
        Figure(label, packet_rate(outcome.rates, outcome.cores))
        for label, outcome in outcomes.items()
    )


def _against(outcomes: Mapping[str, Outcome], least: Mapping[str, float]) -> Iterator[Figure]:
    yield from _rates(outcomes)
    for name in (name for name in outcomes if name != "p4chain"):
        compare = share if name == "testpmd" else factor
        relative = ratios(outcomes["p4chain"].rates, outcomes[name].rates)
        yield compare(f"p4chain against {name}", relative, least.get(name))


def throughput(settings: Settings) -> Iterator[Figure]:
    outcomes = _side_by_side(settings, settings.work, *CONTENDERS)
    yield from _against(outcomes, {"testpmd": 0.5, "fastclick": 3, "openvswitch": 20})


def routed(settings: Settings) -> Iterator[Figure]:
    """VPP's NAT works only in a router, and opens a TCP session only for a SYN."""
    work = replace(settings.work, routed=True)
    entries = {name: (name, work) for name in ("p4chain", "testpmd")}
    entries["vpp"] = "vpp", replace(settings.work, routable=True, tcp_flags=SYN)
    yield from _against(_race(settings, entries), {"testpmd": 0.4})


def tagged(settings: Settings) -> Iterator[Figure]:
    outcomes = _side_by_side(settings, replace(settings.work, tagged=True), "testpmd")
    yield from _against(outcomes, {"testpmd": 0.5})


def rules(settings: Settings) -> Iterator[Figure]:
    few, many = "acl1_1k", "acl1_10k"
    outcomes = _race(settings, {name: ("p4chain", Work(rules=name)) for name in (few, many)})
    yield from _rates(outcomes)
    yield share(f"{many} against {few}", ratios(outcomes[many].rates, outcomes[few].rates), 0.85)


def sessions(settings: Settings) -> Iterator[Figure]:
    outcomes = _side_by_side(settings, MILLION, "fastclick")
    yield from _against(outcomes, {"fastclick": 2})
    # As many packet buffers, and tables for next to no sessions.
    few = replace(MILLION, flows=1000, repeats=1000, session_limit=4096)
    for name in (name for name in outcomes if CONTENDERS[name].translates):
        empty = race({name: Runner(CONTENDERS[name], settings.workload(few))}, 0)[name]
        each = (outcomes[name].resident_bytes - empty.resident_bytes) / (MILLION.flows - few.flows)
        figure = Figure(f"{name}, memory", f"{each:.0f} bytes a session")
        if name == "p4chain":
            target = f"At most {MOST_SESSION_BYTES}"
            figure = figure._replace(target=target, is_met=each <= MOST_SESSION_BYTES)
        yield figure


def new_sessions(settings: Settings) -> Iterator[Figure]:
    work = replace(MILLION, session_limit=16384, tcp_flags=SYN)
    outcomes = _side_by_side(settings, work, "fastclick-firewall")
    yield from _against(outcomes, {"fastclick-firewall": 2})


def counters(settings: Settings) -> Iterator[Figure]:
    labels = {count: f"{count} x `count`" for count in (1, 4, 8)}
    works = {label: replace(settings.work, counters=count) for count, label in labels.items()}
    outcomes = _race(settings, {label: ("p4chain", work) for label, work in works.items()})
    yield from _rates(outcomes)
    for count in (4, 8):
        kept = ratios(outcomes[labels[count]].rates, outcomes[labels[1]].rates)
        costs = [1 - part ** (1 / (count - 1)) for part in kept]
        is_met = statistics.median(costs) < MOST_FOR_A_COUNTER
        target = f"Under {MOST_FOR_A_COUNTER:.0%}"
        yield Figure(f"Each further one, up to {count}", spread(costs, ".1%"), target, is_met)


def cores(settings: Settings) -> Iterator[Figure]:
    one, two = settings.work, replace(settings.work, cores=2)
    split = replace(two, split_by_bucket=True)
    entries = {
        "p4chain": ("p4chain", one),
        "p4chain, two cores, spread by RSS": ("p4chain", two),
        "p4chain, two cores, split by bucket": ("p4chain", split),
        "testpmd": ("testpmd", one),
        "testpmd, two cores": ("testpmd", two),
    }
    targets = {("p4chain", two): 1.7, ("p4chain", split): 1.8}
    outcomes = _race(settings, entries)
    yield from _rates(outcomes)
    for label, outcome in outcomes.items():
        name, work = entries[label]
        if work.cores > 1:
            gains = ratios(outcome.rates, outcomes[name].rates)
            yield factor(f"{label}, against one", gains, targets.get((name, work)))


def hand_over(settings: Settings) -> Iterator[Figure]:
    """With no flow cache, every packet needs its owner."""
    one = replace(settings.work, cached=False)
    works = {"One core": one, "Two cores, spread by RSS": replace(one, cores=2)}
    outcomes = _race(settings, {label: ("p4chain", work) for label, work in works.items()})
    yield from _rates(outcomes)
    alone, together = outcomes.values()
    yield factor("Two against one", ratios(together.rates, alone.rates))


def variety(settings: Settings) -> Iterator[Figure]:
    works = {
        "IMIX": Work(size=IMIX),
        "1,500 bytes": Work(size=1500),
        "IPv6": Work(ipv6=True, size=82),
        **{name: Work(rules=name) for name in ("fw1_1k", "fw1_10k", "ipc1_1k")},
    }
    for label, work in works.items():
        outcomes = _side_by_side(settings, work, "testpmd")
        if (ours := outcomes.get("p4chain")) and (ceiling := outcomes.get("testpmd")):
            part = statistics.median(ratios(ours.rates, ceiling.rates))
            yield Figure(label, f"{packet_rate(ours.rates)}; {part:.1%} of testpmd")
        elif ours:
            yield Figure(label, packet_rate(ours.rates))
