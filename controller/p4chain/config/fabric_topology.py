"""The topology file: a fabric's nodes, its cables, and what is behind its other ports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from p4chain.base import document
from p4chain.base.addresses import Network
from p4chain.base.endpoints import SWITCH_ADDRESS, GrpcEndpoint
from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.layout import MAX_PORTS, constant
from p4chain.base.options import (
    SECOND,
    Duration,
    Lowered,
    NetworkText,
    OneOrMore,
    Options,
    problem,
)
from p4chain.base.textfile import read_text
from p4chain.config.addressing import TlsOptions, read_endpoint, read_tls
from p4chain.config.loader import check_version
from p4chain.pipeline import fabric_profile as profile

MAX_FILE_BYTES = 4 << 20
MAX_MTU = 9216
MAX_TREES = 8
DEFAULT_HELLO = 150 * SECOND // 1000
_LEAST_HELLO, _LEAST_AGEING = SECOND // 50, SECOND
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_END = re.compile(r"\s*([^\s:]+):([0-9]{1,5})\s*")

Pipeline = Annotated[Literal["dpdk", "bmv2", "fpga"], Lowered]
Vlan = Annotated[int, Field(ge=1, le=4094)]
SwitchPort = Annotated[int, Field(ge=0, lt=constant("SWITCH_PORTS"))]


class NodeOptions(Options):
    address: str = ""
    pipeline: Pipeline | None = None
    device_id: int = Field(1, ge=0, lt=1 << 64)
    ports: OneOrMore[SwitchPort] = []


class HostOptions(Options):
    at: str
    vlan: Vlan | None = None
    tagged: OneOrMore[Vlan] = []
    address: OneOrMore[NetworkText] = []


class ChainOptions(Options):
    switch: str
    workers: dict[SwitchPort, str] = Field(min_length=1, max_length=MAX_PORTS)
    vlan: Vlan = 4094


def _named(given: object) -> object:
    if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
        return given
    for name in (name for name, count in Counter(given).items() if count > 1):
        raise problem(f"{quoted(name)} is listed twice", "rename one")
    return dict.fromkeys(given)


def _two_ends(given: object) -> object:
    return re.split(r"\s*,\s*|\s+(?:-+\s+)?", given.strip()) if isinstance(given, str) else given


class FileOptions(Options):
    version: str
    nodes: Annotated[dict[str, NodeOptions], BeforeValidator(_named)]
    links: OneOrMore[Annotated[list[str], BeforeValidator(_two_ends)]] = []
    hosts: dict[str, HostOptions] = {}
    chain: ChainOptions | None = None
    pipeline: Pipeline = "dpdk"
    tls: TlsOptions | None = None
    mtu: int = Field(1500, ge=576, le=MAX_MTU)
    hello: Duration = DEFAULT_HELLO
    ageing: Duration = 300 * SECOND
    trees: int = Field(2, ge=1, le=MAX_TREES)


class End(NamedTuple):
    node: str
    port: int  # the switch's number for it

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"


@dataclass(frozen=True)
class Host:
    """Whatever is behind a port that leads to no other node."""

    name: str
    at: End
    untagged: int  # its VLAN for frames without a tag, or 0
    tagged: tuple[int, ...] = ()
    addresses: tuple[Network, ...] = ()  # only for the lab
    is_learned: bool = True

    @property
    def vlans(self) -> set[int]:
        return {self.untagged, *self.tagged} - {0}


@dataclass
class Node:
    name: str
    endpoint: GrpcEndpoint
    pipeline: str
    device_id: int = 1
    link_ports: set[int] = field(default_factory=set)
    hosts: dict[int, Host] = field(default_factory=dict)  # by port

    @cached_property
    def indexes(self) -> dict[int, int]:
        """The pipeline's own number for each port."""
        return {port: n for n, port in enumerate(sorted({*self.link_ports, *self.hosts}), start=1)}

    @cached_property
    def ports(self) -> dict[int, int]:
        return {index: port for port, index in self.indexes.items()}

    @cached_property
    def vlans(self) -> set[int]:
        return {vlan for host in self.hosts.values() for vlan in host.vlans}


