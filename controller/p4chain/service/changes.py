"""Tells what a change does, or would do."""

from __future__ import annotations

import difflib
import itertools
import time
from collections import Counter
from collections.abc import Iterator

from p4chain.base.layout import ICMP, ICMP6, TCP
from p4chain.compiler.plan import Plan
from p4chain.compiler.verdict_diff import Difference, Verdict, differences
from p4chain.config.source import Source
from p4chain.functions.base import Json
from p4chain.functions.hiding import without_secrets
from p4chain.match.fields import OWN_SLOTS, describe
from p4chain.p4rt.encoding import Encoder
from p4chain.service.controller import Outcome

MAX_LISTED = 200
MAX_EXAMPLES = 50
SEARCH_SECONDS = 5
_DESCRIBED = {"port", "to", "family", "protocol", "src", "dst", "src_port", "dst_port", *OWN_SLOTS}
_USUAL = {"ttl": 64, "tcp_flags": 2}


def change_record(outcome: Outcome) -> Json:
    old, new = (desired.entries for desired in outcome.states)
    added, removed = (
        Counter(entry.table for entry in changed) for changed in (new - old, old - new)
    )
    notices = (*outcome.ineffective, *outcome.after.plan.config.warnings)
    return {
        "revision": outcome.after.revision.number,
        "changed": outcome.after.source != outcome.before.source,
        "tables": {n: {"added": added[n], "removed": removed[n]} for n in sorted(added | removed)},
        "warnings": [str(notice) for notice in notices[:MAX_LISTED]],
    }


def rehearsal_record(outcome: Outcome, encoder: Encoder) -> Json:
    old, new = (desired.entries for desired in outcome.states)
    entries = [
        {"change": change, "table": entry.table, "entry": encoder.text_of(entry)}
        for change, changed in (("removed", old - new), ("added", new - old))
        for entry in sorted(changed, key=lambda entry: (entry.table, -entry.priority, entry.match))[
            :MAX_LISTED
        ]
    ]
    deadline, examples, is_complete = time.monotonic() + SEARCH_SECONDS, [], True
    found = differences(
        outcome.before.plan, outcome.after.plan, lambda: time.monotonic() > deadline
    )
    try:
        for difference in itertools.islice(found, MAX_EXAMPLES + 1):
            examples.append(_example(outcome.after.plan, difference))
    except TimeoutError:
        is_complete = False
    return change_record(outcome) | {
        "diff": list(
            itertools.islice(_text_diff(outcome.before.source, outcome.after.source), 2000)
        ),
        "entries": entries,
        "examples": examples[:MAX_EXAMPLES],
        "examples_complete": is_complete and len(examples) <= MAX_EXAMPLES,
    }


def _example(plan: Plan, difference: Difference) -> Json:
    key, topology = difference.example, plan.config.topology
    unread = {"tcp_flags"} if key["protocol"] != TCP else set()
    unread |= set() if key["protocol"] in (ICMP, ICMP6) else {"icmp_type", "icmp_code"}
    others = {
        name: value
        for name, value in key.items()
        if name not in _DESCRIBED | unread and value != _USUAL.get(name, 0)
    }
    others |= {f.name: key[f.slot] >> f.shift for f in topology.fields.values()}
    return {
        "from": topology.name_of(key["port"]),
        "packet": describe(key),
        "fields": others,
        "before": _verdict(difference.before),
        "after": _verdict(difference.after),
    }


def _verdict(verdict: Verdict) -> Json:
    file, line = verdict.where or (None, None)
    return {"outcome": verdict.outcome, "rule": verdict.rule, "file": file, "line": line}


def _text_diff(old: Source, new: Source) -> Iterator[str]:
    pairs = [(new.name, old.text, new.text)]
    pairs += [
        (n, old.files.get(n, ""), new.files.get(n, "")) for n in sorted({*old.files, *new.files})
    ]
    for name, before, after in pairs:
        lines = without_secrets(before).splitlines(), without_secrets(after).splitlines()
        if lines[0] == lines[1] and before.split() != after.split():
            lines[1].append("(the keys differ)")
        yield from difflib.unified_diff(*lines, "live", name, n=1, lineterm="")
