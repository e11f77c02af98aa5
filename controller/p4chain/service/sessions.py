"""Lists and ends the workers' sessions."""

from __future__ import annotations

import base64
import re
import struct
import time

from p4chain.base.errors import InputError, Missing, quoted
from p4chain.base.flow_places import EXECUTORS, FlowPlace
from p4chain.compiler.plan import Plan
from p4chain.compiler.worker_plan import classifier
from p4chain.deploy.reconciler import Reconciler
from p4chain.functions.base import Json
from p4chain.match.fields import Key, blank_key, describe
from p4chain.model.rewrite import reversed_key
from p4chain.proto.workers_pb2 import Cursor, Sessions
from p4chain.service.filters import parse_filter

# As in sw-targets/dataplane/packet/flow.hpp.
_FLOW = struct.Struct("<QQQQHHBBBBII")
_ENDED_AT_ONCE = 10000


def _flow(data: bytes) -> Key:
    src_high, src_low, dst_high, dst_low, *rest = _FLOW.unpack(data)
    names = ("src_port", "dst_port", "family", "protocol", "icmp_type", "port", "vlans", "bucket")
    ends = {"src": src_high << 64 | src_low, "dst": dst_high << 64 | dst_low}
    return blank_key() | ends | dict(zip(names, rest, strict=True))


def identity_of(plan: Plan, flows: bytes) -> Json:
    forward, reply = _flow(flows[: _FLOW.size]), _flow(flows[_FLOW.size :])
    return {
        "id": base64.urlsafe_b64encode(flows[: _FLOW.size]).decode(),
        "from": plan.config.topology.name_of(forward["port"]),
        "to": plan.config.topology.name_of(reply["port"]),
        "original": describe(forward),
        "translated": describe(reversed_key(reply)),
        "bucket": forward["bucket"],
    }


def _record(plan: Plan, found: Sessions.Session) -> Json:
    state = "established" if found.is_established else "opening"
    is_counted = found.HasField("tally")
    return identity_of(plan, found.flows) | {
        "chain": plan.service_paths[found.service_path].name,
        "state": "closed" if found.is_closed else state,
        "idle_seconds": max(0, int(time.time()) - found.last_seen),
        "expires_in_seconds": max(0, found.expiry - int(time.time())),
        "packets": found.tally.packets if is_counted else None,
        "bytes": found.tally.bytes if is_counted else None,
        "runs_on": {
            direction: EXECUTORS[place] if found.HasField(f"{direction}_place") else FlowPlace.OWNER
            for direction, place in (("forward", found.forward_place), ("reply", found.reply_place))
        },
    }


def page(reconciler: Reconciler, expression: str, limit: int, cursor: str) -> Json:
    """A cursor is a server, a core and a place in its table."""
    if not re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,8}", cursor := cursor or "0.0.0"):
        raise InputError(f"{quoted(cursor)} is not a cursor", "pass on the 'next' of a page")
    first, core, place = map(int, cursor.split("."))
    start = Cursor(core=core, place=place)
    with reconciler.lock:
        reconciler.cache.catch_up(counts=True)
        plan, records = reconciler.plan, list[Json]()
        wanted = classifier([parse_filter(plan.config.topology, expression)])
        for number, worker in list(enumerate(reconciler.workers.all))[first:]:
            if worker.is_ready:
                found = worker.client.find_sessions(
                    wanted, limit - len(records), start, ends_them=False
                )
                records += [
                    _record(plan, one) | {"worker": worker.advert().name} for one in found.sessions
                ]
                if (rest := found.next).core < worker.advert().cores:
                    return {"sessions": records, "next": f"{number}.{rest.core}.{rest.place}"}
            start = Cursor()
    return {"sessions": records, "next": None}


def end_matching(reconciler: Reconciler, expression: str) -> int:
    with reconciler.lock:
        wanted, ended = classifier([parse_filter(reconciler.plan.config.topology, expression)]), 0
        for worker in reconciler.workers.ready():
            found = Sessions()
            while found.next.core < worker.advert().cores:
                found = worker.client.find_sessions(
                    wanted, _ENDED_AT_ONCE, found.next, ends_them=True
                )
                ended += len(found.sessions)
        reconciler.cache.catch_up()
        return ended


def end_one(reconciler: Reconciler, session_id: str) -> None:
    is_id = re.fullmatch(r"[\w-]{64}", session_id, re.ASCII)
    flow = base64.urlsafe_b64decode(session_id) if is_id else b""
    with reconciler.lock:
        if not any(worker.client.end_session(flow) for worker in reconciler.workers.ready()):
            raise Missing("there is no such session", "it may have ended; list them again")
        reconciler.cache.catch_up()
