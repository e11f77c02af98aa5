"""The top module for each board: clocks, streams and registers around one core."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, ClockDomain, Const, Module, Mux, Signal, Value
from amaranth.lib.cdc import FFSynchronizer

from p4chain.pipeline.fabric_profile import COPIER_PORT
from p4chain.pipeline.traffic import ELEMENT_PORT
from p4chain_fpga import boards
from p4chain_fpga.backend.controls import PORT_BITS
from p4chain_fpga.backend.design import Design
from p4chain_fpga.boards import SHORTEST_FRAME, Board
from p4chain_fpga.registers import Register
from p4chain_fpga.rtl import streams
from p4chain_fpga.rtl.control import AXI_LITE_INPUTS, AXI_LITE_OUTPUTS, Host
from p4chain_fpga.rtl.copier import copier
from p4chain_fpga.rtl.editor import editor
from p4chain_fpga.rtl.intake import intake
from p4chain_fpga.rtl.parts import Frames, submodule
from p4chain_fpga.rtl.pipeline import Pipeline

# From a stream's tuser to a frame's port and user; and from a frame to tuser beyond the length.
_Decode = Callable[[Value], tuple[Value, Value]]
_Encode = Callable[[Frames], Value]


class Top:
    """Its streams are `s_axis_NAME_*` and `m_axis_NAME_*`, with the length in tuser[15:0]."""

    def __init__(self, design: Design, board: Board) -> None:
        self.module = self._m = Module()
        self.ports: list[Signal] = []
        self._design, self._board = design, board
        self._clocks()
        self._host = Host(self._m, design.stores)
        {"core": self._bare, "sume": self._sume, "opennic": self._opennic}[board.name]()
        widths = AXI_LITE_INPUTS | AXI_LITE_OUTPUTS
        bus = {name: self._port(f"s_axil_{name}", width) for name, width in widths.items()}
        self._host.serve(bus, design.digest)

    def _port(self, name: str, width: int = 1) -> Signal:
        self.ports.append(Signal(width, name=name))
        return self.ports[-1]

    def _clocks(self) -> None:
        """Either reset resets both sides, so that they agree on the access under way."""
        m, resets = self._m, [self._port("axis_resetn"), self._port("axil_resetn")]
        for name, clock in (("sync", "axis_aclk"), ("bus", "axil_aclk")):
            m.domains += (domain := ClockDomain(name))
            m.d.comb += domain.clk.eq(self._port(clock))
            seen = [Signal(name=f"{name}_{reset.name}") for reset in resets]
            for reset, copy in zip(resets, seen, strict=True):
                m.submodules[copy.name] = FFSynchronizer(reset, copy, o_domain=name)
            is_reset = Signal(name=f"{name}_is_reset", init=1, reset_less=True)
            m.d[name] += is_reset.eq(~Cat(*seen).all())
            m.d.comb += domain.rst.eq(is_reset)

    def _pins(self, prefix: str) -> dict[str, Signal]:
        size = self._board.beat_bytes
        widths = {"valid": 1, "ready": 1, "data": 8 * size, "keep": size, "last": 1}
        widths["user"] = self._board.tuser_bits
        return {name: self._port(f"{prefix}_t{name}", width) for name, width in widths.items()}

    def _source(self, name: str, decode: _Decode) -> Frames:
        pins = self._pins(f"s_axis_{name}")
        plain = pins["valid"], pins["ready"], pins["data"], pins["last"]
        return Frames(*plain, pins["user"][:16], *decode(pins["user"]))

    def _sink(self, name: str, frames: Frames, encode: _Encode) -> None:
        pins = self._pins(f"m_axis_{name}")
        self._m.d.comb += [
            pins[part].eq(getattr(frames, part)) for part in ("valid", "data", "last")
        ]
        self._m.d.comb += [frames.ready.eq(pins["ready"]), pins["keep"].eq(streams.keep(frames))]
        self._m.d.comb += pins["user"].eq(Cat(frames.length, encode(frames)))

    def _core(self, sources: Sequence[Frames]) -> Frames:
        if not self._design.has_copier:
            return self._pipeline(sources)
        m = self._m
        copies = Frames(
            *(Signal(len(part), name=f"copy_{name}") for name, part in sources[0]._asdict().items())
        )
        frames = self._pipeline([*sources, copies])
        branch, rest = streams.branched(m, frames, COPIER_PORT)
        made = copier(submodule(m, "copier"), branch, self._host)
        m.d.comb += [made.ready.eq(copies.ready), copies.port.eq(COPIER_PORT)]
        for name in ("valid", "data", "last", "length", "user"):
            m.d.comb += getattr(copies, name).eq(getattr(made, name))
        return rest

    def _pipeline(self, sources: Sequence[Frames]) -> Frames:
        m, host, (frames, *others) = self._m, self._host, sources
        if others:
            frames = streams.merged(submodule(m, "arbiter"), sources)
        frames = streams.cut(submodule(m, "input"), frames)
        has_room = Signal(name="has_room")
        taken = intake(submodule(m, "intake"), frames, host, has_room)
        is_due, orders = Pipeline(m, self._design, host).run(*taken)
        return editor(submodule(m, "editor"), taken.beat, is_due, orders, host, has_room)

    def _to_elements(self, frames: Frames, encode: _Encode) -> None:
        """Elements that waited for the core while it waited for them would stop both for good."""
        frames, drops = streams.lossy(submodule(self._m, "to_elements"), frames)
        self._host.tally(Register.ELEMENT_DROPS, drops)
        self._sink("element", frames, encode)

    def _bare(self) -> None:
        frames = self._core([self._source("frames", lambda user: (user[16:25], user[32:]))])
        self._sink("frames", frames, lambda frames: Cat(frames.port, Const(0, 7), frames.user))

    def _sume(self) -> None:
        m = self._m

        def decode(tuser: Value) -> tuple[Value, Value]:
            port: Value = Const(boards.UNKNOWN_PORT, PORT_BITS)
            for bit, number in enumerate(boards.SUME_PORTS):
                port = Mux(tuser[16 + bit], Const(number, PORT_BITS), port)
            return port, Cat(tuser[16:24], tuser[32:])

        def encode(frames: Frames) -> Value:
            destination = Cat(frames.port == number for number in boards.SUME_PORTS)
            return Cat(frames.user[:8], destination, frames.user[8:])

        element = Const(ELEMENT_PORT, PORT_BITS)
        frames = self._core(
            [
                self._source("frames", decode),
                self._source("element", lambda tuser: (element, decode(tuser)[1])),
            ]
        )
        branch, plain = streams.branched(m, frames, ELEMENT_PORT)
        self._to_elements(branch, encode)
        self._sink("frames", streams.cut(submodule(m, "to_queues"), plain), encode)

    def _opennic(self) -> None:
        m, lanes = self._m, boards.OPENNIC_LANES

        def decoder(port: int) -> _Decode:
            return lambda tuser: (Const(port, PORT_BITS), tuser[16:32])

        def encoder(destination: int) -> _Encode:
            return lambda frames: Cat(frames.user, Const(destination, 16))

        frames = self._core([self._source(lane.name, decoder(lane.port)) for lane in lanes])
        # The shell's MACs do not pad. The editor has zeroed the rest of the beat.
        frames = frames._replace(
            length=Mux(frames.length < SHORTEST_FRAME, SHORTEST_FRAME, frames.length)
        )
        frames = streams.cut(submodule(m, "padded"), frames)
        parted = streams.by_port(m, frames, [lane.port for lane in lanes])
        for lane, part in zip(lanes, parted, strict=True):
            if lane.port == ELEMENT_PORT:
                self._to_elements(part, encoder(lane.destination))
            else:
                self._sink(lane.name, part, encoder(lane.destination))
