"""The registers, and the AXI-Lite slave that reaches them from its own clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib.cdc import FFSynchronizer

from p4chain_fpga.backend.stores import COUNT_BITS, Bank, RegisterRam, Store, Way
from p4chain_fpga.registers import INDEX_BITS, MAGIC, WINDOW_BYTES, Register
from p4chain_fpga.rtl.parts import flop, submodule

ADDRESS_BITS = WINDOW_BYTES.bit_length() - 1
AXI_LITE_INPUTS = {"awvalid": 1, "awaddr": ADDRESS_BITS, "wvalid": 1, "wdata": 32, "bready": 1}
AXI_LITE_INPUTS |= {"arvalid": 1, "araddr": ADDRESS_BITS, "rready": 1}
AXI_LITE_OUTPUTS = {"awready": 1, "wready": 1, "bvalid": 1, "arready": 1, "rvalid": 1, "rdata": 32}


class _Access(NamedTuple):
    """The rest stays still from a flip of `request` until the flip of `answer`."""

    request: Signal
    is_write: Signal
    word: Signal
    written: Signal
    answer: Signal
    read: Signal


class Host:
    """What a store sees of the registers. It answers each `start` with one `finish`."""

    def __init__(self, m: Module, stores: Sequence[Store]) -> None:
        def staged(name: str, widths: Sequence[int]) -> list[Signal]:
            words = range(-(-max(widths, default=0) // 32))
            return [Signal(32, name=f"{name}_{word}", reset_less=True) for word in words]

        self._m = submodule(m, "registers")
        masks = [len(store.places) for store in stores if isinstance(store, Bank)]
        keys = masks + [store.key_bits for store in stores if isinstance(store, Way)]
        written = [store for store in stores if not isinstance(store, RegisterRam)]
        self._staged = {
            Register.KEY: staged("key", keys),
            Register.MASK: staged("mask", masks),
            Register.DATA: staged("data", [store.data_bits for store in written]),
        }
        self.key, self.mask, self.data = (Cat(*words) for words in self._staged.values())
        self._command = Signal(32, name="command", reset_less=True)
        self.index = self._command[:INDEX_BITS]
        self.operation = self._command[INDEX_BITS : INDEX_BITS + 2]
        self._is_fresh = Signal(name="is_fresh")
        self.is_busy, self.is_enabled = Signal(name="is_busy"), Signal(name="is_enabled")
        self._is_known = self._command[INDEX_BITS + 2 :] < len(stores) if stores else Const(0)
        self._finishes: list[tuple[Value, Value | None]] = []
        self._tallies: dict[Register, Value] = {}

    def start(self, store: Store) -> Value:
        is_meant = self._is_fresh & (self._command[INDEX_BITS + 2 :] == store.number)
        return flop(self._m, is_meant, f"start_{store.number}", resets=True)

    def finish(self, is_done: Value, result: Value | None = None) -> None:
        self._finishes.append((is_done, result))

    def tally(self, register: Register, happens: Value) -> None:
        name = register.name.lower()
        self._tallies[register] = count = Signal(32, name=name)
        self._m.d.sync += count.eq(count + flop(self._m, happens, f"more_{name}", resets=True))

    def serve(self, bus: Mapping[str, Signal], digest: int) -> None:
        """Call it last."""
        m, access = self._m, _cross(submodule(self._m, "bus"), bus)
        is_used = Signal(name="is_used", reset_less=True)
        result = Signal(2 * COUNT_BITS, name="result", reset_less=True)
        is_stray = self._is_fresh & ~self._is_known
        with m.If(Cat(is_stray, *(is_done for is_done, _ in self._finishes)).any()):
            m.d.sync += self.is_busy.eq(0)
        for is_done, value in (pair for pair in self._finishes if pair[1] is not None):
            with m.If(is_done):
                m.d.sync += result.eq(value)
        readable: dict[int, Value] = {
            Register.MAGIC: Const(MAGIC, 32),
            Register.DIGEST_LOW: Const(digest, 32),
            Register.DIGEST_HIGH: Const(digest >> 32, 32),
            Register.ENABLED: self.is_enabled,
            Register.USED: is_used,
            **{int(register): count for register, count in self._tallies.items()},
            **{Register.RESULT + 4 * n: result.word_select(n, 32) for n in range(4)},
        }
        writable: dict[int, Signal] = {
            Register.ENABLED: self.is_enabled,
            Register.COMMAND: self._command,
            **{at + 4 * n: s for at, words in self._staged.items() for n, s in enumerate(words)},
        }
        request = Signal(name="request")
        m.submodules.request = FFSynchronizer(access.request, request)
        m.d.sync += self._is_fresh.eq(0)
        with m.If((request != access.answer) & ~self.is_busy):
            m.d.sync += [access.answer.eq(request), access.read.eq(0)]
            for address, value in readable.items():
                with m.If(access.word == address // 4):
                    m.d.sync += access.read.eq(value)
            for address, register in writable.items():
                with m.If(access.is_write & (access.word == address // 4)):
                    m.d.sync += [register.eq(access.written), is_used.eq(1)]
                    if address == Register.COMMAND:
                        m.d.sync += [self._is_fresh.eq(1), self.is_busy.eq(1)]


def _cross(m: Module, bus: Mapping[str, Signal]) -> _Access:
    """The boards' constraints find the paths between the clocks by these names."""
    widths = (1, 1, ADDRESS_BITS - 2, 32, 1, 32)
    access = _Access(
        *(Signal(w, name=f"crossing_{n}") for n, w in zip(_Access._fields, widths, strict=True))
    )
    answer, is_waiting = Signal(name="answer"), Signal(name="is_waiting")
    m.submodules.answer = FFSynchronizer(access.answer, answer, o_domain="bus")
    m.d.bus += [bus[name].eq(0) for name in ("awready", "wready", "arready")]
    is_write = bus["awvalid"] & bus["wvalid"]
    with m.If(bus["bvalid"] | bus["rvalid"]):
        m.d.bus += bus["bvalid"].eq(bus["bvalid"] & ~bus["bready"])
        m.d.bus += bus["rvalid"].eq(bus["rvalid"] & ~bus["rready"])
    with m.Elif(is_waiting), m.If(answer == access.request):
        m.d.bus += [bus["bvalid"].eq(access.is_write), bus["rvalid"].eq(~access.is_write)]
        m.d.bus += [bus["rdata"].eq(access.read), is_waiting.eq(0)]
    with m.Elif(is_write | bus["arvalid"]):
        m.d.bus += [access.request.eq(~access.request), is_waiting.eq(1)]
        m.d.bus += [access.is_write.eq(is_write), access.written.eq(bus["wdata"])]
        m.d.bus += [bus["awready"].eq(is_write), bus["wready"].eq(is_write)]
        m.d.bus += [bus["arready"].eq(~is_write), access.word.eq(bus["araddr"][2:])]
        with m.If(is_write):
            m.d.bus += access.word.eq(bus["awaddr"][2:])
    return access