@dataclass(frozen=True)
class Layout:
    where: Location
    nodes: Mapping[str, Node]
    cables: Mapping[End, End]  # as planned, from both ends
    hosts: Mapping[str, Host]
    switch: Host | None  # that runs the chains
    workers: Mapping[int, Host]
    mtu: int
    hello: float  # in seconds
    ageing: float
    trees: int

    @property
    def link_mtu(self) -> int:
        return self.mtu + profile.OVERHEAD

    def check_has_chain(self) -> None:
        if self.switch is None:
            fix = "add 'chain: {switch: NODE:PORT, workers: {10: NODE:PORT}}'"
            raise InputError("this fabric has no place for a chain", fix, self.where)


def is_topology_file(path: Path) -> bool:
    """Leaves every complaint to the reader of chain files."""
    try:
        root = document.parse_document(read_text(path, MAX_FILE_BYTES), str(path))
    except InputError:
        return False
    return root.at("nodes") is not root and root.at("chains") is root


def read_layout(path: Path) -> Layout:
    return parse_layout(read_text(path, MAX_FILE_BYTES), path)


def parse_layout(text: str, path: Path) -> Layout:
    root = document.parse_document(text, str(path))
    if root.at("nodes") is root:
        fix = "start with 'version: 1' and nodes, or get one from: p4chain fabric plan"
        raise InputError("this is not a topology file", fix, root.where)
    if root.at("version") is not root:
        check_version(root.at("version"))
    return _Reader(root, path).layout()


