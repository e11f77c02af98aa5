"""The API's answers, for people to read."""

from __future__ import annotations

from typing import Any

from p4chain.base.flow_places import FlowPlace
from p4chain.base.output import complain, counted, say, say_table, short_time
from p4chain.functions.commands import function_commands

Json = dict[str, Any]


def _place(record: Json) -> str:
    return f"{record['file']}:{record['line']}" if record.get("file") else ""


def _say_tables(change: Json) -> None:
    for warning in change["warnings"]:
        complain("warning", warning)
    tables = change["tables"].items()
    say_table((name, n["added"], "added", n["removed"], "removed") for name, n in tables)


def say_change(change: Json) -> None:
    if not change["changed"]:
        say(f"Nothing to change: revision {change['revision']} is the same.")
        return
    say(f"Revision {change['revision']} is live.")
    _say_tables(change)
    if deadline := change.get("confirm_by"):
        say(f"Run 'p4chain confirm' before {short_time(deadline)}, or it is rolled back.")


def say_confirmed(revision: Json) -> None:
    say(f"Revision {revision['revision']} stays.")


def say_rehearsal(change: Json) -> None:
    if not change["changed"]:
        say_change(change)
        return
    for line in change["diff"]:
        say(line)
    say("\nTable entries" if change["tables"] else "\nNo table entry changes.")
    _say_tables(change)
    if change["examples"]:
        say("\nTraffic whose fate changes")
    elif change["examples_complete"]:
        say("\nNo first packet's fate changes.")
    for example in change["examples"]:
        others = "".join(f", {name} {value:#x}" for name, value in example["fields"].items())
        say(f"  {example['packet']}{others}, in by {example['from']}")
        verdicts = ((when, example[when]) for when in ("before", "after"))
        say_table(((when, v["outcome"], _place(v), v["rule"]) for when, v in verdicts), 4)
    if not change["examples_complete"]:
        say("There may be more: the search was cut short.")


def say_history(revisions: list[Json]) -> None:
    say_table(
        ((r["revision"], short_time(r["time"]), r["author"], r["origin"]) for r in revisions), 0
    )


def say_journeys(journeys: list[Json]) -> None:
    for number, journey in enumerate(journeys):
        say("\n" * bool(number) + journey["title"])
        say_table((step["where"], step["what"], step["text"]) for step in journey["steps"])
        for outcome in journey["outcomes"]:
            say(f"  {outcome}")


def _driver(link: Json) -> str:
    return str(link["driver"]) + " and tc" * (link.get("hook") == "tc")


def say_status(status: Json) -> None:
    say(f"{'Ready' if status['ready'] else 'Not ready'}: {status['file']} on {status['target']}")
    for trouble in status["troubles"]:
        say(f"  {trouble}")
    by = f", by {status['author']}" * bool(status["author"])
    say(f"Revision {status['revision']} since {short_time(status['time'])}{by}: {status['origin']}")
    if trial := status["trial"]:
        when = short_time(trial["deadline"])
        say(f"  Goes back to revision {trial['fallback']} at {when} unless confirmed")
    if status["leads"] and status["leader"]:
        say(f"Leader: {status['leader']}")
    say(f"Ports: {', '.join(status['ports'])}\nChains: {', '.join(status['chains'])}")
    if status["links"]:
        say("\nLinks")
        say_table(
            (p["name"], p["device"], p["state"], f"MTU {p['mtu']}", p["mac"], _driver(p))
            for p in status["links"]
        )
        for port in (port for port in status["links"] if port.get("why_not_in_kernel")):
            say(f"  Flows from {port['name']} need the cores: {port['why_not_in_kernel']}")
    for commands in function_commands():
        commands.say_status(status)
    for switch in status["switches"]:
        say(f"\nSwitch at {switch['address']}: {'connected' if switch['connected'] else 'away'}")
        say_table(
            (name, table["used"], "of", table["size"]) for name, table in switch["tables"].items()
        )
    say("\nWorkers" if status["workers"] else "\nNo workers yet")
    say_table(
        (
            w["name"],
            f"switch port {w['switch_port']}",
            counted(w["cores"], "core"),
            "connected" if w["connected"] else "away",
            "drained" if w["drained"] and not w["buckets"] else counted(w["buckets"], "bucket"),
            counted(w["pinned_sessions"], "pinned session") * bool(w["pinned_sessions"]),
        )
        for w in status["workers"]
    )
    if status["scale"]:
        say("\nCores")
        say_scale(status["scale"], 2)


def say_scale(groups: list[Json], indent: int = 0) -> None:
    def limits(group: Json) -> str:
        if group["by_hand"]:
            return "set by hand"
        return (
            f"{group['min']} to {group['max']} by load" if group["min"] < group["max"] else "fixed"
        )

    shared = "all chains" if len(groups) == 1 else "the other chains"
    rows = [
        (g["chain"] or shared, counted(g["cores"], "core"), limits(g), f"load {g['load']:.2f}")
        for g in groups
    ]
    say_table(rows, indent)


def left_on(worker: Json) -> str:
    if worker["buckets"]:
        return counted(worker["buckets"], "bucket")
    return counted(worker["pinned_sessions"], "pinned session")


def say_drained(worker: Json) -> None:
    if worker["drained"]:
        say(
            f"{worker['name']} is empty, and can be stopped. Once restarted, it gets buckets again."
        )
    else:
        say(f"{worker['name']} has {counted(worker['buckets'], 'bucket')}.")


def cached_rows(record: Json) -> list[tuple[str, float]]:
    """The places where flow entries have finished packets. A replay's record lists none."""
    cached = record.get("cached", {}).items()
    return [(f"finished {FlowPlace(place).phrase}", count) for place, count in cached if count]


def say_sessions(page: Json) -> None:
    rows = [
        (
            s["chain"],
            f"{s['from']} > {s['to']}",
            s["original"],
            s["translated"] if s["translated"] != s["original"] else "",
            s["state"],
            " / ".join(dict.fromkeys(s["runs_on"].values())).replace("_", " "),
            s["idle_seconds"],
            "" if s["packets"] is None else s["packets"],
            "" if s["bytes"] is None else s["bytes"],
        )
        for s in page["sessions"]
    ]
    if rows:
        titles = "chain", "ports", "session", "leaves as", "state", "runs on", "idle"
        say_table([(*titles, "packets", "bytes"), *rows], 0)
    say(counted(len(rows), "session") + ("; raise --limit for more." if page["next"] else "."))


def say_ended(result: Json) -> None:
    say(f"Ended {counted(result['ended'], 'session')}.")


def say_trace(record: Json) -> None:
    if "missed" in record:
        say(f"{counted(record['missed'], 'more packet')} matched, too fast to be told of.")
        return
    say(f"{record['time'][11:26]}  {record['packet']}, in by {record['from']}")
    rows = []
    if chain := record["chain"]:
        rows.append((_place(chain), "chain", chain["name"]))
    if session := record["session"]:
        rows.append(("", "session", f"{session['direction']}: {session['original']}"))
    rows += [(_place(step), step["function"], step["rule"]) for step in record["steps"]]
    if record["rewritten"]:
        rows.append(("", "rewritten", record["rewritten"]))
    verdict = record["verdict"]
    outcome = verdict["action"] + (f" by {verdict['to']}" if "to" in verdict else "")
    if "reason" in verdict:
        outcome += f" ({verdict['reason']}): {verdict.get('rule') or verdict['detail']}"
    rows.append(
        (
            _place(verdict),
            "verdict",
            outcome + " [in the pipeline]" * (record["decided_by"] == "pipeline"),
        )
    )
    say_table(rows)
