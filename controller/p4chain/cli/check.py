"""`p4chain check`."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

from google.protobuf import text_format

from p4chain.base.collector import without_collections
from p4chain.base.errors import InputError, Location
from p4chain.base.output import complain, counted, say, say_table, show_warnings
from p4chain.compiler.chain_records import chain_records
from p4chain.compiler.entries import Entry, entries_beside_classes, entries_of
from p4chain.compiler.fit import nominal_wiring, proved_plan, shortfalls, wide_count
from p4chain.compiler.flow_placement import FlowPlacement, flow_placement
from p4chain.compiler.placement import classes_of, placement, stream_layers
from p4chain.compiler.plan import CORE, DROP, FORWARD, Plan
from p4chain.compiler.session_block import lay_out
from p4chain.compiler.shadow import dead_rules
from p4chain.compiler.tenants import group_of
from p4chain.config.chains import Chain
from p4chain.config.loader import load_config
from p4chain.config.target import Target
from p4chain.functions.base import Json
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline.p4info import is_for_controller


@without_collections()
def check(file: Path, target: Target, emit: Path | None, *, as_json: bool = False) -> None:
    config = load_config(file, target.fields)
    plan = proved_plan(config, target)
    wiring, encoder = nominal_wiring(target), Encoder(target.build.p4info)
    used = Counter(entry.table for entry in entries_beside_classes(plan, wiring))
    used["classes"] += plan.entry_count
    if emit is not None:
        _emit(emit, list(entries_of(plan, wiring)), encoder)
    show_warnings(config.warnings)
    for chain in config.chains:
        if not classes_of(plan, chain) and all(traffic.service_path for traffic in plan.classes):
            complain("warning", f"{chain.where}: no packet reaches chain {chain.name}")
    if as_json:
        say(json.dumps(_record(plan, target, used)))
    else:
        _say_plan(plan, target, used)


def _record(plan: Plan, target: Target, used: Counter[str]) -> Json:
    verdicts = Counter(traffic.verdict for traffic in plan.classes)
    return {
        "chains": chain_records(plan, target),
        "tables": {name: {"used": used[name], "size": size} for name, size in target.sizes.items()},
        "classes": {verdict: verdicts[verdict] for verdict in (DROP, FORWARD, CORE)},
        "dead_rules": [
            rule.case.where._asdict() | {"rule": rule.case.text, "reason": rule.explanation()}
            for rule in dead_rules(plan)
        ],
    }


def _say_plan(plan: Plan, target: Target, used: Counter[str]) -> None:
    config = plan.config
    for chain in config.chains:
        _say_chain(plan, chain)
        _say_flows(flow_placement(plan, target, chain), chain)
        say()

    say("Tables")
    rows = [(name, used[name], "of", size) for name, size in target.sizes.items()]
    if target.narrowness:
        after = list(target.sizes).index("classes") + 1
        rows.insert(after, ("  wide ones", wide_count(plan, target), "of", target.wide_size))
    say_table(rows)
    for kind, needed, fitting in shortfalls(plan, target):
        say(
            f"\nThe rules need {needed:,} {kind} in classes, {needed - fitting:,} more than the "
            f"{fitting:,} that fit.\nThe cores classify the rest, with the same result."
        )
    verdicts = Counter(traffic.verdict for traffic in plan.classes)
    say(
        f"\n{counted(len(plan.classes), 'class', 'classes')}: {verdicts[DROP]:,} dropped and "
        f"{verdicts[FORWARD]:,} forwarded by the pipeline, {verdicts[CORE]:,} sent to a core."
    )
    options = [port.options for port in config.topology.ports]
    routes_itself = target.has_port_layer or target.has_next_hops
    if not routes_itself and any(o.address or o.vlan or o.mtu for o in options):
        say("On this target the cores route, and see to the ports' own VLAN tags and MTUs.")
    if dead := dead_rules(plan):
        say(f"\n{counted(len(dead), 'rule')} can never match")
        for rule in dead:
            say(f"  {rule.case.where}: {rule.case.text}: {rule.explanation()}")
    say("\nProved: the merged table equals the chains run in sequence.")


def _say_chain(plan: Plan, chain: Chain) -> None:
    name_of = plan.config.topology.name_of
    exits = sorted(
        {"by route" if out is None else f"to {name_of(out)}" for out in chain.exits.values()}
    )
    state = "no sessions"
    if chain.stateful:
        state = f"sessions with {lay_out(chain.functions).size} bytes of function state"
    sources = ", ".join(map(name_of, chain.exits))
    say(f"Chain {chain.name}: from {sources}; {', '.join(exits)}; {state}")
    classes = classes_of(plan, chain)
    say_table(
        (
            f"line {function.where.line}",
            function.name,
            "; ".join(placement(function, position, classes, plan)),
        )
        for position, function in enumerate(chain.functions, start=1)
    )
    for layer in stream_layers(chain, classes):
        say(f"  {layer}")
    if limits := chain.cores:
        buckets = group_of(plan.steering.groups, chain).block(plan.steering.buckets)
        span = f"{limits.min} to " * (limits.min != limits.max)
        say(f"  {span}{counted(limits.max, 'core')} of its own, with {len(buckets)} of the buckets")
    if chain.replicas > 1:
        say("  a standby keeps copies of its sessions, if there are several workers")


def _say_flows(flows: FlowPlacement, chain: Chain) -> None:
    if flows.places:
        subject = "Established flows" if chain.stateful else "Flows"
        say(f"  {subject} run {', or else '.join(place.phrase for place in flows.places)}")
    for reason, keeps_all, function in flows.hindrances:
        some = "all" if keeps_all else "some"
        who = f"{function.name} on line {function.where.line} keeps {some}" if function else ""
        say(f"    {who or f'{some} stay'} on their owner: {reason}")


def _emit(folder: Path, entries: list[Entry], encoder: Encoder) -> None:
    """One file for each table, each the text of a WriteRequest."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for table in (name for name, info in encoder.tables.items() if is_for_controller(info)):
            with (folder / f"{table}.txtpb").open("w") as file:
                file.write(
                    "# proto-file: p4/v1/p4runtime.proto\n# proto-message: p4.v1.WriteRequest\n"
                )
                for entry in (entry for entry in entries if entry.table == table):
                    text = text_format.MessageToString(
                        encoder.insertion(entry), as_one_line=True, as_utf8=False
                    )
                    file.write(f"updates {{ {text} }}\n")
    except OSError as error:
        raise InputError(
            f"cannot write there: {error.strerror}", "choose another --emit", Location(str(folder))
        ) from None
