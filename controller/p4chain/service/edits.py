"""Changes one chain or function of a source, and keeps its comments and layout."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from p4chain.base.document import parse_document, parse_yaml, without_tabs
from p4chain.base.errors import InputError, Missing, quoted, suggest
from p4chain.config.chains import Chain, Config
from p4chain.config.source import Source
from p4chain.functions.base import Function
from p4chain.functions.edits import Edit, FileEdit

F = TypeVar("F", bound=Function)
Path = tuple[str | int, ...]
ListChange = Callable[[list[Any]], object]
TextChange = Callable[[str], str]


def typed(data: Any) -> Any:
    """With numbers and truth values as such, where they read back as the same text."""
    if isinstance(data, dict):
        return {key: typed(value) for key, value in data.items()}
    if isinstance(data, list):
        return [typed(item) for item in data]
    if isinstance(data, str) and re.fullmatch(r"0|[1-9][0-9]{0,14}|true|false", data):
        return json.loads(data)
    return data


def as_yaml(data: Any, yaml: YAML | None = None) -> str:
    yaml, text = yaml or YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 20
    yaml.dump(data, text)
    return text.getvalue()


def as_data(source: Source) -> Any:
    return typed(parse_document(source.text, source.name).plain())


def _key(mapping: Any, name: str | int) -> str | int:
    """As the file spells it."""
    spellings = mapping if isinstance(name, str) else ()
    return next((key for key in spellings if str(key).lower() == str(name).lower()), name)


def _change_list(data: Any, path: Path, change: ListChange) -> None:
    """Makes what is missing on the way. A single value stands for a list of one."""
    for step, following in itertools.pairwise(path):
        key = _key(data, step)
        if isinstance(following, str) and not isinstance(data[key], dict):
            data[key] = {data[key]: None} if data[key] else {}  # a function by its name alone
        data = data[key]
    key = _key(data, path[-1])
    if not isinstance(data.get(key), list):
        data[key] = [] if data.get(key) is None else [data[key]]
    change(data[key])


def _edited(source: Source, path: Path, change: ListChange, *by_lines: TextChange) -> Source:
    """Takes the first way that gives the right data. `by_lines` are quick ways to try first."""
    text, root = without_tabs(source.text, source.name)
    _change_list(wanted := root.plain(), path, change)

    # This keeps comments, but changes all that share an anchor, and can misread a plain text.
    def round_trip(text: str) -> str:
        (yaml := YAML()).preserve_quotes = True
        _change_list(document := yaml.load(text), path, change)
        return as_yaml(document, yaml)

    for way in (*by_lines, round_trip):
        with contextlib.suppress(YAMLError, InputError, ValueError, LookupError, TypeError):
            found = parse_yaml(edited := way(text), source.name).plain()
            if found == wanted or typed(found) == typed(wanted):
                return replace(source, text=edited)
    return replace(source, text=as_yaml(typed(wanted)))


# Finding things


def chain_named(config: Config, name: str) -> Chain:
    for chain in config.chains:
        if chain.name == name:
            return chain
    names = [chain.name for chain in config.chains]
    raise Missing(f"there is no chain {quoted(name)}", suggest(name, names) if names else "")


def function_named(config: Config, kind: type[F], chain: str, name: str) -> F:
    """By its name, or by its place in the chain from 1."""
    found = [
        function
        for place, function in enumerate(chain_named(config, chain).functions, start=1)
        if name in (function.name, str(place)) and isinstance(function, kind)
    ]
    if len(found) != 1:
        cause = (
            f"chain {chain} has {len(found) or 'no'} {kind.kind} functions called {quoted(name)}"
        )
        raise Missing(cause, "give its name, or its place in the chain from 1")
    return found[0]


# Chains


def chain_data(source: Source, config: Config, name: str) -> Any:
    data = as_data(source)
    chain = data[_key(data, "chains")][config.chains.index(chain_named(config, name))]
    return {_key(chain, "name"): name} | chain


def with_chain(
    source: Source, config: Config, name: str, chain: Any, position: int | None
) -> Source:
    """Adds, replaces or, given None, removes it. `position` counts from 1."""
    names = [own.name for own in config.chains]
    if chain is None:
        chain_named(config, name)
    elif not isinstance(chain, dict) or str(chain.get(_key(chain, "name"), name)) != name:
        raise InputError(
            "this is not that chain", f"send its keys and values, with no other name than {name}"
        )

    def change(chains: list[Any]) -> None:
        # A chain without a name is called after its place, which may now change.
        for own, known in zip(chains, names, strict=True):
            if _key(own, "name") not in own and (position or chain is None):
                own["name"] = known
        place = names.index(name) if name in names else len(names)
        if name in names:
            del chains[place]
        if chain is not None:
            rest = {key: value for key, value in typed(chain).items() if key.lower() != "name"}
            chains.insert(place if position is None else position - 1, {"name": name} | rest)

    edited = _edited(source, ("chains",), change)
    return edited if chain is None else replace(edited, is_stored=False)


# Functions


def with_edit(source: Source, config: Config, function: Function, edit: Edit) -> Source:
    if isinstance(edit, FileEdit):
        changed = {edit.name: edit.change(source.files[edit.name])}
        return replace(source, files={**source.files, **changed})
    chain = config.chains.index(chain_named(config, function.place.chain))
    path = ("chains", chain, "functions", len(function.place.earlier), function.kind, edit.option)
    return _edited(source, path, edit.change, *filter(None, [edit.by_lines]))
