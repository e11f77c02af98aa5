"""Firewall rules: an action and an expression, or a line of ClassBench."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from p4chain.base.addresses import Network
from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.layout import IPV4, SCTP, TCP, UDP
from p4chain.match.parser import Expression
from p4chain.match.tree import Test, Tree, all_of, equals

ACTIONS = ("allow", "deny", "reject")
# For `reject with`: the code of "destination unreachable" in ICMP and in ICMPv6.
ANSWERS = {
    "net-unreachable": (0, 0),
    "host-unreachable": (1, 3),
    "proto-unreachable": (2, 4),
    "port-unreachable": (3, 4),
    "net-prohibited": (9, 1),
    "host-prohibited": (10, 1),
    "admin-prohibited": (13, 1),
    "policy-fail": (13, 5),
    "reject-route": (13, 6),
}
MAX_RULES = 200_000
MAX_FILE_BYTES = 64 << 20

_OTHER_TOOLS = {
    "accept": "allow",
    "permit": "allow",
    "pass": "allow",
    "drop": "deny",
    "block": "deny",
}
_CLASSBENCH = re.compile(
    r"@\s*(\S+)\s+(\S+)\s+(\d{1,5})\s*:\s*(\d{1,5})\s+(\d{1,5})\s*:\s*(\d{1,5})\s+"
    r"0x([0-9a-f]{1,2})/0x([0-9a-f]{1,2})(?:\s+0x[0-9a-f]+/0x[0-9a-f]+)?(?:\s+([a-z]+))?",
    re.IGNORECASE | re.ASCII,
)


class Rule(NamedTuple):
    action: str
    logs: bool
    expression: Expression
    text: str
    where: Location
    answer: str = ""  # of ANSWERS


def parse_rule(line: str, where: Location, parse: Callable[[str], Expression]) -> Rule:
    text = " ".join(line.partition("#")[0].split())
    try:
        if text.startswith("@"):
            return _classbench_rule(text, where)
        word, _, rest = text.partition(" ")
        logs = word.lower() == "log"
        if logs:
            word, _, rest = rest.partition(" ")
        action, answer = _action(word), ""
        if action == "reject" and rest.lower().startswith("with "):
            answer, _, rest = rest.lower().removeprefix("with ").partition(" ")
            if answer not in ANSWERS:
                raise InputError(f"cannot reject with {quoted(answer)}", suggest(answer, ANSWERS))
        return Rule(action, logs, parse(rest), text, where, answer)
    except InputError as error:
        raise error.at(where) from None


def rule_lines(text: str, file: str) -> list[tuple[Location, str]]:
    lines = [
        (Location(file, number), line)
        for number, line in enumerate(text.split("\n"), start=1)
        if line.partition("#")[0].strip()
    ]
    if len(lines) > MAX_RULES:
        raise InputError(
            f"a firewall can have at most {MAX_RULES:,} rules",
            "join rules with 'or', or use wider networks",
            lines[MAX_RULES][0],
        )
    return lines


def _action(word: str) -> str:
    action = word.lower()
    if action in ACTIONS:
        return action
    fix = (
        f"write {_OTHER_TOOLS[action]!r}"
        if action in _OTHER_TOOLS
        else suggest(action, ACTIONS, "start with allow, deny or reject, after an optional log")
    )
    raise InputError(f"{quoted(word)} is not an action" if word else "the rule has no action", fix)


def _classbench_rule(text: str, where: Location) -> Rule:
    found = _CLASSBENCH.fullmatch(text)
    if not found:
        raise InputError(
            "this is not a ClassBench rule",
            "write it like '@10.0.0.0/8 0.0.0.0/0 0 : 65535 80 : 80 0x06/0xFF'",
        )
    parts: list[Tree] = [equals("family", IPV4)]
    for side, spelled in (("src", found[1]), ("dst", found[2])):
        network = Network.parse(spelled)
        if network.family != IPV4:
            raise InputError("ClassBench rules are IPv4", "write this rule as an expression")
        parts.append(Test(side, (network.span,)))
    for field, first, last in (("src_port", *found.group(3, 4)), ("dst_port", *found.group(5, 6))):
        if not int(first) <= int(last) <= 65535:
            raise InputError(
                f"{first} : {last} is not a range of ports", "write 'lowest : highest'"
            )
        if (int(first), int(last)) != (0, 65535):
            parts += [equals("protocol", TCP, UDP, SCTP), Test(field, ((int(first), int(last)),))]
    value, mask = int(found[7], 16), int(found[8], 16)
    if mask == 255:
        parts.append(equals("protocol", value))
    elif mask:
        parts.append(equals("protocol", *(n for n in range(256) if n & mask == value & mask)))
    action = _action(found[9] or "allow")
    return Rule(action, False, Expression.of(all_of(*parts), text), text, where)
