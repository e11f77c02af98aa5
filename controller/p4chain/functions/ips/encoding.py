"""Rules as the workers take them, each with the pattern that Hyperscan finds it by."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from p4chain.base.layout import IPV4, IPV6
from p4chain.functions import pcre
from p4chain.functions.ips import settings_pb2
from p4chain.functions.ips.buffers import BODY, RAW
from p4chain.functions.ips.header import End, Header
from p4chain.functions.ips.rule import Condition, Rule
from p4chain.proto import values as messages

Json = dict[str, Any]
ACTIONS = ("pass", "reject", "drop", "alert")  # in their order of precedence
_HYPERSCAN_FLAGS, _PREFILTER = {"i": 1, "s": 2, "m": 4}, 128
# Hyperscan would report these late, or only at the start of the whole stream.
_ASSERTION = re.compile(rb"[$^]|\\[bBAZzGK]|\(\?<?[=!]|\(\*")
_HARMLESS = re.compile(rb"\\[^bBAZzGK]|\[\^", re.S)


def _has_assertion(regex: bytes) -> bool:
    return bool(_ASSERTION.search(_HARMLESS.sub(b"", regex)))


def filter_of(rule: Rule) -> Condition | None:
    """A rule with buffers of HTTP is found in those."""

    def merit(condition: Condition) -> tuple[bool, bool, bool, int]:
        is_content, marks = condition.regex_flags is None, condition.marks
        return (
            is_content,
            "fast_pattern" in marks,
            condition.buffer.name != "method",
            len(condition.text),
        )

    is_per_message = any(condition.buffer.name != RAW for condition in rule.conditions)
    usable = (
        c
        for c in rule.conditions
        if not c.is_negated
        and (c.buffer.name != RAW) == is_per_message
        and (c.regex_flags is None or not (_has_assertion(c.text) or b"\0" in c.text))
    )
    return max(usable, key=merit, default=None)


def hyperscan_pattern(condition: Condition) -> tuple[str, int]:
    if (flags := condition.regex_flags) is None:
        expression = "".join(f"\\x{byte:02x}" for byte in condition.text)
        return expression, _HYPERSCAN_FLAGS["i"] * ("nocase" in condition.marks)
    own = sum(value for letter, value in _HYPERSCAN_FLAGS.items() if flags & pcre.FLAGS[letter])
    return "(?x)" * bool(flags & pcre.FLAGS["x"]) + condition.text.decode(), own | _PREFILTER


def _is_anchored(condition: Condition) -> bool:
    if (flags := condition.regex_flags) is None:
        return condition.reach is not None or condition.start != 0
    return bool(flags & pcre.FLAGS["A"]) or _has_assertion(condition.text)


def _awaits_end(condition: Condition) -> bool:
    is_regex = condition.regex_flags is not None
    tests_end = is_regex and re.search(rb"\$|\\[bBZz]|\(\?!", _HARMLESS.sub(b"", condition.text))
    return condition.is_negated or "endswith" in condition.marks or bool(tests_end)


def _condition(condition: Condition) -> settings_pb2.Condition:
    message = settings_pb2.Condition(
        text=condition.text,
        is_negated=condition.is_negated,
        is_relative=condition.is_relative,
        regex_flags=condition.regex_flags,
    )
    if condition.regex_flags is None:
        message.MergeFrom(settings_pb2.Condition(start=condition.start, reach=condition.reach))
        message.is_at_end = "endswith" in condition.marks
        if "nocase" in condition.marks:
            message.text, message.ignores_case = condition.text.lower(), True
    return message


def _end(end: End) -> settings_pb2.Audience.End:
    ipv4, ipv6 = (messages.intervals(end.of_family(family)) for family in (IPV4, IPV6))
    return settings_pb2.Audience.End(ipv4=ipv4, ipv6=ipv6, ports=messages.intervals(end.ports))


def _audience(header: Header, directions: int) -> settings_pb2.Audience:
    return settings_pb2.Audience(
        protocols=header.protocols,
        source=_end(header.source),
        destination=_end(header.destination),
        is_two_way=header.is_two_way,
        directions=directions,
    )


def _record(rule: Rule) -> Json:
    return {
        "action": "blocked" if rule.blocks else "allowed",
        "gid": rule.name[0],
        "signature_id": rule.name[1],
        "rev": rule.numbers.get("rev", 0),
        "signature": rule.message,
        "category": rule.category,
        "severity": rule.numbers.get("priority", 3),
        "rule": str(rule.where),
    }


def _filter(condition: Condition) -> settings_pb2.Rule.Filter:
    expression, flags = hyperscan_pattern(condition)
    return settings_pb2.Rule.Filter(expression=expression, flags=flags)


def encoded(rules: Sequence[Rule]) -> settings_pb2.Settings:
    audiences: dict[tuple[Header, int], int] = {}
    buffers = {RAW: 0, BODY: 1}

    def encode(rule: Rule) -> settings_pb2.Rule:
        tests: dict[int, list[Condition]] = {}
        for condition in rule.conditions:
            tests.setdefault(buffers.setdefault(condition.buffer.name, len(buffers)), []).append(
                condition
            )
        found_by = filter_of(rule)
        is_single = len(rule.conditions) == 1 and rule.is_established is None
        message = settings_pb2.Rule(
            audience=audiences.setdefault((rule.header, rule.directions), len(audiences)),
            action=ACTIONS.index(rule.action),
            needs_http=rule.is_http,
            passes_packets=rule.passes_packets,
            # The heads are the quickest to test.
            tests=[
                settings_pb2.Rule.Test(buffer=n, conditions=map(_condition, tests[n]))
                for n in sorted(tests, reverse=True)
            ],
            filter=_filter(found_by) if found_by else None,
            filtered_buffer=buffers[found_by.buffer.name] if found_by else 0,
            awaits_end=any(map(_awaits_end, tests.get(buffers[BODY], ()))),
            is_anchored=any(map(_is_anchored, tests.get(buffers[RAW], ()))),
            is_single=is_single
            and not rule.is_http
            and bool(found_by and found_by.regex_flags is None),
            record=json.dumps(_record(rule)),
        )
        if rule.is_established is not None:
            message.is_established = rule.is_established
        return message

    items = [encode(rule) for rule in sorted(rules, key=lambda rule: ACTIONS.index(rule.action))]
    return settings_pb2.Settings(
        rules=items, buffers=buffers, audiences=[_audience(*own) for own in audiences]
    )
