"""Writes what was imported as a chain file, with the dumps' lines as comments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from p4chain.base.errors import Notice
from p4chain.iptables.dump import Rule
from p4chain.iptables.importer import Function
from p4chain.iptables.ports import GivenPort

_PLAIN = re.compile(r"[a-zA-Z0-9][\w ./,()\[\]=<>:-]*")
_LONGEST_COMMENT = 400


def _scalar(value: object) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and not re.search(":( |$)", value)
    return str(value) if is_plain else json.dumps(value)


def _comment(text: object) -> str:
    return "# " + "".join(c if c.isprintable() else "?" for c in str(text)[:_LONGEST_COMMENT])


def _sources(rules: Iterable[Rule]) -> Iterator[str]:
    for rule in {rule.where: rule for rule in rules}.values():
        yield _comment(f"{Path(rule.where.file).name}:{rule.where.line}: {rule.text}")


def _port(port: GivenPort) -> Iterator[str]:
    yield f"  {port.name}:"
    for key, value in port.options.items():
        one = value[0] if isinstance(value, list) and len(value) == 1 else value
        remark = "  # made up: write the real one" * (key == "address" and port.is_made_up)
        yield f"    {key}: {_scalar(one)}{remark}"


def _function(function: Function) -> Iterator[str]:
    yield from _sources(function.sources)
    yield f"- {function.kind}:"
    yield from (f"    {key}: {_scalar(value)}" for key, value in function.options.items())
    yield from [f"    {function.key}:"] * bool(function.key)
    told: object = None
    for line in function.lines:
        if told != (told := line[1:]):
            comments = [*_sources(line.sources), *[_comment(line.remark)] * bool(line.remark)]
            yield from (f"      {comment}" for comment in comments)
        yield f"      - {_scalar(line.text)}"


def chain_file(
    ports: Sequence[GivenPort], functions: Sequence[Function], notes: Sequence[Notice]
) -> str:
    lines = [*map(_comment, notes), "version: 1", "ports:"]
    lines += [line for port in ports for line in _port(port)]
    lines += ["chains:", "  - name: forward", f"    from: [{', '.join(p.name for p in ports)}]"]
    lines += ["    functions:", *(f"      {line}" for own in functions for line in _function(own))]
    return "\n".join(lines)
