"""What the NICs under a data plane's Linux interfaces lose, as their drivers count it."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Collection

from p4chain.host import netlink
from p4chain.host.links import Links, kind_of

_GET_STATISTICS, _LINK_COUNTS = 94, 1
_HEADER = struct.Struct("4xII")  # the interface, and the attributes that are wanted
# The part of rtnl_link_stats64 that tells of losses.
_COUNTS = struct.Struct("32x4Q16x6Q16xQ")


class InterfaceLosses:
    """It counts from now on, and keeps the counts of an interface that goes."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._news = netlink.subscribe(netlink.ROUTING, netlink.LINK_GROUPS)
        self._total = Counter[str]()
        self._last = _read(self._counters())

    def close(self) -> None:
        self._news.close()

    def counts(self) -> Counter[str]:
        """By the fields of a Report."""
        now = _read(self._counters() if netlink.drain(self._news) else self._last)
        for index in now.keys() & self._last.keys():
            self._total += now[index] - self._last[index]  # some drivers start again at a reset
        self._last = now
        return self._total.copy()

    def _counters(self) -> set[int]:
        """A bond or a VLAN device is represented by its NICs, which several may share."""
        links = Links.read()
        return {
            link["ifindex"]
            for name in links.keys() & self._names
            for link in [own for own in links.beneath(name) if not kind_of(own)] or [links[name]]
        }


def _read(indexes: Collection[int]) -> dict[int, Counter[str]]:
    found = {}
    for body in netlink.dump(netlink.ROUTING, _GET_STATISTICS, _HEADER.pack(0, _LINK_COUNTS)):
        if (index := _HEADER.unpack_from(body)[0]) in indexes:
            found[index] = losses_in(netlink.attributes(body[_HEADER.size :])[_LINK_COUNTS])
    return found


def losses_in(statistics: bytes) -> Counter[str]:
    """Drivers differ in which details they add to a sum, and in where a full ring counts."""
    rx_errors, tx_errors, rx_dropped, tx_dropped, *details = _COUNTS.unpack_from(statistics)
    length, overflow, crc, frame, rx_fifo, missed, tx_fifo = details
    return Counter(
        missed=max(missed, rx_fifo, overflow),
        rx_errors=max(rx_errors, length + crc + frame),
        tx_errors=max(tx_errors, tx_fifo),
        rx_dropped=rx_dropped,
        tx_dropped=tx_dropped,
    )
