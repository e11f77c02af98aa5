"""Statistics and alerts as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from p4chain.base.addresses import Address
from p4chain.base.errors import Location
from p4chain.base.flow_places import EXECUTORS
from p4chain.base.layout import ICMP, ICMP6, IPV4, IPV6, SCTP, TCP, UDP
from p4chain.base.options import SECOND
from p4chain.config.chains import Config
from p4chain.functions.base import Case, Function, Json
from p4chain.functions.reasons import DROP_REASONS
from p4chain.pipeline.traffic import DEVICE_ERRORS, KEY_BYTES, Event, Statistics, Tally, unpack_key
from p4chain.proto.workers_pb2 import Report

SUMMARY_GROUPS = 10  # of each level
_EVE_PROTOCOLS = {TCP: "TCP", UDP: "UDP", SCTP: "SCTP", ICMP: "ICMP", ICMP6: "IPv6-ICMP"}


def _rule_record(function: Function, case: Case) -> Json:
    place = {"file": case.where.file, "line": case.where.line, "rule": case.text}
    return function.labels | place


def group_record(config: Config, name: tuple[int, str, str], tally: Tally) -> Json:
    function = config.functions[name[0]]
    own = {"line": function.where.line, "per": name[1], "group": name[2]}
    return function.labels | own | tally._asdict()


def statistics_record(config: Config, statistics: Statistics) -> Json:
    rules = []
    for (index, number), tally in sorted(statistics.cases.items()):
        function = config.functions[index]
        if not (case := function.cases[number]).skips:
            rules.append(_rule_record(function, case) | tally._asdict())
    busiest_first = sorted(
        statistics.groups.items(), key=lambda g: (g[0][:2], -g[1].bytes, g[0][2])
    )
    counts = [group_record(config, *group) for group in busiest_first]
    return {
        "in": statistics.received,
        "out": {port.name: statistics.sent[port.index] for port in config.topology.ports},
        "dropped": dict(sorted(statistics.dropped.items())),
        "answered": statistics.answered,
        "to_kernel": statistics.to_kernel,
        "to_cores": statistics.to_cores,
        "guarded": statistics.guarded,
        "device_errors": {kind: statistics.device_errors[kind] for kind in DEVICE_ERRORS},
        "sessions": statistics.sessions,
        "rules": rules,
        "counts": counts,
    }


def cache_record(reports: Iterable[Report]) -> Json:
    cores = [core for report in reports for core in report.cores]
    return {
        "cached": {place: sum(c.cached[n] for c in cores) for n, place in enumerate(EXECUTORS)},
        "cached_sessions": sum(core.cached_sessions for core in cores),
    }


def drop_records(config: Config, statistics: Statistics, top: int | None) -> list[Json]:
    """For each reason, the rules and functions that drop for it, those with most packets first."""
    rules: dict[str, list[Json]] = {reason: [] for reason in sorted(statistics.dropped)}
    by_rules = Counter[int]()
    for (index, number), tally in statistics.cases.items():
        function = config.functions[index]
        case = function.cases[number]
        # What a core denies has the function's name as its reason.
        reason = case.drop or function.kind * (not case.skips and function.denies(number))
        if reason in rules:
            rules[reason].append(_rule_record(function, case) | {"packets": tally.packets})
            by_rules[index] += tally.packets
    for index, packets in (statistics.stopped - by_rules).items():
        function = config.functions[index]
        whole = function.cases[0]._replace(where=function.where, text=function.kind)
        for reason in (reason for reason in rules if reason.startswith(function.reason_prefixes)):
            share = min(packets, statistics.dropped[reason])
            rules[reason].append(_rule_record(function, whole) | {"packets": share})
    return [
        {
            "reason": reason,
            "meaning": DROP_REASONS[reason],
            "rules": sorted(own_rules, key=lambda rule: -rule["packets"])[:top],
        }
        for reason, own_rules in rules.items()
    ]


def alert_record(config: Config, event: Event, time: int) -> Json:
    """In the form of Suricata's EVE log."""
    key = unpack_key(event.data)
    moment = datetime.fromtimestamp(time // SECOND, UTC).replace(microsecond=time % SECOND // 1000)
    record: Json = {
        "timestamp": moment.strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
        "in_iface": config.topology.name_of(key["port"]),
        "event_type": "alert",
    }
    if key["family"] in (IPV4, IPV6):
        record["src_ip"] = str(Address(key["family"], key["src"]))
        record["dest_ip"] = str(Address(key["family"], key["dst"]))
        record["proto"] = _EVE_PROTOCOLS.get(key["protocol"], f"{key['protocol']:03}")
    if key["protocol"] in (TCP, UDP, SCTP):
        record |= {"src_port": key["src_port"], "dest_port": key["dst_port"]}
    elif key["protocol"] in (ICMP, ICMP6):
        record |= {"icmp_type": key["icmp_type"], "icmp_code": key["icmp_code"]}
    details = event.data[KEY_BYTES:].decode(errors="replace")
    if details and details[0] != "!":
        return record | {"alert": _stream_alert(details)}
    function = config.functions[event.function]
    case = function.cases[event.case]
    # A monitor's finding is "!", then "B" if it has blocked the source, and then its text.
    is_blocked = details.startswith("!B") or function.denies(event.case)
    alert = _plain_alert(function.name, case.where, details[2:] or case.text, is_blocked=is_blocked)
    return record | {"alert": alert | _metadata(function.place.chain, str(case.where))}


def _plain_alert(function: str, where: Location, text: str, *, is_blocked: bool) -> Json:
    return {
        "action": "blocked" if is_blocked else "allowed",
        "gid": 1,
        "signature_id": where.line,
        "rev": 1,
        "signature": text,
        "category": function,
        "severity": 3,
    }


def _metadata(chain: str, rule: str) -> Json:
    return {"metadata": {"chain": [chain], "rule": [rule]}}


def _stream_alert(details: str) -> Json:
    """It says all itself, since its stream may have begun under an earlier configuration."""
    spelled, _, rest = details.partition("\n")
    label, kind, text = json.loads(spelled), rest[0], rest[1:]
    where = Location(*label["where"])
    if kind == "R":
        alert: Json = json.loads(text)
    else:
        # Its line would pass for a sid.
        alert = _plain_alert(label["name"], where, text, is_blocked=kind == "B") | {
            "signature_id": 0
        }
    rule = alert.pop("rule", str(where))
    return alert | _metadata(label["chain"], rule)
