"""How Linux picks an interface's transmit queue.

A flow stays in order only if it takes one queue, whether the kernel or a core sends it. Linux picks
by the flow's hash, unless transmit packet steering (XPS) has it pick by the CPU that sends. Most
drivers turn that on, and no single packet can opt out.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

from p4chain.host.links import Json, Links, kind_of

_DEVICES = Path("/sys/class/net")


def has_queues(link: Json) -> bool:
    """Whether a frame may have to wait there, or in an interface below."""
    return kind_of(link) != "veth" or link.get("qdisc") != "noqueue"


def _is_shown(name: str, index: int) -> bool:
    """/sys may be that of another network namespace."""
    with contextlib.suppress(OSError):
        return int((_DEVICES / name / "ifindex").read_text()) == index
    return False


class Xps:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn, self._warned = warn, set[str]()
        self._masks: dict[tuple[str, int], dict[Path, str]] = {}  # as the interfaces had them

    def keep_off(self, names: Iterable[str], links: Links) -> None:
        """The others get theirs back. A driver may turn it on again when its link comes up."""
        stacks = ((links[name], *links.beneath(name)) for name in names if name in links)
        wanted = {(link["ifname"], link["ifindex"]) for stack in stacks for link in stack}
        self._restore(self._masks.keys() - wanted)
        for name, index in wanted:
            if _is_shown(name, index):
                self._turn_off(name, self._masks.setdefault((name, index), {}))

    def close(self) -> None:
        self._restore([*self._masks])

    def _turn_off(self, name: str, masks: dict[Path, str]) -> None:
        for path in (_DEVICES / name).glob("queues/tx-*/xps_cpus"):
            try:
                if (mask := path.read_text()).strip("0,\n"):
                    path.write_text("0")
                    masks[path] = mask
            except FileNotFoundError:  # it has one queue, or has gone
                continue
            except OSError as error:
                if name not in self._warned:
                    self._warned.add(name)
                    self._warn(
                        f"{name} may reorder a flow, since XPS cannot be turned off: "
                        f"{error.strerror}; write 0 to {_DEVICES / name}/queues/tx-*/xps_cpus"
                    )

    def _restore(self, interfaces: Iterable[tuple[str, int]]) -> None:
        for interface in interfaces:
            masks = self._masks.pop(interface)
            for path, mask in masks.items() if _is_shown(*interface) else ():
                with contextlib.suppress(OSError):
                    path.write_text(mask)
