"""The kinds of element, read from their C++ so that their ports are stated only there."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from p4chain.base.errors import InputError, Location
from p4chain.base.textfile import read_text

FOLDER = Path(__file__).parent
INCLUDE = FOLDER / "include"
MAX_HEADER_BYTES = 1 << 20
CLOCK = "clock"
MAX_FIGURES = 8


class Port(NamedTuple):
    name: str
    side: str  # "In", "Out" or CLOCK
    type: str
    is_many: bool = False  # any number of channels, of the first port's type


class Parameter(NamedTuple):
    default: str
    is_type: bool


@dataclass(frozen=True)
class Kind:
    name: str
    header: Path
    summary: str
    parameters: dict[str, Parameter]  # by lower-case name
    ports: tuple[Port, ...]  # the handler's arguments
    figures: tuple[str, ...]
    commands: tuple[str, ...]
    has_control: bool


def syntax_tree(source: bytes) -> Node:
    return Parser(Language(tree_sitter_cpp.language())).parse(source).root_node


def descendants(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _field(node: Node, *names: str) -> str:
    return next(filter(None, (text_of(node.child_by_field_name(name)) for name in names)), "")


def kinds_in(header: Path) -> Iterator[Kind]:
    for node in descendants(syntax_tree(read_text(header, MAX_HEADER_BYTES).encode())):
        bases = (text_of(child) for child in node.children if child.type == "base_class_clause")
        if re.search(r"\bElement\b", next(bases, "")):
            yield _kind(node, header)


def _kind(node: Node, header: Path) -> Kind:
    name, where = _field(node, "name"), Location(str(header), node.start_point.row + 1)
    template = node.parent if node.parent and node.parent.type == "template_declaration" else None
    methods = {
        _field(inner, "declarator"): inner
        for inner in descendants(node)
        if inner.type == "function_declarator"
    }
    if "handle" not in methods:
        raise InputError(f"{name} has no handler", "add void handle(In<Flit> in, ...)", where)
    enums = {
        _field(inner, "name"): [e for e in descendants(inner) if e.type == "enumerator"]
        for inner in descendants(node)
        if inner.type == "enum_specifier"
    }
    named = [enums.get(which, []) for which in ("Figure", "Command")]
    if len(named[0]) > MAX_FIGURES or any(_field(e, "value") for names in named for e in names):
        fix = f"list up to {MAX_FIGURES} figures, and give no values"
        raise InputError(f"{name}'s Figure or Command is not a plain list", fix, where)
    figures, commands = (tuple(_field(e, "name").lower() for e in names) for names in named)
    return Kind(
        name,
        header,
        _summary(template or node),
        dict(_parameters(template)) if template else {},
        tuple(_ports(methods["handle"], where)),
        figures,
        commands,
        bool(figures) or "control" in methods,
    )


def _summary(node: Node) -> str:
    lines: list[str] = []
    while (before := node.prev_sibling) and before.type == "comment":
        lines.insert(0, text_of(node := before).strip("/ "))
    return re.split(r"(?<=\.) ", " ".join(lines))[0]


def _parameters(template: Node) -> Iterator[tuple[str, Parameter]]:
    for node in (template.child_by_field_name("parameters") or template).named_children:
        is_type = "type_parameter" in node.type
        name = _field(node, "declarator", "name") or text_of(node.named_children[-1])
        yield name.lower(), Parameter(_field(node, "default_value", "default_type"), is_type)


def _ports(handler: Node, where: Location) -> Iterator[Port]:
    for node in (handler.child_by_field_name("parameters") or handler).named_children:
        if node.type == "comment":
            continue
        spelled = re.sub(r"\s|elements::", "", _field(node, "type"))
        name = _field(node, "declarator").strip(". ")
        if spelled == "Time":
            yield Port(name, CLOCK, spelled)
        elif (found := re.fullmatch(r"(In|Out)<(.+)>", spelled)) and name.isidentifier():
            yield Port(name, found[1], found[2], node.type.startswith("variadic"))
        else:
            fix = "a handler takes only In<T> name, Out<T> name and Time now"
            line = where._replace(line=node.start_point.row + 1)
            raise InputError(f"{text_of(node)} is not a port", fix, line)


@functools.cache
def standard_kinds() -> dict[str, Kind]:
    headers = sorted((INCLUDE / "elements").glob("*.hpp"))
    return {kind.name: kind for header in headers for kind in kinds_in(header)}


@functools.cache
def edge_kinds() -> dict[str, Kind]:
    return {kind.name: kind for kind in kinds_in(INCLUDE / "p4chain/edges.hpp")}
