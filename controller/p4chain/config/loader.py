"""Reads a chain file into a `Config`, or says what is wrong with it and where."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from p4chain.base.collector import without_collections
from p4chain.base.document import Node, explaining_tabs, parse_document
from p4chain.base.errors import InputError, Notice, quoted, suggest
from p4chain.base.memo import Memo
from p4chain.base.options import Name, OneOrMore, Options
from p4chain.base.textfile import read_text
from p4chain.config.chains import Chain, Config, Cores, Replicas, SessionOptions, StreamOptions
from p4chain.config.tcp import TcpOptions, read_tcp_classes
from p4chain.functions import NAMES
from p4chain.functions.base import Files, Function, Place, function_class, read_expression
from p4chain.match import rules
from p4chain.match.fields import OwnFields
from p4chain.ports.topology import Port, Topology, read_topology

VERSION = "1"
MAX_FILE_BYTES = 8 << 20
MAX_CHAINS = 256
MAX_FUNCTIONS = 32


class FileOptions(Options):
    version: str
    ports: Any
    chains: OneOrMore[Any]
    sessions: SessionOptions = SessionOptions()
    streams: StreamOptions = StreamOptions()
    tcp: OneOrMore[TcpOptions] = []
    cores: Cores | None = None
    replicas: Replicas = 1


class ChainOptions(Options):
    name: Name = ""
    sources: OneOrMore[str] = Field(alias="from")
    to: str = ""
    match: str = ""
    functions: OneOrMore[Any] = []
    cores: Cores | None = None
    replicas: Replicas | None = None


def load_config(path: Path, fields: OwnFields | None = None) -> Config:
    return parse_config(read_text(path, MAX_FILE_BYTES), path, fields)


@without_collections()
def parse_config(
    text: str,
    path: Path,
    fields: OwnFields | None = None,
    *,
    read: Callable[[str], str] | None = None,
    earlier: Config | None = None,
    is_stored: bool = False,
) -> Config:
    """`path` names the file in messages. Without `read`, the files that it names lie beside it."""

    def from_disk(name: str) -> str:
        return read_text(path.parent / name, rules.MAX_FILE_BYTES)

    root = parse_document(text, str(path))
    with explaining_tabs(text, str(path)):
        config = _config(root, Files(path.parent, read or from_disk), fields or {}, earlier)
    for function in () if is_stored else config.functions:
        function.check_new()
    return config


def config_of_ports(ports: Mapping[str, object]) -> Config:
    """With no chains. `ports` is as in a chain file."""
    return parse_config(json.dumps({"version": 1, "ports": ports, "chains": []}), Path())


def check_version(version: Node) -> None:
    if version.text != VERSION:
        raise InputError(
            f"this p4chain reads version {VERSION}, not {quoted(version.plain())}",
            f"write 'version: {VERSION}', or upgrade p4chain",
            version.where,
        )


def _config(root: Node, files: Files, fields: OwnFields, earlier: Config | None) -> Config:
    if root.kind != "map":
        raise InputError(
            "this is not a chain file", "start with 'version: 1', ports and chains", root.where
        )
    version = root.at("version")
    if version is root:
        raise InputError("'version' is missing", f"add 'version: {VERSION}'", root.where)
    check_version(version)
    options = FileOptions.read(root)
    topology = read_topology(root.at("ports"), fields)
    # An expression's meaning depends on these.
    is_alike = earlier and (earlier.topology.ids, earlier.topology.fields) == (topology.ids, fields)
    memo = Memo(earlier.memo if earlier and is_alike else None)
    warnings: list[Notice] = []
    chains: list[Chain] = []
    for node in _items(root.at("chains"), MAX_CHAINS, "chains"):
        chains.append(_chain(node, chains, topology, files, warnings, memo, options.replicas))
    for kind in dict.fromkeys(function.kind for chain in chains for function in chain.functions):
        function_class(kind).check_chains([chain.functions for chain in chains])
    tcp = read_tcp_classes(options.tcp, root.at("tcp"), topology, warnings)
    return Config(
        topology,
        tuple(chains),
        options.sessions,
        options.streams,
        tuple(warnings),
        memo,
        options.cores,
        tcp,
    )


def _items(node: Node, most: int, what: str) -> list[Node]:
    if node.kind != "list":
        raise InputError(f"'{what}' must be a list", "start each item with '- '", node.where)
    if len(node.children) > most:
        raise InputError(f"more than {most} {what}", "join some", node.children[most].where)
    return list(node.children.values())


def _chain(
    node: Node,
    earlier: list[Chain],
    topology: Topology,
    files: Files,
    warnings: list[Notice],
    memo: Memo,
    replicas: int,
) -> Chain:
    options = ChainOptions.read(node)
    name = options.name or f"chain{len(earlier) + 1}"
    if any(chain.name == name for chain in earlier):
        raise InputError(f"two chains are named {name}", "rename one", node.at("name").where)
    items = _items(node.at("functions"), MAX_FUNCTIONS, "functions") if options.functions else []
    listed = [_function_item(item) for item in items]
    ends = [kind.ends_chain(settings) for kind, settings in listed]
    for end, following in zip(ends, items[1:], strict=False):
        if end:
            raise InputError(f"no packet gets past {end}", "put this before it", following.where)
    exits = _exits(options, node, topology, is_dead_end=any(ends))
    match = read_expression(options.match, node.at("match").where, topology, warnings)
    functions: list[Function] = []
    first_index = sum(len(chain.functions) for chain in earlier)
    for kind, settings in listed:
        index, before = first_index + len(functions), tuple(functions)
        place = Place(index, name, exits, topology, settings, files, warnings, memo, before)
        functions.append(kind.read(place))
    return Chain(
        name,
        node.where,
        exits,
        match,
        tuple(functions),
        options.cores,
        options.replicas or replicas,
    )


def _function_item(item: Node) -> tuple[type[Function], Node]:
    if item.text is not None:
        name, settings = item.text, Node(item.where)
    elif item.kind == "map" and len(item.children) == 1:
        ((key, settings),) = item.children.items()
        name = str(key)
    else:
        raise InputError(
            "each item of 'functions' must name one function",
            "indent its options further than its name, and start the next function with '- '",
            [item, *item.children.values()][-1].where,
        )
    if name.lower() not in NAMES:
        raise InputError(f"unknown function {quoted(name)}", suggest(name, NAMES), item.where)
    return function_class(name.lower()), settings


def _exits(
    options: ChainOptions, node: Node, topology: Topology, *, is_dead_end: bool
) -> dict[int, int | None]:
    def port_named(name: str, *steps: str | int) -> Port:
        if name.lower() not in topology.ids:
            where = node.at(*steps).where
            raise InputError(f"there is no port {quoted(name)}", suggest(name, topology.ids), where)
        return topology.ports[topology.ids[name.lower()]]

    sources = [port_named(name, "from", n) for n, name in enumerate(options.sources)]
    if not sources:
        raise InputError("'from' names no port", "name at least one", node.at("from").where)
    target = port_named(options.to, "to") if options.to else None
    for port in (*sources, target or sources[0]):
        if port.routed != sources[0].routed:
            raise InputError(
                f"of ports {sources[0].name} and {port.name}, one routes and one is a wire",
                "give both an address, or neither",
                node.at("from").where,
            )
    indexes = list(dict.fromkeys(port.index for port in sources))
    if target or sources[0].routed:
        return dict.fromkeys(indexes, target.index if target else None)
    if is_dead_end:
        return {index: index for index in indexes}
    if len(indexes) == 2:
        return dict(zip(indexes, reversed(indexes), strict=True))
    raise InputError(
        f"port {sources[0].name} has no address, so the chain cannot route",
        "add 'to: PORT', or give the ports addresses",
        node.where,
    )
