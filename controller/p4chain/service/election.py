"""Which controller leads: the one whose etcd lease holds the key `leader`."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Sequence

from p4chain.base.errors import Failure, Unreachable
from p4chain.functions.base import Json
from p4chain.service.etcd import Etcd

_LEADER, _CANDIDATES = "leader", "controllers/"
_RENEWALS_PER_LEASE = 6


class Election:
    def __init__(self, etcd: Etcd, name: str) -> None:
        self.name = name
        self.leader: str | None = None  # as of the last campaign
        self._etcd = etcd
        self._seconds = etcd.address.lease_seconds
        self._lease = ""
        self._lasts_until = 0.0
        self._won_at = ""  # etcd's revision
        self._is_closed = threading.Event()
        threading.Thread(target=self._keep_lease, daemon=True).start()

    @property
    def is_leader(self) -> bool:
        """Only a hint: etcd checks each write, and switches and workers check the term."""
        return bool(self._won_at) and time.monotonic() < self._lasts_until

    def campaign(self) -> bool:
        etcd = self._etcd
        if time.monotonic() >= self._lasts_until:
            self.resign()
            asked_at = time.monotonic()
            lease = etcd.call("lease/grant", {"TTL": self._seconds})["ID"]
            etcd.call(
                "kv/txn", {"success": [etcd.put(_CANDIDATES + lease, self.name.encode(), lease)]}
            )
            self._lease, self._lasts_until = lease, asked_at + self._seconds
        if not (found := etcd.get(_LEADER)):
            etcd.if_created(_LEADER, "0", [etcd.put(_LEADER, self.name.encode(), self._lease)])
            found = etcd.get(_LEADER)
        self.leader = found[0].value.decode(errors="replace") if found else None
        self._won_at = found[0].created if found and found[0].lease == self._lease else ""
        return self.is_leader

    def has_rivals(self) -> bool:
        return any(entry.lease != self._lease for entry in self._etcd.get(_CANDIDATES))

    def resign(self) -> None:
        lease, self._lease, self._won_at, self._lasts_until = self._lease, "", "", 0
        self.leader = None
        with contextlib.suppress(Failure):  # then it runs out
            if lease:
                self._etcd.call("lease/revoke", {"ID": lease}, 0.5)

    def close(self) -> None:
        self._is_closed.set()
        self.resign()

    def refusal(self) -> Unreachable:
        who = f"the leader is {self.leader}" if self.leader else "no leader is known"
        return Unreachable(f"this controller stands by; {who}", "list all of them in --api")

    def write(self, steps: Sequence[Json]) -> None:
        """Whether one that failed was carried out is unknown, so the next leader reads all anew."""
        won_at = self._won_at
        try:
            if won_at and self._etcd.if_created(_LEADER, won_at, steps):
                return
        except Failure:
            self._won_at = ""
            raise
        if won_at:
            self._won_at, self.leader = "", None
        raise self.refusal()

    def _keep_lease(self) -> None:
        while not self._is_closed.wait(self._seconds / _RENEWALS_PER_LEASE):
            lease, asked_at = self._lease, time.monotonic()
            with contextlib.suppress(Exception):  # whatever it was, the next try may do
                if lease:
                    answer = self._etcd.call("lease/keepalive", {"ID": lease}, self._seconds / 3)
                    if "result" in answer and lease == self._lease:
                        self._lasts_until = asked_at + int(answer["result"].get("TTL", 0))
