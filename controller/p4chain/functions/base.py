"""What every function tells the compiler and the workers.

A function's folder has a `function.py` with its class, which is of one of the kinds in `kinds.py`
and `streaming.py`. It may also have `commands.py`, `routes.py`, `runtime.py`, `status.py` and
`replay.py`. The interface of each is in the module of the same name beside this one. Its own
reasons for dropping packets are in its `__init__.py`; see `reasons.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from google.protobuf.message import Message

from p4chain.base.addresses import Address
from p4chain.base.document import Node
from p4chain.base.errors import InputError, Location, Notice
from p4chain.base.memo import Memo
from p4chain.base.options import Lowered, Name, Options
from p4chain.functions import class_in, module_of
from p4chain.match import boxes
from p4chain.match.boxes import Box
from p4chain.match.parser import Expression
from p4chain.match.tree import EVERYTHING, all_of
from p4chain.ports.topology import Topology

Json = dict[str, Any]
ALWAYS = Expression.of(EVERYTHING)


class FunctionOptions(Options):
    name: Name = ""
    match: str = ""
    merge: bool = True


class PlacedOptions(FunctionOptions):
    place: Annotated[Literal["cores", "fpga"], Lowered] = "cores"


class Files(NamedTuple):
    """The only way to the files that a chain file names, which need not be on this machine."""

    folder: Path  # for messages
    read: Callable[[str], str]


def read_beside(read: Callable[[str], str], name: str, where: Location) -> str:
    """`where` is the place that names the file."""
    try:
        return read(name)
    except InputError as error:
        if error.where is None:
            raise error.at(where) from None
        fix = f"{error.fix}; it is relative to the chain file"
        raise InputError(f"{error.where}: {error.cause}", fix, where) from None


@dataclass(frozen=True)
class Place:
    """Where in the chain file a function stands."""

    index: int  # among the functions of all chains
    chain: str
    exits: dict[int, int | None]
    topology: Topology
    node: Node
    files: Files
    warnings: list[Notice]
    memo: Memo
    earlier: tuple[Function, ...] = ()  # in its chain

    @property
    def routed(self) -> bool:
        return self.topology.ports[next(iter(self.exits))].routed

    @property
    def by_route(self) -> bool:
        return None in self.exits.values()

    def exit_towards(self, ingress: int, destination: Address) -> int:
        fixed = self.exits[ingress]
        return self.topology.port_towards(destination) if fixed is None else fixed

    def where(self, *steps: str | int) -> Location:
        return self.node.at(*steps).where


class Case(NamedTuple):
    """One line of a function's classifier. A packet meets the first case that it matches."""

    expression: Expression
    text: str
    where: Location
    drop: str = ""  # the reason, if no packet gets past this case
    needs_core: bool = False  # the case has an effect that no table entry can have
    rewrites: Box = {}  # the values that each field may have afterwards
    skips: bool = False  # the packet passes the function by
    is_rule: bool = False  # the user wrote it, and is told if it can never match


class Function(ABC):
    kind: ClassVar[str]  # its folder's name
    # The options that name files.
    file_options: ClassVar[tuple[str, ...]] = ("file",)
    # How the reasons begin for which it drops packets, where no case says so.
    reason_prefixes: ClassVar[tuple[str, ...]] = ()

    # Whether it makes its chain keep sessions.
    stateful = False
    # The size of its part of the session block.
    state_bytes = 0
    # After a change, that part is kept if this is the same and not empty.
    state_format = ""
    # Whether it remembers things beyond sessions, which it keeps while its options stay the same.
    has_memory = False
    # What the model cannot tell of it, if anything, with {} for its name.
    beyond_model = ""

    cases: list[Case]
    match: Expression
    name: str
    merges: bool  # whether its cases go into the merged table; if not, neither do later ones
    on_fpga: bool  # whether it is to run on an FPGA's elements, where the target has them

    def __init__(self, place: Place) -> None:
        self.place = place
        self.index = place.index
        self.where = place.node.where

    @classmethod
    def read(cls, place: Place) -> Function:
        """Override it if the options decide which kind the function is."""
        return cls(place)

    @classmethod
    def ends_chain(cls, node: Node) -> str:
        """What to call it if, with these options, no packet goes on. Otherwise ""."""
        return ""

    @classmethod  # noqa: B027
    def check_chains(cls, chains: Sequence[Sequence[Function]]) -> None:
        """Refuses or warns of what shows only in the whole file. Called once for a file."""

    def check_new(self) -> None:  # noqa: B027
        """Refuses what a stored revision may still have, so that it starts."""

    @staticmethod
    def without_secrets(text: str) -> str:
        """Any file, without the secrets that this function would read in it."""
        return text

    def classify_by(self, options: FunctionOptions, cases: Iterable[Case]) -> None:
        """Sets `cases`, narrowed to the function's `match` and completed for all other packets."""
        place = self.place
        self.name = options.name or self.kind
        self.merges = options.merge
        self.on_fpga = isinstance(options, PlacedOptions) and options.place == "fpga"
        self.match = read_expression(
            options.match, place.where("match"), place.topology, place.warnings
        )
        self.cases = [self._narrowed(case) for case in cases] if options.match else list(cases)
        if not self.cases or self.cases[-1].expression.tree != EVERYTHING:
            self.cases.append(Case(ALWAYS, "skipped", self.where, skips=True))

    def _narrowed(self, case: Case) -> Case:
        def narrow(own: Expression) -> Expression:
            tree = all_of(self.match.tree, own.tree)
            return replace(own, tree=tree, boxes=boxes.product(self.match.boxes, own.boxes))

        key = "narrowed", self.match.key, case.expression.key
        return case._replace(expression=self.place.memo.get(key, narrow, case.expression))

    @cached_property
    def identity(self) -> str:
        """A name that it keeps while others come and go around it."""
        namesakes = sum((f.kind, f.name) == (self.kind, self.name) for f in self.place.earlier)
        return f"{self.place.chain}\n{self.kind}\n{self.name}\n{namesakes + 1}"

    @property
    def labels(self) -> Json:
        """How records and metrics name it."""
        return {"chain": self.place.chain, "function": self.name}

    @cached_property
    def rewrites(self) -> bool:
        return any(case.rewrites for case in self.cases)

    def effect(self, case: int) -> str:
        """What the case does to a packet, the same text for the same effect; "" for nothing."""
        return "" if self.cases[case].skips else self.cases[case].text

    def why_must_see(self, case: int) -> str:
        """Why no flow entry can stand in for it at a flow's later packets, or "" if one can. It
        says what `flow_action` does in C++, of a case that lets packets pass."""
        return ""

    def denies(self, case: int) -> bool:
        return bool(self.cases[case].drop)

    def summary(self) -> str:
        """What `check` says first of it, if anything."""
        rules = sum(case.is_rule for case in self.cases)
        return f"{rules:,} rule{'s' * (rules != 1)}" if rules else ""

    @abstractmethod
    def worker_options(self) -> Message:
        """What its C++ half is built from: the Settings of its settings.proto."""


def function_class(name: str) -> type[Function]:
    return class_in(module_of(name, "function"), Function)


def read_expression(
    text: str, where: Location, topology: Topology, warnings: list[Notice]
) -> Expression:
    try:
        expression = topology.parse(text)
    except InputError as error:
        raise error.at(where) from None
    warnings.extend(Notice(where, warning) for warning in expression.warnings)
    return expression
