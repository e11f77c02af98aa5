"""A checked graph: its elements, the channels between them, and the chain of control ports."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from p4chain.base.document import Node
from p4chain.base.errors import InputError, Location, quoted, suggest
from p4chain.base.textfile import read_text
from p4chain_hls import syntax
from p4chain_hls.library import CLOCK, Kind, Port, edge_kinds, kinds_in, standard_kinds
from p4chain_hls.syntax import Mention

MAX_FILE_BYTES = 1 << 20
MAX_ELEMENTS = 256
MAX_DEPTH = 4096
MAX_PARAMETER = 1 << 20
DEPTH = 32  # one shift-register LUT, and a parser's look ahead
CONTROL = "control"

_EDGES = {"From": "BeatReader", "To": "BeatWriter"}


@dataclass(eq=False)
class Element:
    number: int
    name: str
    kind: Kind
    where: Location
    on_host: bool = False
    arguments: dict[str, str] = field(default_factory=dict)  # for the template
    settings: Node | None = None  # for its driver
    outside: str = ""  # the graph's port that it serves

    @property
    def type(self) -> str:
        """In C++."""
        arguments = ", ".join(self.arguments.values())
        return self.kind.name + (f"<{arguments}>" if arguments else "")

    @property
    def control_ports(self) -> list[Port]:
        return [Port(CONTROL, side, "Signal") for side in ("In", "Out") if self.kind.has_control]

    def size(self, parameter: str) -> int:
        return int(self.arguments[parameter])

    def type_of(self, port: Port) -> str:
        spelled = next(p for p in self.kind.ports if p.side != CLOCK).type if port.is_many else ""
        return re.sub(
            r"\w+", lambda w: self.arguments.get(w[0].lower(), w[0]), spelled or port.type
        )


class End(NamedTuple):
    element: Element
    port: str  # a number for one of many


class Channel(NamedTuple):
    source: End
    sink: End
    type: str
    depth: int
    where: Location

    @property
    def crosses(self) -> bool:
        return self.source.element.on_host != self.sink.element.on_host

    def __str__(self) -> str:
        source, sink = self.source, self.sink
        return f"{source.element.name}[{source.port}] -> [{sink.port}]{sink.element.name}"


@dataclass
class Graph:
    path: Path
    elements: list[Element]
    channels: list[Channel]

    def outside(self, edge: str) -> list[str]:
        """The names of the ports that "From" or "To" makes."""
        return [e.outside for e in self.elements if e.kind.name == _EDGES[edge]]

    def named(self, name: str) -> Element:
        return next(element for element in self.elements if element.name == name)

    def joined(self, element: Element, port: Port) -> dict[str, Channel]:
        """The port's channel by its name, or for one of many, the channels by their numbers."""
        ends = ((c.sink if port.side == "In" else c.source, c) for c in self.channels)
        own = {end.port: channel for end, channel in ends if end.element is element}
        names = sorted(filter(str.isdigit, own), key=int) if port.is_many else [port.name]
        return {name: own[name] for name in names if name in own}


def read_graph(path: Path) -> Graph:
    return _Builder(path).build(syntax.parse(read_text(path, MAX_FILE_BYTES), str(path)))


