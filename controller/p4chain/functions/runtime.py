"""What a function's `runtime.py` does in a running controller."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from google.protobuf.message import Message

from p4chain.base.health_check import Check
from p4chain.functions.base import Function, Json
from p4chain.match.fields import Key
from p4chain.pipeline.traffic import Statistics

Updates = dict[int, Message]  # by function: the options that have changed since the plan was made
# Takes a function's index and a question for its C++ half, and gives each server's answer.
Consult = Callable[[int, Message], list[bytes]]


class Context(Protocol):
    """The controller, as a function sees it."""

    # While it is held, the workers keep their plan.
    lock: AbstractContextManager[object]
    # While it is held, no change is under way. Take it before `lock`.
    between_changes: AbstractContextManager[object]
    # For the workers' own files, if they run on this machine.
    state_folder: Path | None

    @property
    def functions(self) -> Sequence[Function]:
        """Those of all chains in force."""

    @property
    def worker_count(self) -> int: ...

    @property
    def has_ready_worker(self) -> bool: ...

    def statistics(self) -> Statistics: ...

    def consult(self, function: int, question: Message) -> list[bytes]:
        """The answer of each worker that is there."""

    def update(self, function: int, options: Message) -> None:
        """For the workers that are there, and for those that come later."""

    def update_later(self, updates: Updates) -> None:
        """Only for the workers that come later."""

    async def is_healthy(self, check: Check) -> bool | None:
        """Checks a server from the box's own address. None if no worker can."""

    def tell(self, kind: str, message: str) -> None:
        """Makes an event."""

    def note(self, name: str) -> Any:
        """What has been stored under that name, or None."""

    def set_note(self, name: str, value: object) -> None: ...


class Metric(NamedTuple):
    """A counter if its name ends in _total, and otherwise a gauge. Each record is a sample."""

    name: str
    help: str
    records: Iterable[Json]
    labels: Sequence[str]  # these and the value are keys of the records
    value: str


class LiveView(NamedTuple):
    """How `explain` sees a function whose state is not in the chain file."""

    function: Function  # with a model that knows that state
    remark: Callable[[Key], str]  # what there is to add about a packet, or ""


class Runtime:
    """One serves all functions of its name, for as long as the controller has its data plane."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def before_change(self) -> None:
        """The last chance to ask the functions that the change may replace."""

    def prepare(self, functions: Sequence[Function]) -> Updates:
        """What those that are to come in force must know, though the plan does not hold it."""
        return {}

    def commit(self) -> None:
        """The functions of the last `prepare` are in force."""

    def tend(self) -> None:
        """Called about once a second."""

    def close(self) -> None:
        """The workers still answer."""

    def counters(self) -> Json:
        """Its keys in /v1/counters."""
        return {}

    def metrics(self) -> Iterable[Metric]:
        return ()

    def live_views(self) -> Iterable[LiveView]:
        return ()
