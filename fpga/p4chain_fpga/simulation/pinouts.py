"""Each board's top module as the simulator must drive it: its pins, and what its tuser means."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from p4chain.pipeline.traffic import ELEMENT_PORT
from p4chain_fpga import boards
from p4chain_fpga.boards import FIRST_HOST_PORT, Board

_AXI_LITE = (
    *("awvalid", "awready", "awaddr", "wvalid", "wready", "wdata", "bvalid", "bready"),
    *("arvalid", "arready", "araddr", "rvalid", "rready", "rdata"),
)


class Pin(NamedTuple):
    signal: str
    offset: int = 0
    bits: int = 1


class Stream(NamedTuple):
    is_input: bool
    pins: Sequence[Pin]  # in the order of the harness's StreamPins
    port: int | None = None  # if all its frames have the same


class Pinout(ABC):
    """A `mark` is a number that passes through the core with its frame."""

    clocks_and_resets: Sequence[str]
    streams: Sequence[Stream]
    parameters: Sequence[str] = ()

    def __init__(self, board: Board) -> None:
        self._board = board
        self.streams = [stream for side in "sm" for stream in self._streams(side)]

    @property
    def control(self) -> list[Pin]:
        widths = {"addr": 16, "data": 32}
        bus = (Pin(self._bus_signal(name), 0, widths.get(name[-4:], 1)) for name in _AXI_LITE)
        return [*map(Pin, self.clocks_and_resets), *bus]

    def _bus_signal(self, name: str) -> str:
        return f"s_axil_{name}"

    def _stream(self, prefix: str, port: int | None = None, lane: int = 0) -> Stream:
        size = self._board.beat_bytes
        widths = {"valid": 1, "ready": 1, "last": 1, "data": 8 * size, "keep": size}
        pins = [
            Pin(f"{prefix}_t{name}", lane * bits, bits)
            for name, bits in (*widths.items(), *self._user_pins())
        ]
        return Stream(prefix.startswith("s"), pins, port)

    def _user_pins(self) -> list[tuple[str, int]]:
        return [("user", self._board.tuser_bits), ("user", 0), ("user", 0)]

    @abstractmethod
    def _streams(self, side: str) -> Iterator[Stream]: ...

    @abstractmethod
    def user_of(self, port: int, mark: int) -> int:
        """The tuser of an entering frame, without its length."""

    @abstractmethod
    def port_and_mark(self, stream: Stream, user: int) -> tuple[int, int]: ...


class _Bare(Pinout):
    clocks_and_resets = ("axis_aclk", "axil_aclk", "axis_resetn", "axil_resetn")

    def _streams(self, side: str) -> Iterator[Stream]:
        yield self._stream(f"{side}_axis_frames")

    def user_of(self, port: int, mark: int) -> int:
        return port << 16 | mark << 32

    def port_and_mark(self, stream: Stream, user: int) -> tuple[int, int]:
        return user >> 16 & 0xFFFF, user >> 32


class _Sume(Pinout):
    clocks_and_resets = ("axis_aclk", "S_AXI_ACLK", "axis_resetn", "S_AXI_ARESETN")
    parameters = ("HAS_ELEMENTS=1",)

    def _bus_signal(self, name: str) -> str:
        return f"S_AXI_{name.upper()}"

    def _streams(self, side: str) -> Iterator[Stream]:
        yield self._stream(f"{side}_axis_element", ELEMENT_PORT)
        yield self._stream(f"{side}_axis")

    def user_of(self, port: int, mark: int) -> int:
        return (0 if port == ELEMENT_PORT else 1 << 16 + boards.SUME_PORTS.index(port)) | mark << 32

    def port_and_mark(self, stream: Stream, user: int) -> tuple[int, int]:
        ports = {1 << bit: port for bit, port in enumerate(boards.SUME_PORTS)}
        return stream.port or ports[user >> (16 if stream.is_input else 24) & 0xFF], user >> 32


class _OpenNic(Pinout):
    clocks_and_resets = ("axis_aclk", "axil_aclk", "resetn", "resetn")

    def _user_pins(self) -> list[tuple[str, int]]:
        return [("user_size", 16), ("user_src", 16), ("user_dst", 16)]

    def _streams(self, side: str) -> Iterator[Stream]:
        macs, hosts = ("rx", "h2c") if side == "s" else ("tx", "c2h")
        yield from (self._stream(f"{side}_axis_adap_{macs}_250mhz", n, n) for n in range(2))
        yield from (
            self._stream(f"{side}_axis_qdma_{hosts}", FIRST_HOST_PORT + n, n) for n in range(4)
        )
        yield self._stream(f"{side}_axis_element", ELEMENT_PORT)

    def user_of(self, port: int, mark: int) -> int:
        return (mark & 0xFFFF) << 16

    def port_and_mark(self, stream: Stream, user: int) -> tuple[int, int]:
        assert stream.port is not None
        return stream.port, user >> 16 & 0xFFFF


def pinout_of(board: Board) -> Pinout:
    kinds: dict[str, type[Pinout]] = {"core": _Bare, "sume": _Sume, "opennic": _OpenNic}
    return kinds[board.name](board)
