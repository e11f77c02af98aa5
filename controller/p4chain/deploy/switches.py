"""The sessions with a deployment's switches. Those that answer go on without the others."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Unreachable
from p4chain.deploy.deployment import Deployment
from p4chain.deploy.flow_slots import FlowSlots
from p4chain.p4rt.switch_client import SwitchClient, await_server
from p4chain.p4rt.tables import Tables
from p4chain.pipeline.traffic import Tally


def answers(endpoint: GrpcEndpoint) -> bool:
    with contextlib.suppress(Unreachable):
        await_server(endpoint, 0)
        return True
    return False


def await_any_switch(deployment: Deployment) -> list[GrpcEndpoint]:
    """Gives those that answer."""
    endpoints = deployment.switch.endpoints
    with ThreadPoolExecutor() as pool:
        found = zip(endpoints, pool.map(answers, endpoints), strict=True)
        if answering := [endpoint for endpoint, does in found if does]:
            return answering
    await_server(endpoints[0], check=deployment.check)
    return [endpoints[0]]


@dataclass(eq=False)
class SwitchSession:
    endpoint: GrpcEndpoint
    client: SwitchClient
    tables: Tables
    flows: FlowSlots | None


class LastCounts:
    """A switch's counters as they were last read."""

    def __init__(self) -> None:
        self._cells = defaultdict[str, dict[int, Tally]](dict)

    def note(self, name: str, tallies: Mapping[int, Tally]) -> None:
        cells = self._cells[name]
        cells.update((n, tally) for n, tally in tallies.items() if tally.packets or n in cells)

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]:
        cells, nothing = self._cells[name], Tally()
        return {index: cells.get(index, nothing) for index in indexes}


class Switches:
    def __init__(self, deployment: Deployment) -> None:
        self._switch, self._target = deployment.switch, deployment.target
        self.sessions: dict[GrpcEndpoint, SwitchSession] = {}
        # Of those that count what the workers would otherwise, and which must outlast a restart.
        self.last_counts: dict[GrpcEndpoint, LastCounts] = {}

    @property
    def away(self) -> list[GrpcEndpoint]:
        process = self._switch.process  # which may hold a switch without cores that hangs
        present = () if process and process.is_silent(with_cores=False) else self.sessions
        return [endpoint for endpoint in self._switch.endpoints if endpoint not in present]

    def connect(self, endpoint: GrpcEndpoint, *, afresh: bool) -> None:
        switch, target = self._switch, self._target
        client = SwitchClient(
            endpoint,
            target.build,
            switch.device_id,
            afresh=afresh,
            takes_large_writes=switch.is_atomic,
            election_id=switch.next_term(),
            closes_when_silent=target.switch is not None,
            follows_plan=True,
        )
        try:
            (tables := Tables(client, target, is_atomic=switch.is_atomic)).read_back()
            flows = FlowSlots(client, target, time.monotonic()) if target.flow_slots else None
        except BaseException:
            client.close()
            raise
        if afresh:
            self.last_counts.pop(endpoint, None)
        self.sessions = self.sessions | {endpoint: SwitchSession(endpoint, client, tables, flows)}

    def disconnect(self, *endpoints: GrpcEndpoint) -> None:
        for endpoint in self.sessions.keys() & endpoints:
            self.sessions[endpoint].client.close()
        self.sessions = {e: session for e, session in self.sessions.items() if e not in endpoints}

    def on_each(
        self, act: Callable[[SwitchSession], object], among: Sequence[SwitchSession] | None = None
    ) -> None:
        """All at once. One that does not answer is left behind, unless it is the last."""
        sessions = {
            e: session for e, session in self.sessions.items() if among is None or session in among
        }
        if len(self.sessions) < 2:
            for session in sessions.values():
                act(session)
            return
        with ThreadPoolExecutor(len(self.sessions)) as pool:
            answers = {
                endpoint: pool.submit(act, session) for endpoint, session in sessions.items()
            }
        for endpoint, answer in answers.items():
            if isinstance(answer.exception(), Unreachable) and len(self.sessions) > 1:
                self.disconnect(endpoint)
            else:
                answer.result()

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]:
        """One that is away stays at its last counts."""
        found: dict[GrpcEndpoint, dict[int, Tally]] = {}

        def read(session: SwitchSession) -> None:
            found[session.endpoint] = tallies = session.client.read_counter(name, indexes)
            if self._target.has_next_hops:
                self.last_counts.setdefault(session.endpoint, LastCounts()).note(name, tallies)

        self.on_each(read)
        for endpoint in self.last_counts.keys() - found.keys():
            found[endpoint] = self.last_counts[endpoint].read_counter(name, indexes)
        sums = dict.fromkeys(indexes, Tally())
        for tallies in found.values():
            sums |= {n: sums[n].plus(*tally) for n, tally in tallies.items() if tally.packets}
        return sums

    def clear_counter(self, name: str, indexes: Sequence[int]) -> None:
        for last in self.last_counts.values():
            last.note(name, dict.fromkeys(indexes, Tally()))
        self.on_each(lambda session: session.client.clear_counter(name, indexes))
