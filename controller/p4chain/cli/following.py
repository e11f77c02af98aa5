"""`p4chain follow`: keeps the fast path in step with the kernel, until a signal."""

from __future__ import annotations

import contextlib
import json
import select
import signal
import socket
import time
from collections.abc import Sequence

from p4chain.base.errors import Failure, InputError, quoted, suggest
from p4chain.base.layout import MAX_PORTS
from p4chain.base.output import complain, counted, say, start_logging
from p4chain.base.watchdog import watch_this_process
from p4chain.follow import links as linking
from p4chain.follow import netfilter
from p4chain.follow.plan import FollowPlan, plan_for
from p4chain.follow.routes import read_routes
from p4chain.follow.rules import RuleReader, Rules
from p4chain.host import fence, netlink
from p4chain.host.devices import check_privileges
from p4chain.host.links import kind_of
from p4chain.processes.switch_process import require_data_plane

_NEIGHBOURS_GROUP = 3
_ROUTING_GROUPS = (
    _NEIGHBOURS_GROUP,
    *netlink.LINK_GROUPS,
    *netlink.ADDRESS_GROUPS,
    *netlink.ROUTE_GROUPS,
)
_OF_NEIGHBOURS = {28, 29, 30}
_TICK_SECONDS, _RETRY_SECONDS = 0.25, 2
# After a read that took long, the next waits, so that following takes at most about half a core.
_QUICK_SECONDS = 0.3
_MOST_NOTES = 20


def _interfaces(given: Sequence[str]) -> list[str]:
    """A bridge stands for its ports."""
    present, names = linking.all_links(), []
    for name in given:
        if name not in present:
            raise InputError(f"there is no interface {quoted(name)}", suggest(name, present))
        if present[name]["link_type"] != "ether":
            raise InputError(f"{name} is not an Ethernet interface", "leave it out")
        members = [other for other, link in present.items() if link.get("master") == name]
        names += members if kind_of(present[name]) == "bridge" else [name]
    if not 2 <= len(set(names)) <= MAX_PORTS:
        fix = "name those that packets come in by, and those that they leave by"
        raise InputError(f"it takes 2 to {MAX_PORTS} interfaces", fix)
    return list(dict.fromkeys(names))


def follow(given: Sequence[str], cores: int, *, as_json: bool) -> None:
    names = _interfaces(given)
    check_privileges()
    require_data_plane()
    if held := sorted({name for pair in fence.in_force() for name in pair} & {*names}):
        cause = f"the kernel forwards nothing by {', '.join(held)}, as 'p4chain run' has used them"
        raise Failure(cause, "hand them back with: p4chain release")
    if as_json:
        start_logging(lambda lines: json.dumps({"event": "dropped", "dropped_lines": lines}))
    else:
        start_logging()
    watch_this_process()
    with contextlib.ExitStack() as undo:
        _Follower(names, cores, undo, as_json=as_json).until_stopped()


