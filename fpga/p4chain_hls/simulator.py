"""A graph's CPU build, running: frames in and out, and signals to its elements."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from p4chain.base.errors import Failure, InputError
from p4chain_hls.graph import CONTROL, Element, Graph

NEVER = 2**64 - 1
MAX_FRAME = 0xFFFF
_READ_FIGURES, _DONE = 255, 1
_SIGNAL = struct.Struct(">HBBI88s")
_RECORD = struct.Struct("<QIHH")
_AT_REST, _OUT_OF_CYCLES, _STUCK = range(3)
_STRIDE = 200_000  # cycles between two looks for an interrupt
_CALLS = {
    "set_clock": (None, [c_uint64, c_uint64]),
    "pace": (None, [c_uint64, c_uint32]),
    "send": (None, [c_uint32, c_uint64, c_uint32, c_char_p, c_uint32]),
    "start_trace": (None, [c_char_p]),
    "end_trace": (c_bool, []),
    "run": (c_uint32, [c_uint64, c_uint64]),
    "now": (c_uint64, []),
    "cycles": (c_uint64, []),
    "fault": (c_char_p, []),
    "records": (c_uint64, [c_char_p]),
    "channel": (c_char_p, [c_uint32, c_void_p]),
}


class Signal(NamedTuple):
    command: str | int  # a name in the element's `enum Command`, or a number
    row: int = 0  # the signal's index
    data: bytes = b""

    def packed(self, element: Element) -> bytes:
        command = self.command
        number = command if isinstance(command, int) else element.kind.commands.index(command)
        return _SIGNAL.pack(element.number, number, 0, self.row, self.data)


class Departure(NamedTuple):
    port: str
    data: bytes
    mark: int
    time: int


class ChannelUse(NamedTuple):
    name: str
    depth: int
    held: int
    most: int
    moved: int
    stalls: int


class Simulator(contextlib.ExitStack):
    """With no `period` in nanoseconds, time passes only between frames."""

    def __init__(self, graph: Graph, library: Path, period: float = 0, start: int = 0) -> None:
        super().__init__()
        self.graph = graph
        # The elements' state is static, so each simulator loads a copy of its own.
        with tempfile.NamedTemporaryFile(suffix=".so", dir=library.parent) as copy:
            self._library = ctypes.CDLL(str(shutil.copyfile(library, copy.name)))
        self.callback(_ctypes.dlclose, self._library._handle)
        for name, (result, arguments) in _CALLS.items():
            call = getattr(self._library, f"graph_{name}")
            call.restype, call.argtypes = result, arguments
        self._inputs, self._outputs = graph.outside("From"), graph.outside("To")
        self._picoseconds = round(1000 * period)
        self._departed: list[Departure] = []
        self._answers: list[bytes] = []
        self.most_cycles = NEVER
        self._call("set_clock", start, self._picoseconds)

    def _call(self, name: str, *arguments: object) -> Any:
        return getattr(self._library, f"graph_{name}")(*arguments)

    @property
    def now(self) -> int:
        return int(self._call("now"))

    @property
    def cycles(self) -> int:
        return int(self._call("cycles"))

    def set_time(self, now: int) -> None:
        self._call("set_clock", max(now, self.now), self._picoseconds)

    def pace(self, seed: int, stall_percent: int) -> None:
        """How often each channel pretends to be empty, and to be full."""
        self._call("pace", seed, stall_percent)

    @contextlib.contextmanager
    def tracing(self, path: Path) -> Iterator[None]:
        """Records every channel in every cycle. It must come before the first."""
        self._call("start_trace", bytes(path))
        try:
            yield
        finally:
            is_whole = self._call("end_trace")
        if not is_whole:
            raise Failure(f"cannot write {path}", "make room there, or set TMPDIR")

    def send(self, port: str, data: bytes, time: int = 0, mark: int = 0) -> None:
        if not 0 < len(data) <= MAX_FRAME:
            raise ValueError(f"a frame has 1 to {MAX_FRAME} bytes")
        self._call("send", self._inputs.index(port), time, mark, data, len(data))

    def run(self, until: int = NEVER) -> None:
        """Until nothing is left to do before that time."""
        while (
            outcome := self._call("run", until, min(_STRIDE, self.most_cycles))
        ) == _OUT_OF_CYCLES:
            if self.cycles >= self.most_cycles:
                cause = f"the graph is still at work after {self.cycles:,} cycles"
                raise InputError(cause, "look for a frame that goes round, or raise --cycles")
        if outcome == _STUCK:
            held = (c for c in self.channels() if c.held)
            lines = "".join(f"\n  {c.name} holds {c.held} of {c.depth}" for c in held)
            raise InputError(f"deadlock:{lines}", "deepen a full channel, as in a -> 64 -> b")
        if outcome != _AT_REST:
            fix = "test empty() and full() first, and use each port once in a call"
            raise InputError(self._call("fault").decode(errors="replace"), fix)

    def _collect(self) -> None:
        buffer = ctypes.create_string_buffer(self._call("records", None))
        self._call("records", buffer)
        records, at = buffer.raw, 0
        while at < len(records):
            time, port, size, mark = _RECORD.unpack_from(records, at)
            data = records[(at := at + _RECORD.size) : (at := at + size)]
            if self._outputs[port] == CONTROL:
                self._answers.append(data)
            else:
                self._departed.append(Departure(self._outputs[port], data, mark, time))

    def take(self) -> list[Departure]:
        """What has left since the last call."""
        self._collect()
        departed, self._departed = self._departed, []
        return departed

    def post(self, element: Element, signals: Iterable[Signal]) -> int:
        """Sends them without waiting, and gives how many they were."""
        count = 0
        for count, signal in enumerate(signals, start=1):  # noqa: B007
            self.send(CONTROL, signal.packed(element))
        return count

    def ask(self, element: Element, signals: Iterable[Signal]) -> list[bytes]:
        """The data of their answers. The clock stands still meanwhile."""
        self._collect()
        self._answers.clear()
        count = self.post(element, signals)
        self._call("set_clock", self.now, 0)
        self.run(self.now)
        self.set_time(0)
        self._collect()
        answers = [_SIGNAL.unpack(answer) for answer in self._answers]
        if len(answers) != count or any(status != _DONE for _, _, status, _, _ in answers):
            raise Failure(f"{element.name} refused a signal")
        return [data for *_, data in answers]

    def figures(self, element: Element) -> dict[str, int]:
        if not (names := element.kind.figures):
            return {}
        (answer,) = self.ask(element, [Signal(_READ_FIGURES)])
        return dict(zip(names, struct.unpack_from(f">{len(names)}Q", answer), strict=True))

    def channels(self) -> Iterator[ChannelUse]:
        figures, number = (c_uint64 * (len(ChannelUse._fields) - 1))(), 0
        while name := self._call("channel", number, figures):
            yield ChannelUse(name.decode(), *figures)
            number += 1
