"""A running model: frames in and out, and the same register calls as a board."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Iterable, Sequence
from ctypes import c_char_p, c_uint32, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from p4chain.base.errors import Failure
from p4chain_fpga.boards import Board
from p4chain_fpga.registers import Register
from p4chain_fpga.simulation.pinouts import Pin, pinout_of

MAX_FRAME = 0xFFFF
_RECORD = struct.Struct("<QQII16s")
_PIN = struct.Struct("<QII")
_STRIDE = 48  # cycles between two looks at whether the core is empty
_SHORT_STRIDE, _LOOKS = 12, 10  # the same for looks at what has left, and how many of those
_STUCK_CYCLES = 200_000
_ENDINGS = (Register.SENT, Register.DROPPED, Register.COPIER_ENDED, Register.COPIER_DROPS)
_FAULTS = {
    1: "an output changed a beat before it was taken",
    2: "an output's tkeep has a gap",
    3: "an output's tuser changed within a frame",
    4: "a register access got no answer",
}
_CALLS = {
    "model_new": (c_void_p, []),
    "model_free": (None, [c_void_p]),
    "model_signal": (c_void_p, [c_void_p, c_char_p]),
    "harness_new": (c_void_p, [c_void_p, c_char_p]),
    "harness_free": (None, [c_void_p]),
    "harness_add_stream": (None, [c_void_p, c_char_p, c_uint32]),
    "harness_reset": (None, [c_void_p]),
    "harness_pace": (None, [c_void_p, c_uint32, c_uint32, c_uint32]),
    "harness_send": (None, [c_void_p, c_uint32, c_char_p, c_char_p, c_uint32]),
    "harness_run": (None, [c_void_p, c_uint32]),
    "harness_access": (c_uint32, [c_void_p, c_uint32, c_uint32, c_uint32]),
    "harness_fault": (c_uint32, [c_void_p]),
    "harness_records": (c_uint32, [c_void_p, c_char_p]),
}


class Passage(NamedTuple):
    """A frame that has entered or left."""

    port: int
    data: bytes  # only of one that left
    mark: int
    first_cycle: int
    last_cycle: int
    user: int


class Simulator:
    """Its clock runs only during its calls. Any thread may make them."""

    def __init__(self, library: Path, board: Board) -> None:
        self._library = ctypes.CDLL(str(library))
        for name, (result, arguments) in _CALLS.items():
            call = getattr(self._library, name)
            call.restype, call.argtypes = result, arguments
        self._lock = threading.RLock()
        self._pinout = pinout_of(board)
        self._model = self._library.model_new()
        self._harness = self._library.harness_new(self._model, self._pins(self._pinout.control))
        for stream in self._pinout.streams:
            self._call("add_stream", self._pins(stream.pins), stream.is_input)
        self._sent = 0
        self.reset()

    def _pins(self, pins: Iterable[Pin]) -> bytes:
        find = self._library.model_signal
        return b"".join(_PIN.pack(find(self._model, p.signal.encode()), *p[1:]) for p in pins)

    def _call(self, name: str, *arguments: Any) -> Any:
        with self._lock:
            if self._harness is None:
                raise Failure("the simulated FPGA has stopped")
            result = getattr(self._library, f"harness_{name}")(self._harness, *arguments)
            if fault := self._library.harness_fault(self._harness):
                raise Failure(f"the simulated FPGA broke the rules of AXI: {_FAULTS[fault]}")
            return result

    def close(self) -> None:
        with self._lock:
            if self._harness is not None:
                self._library.harness_free(self._harness)
                self._library.model_free(self._model)
            self._harness = None

    def reset(self) -> None:
        self._call("reset")
        self._sent = 0

    def read(self, address: int) -> int:
        return int(self._call("access", False, address, 0))

    def write(self, address: int, value: int) -> None:
        self._call("access", True, address, value)

    def pace(self, seed: int, idle_percent: int = 0, stall_percent: int = 0) -> None:
        """How often an input offers nothing, and an output is not taken."""
        self._call("pace", seed, idle_percent, stall_percent)

    def send(self, port: int, data: bytes, mark: int = 0, length: int | None = None) -> None:
        """Queues the frame. `length` is what its tuser claims, if not the truth."""
        streams = self._pinout.streams
        number = next(n for n, s in enumerate(streams) if s.is_input and s.port in (port, None))
        user = self._pinout.user_of(port, mark) | (len(data) if length is None else length)
        with self._lock:
            self._call("send", number, user.to_bytes(16, "little"), data, len(data))
            self._sent += 1

    def run(self, cycles: int) -> None:
        self._call("run", cycles)

    def advance(self) -> bool:
        """Runs a little, and tells whether the core has finished every frame."""
        with self._lock:
            self.run(_STRIDE)
            # The clock runs during a read, so what has ended is read before what has begun.
            ended = sum(map(self.read, _ENDINGS))
            return (ended - self.read(Register.COPIER_BEGUN) - self._sent) % 2**32 == 0

    def take(self) -> tuple[list[Passage], list[Passage]]:
        """What has entered and what has left since the last call."""
        with self._lock:
            buffer = ctypes.create_string_buffer(self._call("records", None))
            self._call("records", buffer)
        records, at, passages = buffer.raw, 0, (list[Passage](), list[Passage]())
        while at < len(records):
            first, last, number, size, raw = _RECORD.unpack_from(records, at)
            at += _RECORD.size + size
            stream, user = self._pinout.streams[number], int.from_bytes(raw, "little")
            if not stream.is_input and user & MAX_FRAME != size:
                raise Failure(f"the simulated FPGA sent {size} bytes as {user & MAX_FRAME}")
            port, mark = self._pinout.port_and_mark(stream, user)
            passage = Passage(port, records[at - size : at], mark, first, last, user)
            passages[not stream.is_input].append(passage)
        return passages

    def drain(self) -> tuple[list[Passage], list[Passage]]:
        """Runs until the core is empty."""
        idle_cycles, seen = 0, 0
        while not self.advance():
            idle_cycles = (
                0 if seen != (seen := self._call("records", None)) else idle_cycles + _STRIDE
            )
            if idle_cycles > _STUCK_CYCLES:
                raise Failure("the simulated FPGA holds frames that it does not send")
        return self.take()

    def pass_through(self, frames: Sequence[tuple[int, bytes]]) -> list[tuple[int, bytes] | None]:
        """The port and the bytes with which each frame leaves, or None. It expects no copies."""
        for mark, (port, data) in enumerate(frames):
            self.send(port, data, mark)
        left: list[Passage] = []
        # Asking whether the core is empty takes more cycles than a frame's way through it.
        for _ in range(_LOOKS):
            self.run(_SHORT_STRIDE)
            left += self.take()[1]
            if len(left) == len(frames):
                break
        else:
            left += self.drain()[1]
        by_mark = {frame.mark: (frame.port, frame.data) for frame in left}
        return [by_mark.get(mark) for mark in range(len(frames))]
