"""Reads the rules of one `ips`. One that it cannot apply whole is listed and left out."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from p4chain.errors import InputError, Location, Notice
from p4chain.ips.header import Headers
from p4chain.ips.rule import Rule, parse_rule
from p4chain.ips.syntax import Unsupported

MAX_RULES = 100_000
_VARIABLE = re.compile(r"(?:ip|port)?var\s+(\w+)\s+([^#]*).*", re.I | re.S)


def read_rules(
    statements: Sequence[tuple[Location, str]], variables: Mapping[str, str], window: int
) -> tuple[list[Rule], list[Notice]]:
    """Also gives those that are skipped. `variables` win over those that the files set."""
    if len(statements) > MAX_RULES:
        raise InputError(f"more than {MAX_RULES:,} rules", "remove some", statements[MAX_RULES][0])
    settings = [_VARIABLE.fullmatch(text) for _, text in statements]
    headers = Headers({found[1]: found[2] for found in settings if found} | dict(variables))
    rules: dict[tuple[int, int], Rule] = {}
    skipped = []
    for (where, text), setting in zip(statements, settings, strict=True):
        if setting:
            continue
        try:
            rule = parse_rule(text, where, headers)
            if any(len(c.text) > window for c in rule.conditions if c.regex_flags is None):
                raise Unsupported("a content longer than the window")
        except Unsupported as lacking:
            sid = re.search(r"\bsid\s*:\s*([0-9]{1,10})", text)
            which = f"sid {sid[1]}" if sid else "the rule"
            skipped.append(Notice(where, f"{which} is skipped: there is no support for {lacking}"))
            continue
        except InputError as error:
            raise error.at(where) from None
        if (first := rules.setdefault(rule.name, rule)) is not rule:
            skipped.append(
                Notice(where, f"sid {rule.name[1]} is skipped: {first.where} has it too")
            )
    return list(rules.values()), skipped
