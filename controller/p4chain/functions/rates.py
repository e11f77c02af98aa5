"""Rates as users write them, and the model of a token bucket."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, NamedTuple

from p4chain.base.errors import InputError, quoted
from p4chain.base.options import SECOND, parsed_by
from p4chain.proto import values_pb2

MAX_AMOUNT = 10**12
FULL_FRAME = 1514

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_PERIODS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_AMOUNT = r"([0-9]{1,13}(?:\.[0-9]{1,6})?) *([kmg]i?)? *(packets?|pkts?|p|bytes?|bits?|b)?"


class Amount(NamedTuple):
    size: Fraction
    unit: str  # "packets", "bytes", or "" if none was written


class Rate(NamedTuple):
    """`tokens` every `period` nanoseconds."""

    tokens: int
    period: int
    in_bytes: bool = False

    @property
    def per_second(self) -> int:
        return max(1, self.tokens * SECOND // self.period)


def _amount(number: str, prefix: str | None, unit: str | None) -> Amount:
    count = Fraction(number) * _PREFIXES[(prefix or "").lower()]
    if unit is None or unit[0] in "pP":
        return Amount(count, "packets" if unit else "")
    in_bytes = unit == "B" or unit.lower().startswith("byte")
    return Amount(count if in_bytes else count / 8, "bytes")


def parse_amount(text: str) -> Amount:
    if found := re.fullmatch(_AMOUNT, text.strip(), re.IGNORECASE):
        amount = _amount(*found.groups())
        if 1 <= amount.size <= MAX_AMOUNT:
            return amount
    raise InputError(f"{quoted(text)} is not an amount from 1 to 10^12", "write 20 or 64kB")


def parse_rate(text: str) -> Rate:
    found = re.fullmatch(_AMOUNT + r"(?:ps| */ *([a-z]+))?", text.strip(), re.IGNORECASE)
    if found and (seconds := _PERIODS.get((found[4] or "s").lower())):
        count, unit = _amount(found[1], found[2], found[3])
        per_nanosecond = count / (seconds * SECOND)
        if Fraction(1, 1000) <= count <= MAX_AMOUNT and per_nanosecond.denominator < 2**63:
            return Rate(per_nanosecond.numerator, per_nanosecond.denominator, unit == "bytes")
    raise InputError(
        f"{quoted(text)} is not a rate above 0 and up to 10^12 a second",
        "write 100pps, 10/min, 20Mbit/s or 2MB/s",
    )


RateText = Annotated[Rate, parsed_by(parse_rate)]
AmountText = Annotated[Amount, parsed_by(parse_amount)]


class Allowance(NamedTuple):
    """A rate and how many tokens may be saved up."""

    rate: Rate
    burst: int

    def worker_options(self) -> values_pb2.Allowance:
        return values_pb2.Allowance(
            tokens=self.rate.tokens, period=self.rate.period, burst=self.burst
        )


def allowance_for(rate: Rate, burst: Amount | None) -> Allowance:
    if burst is None:
        return Allowance(rate, max(rate.per_second, FULL_FRAME if rate.in_bytes else 1))
    unit = "bytes" if rate.in_bytes else "packets"
    if burst.unit not in ("", unit):
        raise InputError(f"the rate counts {unit}, the burst not", f"give it in {unit}")
    return Allowance(rate, int(burst.size))


@dataclass
class TokenBucket:
    allowance: Allowance
    missing: Fraction = Fraction(0)
    filled_at: int = 0

    def take(self, tokens: int, now: int) -> bool:
        rate = self.allowance.rate
        earned = Fraction((now - self.filled_at) * rate.tokens, rate.period)
        self.missing, self.filled_at = max(Fraction(0), self.missing - earned), now
        if self.missing + tokens > self.allowance.burst:
            return False
        self.missing += tokens
        return True
