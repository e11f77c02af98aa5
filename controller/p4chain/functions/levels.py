"""What `count` and `limit` group packets by."""

from __future__ import annotations

import re
from typing import Annotated, NamedTuple

from p4chain.base.addresses import Address, Network
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.layout import IPV4, IPV6
from p4chain.base.options import parsed_by
from p4chain.match.fields import Key
from p4chain.proto import functions_pb2

# Whether each level takes the source and the destination, and its default prefix lengths.
_LEVELS = {
    "session": (False, False, 0, 0),
    "source": (True, False, 32, 128),
    "destination": (False, True, 32, 128),
    "pair": (True, True, 32, 128),
    "prefix": (True, False, 24, 64),
}
_ALIASES = {"address": "source", "src": "source", "dst": "destination", "address-pair": "pair"}


class Level(NamedTuple):
    name: str
    by_source: bool
    by_destination: bool
    ipv4_length: int
    ipv6_length: int

    @property
    def is_session(self) -> bool:
        return self.name == "session"

    @property
    def sides(self) -> frozenset[str]:
        return frozenset(["src"] * self.by_source + ["dst"] * self.by_destination)

    def group_of(self, key: Key) -> tuple[int, int, int] | None:
        """The family and the two masked addresses. Both directions of a pair are one group."""
        if key["family"] not in (IPV4, IPV6):
            return None
        length = self.ipv4_length if key["family"] == IPV4 else self.ipv6_length
        mask = ~((1 << (128 - length)) - 1)
        source, destination = key["src"] & mask, key["dst"] & mask
        if self.by_source and self.by_destination:
            return key["family"], min(source, destination), max(source, destination)
        return key["family"], source if self.by_source else destination, 0

    def describe(self, family: int, first: int, second: int) -> str:
        length = self.ipv4_length if family == IPV4 else self.ipv6_length
        ends = (first, second) if self.by_source and self.by_destination else (first,)
        addresses = (Address(family, end) for end in ends)
        return " <> ".join(str(a if length == a.bits else Network(a, length)) for a in addresses)

    def worker_options(self) -> functions_pb2.Level:
        return functions_pb2.Level(
            is_session=self.is_session,
            by_source=self.by_source,
            by_destination=self.by_destination,
            ipv4_length=self.ipv4_length,
            ipv6_length=self.ipv6_length,
        )


def parse_level(text: str) -> Level:
    name, *lengths = (part.strip() for part in text.lower().split("/"))
    name = re.sub("[ _]", "-", name)
    known = _ALIASES.get(name, name)
    if known not in _LEVELS:
        raise InputError(f"cannot group by {quoted(text)}", suggest(name, _LEVELS))
    by_source, by_destination, *defaults = _LEVELS[known]
    given = [int(length) if re.fullmatch("[0-9]{1,3}", length) else 999 for length in lengths]
    ipv4, ipv6, *extra = given + ([64] if len(given) == 1 else []) or defaults
    if extra or ipv4 > 32 or ipv6 > 128 or (given and known == "session"):
        raise InputError(
            f"{quoted(text)} has a wrong prefix length",
            "write the IPv4 length and then the IPv6 one, like source/24/64",
        )
    return Level("/".join((name, *lengths)), by_source, by_destination, ipv4, ipv6)


LevelText = Annotated[Level, parsed_by(parse_level)]
