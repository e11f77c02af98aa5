"""Who has each bucket. Workers hold the latest, so a new controller learns it from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from p4chain.base.layout import MAX_BUCKETS
from p4chain.proto import workers_pb2

NO_SERVER = 0xFFFF


class CoreId(NamedTuple):
    server: int  # its switch port
    core: int


def in_turn(cores: Iterable[CoreId]) -> list[CoreId]:
    """Every server's first core comes first."""
    return sorted(cores, key=lambda each: each.core)


class BucketMap(NamedTuple):
    # For all buckets that there can be, though a plan may use fewer.
    owners: tuple[CoreId, ...] = (CoreId(NO_SERVER, 0),) * MAX_BUCKETS
    standbys: tuple[int, ...] = (NO_SERVER,) * MAX_BUCKETS
    kernel: int = NO_SERVER  # the server whose kernel stands for the box
    serial: int = 0  # higher in each later one

    @classmethod
    def among(cls, cores: Iterable[CoreId]) -> BucketMap:
        if not (order := in_turn(cores)):
            return cls()
        owners = tuple(order[bucket % len(order)] for bucket in range(MAX_BUCKETS))
        return cls(owners, kernel=order[0].server)

    @classmethod
    def read(cls, message: workers_pb2.BucketMap) -> BucketMap:
        owners = tuple(map(CoreId, message.servers, message.cores))
        return cls(owners, tuple(message.standbys), message.kernel, message.serial)

    def message(self) -> workers_pb2.BucketMap:
        servers, cores = zip(*self.owners, strict=True)
        return workers_pb2.BucketMap(
            serial=self.serial,
            servers=servers,
            cores=cores,
            standbys=self.standbys,
            kernel=self.kernel,
        )

    def after(self, moves: Mapping[int, CoreId]) -> BucketMap:
        """A bucket that goes to its standby gets its last server as that."""
        owners, standbys = list(self.owners), list(self.standbys)
        for bucket, core in moves.items():
            if standbys[bucket] == core.server:
                standbys[bucket] = owners[bucket].server
            owners[bucket] = core
        return self._replace(owners=tuple(owners), standbys=tuple(standbys))

    def with_standbys(self, servers: Sequence[int]) -> BucketMap:
        """One that has a bucket's copies keeps them. Each server's other buckets are spread."""
        pairs = [(core.server, each) for core, each in zip(self.owners, self.standbys, strict=True)]
        shares, standbys = Counter(pairs), []
        for owner, standby in pairs:
            if standby == owner or standby not in servers:
                others = [(shares[owner, other], other) for other in servers if other != owner]
                _, standby = min(others, default=(0, NO_SERVER))
                shares[owner, standby] += 1
            standbys.append(standby)
        return self._replace(standbys=tuple(standbys))

    def new_homes(
        self,
        lost: Collection[int],
        blocks: Sequence[range],
        running: Sequence[CoreId],
        takers: Collection[int],
        distances: Mapping[int, int] | None = None,
    ) -> dict[int, CoreId]:
        """At once, for buckets whose core has gone: on the standby, or else on one of `takers`.

        Each goes to a core of its own block if there is one, or else to the nearest idle one.
        """
        far = distances or {}
        buckets, moves = max(block.stop for block in blocks), {}
        shares = Counter(core for n, core in enumerate(self.owners[:buckets]) if n not in lost)
        for block in blocks:
            own = {self.owners[bucket] for bucket in block if bucket not in lost}
            for bucket in (bucket for bucket in sorted(lost) if bucket % buckets in block):
                choices = [core for core in running if core.server == self.standbys[bucket]]
                choices = choices or [core for core in running if core.server in takers]
                moves[bucket] = min(
                    choices, key=lambda s: (s not in own and 1 + far.get(s.server, 0), shares[s])
                )
                own.add(moves[bucket])
                shares[moves[bucket]] += 1
        return moves