class _Follower:
    def __init__(
        self, names: list[str], cores: int, undo: contextlib.ExitStack, *, as_json: bool
    ) -> None:
        from p4chain_agent.fast_path import FastPath

        self._as_json, self._signals = as_json, list[int]()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, lambda caught, _: self._signals.append(caught))
        self._routing = undo.enter_context(netlink.subscribe(netlink.ROUTING, _ROUTING_GROUPS))
        self._filtering: list[socket.socket] = []
        for protocol, groups in (
            (netlink.NETFILTER, [netlink.NFTABLES_GROUP]),
            (netlink.IPSEC, netlink.POLICY_GROUPS),
        ):
            with contextlib.suppress(OSError):  # a kernel without it has nothing to tell
                self._filtering.append(undo.enter_context(netlink.subscribe(protocol, groups)))
        self._reminding = undo.enter_context(netlink.subscribe(netlink.ROUTING, ()))
        self._path = FastPath(names, cores, undo)
        self._numbers: dict[str, int] = {}
        self._reader, self._rules = RuleReader(), Rules()
        self._rules_read: object = None
        self._links = linking.Links({}, {}, [])
        self._plan = FollowPlan([], {}, {}, {}, {})
        self._unannounced: object = None
        self._notes: list[str] = []
        self._stale = {"filters", "routes"}

    def until_stopped(self) -> None:
        while self._stale - {"neighbours"} and not self._signals:
            self._catch_up()
        self._path.keep_going()
        self._report("start")
        next_tick = next_read = 0.0
        while not {*self._signals} - {signal.SIGUSR1}:
            if self._signals:
                self._signals.pop(0)
                self._report("status")
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + _TICK_SECONDS
                self._tick()
            if self._stale and now >= next_read:
                next_read = now + self._try_to_catch_up()
            self._listen()
            if not self._stale - {"neighbours"}:
                self._path.keep_going()
            wait = min(next_tick, next_read if self._stale else next_tick) - time.monotonic()
            select.select([self._routing, *self._filtering], [], [], max(0, wait))
            self._listen()
        self._path.suspend()
        self._report("stop")

    def _listen(self) -> None:
        """Linux forwards by itself from the moment that a change is heard of."""
        types = netlink.drain(self._routing)
        self._stale |= {"neighbours" if kind in _OF_NEIGHBOURS else "routes" for kind in types}
        self._stale |= {"filters" for link in self._filtering if netlink.drain(link)}
        if self._stale - {"neighbours"}:
            self._path.suspend()

    def _read_unannounced(self) -> object:
        return [*map(linking.settings_of, self._links.links)], netfilter.legacy_dumps()

    def _tick(self) -> None:
        try:
            has_changed = self._read_unannounced() != self._unannounced
        except (Failure, OSError):
            has_changed = True  # for all that we know
        if has_changed:
            self._stale |= {"filters", "routes"}
            self._path.suspend()
        for mark in self._path.take_used([*self._plan.reminders]):
            for reminder in self._plan.reminders[mark]:
                with contextlib.suppress(OSError):  # the next use brings another
                    self._reminding.send(reminder)
        netlink.drain(self._reminding)

    def _try_to_catch_up(self) -> float:
        """Gives how long from its start the next must wait."""
        start = time.monotonic()
        try:
            self._catch_up()
        except (Failure, OSError, LookupError, ValueError) as error:
            self._path.suspend()
            self._stale |= {"filters", "routes"}
            complain(
                "warning", f"Linux forwards by itself, as its state cannot be followed: {error}"
            )
            return _RETRY_SECONDS
        return max(0, 2 * (time.monotonic() - start) - _QUICK_SECONDS)

    def _catch_up(self) -> None:
        stale, self._stale, path = self._stale, set(), self._path
        if stale - {"neighbours"}:
            indexes = [interface.index for interface in path.interfaces]
            self._unannounced = self._read_unannounced()
            earlier, self._links = (
                self._links,
                linking.read_links(indexes, path.mtus, self._numbers),
            )
            if earlier.links.keys() != self._links.links.keys():
                self._stale.add("routes")  # with the settings of the new ones
            self._routes, self._unrouted = read_routes()
        if "filters" in stale:
            self._filters = netfilter.read_filters()
        if (wanted := (self._filters, dict(self._numbers))) != self._rules_read:
            self._rules = self._reader.read(*wanted)
            path.set_rules(self._rules.rows)
            self._rules_read = wanted
        self._plan = plan_for(self._links, self._routes, self._rules.tracked)
        path.install(self._plan)
        notes = [
            *dict.fromkeys([*self._links.hindrances, *self._unrouted, *self._rules.hindrances])
        ]
        for note in [note for note in notes if note not in self._notes][:_MOST_NOTES]:
            complain("note", f"left to the kernel: {note}")
        self._notes = notes

    def _report(self, event: str) -> None:
        tables = [entry.table for entry in self._plan.entries]
        sizes = {"routes": tables.count("routes"), "macs": tables.count("macs")}
        sizes["rules"], counts = self._rules.count, self._path.counts()
        names = [interface.name for interface in self._path.interfaces]
        if self._as_json:
            state = {"event": event, "interfaces": names, "is_current": not self._stale}
            say(json.dumps(state | sizes | counts | {"left_to_kernel": self._notes}))
            return
        if event != "stop":
            macs = counted(sizes["macs"], "MAC address", "MAC addresses")
            known = counted(sizes["routes"], "route"), macs, counted(sizes["rules"], "rule")
            say(f"Following {', '.join(names)}: {', '.join(known)}")
        if event != "start":
            say(", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items()))
