"""What a replay or a run did, for people to read."""

from __future__ import annotations

import itertools

from p4chain.base.output import counted, say, say_table
from p4chain.cli.screens import cached_rows
from p4chain.functions.base import Json
from p4chain.functions.reasons import DROP_REASONS
from p4chain.workers.reports import SUMMARY_GROUPS

MAX_RULES = 30


def say_summary(record: Json) -> None:
    rows = [("in", record["in"], "")]
    rows += [(f"out by {port}", count, "") for port, count in record["out"].items()]
    rows += [
        (f"dropped: {why}", count, DROP_REASONS[why]) for why, count in record["dropped"].items()
    ]
    for name, label in (
        ("guarded", "of those, by the guard"),
        ("answered", "answered by the box"),
        ("to_kernel", "given to the kernel"),
    ):
        rows += [(label, record[name], "")] if record[name] else []
    rows += [(f"device: {kind}", n, "") for kind, n in record["device_errors"].items() if n]
    rows.append(("needed a core", record["to_cores"], ""))
    say("Packets")
    say_table([*rows, *((*row, "") for row in cached_rows(record))])

    rules = record["rules"]
    busiest = sorted(range(len(rules)), key=lambda n: -rules[n]["packets"])[:MAX_RULES]
    if rules:
        say(
            "\nRules"
            + (f" (the busiest {MAX_RULES} of {len(rules):,})" if len(rules) > MAX_RULES else "")
        )
        shown = (rules[n] for n in sorted(busiest))
        lines = ((r["packets"], r["bytes"], f"{r['file']}:{r['line']}", r["rule"]) for r in shown)
        say_table([("packets", "bytes", "", ""), *lines])

    by_level = itertools.groupby(record["counts"], lambda c: (c["function"], c["line"], c["per"]))
    for (name, line, level), members in by_level:
        groups = list(members)
        total = groups[0].get("among", len(groups))
        say(f"\n{name} on line {line}, per {level} ({counted(total, 'group')})")
        say_table(
            [
                ("packets", "bytes", ""),
                *((g["packets"], g["bytes"], g["group"]) for g in groups[:SUMMARY_GROUPS]),
            ]
        )