class _Builder:
    def __init__(self, path: Path) -> None:
        self._graph = Graph(path, [], [])
        self._kinds = {name.lower(): kind for name, kind in standard_kinds().items()}
        self._named: dict[str, Element] = {}
        self._joined: dict[tuple[str, End], Location] = {}
        self._control: tuple[Element, Element] | None = None

    def build(self, statements: syntax.Statements) -> Graph:
        for name, where in statements.headers:
            self._use(name, where)
        mentions = [mention for chain in statements.chains for mention in chain]
        if not mentions:
            where = Location(str(self._graph.path))
            raise InputError("the graph has no elements", "write From(lan) -> To(wan)", where)
        for mention in (mention for mention in mentions if mention.kind):
            if mention.name.lower() in self._named:
                line = self._named[mention.name.lower()].where.line
                cause = f"line {line} declares {mention.name} already"
                raise InputError(cause, "rename one", mention.where)
            self._named[mention.name.lower()] = self._make(mention.name, mention.kind, mention)
        for chain in statements.chains:
            self._join(chain)
        if self._control is None:
            where = Location(str(self._graph.path))
            ends = [Mention(where, edge, options=[(CONTROL, Node(where))]) for edge in _EDGES]
            self._join([ends[0], Mention(where, "Control"), ends[1]])
        self._chain_control_ports()
        for element in self._graph.elements:
            self._check_ports(element)
        return self._graph

    def _use(self, name: str, where: Location) -> None:
        header = self._graph.path.parent / name
        if not re.fullmatch(r'[^"\\\n]+', str(header.absolute())) or not header.is_file():
            fix = "check the path; it is relative to the graph"
            raise InputError(f"there is no header {quoted(name)}", fix, where)
        if not (kinds := list(kinds_in(header))):
            raise InputError(f"{name} has no element", "derive a class from Element", where)
        for kind in kinds:
            known = self._kinds.setdefault(kind.name.lower(), kind)
            if known != kind or kind.name in (*_EDGES, *edge_kinds(), "Control"):
                raise InputError(f"there is a {kind.name} already", "rename yours", where)

    def _add(self, name: str, kind: Kind, where: Location) -> Element:
        if len(self._graph.elements) == MAX_ELEMENTS:
            raise InputError(f"more than {MAX_ELEMENTS} elements", "split the graph", where)
        self._graph.elements.append(Element(len(self._graph.elements), name, kind, where))
        return self._graph.elements[-1]

    def _make(self, name: str, spelled: str, mention: Mention) -> Element:
        if (edge := spelled.capitalize()) in _EDGES:
            return self._edge(edge, mention)
        if spelled.lower() not in self._kinds:
            known = [kind.name for kind in self._kinds.values()] + [*self._named] * (not name)
            close = suggest(spelled, [word.lower() for word in known], "see: p4chain hls elements")
            fix = next(
                (close.replace(w.lower(), w) for w in known if f"'{w.lower()}'" in close), close
            )
            raise InputError(f"there is no element {quoted(spelled)}", fix, mention.where)
        kind = self._kinds[spelled.lower()]
        if not name:
            taken = sum(e.kind is kind and "@" in e.name for e in self._graph.elements)
            name = f"{kind.name}@{taken + 1}"
        element = self._add(name, kind, mention.where)
        element.on_host = mention.on_host
        element.arguments, element.settings = _read_options(kind, mention)
        return element

    def _edge(self, edge: str, mention: Mention) -> Element:
        options = mention.options or []
        port = options[0][0].lower() if len(options) == 1 and not options[0][1].text else ""
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", port) or mention.on_host:
            cause = f"{edge} takes a port's name, and stays on the FPGA"
            raise InputError(cause, f"write {edge}(lan)", mention.where)
        if port in self._graph.outside(edge):
            fix = "use a Tee" if edge == "From" else "use a Mux"
            fix = "rename it, since the host uses that one" if port == CONTROL else fix
            earlier = self._graph.named(f"{edge}({port})").where
            where = mention.where if mention.where.line else earlier
            raise InputError(f"there are two of {edge}({port})", fix, where)
        element = self._add(f"{edge}({port})", edge_kinds()[_EDGES[edge]], mention.where)
        element.outside = port
        return element

    def _resolve(self, mention: Mention) -> tuple[Element, Element]:
        """The element that takes its input, and the one that gives its output."""
        if element := self._named.get(mention.name.lower()):
            if not mention.kind and (mention.options is not None or mention.on_host):
                fix = f"move that to line {element.where.line}"
                raise InputError(f"{element.name} is declared elsewhere", fix, mention.where)
            return element, element
        if mention.name.lower() != CONTROL:
            return (element := self._make("", mention.name, mention)), element
        if self._control or mention.options or mention.on_host:
            raise InputError("a graph has one Control, with no options", "fix it", mention.where)
        reader, writer = (edge_kinds()[name] for name in ("SignalReader", "SignalWriter"))
        self._control = (
            self._add("Control", reader, mention.where),
            self._add("Control", writer, mention.where),
        )
        return self._control

    def _join(self, chain: list[Mention]) -> None:
        for port, mention in ((chain[0].input, chain[0]), (chain[-1].output, chain[-1])):
            if port:
                raise InputError(f"[{port}] leads nowhere", "add an arrow", mention.where)
        resolved = [(mention, self._resolve(mention)) for mention in chain]
        for (left, (_, source)), (right, (sink, _)) in itertools.pairwise(resolved):
            out, given = self._end(source, "Out", left.output, left.where)
            into, taken = self._end(sink, "In", right.input, right.where)
            depth = DEPTH if right.depth is None else right.depth
            if not 1 <= depth <= MAX_DEPTH:
                raise InputError(f"a depth is from 1 to {MAX_DEPTH}", "change it", right.where)
            if given != taken:
                fitting = [p.name for p in _open_ports(sink, "In") if sink.type_of(p) == given]
                raise InputError(
                    f"the widths differ: {source.name}[{out.port}] gives {given}, and "
                    f"[{into.port}]{sink.name} takes {taken}",
                    f"write [{fitting[0]}]{right.name}" if fitting else "join ports of one type",
                    right.where,
                )
            self._graph.channels.append(Channel(out, into, given, depth, right.where))

    def _end(self, element: Element, side: str, name: str, where: Location) -> tuple[End, str]:
        ports, what = _open_ports(element, side), f"{side.lower()}put"
        if not ports:
            raise InputError(f"{element.name} has no {what}", "remove the arrow", where)
        many = next((port for port in ports if port.is_many), None)
        named = {port.name.lower(): port for port in ports if not port.is_many}
        if many and (name.isdigit() or (not name and ports[0] is many)):
            free = (
                n for n in itertools.count() if (side, End(element, str(n))) not in self._joined
            )
            port, name = many, str(int(name[:6]) if name else next(free))
        elif not name or name.lower() in named:
            port = named[name.lower()] if name else ports[0]
            name = port.name
        else:
            fix = suggest(name, named) if named else "number them from 0"
            raise InputError(f"{element.name} has no {what} {quoted(name)}", fix, where)
        if earlier := self._joined.get((side, end := End(element, name))):
            cause = f"{element.name}'s {what} {name} is joined on line {earlier.line} already"
            raise InputError(cause, "use a Mux" if side == "In" else "use a Tee", where)
        self._joined[side, end] = where
        return end, element.type_of(port)

    def _chain_control_ports(self) -> None:
        assert self._control is not None
        reader, writer = self._control
        served = [e for e in self._graph.elements if e.kind.has_control]
        served.sort(key=lambda element: element.on_host)
        ends = [End(element, CONTROL) for element in served]
        for source, sink in zip(
            [End(reader, "out"), *ends], [*ends, End(writer, "in")], strict=True
        ):
            self._graph.channels.append(Channel(source, sink, "Signal", 2, source.element.where))

    def _check_ports(self, element: Element) -> None:
        for side in ("In", "Out"):
            joined = {end.port for s, end in self._joined if s == side and end.element is element}
            for name in (n for n in _needed(element, side, joined) if n not in joined):
                fix = "join something to it" if side == "In" else "lead it to a Discard"
                cause = f"{element.name}'s {side.lower()}put {name} is not connected"
                raise InputError(cause, fix, element.where)