class _Reader:
    def __init__(self, root: document.Node, path: Path) -> None:
        self._root, self._path = root, path
        self._options = FileOptions.read(root)
        self._names: dict[str, str] = {}  # of nodes and hosts, by their lower case
        self._nodes: dict[str, Node] = {}
        self._used: dict[End, Location] = {}

    def layout(self) -> Layout:
        root, options = self._root, self._options
        for key, least in (("hello", _LEAST_HELLO), ("ageing", _LEAST_AGEING)):
            if getattr(options, key) < least:
                fix = f"write {least * 1000 // SECOND}ms or more"
                raise InputError(f"this {key} is too short", fix, root.at(key).where)
        self._read_nodes()
        cables = dict(self._cables())
        hosts = {name: self._host(name, given) for name, given in options.hosts.items()}
        switch, workers = self._chain(options.chain) if options.chain else (None, {})
        self._check_sizes()
        return Layout(
            Location(str(self._path)),
            self._nodes,
            cables,
            hosts,
            switch,
            workers,
            options.mtu,
            options.hello / SECOND,
            options.ageing / SECOND,
            options.trees,
        )

    def _claim_name(self, name: str, where: Location) -> None:
        if not _NAME.fullmatch(name):
            fix = "use up to 63 letters, digits, '.', '-' and '_'"
            raise InputError(f"{quoted(name)} is not a usable name", fix, where)
        if name.lower() in self._names:
            raise InputError(f"the name {name} is taken", "choose another", where)
        self._names[name.lower()] = name

    def _read_nodes(self) -> None:
        options, section = self._options, self._root.at("nodes")
        if not 0 < len(options.nodes) <= profile.MAX_NODES:
            cause = f"a fabric has 1 to {profile.MAX_NODES:,} nodes"
            raise InputError(cause, "change the list", section.where)
        tls, served = read_tls(options.tls, self._root, self._path.parent), set()
        for name, given in options.nodes.items():
            self._claim_name(name, section.at(name).where)
            address = given.address or f"{name}:{SWITCH_ADDRESS.rpartition(':')[2]}"
            endpoint = read_endpoint(address, tls, section.at(name, "address"))
            if (address, given.device_id) in served:
                where = section.at(name, "address").where
                raise InputError(f"two nodes are at {quoted(address)}", "give each its own", where)
            served.add((address, given.device_id))
            pipeline = given.pipeline or options.pipeline
            self._nodes[name] = Node(name, endpoint, pipeline, given.device_id, set(given.ports))

    def _end(self, text: str, where: Location) -> End:
        if not (found := _END.fullmatch(text)) or int(found[2]) >= constant("SWITCH_PORTS"):
            fix = f"write it like {next(iter(self._nodes))}:1"
            raise InputError(f"{quoted(text)} is not NODE:PORT", fix, where)
        if (name := self._names.get(found[1].lower(), "")) not in self._nodes:
            fix = suggest(found[1], self._nodes, "add it to 'nodes'")
            raise InputError(f"there is no node {quoted(found[1])}", fix, where)
        if (end := End(name, int(found[2]))) in self._used:
            raise InputError(f"line {self._used[end].line} uses {end} too", "change one", where)
        self._used[end] = where
        return end

    def _cables(self) -> Iterator[tuple[End, End]]:
        for number, texts in enumerate(self._options.links):
            where = self._root.at("links", number).where
            ends = [self._end(text, where) for text in texts]
            if len(ends) != 2 or ends[0].node == ends[1].node:
                raise InputError("a link joins two nodes", "write '- NODE:PORT NODE:PORT'", where)
            for end, other in (ends, reversed(ends)):
                self._nodes[end.node].link_ports.add(end.port)
                yield end, other

    def _attach(self, host: Host, where: Location) -> Host:
        node = self._nodes[host.at.node]
        if host.at.port in node.link_ports:
            raise InputError(
                f"{host.at} is among the node's 'ports'", "keep those for links", where
            )
        node.hosts[host.at.port] = host
        return host

    def _host(self, name: str, given: HostOptions) -> Host:
        where, chain = self._root.at("hosts", name).where, self._options.chain
        self._claim_name(name, where)
        untagged = given.vlan or (0 if given.tagged else 1)
        end = self._end(given.at, where)
        host = Host(name, end, untagged, tuple(given.tagged), tuple(given.address))
        if chain and chain.vlan in host.vlans:
            fix = "use another, or change the chain's 'vlan'"
            raise InputError(f"VLAN {chain.vlan} carries the chain's tags", fix, where)
        return self._attach(host, where)

    def _chain(self, chain: ChainOptions) -> tuple[Host, dict[int, Host]]:
        def member(name: str, text: str, *steps: str) -> Host:
            where = self._root.at("chain", *steps).where
            host = Host(name, self._end(text, where), chain.vlan, is_learned=False)
            return self._attach(host, where)

        return member("the chain's switch", chain.switch, "switch"), {
            number: member(f"worker {number}", text, "workers", str(number))
            for number, text in chain.workers.items()
        }

    def _check_sizes(self) -> None:
        for node in self._nodes.values():
            where = self._root.at("nodes", node.name).where
            cpu = profile.FPGA_CPU_PORT if node.pipeline == "fpga" else profile.CPU_PORT
            for port in node.indexes.keys() & {profile.COPIER_PORT, cpu}:
                cause = f"a node keeps port {port} for itself"
                raise InputError(cause, "use another", self._used.get(End(node.name, port), where))
            if len(node.indexes) > profile.MAX_NODE_PORTS:
                cause = f"{node.name} has more than {profile.MAX_NODE_PORTS} ports"
                raise InputError(cause, "move some to another node", where)
            if sum(len(host.vlans) + 1 for host in node.hosts.values()) > profile.MAX_MEMBERSHIPS:
                cause = f"{node.name}'s hosts and their VLANs are over {profile.MAX_MEMBERSHIPS:,}"
                raise InputError(cause, "give them fewer VLANs", where)
        most = profile.MAX_FLOODS // (self._options.trees + 1)
        if len({vlan for node in self._nodes.values() for vlan in node.vlans}) > most:
            cause = f"with {self._options.trees} trees, a fabric has up to {most:,} VLANs"
            raise InputError(cause, "use fewer of either", self._root.at("hosts").where)
