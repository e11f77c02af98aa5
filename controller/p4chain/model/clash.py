"""Finds another source port for a new session whose replies would look like another's packets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from p4chain.base.layout import MAX_BUCKETS
from p4chain.compiler.steering import Steering
from p4chain.match.fields import Key
from p4chain.model.sessions import Name, Session, Sessions

# As in sw-targets/dataplane/session/clash.cpp.
_VICTIM_CANDIDATES = 32
_MOST_PORTS_TRIED = 16 * MAX_BUCKETS
_OTHER_PORTS = range(1024, 65536)


def ports_steered_to(bucket: int, reply: Key, start: int, steering: Steering) -> Iterator[int]:
    """For a source that no pool has given."""
    for tried in range(_MOST_PORTS_TRIED):
        port = _OTHER_PORTS[(start + tried) % len(_OTHER_PORTS)]
        if steering.bucket(reply | {"dst_port": port}) == bucket:
            yield port


def take_port(sessions: Sessions, replies: Iterable[tuple[int, Name]]) -> int | None:
    """The first whose replies are no session's. Failing that, a TCP session gives its port up."""
    victims: list[tuple[Session, int]] = []
    for count, (port, name) in enumerate(replies, 1):
        if name not in sessions.by_name:
            return port
        if (other := sessions.by_name[name][0]).tcp and other.is_sheddable:
            victims.append((other, port))
        if victims and count >= _VICTIM_CANDIDATES:
            break
    if not victims:
        return None
    victim, port = min(victims, key=lambda own: (not own[0].is_closed, own[0].last_seen))
    sessions.end(victim)
    return port
