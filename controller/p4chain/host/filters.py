"""What the host's owner has put in the way of an interface's frames. A BPF redirect may skip it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from p4chain.host import kernel, netlink
from p4chain.host.diversion import INGRESS_PRIORITY
from p4chain.host.veth import Veth

_FILTER_QDISCS = {"clsact", "ingress"}
_GET_CHAINS, _INET, _NETDEV = 0xA04, 1, 5
_TABLE, _HOOK = 1, 4
_NUMBER, _PRIORITY, _DEVICE, _DEVICES = 1, 2, 3, 4
_NAME = 1  # of one of the devices, which is otherwise a prefix
_WAYS = {(_NETDEV, 0): "ingress", (_NETDEV, 1): "egress", (_INET, 5): "ingress"}


class Filters(NamedTuple):
    shaping: str  # the kind of a qdisc that does more than queue
    at_ingress: bool  # tc filters, or nftables chains that come before ours
    egress_table: str  # of an nftables chain at egress

    @classmethod
    def of(cls, name: str) -> Filters:
        kinds = {queue["kind"] for queue in kernel.query("tc", "qdisc", "show", "dev", name)}
        ours = Veth(name).name
        chains = [
            own
            for own in _chains(name)
            if not own.table.startswith(ours) or own.priority < INGRESS_PRIORITY
        ]
        is_earlier = (own.way == "ingress" and own.priority <= INGRESS_PRIORITY for own in chains)
        return cls(
            min(kinds - kernel.PLAIN_QUEUES - _FILTER_QDISCS, default=""),
            bool(kinds & _FILTER_QDISCS) or any(is_earlier),
            min((own.table for own in chains if own.way == "egress"), default=""),
        )


def keeps_frames_in_lists(name: str) -> bool:
    """Such a packet has headers for each of its frames, of which a program sees only the first."""
    features = kernel.run_tool("ethtool", "--show-features", name, may_fail=True)
    return "rx-gro-list: on" in features


class _Chain(NamedTuple):
    table: str
    way: str
    priority: int


def _chains(name: str) -> Iterator[_Chain]:
    """The JSON of libnftables 1.0.6 leaves out a chain's devices."""
    for family in (_NETDEV, _INET):
        for body in [*netlink.dump(netlink.NETFILTER, _GET_CHAINS, struct.pack("B3x", family))]:
            chain = netlink.attributes(body[4:])
            hook = netlink.attributes(chain.get(_HOOK, b""))
            if hook and _is_on(hook, name.encode() + b"\0"):
                way = _WAYS.get((family, int.from_bytes(hook[_NUMBER])), "")
                table = chain[_TABLE].rstrip(b"\0").decode(errors="replace")
                yield _Chain(table, way, int.from_bytes(hook[_PRIORITY], signed=True))


def _is_on(hook: dict[int, bytes], name: bytes) -> bool:
    return hook.get(_DEVICE) == name or any(
        name == own if kind == _NAME else name.startswith(own.rstrip(b"\0"))
        for kind, own in netlink.each_attribute(hook.get(_DEVICES, b""))
    )
