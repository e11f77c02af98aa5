"""Drivers of the elements that make, shape, wrap and measure traffic."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from p4chain.base.addresses import Endpoint, parse_mac
from p4chain.base.errors import InputError
from p4chain.base.layout import IPV6, UDP
from p4chain.base.options import AddressText, Lowered, parsed_by
from p4chain.functions.rates import AmountText, Rate, RateText, allowance_for
from p4chain_hls.drivers.base import Driver, flow_bytes
from p4chain_hls.graph import Element
from p4chain_hls.simulator import Signal, Simulator

_GRE, _FLIT_BYTES, _REGISTERS_PER_ROW = 47, 32, 64
_GROUPINGS = ("flow", "source", "destination")

Mac = Annotated[int, parsed_by(parse_mac)]
EndpointText = Annotated[Endpoint, parsed_by(Endpoint.parse)]
Grouping = Annotated[Literal["flow", "source", "destination"], Lowered]


def _cost(rate: Rate, amount: int = 1) -> bytes:
    """The time that so much takes, in 2^-16 nanoseconds."""
    cost = (rate.period * amount << 16) // rate.tokens
    if not 0 < cost < 1 << 63:
        raise InputError("the rate is out of range", "bring it nearer to that of a link")
    return cost.to_bytes(8)


class _Addressed(Driver):
    ether_src: Mac = 0x020000000001
    ether_dst: Mac = 0x020000000002

    @property
    def _macs(self) -> bytes:
        return self.ether_dst.to_bytes(6) + self.ether_src.to_bytes(6)


class Overlay(_Addressed):
    kind: Annotated[Literal["vxlan", "nvgre"], Lowered] = "vxlan"
    network: int = Field(ge=0, lt=1 << 24)
    local: AddressText
    peer: AddressText

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        protocol = UDP if self.kind == "vxlan" else _GRE
        outer = flow_bytes(Endpoint(self.local, 0), Endpoint(self.peer, 0), protocol)
        yield Signal("configure", 0, outer + self._macs + self.network.to_bytes(4))


class Generator(_Addressed):
    starts_traffic: ClassVar[bool] = True

    src: EndpointText
    dst: EndpointText
    rate: RateText
    count: int = Field(ge=1, lt=1 << 32)
    length: int = Field(0, ge=60, le=0xFFFF)
    flows: int = Field(1, ge=1, le=0xFFFF)

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        shortest = 78 if self.src.address.family == IPV6 else 60
        if (length := self.length or shortest) < shortest:
            raise InputError(f"an IPv6 probe has at least {shortest} bytes", "raise 'length'")
        data = flow_bytes(self.src, self.dst, UDP) + self._macs
        data += struct.pack(">HHI", length, self.flows, self.count)
        yield Signal("start", 0, data + _cost(self.rate, length if self.rate.in_bytes else 1))


class Capture(Driver):
    def frames(self, element: Element, simulator: Simulator) -> Iterator[tuple[int, bytes, int]]:
        """The time, the first bytes and the length of each."""
        flits = element.size("bytes") // _FLIT_BYTES
        rows = range(simulator.figures(element)["kept"] * flits)
        answers = simulator.ask(element, (Signal("read_flit", row) for row in rows))
        for first in rows[::flits]:
            time, length = struct.unpack_from(">QH", answers[first])
            data = b"".join(answer[10:][:_FLIT_BYTES] for answer in answers[first : first + flits])
            yield time, data[:length], length


class Pacer(Driver):
    rate: RateText

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        yield Signal("configure", 0, _cost(self.rate) + bytes([self.rate.in_bytes]))


class TokenBucket(Driver):
    rate: RateText
    burst: AmountText | None = None

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        allowance = allowance_for(self.rate, self.burst)
        numbers = self.rate.tokens, self.rate.period, allowance.burst, self.rate.in_bytes
        yield Signal("configure", 0, struct.pack(">QQQ?", *numbers))


class HyperLogLog(Driver):
    per: Grouping = "flow"

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        yield Signal("set_grouping", _GROUPINGS.index(self.per))

    def readings(self, element: Element, simulator: Simulator) -> dict[str, int]:
        """Flajolet's estimate, and linear counting while many registers are 0."""
        size = 1 << element.size("precision")
        rows = (Signal("read_row", row) for row in range(size // _REGISTERS_PER_ROW))
        ranks = b"".join(answer[:_REGISTERS_PER_ROW] for answer in simulator.ask(element, rows))
        estimate = 0.7213 / (1 + 1.079 / size) * size**2 / sum(2.0**-rank for rank in ranks)
        if estimate <= 2.5 * size and (zeros := ranks.count(0)):
            estimate = size * math.log(size / zeros)
        return {"distinct": round(estimate)}


class CountMin(Driver):
    per: Grouping = "flow"
    threshold: AmountText

    def signals(self, element: Element, folder: Path) -> Iterator[Signal]:
        size, unit = self.threshold
        numbers = _GROUPINGS.index(self.per), unit == "bytes", int(size)
        yield Signal("configure", 0, struct.pack(">B?Q", *numbers))
