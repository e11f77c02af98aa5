"""YAML as plain data that remembers the line of every value."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from p4chain.base.errors import InputError, Location, quoted

MAX_DEPTH = 24
MAX_VALUES = 250_000
TAB_WIDTH = 2  # YAML itself forbids tabs
_TAB_INDENT = re.compile(r"^[ -]*\t", re.MULTILINE)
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


@contextlib.contextmanager
def explaining_tabs(text: str, file: str) -> Iterator[None]:
    """A file that lines up only with wider tabs shows faults that its author cannot see."""
    try:
        yield
    except InputError as error:
        if error.where and error.where.file == file and (tab := _TAB_INDENT.search(text)):
            line = text.count("\n", 0, tab.start()) + 1
            error.fix += (
                f"; line {line} is indented with a tab, which counts as {TAB_WIDTH} columns, "
                "so use spaces if your editor shows it wider"
            )
        raise


def without_tabs(text: str, file: str) -> tuple[str, Node]:
    with explaining_tabs(text, file):
        return (spaced := text.expandtabs(TAB_WIDTH)), parse_yaml(spaced, file)


def parse_document(text: str, file: str) -> Node:
    return without_tabs(text, file)[1]


@lru_cache(maxsize=2)  # a change reads the text before it and the text after it several times
def parse_yaml(text: str, file: str) -> Node:
    try:
        # The parser in C is of YAML 1.1, which refuses addresses such as [::1] in a list.
        return _Builder(YAML(typ="safe", pure=True).parse(text), file).document()
    except MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed late; its start is the line to look at.
        unclosed = any(word in str(error.context) for word in ("flow", "quoted", "simple key"))
        mark: Any = error.context_mark if unclosed and error.context_mark else error.problem_mark
        where = Location(file, mark.line + 1 if mark else 0)
        raise InputError(
            f"this is not valid YAML: {error.problem}",
            "check the indentation and brackets, and put quotes around text that holds ': '",
            where,
        ) from None
    except (YAMLError, AssertionError) as error:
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
            if isinstance(event, events.DocumentStartEvent)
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
        if isinstance(event, events.AliasEvent):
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
        if isinstance(event, events.ScalarEvent):
            if _NOT_TEXT.search(event.value):
                raise InputError("this escape is not a character of text", "remove it", where)
            is_null = not event.style and event.value.lower() in ("", "~", "null")
            node = Node(where, None if is_null else event.value)
        else:
            is_list = isinstance(event, events.SequenceStartEvent)
            node = Node(where, kind="list" if is_list else "map")
            self._fill(node, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _fill(self, node: Node, depth: int) -> None:
        inherited: dict[str | int, Node] = {}
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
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
            raise InputError(f"the file nests more than {MAX_DEPTH} deep", "flatten it", where)
