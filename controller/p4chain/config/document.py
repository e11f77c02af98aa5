"""YAML as plain data that remembers the line of every value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from p4chain.errors import InputError, Location, quoted

MAX_DEPTH = 24
MAX_VALUES = 250_000
_LONG_TEXT = 16384
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


@dataclass
class Node:
    """Scalars stay text, so that YAML's guesses never turn an address or a name into a number."""

    where: Location
    text: str | None = None
    children: dict[str | int, Node] = field(default_factory=dict)
    kind: str = "scalar"
    size: int = 1
    height: int = 0

    def plain(self) -> Any:
        if self.kind == "list":
            return [child.plain() for child in self.children.values()]
        if self.kind == "map":
            return {key: child.plain() for key, child in self.children.items()}
        return self.text

    def at(self, *steps: str | int) -> Node:
        """The node at the end of `steps`, or the last one on the way that exists."""
        node = self
        for step in steps:
            found = node.children.get(step)
            if found is None and isinstance(step, str):
                alike = (c for key, c in node.children.items() if str(key).lower() == step.lower())
                found = next(alike, None)
            node = found or node
        return node


def tab_widths(text: str) -> tuple[int, ...]:
    """YAML forbids tabs, so we look for the width at which the author saw the file line up."""
    return (2, 4, 8) if "\t" in text else (2,)


def without_tabs(text: str, file: str) -> tuple[str, Node]:
    errors = []
    for width in tab_widths(text):
        try:
            return (spaced := text.expandtabs(width)), parse_yaml(spaced, file)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def parse_document(text: str, file: str) -> Node:
    return without_tabs(text, file)[1]


def _events(text: str) -> Iterator[Any]:
    """libyaml is twenty times as fast; ruamel's parser follows YAML 1.2 and explains more."""
    if len(text) > _LONG_TEXT and yaml.__with_libyaml__:
        yield from yaml.parse(text, yaml.CSafeLoader)
    else:
        yield from YAML(typ="safe", pure=True).parse(text)


def _kind(event: object) -> str:
    """Both parsers name their events alike."""
    return type(event).__name__.removesuffix("Event")


def _too_deep(where: Location) -> InputError:
    return InputError(f"the file nests more than {MAX_DEPTH} deep", "flatten it", where)


def parse_yaml(text: str, file: str) -> Node:
    try:
        return _Builder(_events(text), file).document()
    except (MarkedYAMLError, yaml.MarkedYAMLError) as error:
        # An unclosed quote or bracket is noticed late; its start is the line to look at.
        unclosed = any(word in str(error.context) for word in ("flow", "quoted", "simple key"))
        mark: Any = error.context_mark if unclosed and error.context_mark else error.problem_mark
        where = Location(file, mark.line + 1 if mark else 0)
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, to a limit of its own
            raise _too_deep(where) from None
        raise InputError(
            f"this is not valid YAML: {error.problem}",
            "check the indentation and brackets, and put quotes around text that holds ': '",
            where,
        ) from None
    except (YAMLError, yaml.YAMLError, AssertionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        cause = f"this is not valid YAML: {str(error).splitlines()[0]}"
        raise InputError(cause, "save the file as plain text", Location(file, line)) from None


class _Builder:
    def __init__(self, stream: Iterator[Any], file: str) -> None:
        self._stream = stream
        self._file = file
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        found = [
            self._node(next(self._stream), 0)
            for event in self._stream
            if _kind(event) == "DocumentStart"
        ]
        found = [node for node in found if node.kind != "scalar" or node.text is not None]
        if not found:
            raise InputError(
                "the file is empty", "check that it was saved", Location(self._file, 1)
            )
        if len(found) > 1:
            raise InputError("a second YAML document starts here", "remove '---'", found[1].where)
        return found[0]

    def _node(self, event: Any, depth: int) -> Node:
        where = Location(self._file, event.start_mark.line + 1)
        if _kind(event) == "Alias":
            if event.anchor not in self._anchors:
                raise InputError(f"no anchor {quoted(event.anchor)}", "define it earlier", where)
            node = self._anchors[event.anchor]
            self._check_depth(depth + node.height, where)
            return node
        self._check_depth(depth, where)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(
                "YAML takes a leading '!' for a tag", "write 'not', or put quotes around it", where
            )
        if _kind(event) == "Scalar":
            if _NOT_TEXT.search(event.value):
                raise InputError("this escape is not a character of text", "remove it", where)
            is_null = not event.style and event.value.lower() in ("", "~", "null")
            node = Node(where, None if is_null else event.value)
        else:
            is_list = _kind(event) == "SequenceStart"
            node = Node(where, kind="list" if is_list else "map")
            self._fill(node, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _fill(self, node: Node, depth: int) -> None:
        inherited: dict[str | int, Node] = {}
        while _kind(event := next(self._stream)) not in ("SequenceEnd", "MappingEnd"):
            child = first = self._node(event, depth)
            if node.kind == "list":
                node.children[len(node.children)] = child
            else:
                child = self._node(next(self._stream), depth)
                if first.text == "<<" and child.kind == "map":
                    inherited |= child.children
                else:
                    self._add_entry(node, first, child)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
            if node.size > MAX_VALUES:
                raise InputError(
                    f"the file holds more than {MAX_VALUES:,} values, aliases included",
                    "move long lists of rules into rule files",
                    first.where,
                )
        node.children = inherited | node.children

    @staticmethod
    def _add_entry(node: Node, key: Node, value: Node) -> None:
        if key.text is None:
            raise InputError("a key must be plain text", "put a name before the ':'", key.where)
        if key.text in node.children:
            raise InputError(
                f"{quoted(key.text)} is given twice",
                f"keep this one or the one on line {node.children[key.text].where.line}",
                key.where,
            )
        # A block starts on the line after its key, but the key is what people look for.
        is_block = value.kind != "scalar" or value.text is None
        node.children[key.text] = replace(value, where=key.where) if is_block else value

    @staticmethod
    def _check_depth(depth: int, where: Location) -> None:
        if depth > MAX_DEPTH:
            raise _too_deep(where)
