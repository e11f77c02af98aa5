"""Gives a plan to a deployment's workers. Its caller holds the reconciler's lock."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from p4chain.base.errors import Unreachable
from p4chain.cluster.migration import Migrator
from p4chain.cluster.workers import Worker, Workers, on_each
from p4chain.compiler.bucket_map import BucketMap
from p4chain.deploy.desired_state import DesiredState
from p4chain.functions.runtime import Updates
from p4chain.proto.workers_pb2 import Setup
from p4chain.workers.protocol import ConfigVersion


class WorkerProgrammer:
    def __init__(self, workers: Workers, migrator: Migrator) -> None:
        self._workers = workers
        self._migrator = migrator
        self._unstarted: list[Worker] = []

    def survey(self, desired: DesiredState) -> dict[Worker, ConfigVersion]:
        """What those that answer run. The migrator takes up the latest bucket map among them."""
        versions, bucket_maps = {}, []
        for worker in self._workers.all:
            with contextlib.suppress(Unreachable):
                version = worker.client.config_version()
                bucket_maps += [worker.client.bucket_map()] if desired.fits_setup(version) else []
                versions[worker] = version
        self._migrator.adopt(bucket_maps)
        return versions

    def program(
        self,
        worker: Worker,
        running: ConfigVersion,
        desired: DesiredState,
        generation: int,
        updates: Updates,
    ) -> None:
        """One that has only lost its connection, or missed a change, keeps its sessions."""
        connection, wanted = worker.connection(), desired.config_version(generation)
        if not desired.fits_setup(running):
            self._start_afresh(worker, desired, wanted)
        elif running != wanted:
            _stage(worker, desired, wanted, updates)
            worker.client.commit(holds=False)
        for function, options in updates.items():
            worker.client.update_function(function, options)
        worker.note_programmed(connection)

    def _start_afresh(self, worker: Worker, desired: DesiredState, wanted: ConfigVersion) -> None:
        workers = self._workers
        setup = Setup(
            plan=desired.plan_for(worker), bucket_map=BucketMap().message(), host=desired.host
        )
        setup.MergeFrom(fixtures := workers.fixtures())
        worker.client.configure(setup, wanted)
        if fixtures != Setup():
            self._unstarted.append(worker)
        if not workers.wiring.is_local:  # a worker must run to find out whether it is heard
            self.start()
        worker.programmed = None
        self._migrator.note_fresh_start(worker)

    def start(self) -> None:
        """A switch's own cores start only once they have buckets, or its first frames are lost."""
        while self._unstarted:
            self._unstarted.pop().client.start()


def _stage(worker: Worker, desired: DesiredState, wanted: ConfigVersion, updates: Updates) -> None:
    worker.client.stage(desired.plan_for(worker), wanted, updates, desired.host)


@contextlib.contextmanager
def staging(
    workers: Sequence[Worker], desired: DesiredState, generation: int, updates: Updates
) -> Iterator[None]:
    """The workers get ready for a plan while the block runs. Nothing changes until `commit`."""
    wanted = desired.config_version(generation)
    with ThreadPoolExecutor(max(1, len(workers))) as pool:
        answers = [pool.submit(_stage, worker, desired, wanted, updates) for worker in workers]
        yield
        for answer in answers:
            answer.result()


def commit(workers: Sequence[Worker], before: DesiredState, after: DesiredState) -> None:
    # Sessions that change server must be there before their next packet is.
    holds = len(workers) > 1 and before.common.steering.key != after.common.steering.key
    snapshots = b"".join(on_each(workers, lambda worker: worker.client.commit(holds=holds)))
    if holds:
        on_each(workers, lambda worker: worker.client.take_in(snapshots))
