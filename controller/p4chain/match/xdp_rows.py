"""What an XDP program's classifier can hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from p4chain.base.layout import IPV4, IPV6

Match = Sequence[tuple[str, int, int]]  # fields, values and masks
T = TypeVar("T")

MOST_ROWS = 16_384  # for each family
_SIZES = {
    **dict.fromkeys(("port", "to", "family", "protocol"), 1),
    **dict.fromkeys(("src_port", "dst_port"), 2),
    **dict.fromkeys(("tcp_flags", "icmp_type", "icmp_code", "tos", "ttl", "ip_flags"), 1),
    "": 2,
    **dict.fromkeys(("src", "dst"), 16),
}
# Each field's offset and size in frame.h's key.
KEY_PLACES = {name: (sum([*_SIZES.values()][:n]), _SIZES[name]) for n, name in enumerate(_SIZES)}


def by_family(rows: Sequence[tuple[Iterable[Match], T]], unsure: T) -> list[list[tuple[Match, T]]]:
    """A match on a field that XDP does not read is widened, and gives `unsure`. So does no row."""

    def of(family: int) -> Iterator[tuple[Match, T]]:
        for matches, outcome in rows:
            for match in matches:
                if all(family & m == value for field, value, m in match if field == "family"):
                    known = [test for test in match if test[0] in KEY_PLACES]
                    yield known, outcome if len(known) == len(match) else unsure

    families = [list(islice(of(family), MOST_ROWS)) for family in (IPV4, IPV6)]
    for own in families:
        while own and own[-1][1] == unsure:
            own.pop()
    return families
