"""The routes that list and change a firewall's rules."""

from __future__ import annotations

import json
import re
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from p4chain.base.errors import InputError, Missing
from p4chain.functions.base import Json
from p4chain.functions.edits import Edit, FileEdit, ListEdit
from p4chain.functions.firewall.function import Firewall
from p4chain.functions.routes import FUNCTION_PATH, Api, Editor, Finder, Given, Position
from p4chain.match.rules import rule_lines

_RULES = FUNCTION_PATH + "/rules"


class RuleText(Given):
    rule: str = Field(examples=["deny tcp dst port 23"])


class Rule(BaseModel):
    position: int
    rule: str
    file: str
    line: int


def routes(api: Api) -> APIRouter:
    router = APIRouter(tags=["configuration"])

    @router.get(_RULES)
    def list_rules(chain: str, function: str, finder: Finder = api.finder) -> list[Rule]:
        """`function` is a firewall's name, or its place in the chain from 1."""
        *written, _ = finder.find(Firewall, chain, function).rules
        return [
            Rule(position=position, rule=rule.text, file=rule.where.file, line=rule.where.line)
            for position, rule in enumerate(written, start=1)
        ]

    @router.post(_RULES, **api.change_answer)
    def add_rule(
        chain: str,
        function: str,
        body: RuleText,
        editor: Editor = api.editor,
        position: Position = None,
    ) -> Json:
        return editor.edit_function(
            Firewall, chain, function, lambda own: _edit(own, position, body.rule, inserts=True)
        )

    @router.put(_RULES + "/{position}", **api.change_answer)
    def replace_rule(
        chain: str, function: str, position: int, body: RuleText, editor: Editor = api.editor
    ) -> Json:
        return editor.edit_function(
            Firewall, chain, function, lambda own: _edit(own, position, body.rule)
        )

    @router.delete(_RULES + "/{position}", **api.change_answer)
    def remove_rule(chain: str, function: str, position: int, editor: Editor = api.editor) -> Json:
        return editor.edit_function(
            Firewall, chain, function, lambda own: _edit(own, position, None)
        )

    return router


def _edit(
    firewall: Firewall, position: int | None, text: str | None, *, inserts: bool = False
) -> Edit:
    """`position` counts from 1; without one, the rule comes last. No text removes the rule."""
    count = len(firewall.rules) - 1
    place = count if position is None else position - 1
    if not 0 <= place < count + inserts:
        raise Missing(f"there is no rule {position}", f"the firewall has {count}")
    if text is not None and not (text.isprintable() and text.partition("#")[0].strip()):
        raise InputError("a rule is one line of text", "write it like 'allow tcp dst port 80'")

    def change(lines: list[Any], at: int = place, new: str | None = text) -> None:
        if new is None:
            del lines[at]
        elif inserts:
            lines.insert(at, new)
        else:
            lines[at] = new

    def by_lines(whole: str) -> str:
        """For a list with a rule on each line."""
        lines, line = whole.split("\n"), firewall.rules[min(place, count - 1)].where.line - 1
        dash = lines[line][: lines[line].index("- ") + 2]
        spelled = text and (json.dumps(text) if re.search(r"^\W|: |#|:$", text) else text)
        change(lines, line + (place == count), spelled and dash + spelled)
        return "\n".join(lines)

    def in_file(contents: str) -> str:
        lines, numbered = contents.removesuffix("\n").split("\n"), rule_lines(contents, "")
        change(lines, numbered[place][0].line - 1 if place < count else len(lines))
        return "\n".join(lines) + "\n"

    return (
        FileEdit(firewall.file, in_file) if firewall.file else ListEdit("rules", change, by_lines)
    )
