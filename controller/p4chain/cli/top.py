"""`p4chain top`: the counters' rates."""

from __future__ import annotations

import itertools
import json
import sys
import time
from collections import Counter
from typing import Any

from p4chain.base.output import counted, say, say_table
from p4chain.cli.screens import cached_rows
from p4chain.client.api import Api

Json = dict[str, Any]
MAX_RULES = 15
_RULE = ("chain", "function", "file", "line", "rule")
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def _dropping(counters: Json) -> list[Json]:
    return [rule | {"reason": d["reason"]} for d in counters["drops"] for rule in d["rules"]]


def _busiest(rules: list[Json]) -> list[Json]:
    return sorted(rules, key=lambda rule: -rule["packets"])[:MAX_RULES]


def rates(before: Json, after: Json) -> Json:
    """Per second. A counter that has started again counts from 0."""
    seconds: float = after["time"] - before["time"]
    before, after = (look | {"dropping": _dropping(look)} for look in (before, after))

    def rate(old: float, new: float) -> float:
        return round((new - old if new >= old else new) / seconds, 3)

    def by_name(key: str) -> Json:
        return {name: rate(before[key].get(name, 0), count) for name, count in after[key].items()}

    def listed(key: str, identity: tuple[str, ...], *counts: str) -> list[Json]:
        sums: list[dict[tuple[Any, ...], Counter[str]]] = [{}, {}]
        for own, look in zip(sums, (before, after), strict=True):
            for item in look[key]:
                own.setdefault(tuple(item[n] for n in identity), Counter()).update(
                    {n: item[n] for n in counts}
                )
        items = {tuple(item[n] for n in identity): item for item in after[key]}
        return [
            item | {n: rate(sums[0].get(name, Counter())[n], sums[1][name][n]) for n in counts}
            for name, item in items.items()
        ]

    # After a change the same rule can stand on another line.
    is_comparable = before["revision"] == after["revision"]
    rules = listed("rules", _RULE, "packets", "bytes")
    dropping = listed("dropping", ("reason", *_RULE), "packets")
    cores = listed("cores", ("switch_port", "core"), "packets", "busy_seconds")
    for core in cores:
        core["load"] = min(1, core.pop("busy_seconds"))
    return {
        "seconds": round(seconds, 3),
        "sessions": after["sessions"],
        "cached_sessions": after["cached_sessions"],
        "in": rate(before["in"], after["in"]),
        "to_cores": rate(before["to_cores"], after["to_cores"]),
        "cached": by_name("cached"),
        "out": by_name("out"),
        "dropped": by_name("dropped"),
        "chains": {
            chain["name"]: chain["packets"] for chain in listed("chains", ("name",), "packets")
        },
        "cores": cores,
        "rules": _busiest(rules) if is_comparable else [],
        "dropping": _busiest([r for r in dropping if r["packets"]]) if is_comparable else [],
    }


def watch_rates(api: Api, interval: float, count: int | None, *, as_json: bool) -> None:
    redraws = sys.stdout.isatty() and not as_json
    before = api.call("GET", "counters")
    for _ in itertools.repeat(None) if redraws and count is None else range(count or 1):
        time.sleep(interval)
        record = rates(before, after := api.call("GET", "counters"))
        before = after
        if as_json:
            print(json.dumps(record), flush=True)
        else:
            print(_CLEAR_SCREEN * redraws, end="")
            _say_rates(record)


def _say_rates(record: Json) -> None:
    sessions = f"{counted(record['sessions'], 'session')}, {record['cached_sessions']:,} cached"
    say(f"Packets a second ({sessions})")
    rows = [("in", record["in"]), ("needed a core", record["to_cores"]), *cached_rows(record)]
    for key, label in (("out", "out by"), ("chains", "chain"), ("dropped", "dropped:")):
        rows += [(f"{label} {name}", rate) for name, rate in record[key].items()]
    say_table((name, round(rate)) for name, rate in rows)
    if record["dropping"]:
        say("\nRules that drop, a second")
        say_table(
            (round(r["packets"]), r["reason"], f"{r['file']}:{r['line']}", r["rule"])
            for r in record["dropping"]
        )
    say("\nCores")
    say_table(
        (c["worker"], c["core"], round(100 * c["load"]), "% busy", c["sessions"], "sessions")
        for c in record["cores"]
    )
    if record["rules"]:
        say("\nBusiest rules, a second")
        lines = (
            (round(r["packets"]), round(r["bytes"]), f"{r['file']}:{r['line']}", r["rule"])
            for r in record["rules"]
        )
        say_table([("packets", "bytes", "", ""), *lines])
