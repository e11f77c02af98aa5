"""Reads the rules of one `ips`. One that it cannot apply whole is listed and left out."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from p4chain.base.errors import InputError, Location, Notice
from p4chain.functions.ips.header import BadVariable, Headers
from p4chain.functions.ips.rule import Rule, parse_rule
from p4chain.functions.ips.syntax import ACTIONS, OTHER_ACTIONS, Unsupported

MAX_RULES = 100_000
_VARIABLE = re.compile(r"(?:ip|port)?var\s+(\w+)\s+([^#]*).*", re.I | re.S)


class Skipped(NamedTuple):
    where: Location
    action: str  # "unknown" if its first word is none
    sid: int | None
    cause: str
    changes_verdicts: bool
    fix: str = ""  # only for one that is malformed

    @classmethod
    def of(cls, where: Location, text: str, cause: str, fix: str = "") -> Skipped:
        word = re.split(r"[\s(]", text, maxsplit=1)[0].lower()
        action = (ACTIONS | OTHER_ACTIONS).get(word, "unknown")
        sid = re.search(r"[;(]\s*sid\s*:\s*\"?([0-9]{1,10})", text, re.I)
        return cls(where, action, int(sid[1]) if sid else None, cause, action != "alert", fix)

    @property
    def notice(self) -> Notice:
        name = "the rule" if self.sid is None else f"sid {self.sid}"
        return Notice(
            self.where, f"{name} is skipped: {self.cause}{f'; {self.fix}' * bool(self.fix)}"
        )


def read_rules(
    statements: Sequence[tuple[Location, str]], variables: Mapping[str, str], window: int
) -> tuple[list[Rule], list[Skipped]]:
    """`variables` win over those that the files set."""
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
            skipped.append(Skipped.of(where, text, f"there is no support for {lacking}"))
        except BadVariable as error:
            raise error.at(where) from None
        except InputError as error:
            skipped.append(Skipped.of(where, text, error.cause, error.fix or "correct it"))
        else:
            if (first := rules.setdefault(rule.name, rule)) is not rule:
                twin = Skipped.of(where, text, f"{first.where} has it too")
                skipped.append(twin._replace(changes_verdicts=False) if rule == first else twin)
    return list(rules.values()), skipped
