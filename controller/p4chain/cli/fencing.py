"""`p4chain fence` and `p4chain release`, and the fence that `run` puts up."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from p4chain.base.errors import Failure, InputError, quoted, suggest
from p4chain.base.output import say
from p4chain.host import addressing, diversion, fence, netlink, source_ports
from p4chain.host.devices import check_privileges
from p4chain.host.following import Follower
from p4chain.host.interfaces import holder_of
from p4chain.host.links import Links
from p4chain.host.ports import KernelPorts
from p4chain.host.routes import read_routes
from p4chain.host.veth import Veth
from p4chain.proto.host_pb2 import HostPort


def _names(pairs: set[fence.Pair]) -> list[str]:
    return sorted({name for pair in pairs for name in pair})


@contextlib.contextmanager
def fenced(ports: Sequence[HostPort], state: Path, warn: Callable[[str], None]) -> Iterator[None]:
    """Meanwhile it records each VLAN device or bridge that comes, which the data plane fences."""
    saved = set[fence.Pair]()

    def wanted() -> set[fence.Pair]:
        known = KernelPorts(ports, {})
        return fence.pairs_among(known.all_names(), known.links)

    def record() -> bool:
        try:
            if new := wanted() - saved:
                saved.update(new)
                fence.record(state, fence.recorded(state) | saved)
        except (Failure, OSError) as error:
            warn(f"the ports' names are not saved for the next boot: {error}")
        return True

    fence.close(wanted())
    with Follower({netlink.ROUTING: netlink.LINK_GROUPS}) as links:
        record()
        links.start(record)
        yield


def restore(state: Path) -> None:
    if not (pairs := fence.recorded(state)):
        say(f"No ports are recorded in {state}")
        return
    check_privileges()
    fence.close(pairs)
    say(f"The kernel forwards nothing between {', '.join(_names(pairs))}")


def release(chosen: Sequence[str], state: Path) -> None:
    check_privileges()
    recorded, links = fence.recorded(state), Links.read()
    known = _names(pairs := fence.in_force() | recorded)
    for name in (name for name in chosen if name not in known):
        raise InputError(f"p4chain does not hold {quoted(name)}", suggest(name, known))
    names = {own for name in chosen for own in links.names_for(name, None, is_wire=True)} or {
        *known
    }
    for name in sorted(names):
        if pid := holder_of(name):
            raise Failure(f"p4chain still runs on {name}", f"stop it first; it is process {pid}")
    # A data plane leaves some of these, and all if it is killed.
    routes = read_routes(())
    for name in names:
        Veth(name).remove()
        source_ports.table_for(name).keep("")
        diversion.tunnel_fence(name).keep("")
        if name in links:
            addressing.take_back(links[name], routes)
    freed = {pair for pair in pairs if names & {*pair}}
    fence.record(state, recorded - freed)
    fence.release(freed)
    freed_names = sorted(names & {*known})
    say(f"The kernel has {', '.join(freed_names)} back" if freed else "p4chain holds no interface")