def _open_ports(element: Element, side: str) -> list[Port]:
    is_edge = element.kind.name in edge_kinds()
    return [p for p in element.kind.ports if p.side == side and (p.type == "Flit" or not is_edge)]


def _needed(element: Element, side: str, joined: set[str]) -> Iterator[str]:
    for port in _open_ports(element, side):
        count = max(1, sum(name.isdigit() for name in joined))
        yield from map(str, range(count)) if port.is_many else [port.name]


def _read_options(kind: Kind, mention: Mention) -> tuple[dict[str, str], Node]:
    """The template's arguments, and the rest. A key that is repeated makes a list."""
    arguments = {name: parameter.default for name, parameter in kind.parameters.items()}
    others: dict[str, list[Node]] = {}
    for key, node in mention.options or ():
        if (parameter := kind.parameters.get(key.lower())) is None:
            others.setdefault(key.lower(), []).append(node)
            continue
        value = "".join((node.text or "").split())
        if parameter.is_type and re.fullmatch(r"[A-Za-z_][\w:]*(<[0-9]{1,4}>)?", value, re.ASCII):
            arguments[key.lower()] = value
        elif (
            not parameter.is_type
            and re.fullmatch("[0-9]{1,7}", value)
            and int(value) <= MAX_PARAMETER
        ):
            arguments[key.lower()] = str(int(value))
        else:
            fix = "name a type" if parameter.is_type else f"write 0 to {MAX_PARAMETER}"
            raise InputError(f"{quoted(value)} is not a valid value for {key}", fix, node.where)
    for name in (name for name, value in arguments.items() if not value):
        raise InputError(
            f"{kind.name} needs '{name}'", f"write {kind.name}({name} ...)", mention.where
        )
    settings = Node(mention.where, kind="map")
    for key, (first, *more) in others.items():
        listed = Node(first.where, children=dict(enumerate([first, *more])), kind="list")
        settings.children[key] = listed if more else first
    return arguments, settings
