"""A site's switches. All hold the same entries, and those that answer go on without the others."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from p4chain.base.endpoints import GrpcEndpoint
from p4chain.base.errors import Unreachable
from p4chain.deploy.site import Site
from p4chain.p4rt.switch_client import SwitchClient, await_server
from p4chain.p4rt.tables import Tables
from p4chain.pipeline.traffic import Tally


def answers(endpoint: GrpcEndpoint) -> bool:
    with contextlib.suppress(Unreachable):
        await_server(endpoint, 0)
        return True
    return False


def await_any_switch(site: Site) -> list[GrpcEndpoint]:
    """Gives those that answer."""
    with ThreadPoolExecutor() as pool:
        found = zip(site.endpoints, pool.map(answers, site.endpoints), strict=True)
        if answering := [endpoint for endpoint, does in found if does]:
            return answering
    await_server(site.endpoint, check=site.check)
    return [site.endpoint]


@dataclass(eq=False)
class Link:
    """The session with one switch."""

    client: SwitchClient
    tables: Tables


class Switches:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.links: dict[GrpcEndpoint, Link] = {}

    @property
    def away(self) -> list[GrpcEndpoint]:
        present = () if self._site.has_silent_switch else self.links
        return [endpoint for endpoint in self._site.endpoints if endpoint not in present]

    def connect(self, endpoint: GrpcEndpoint, *, afresh: bool) -> None:
        site = self._site
        client = SwitchClient(
            endpoint,
            site.target.build,
            site.device_id,
            afresh=afresh,
            takes_large_writes=site.is_atomic,
            election_id=site.next_term(),
            closes_when_silent=site.target.switch is not None,
        )
        try:
            (tables := Tables(client, site.target, is_atomic=site.is_atomic)).read_back()
        except BaseException:
            client.close()
            raise
        self.links = self.links | {endpoint: Link(client, tables)}

    def disconnect(self, *endpoints: GrpcEndpoint) -> None:
        for endpoint in self.links.keys() & endpoints:
            self.links[endpoint].client.close()
        self.links = {e: link for e, link in self.links.items() if e not in endpoints}

    def on_each(self, act: Callable[[Link], object], among: Sequence[Link] | None = None) -> None:
        """All at once. One that does not answer is left behind, unless it is the last."""
        links = {e: link for e, link in self.links.items() if among is None or link in among}
        if len(self.links) < 2:
            for link in links.values():
                act(link)
            return
        with ThreadPoolExecutor(len(self.links)) as pool:
            answers = {endpoint: pool.submit(act, link) for endpoint, link in links.items()}
        for endpoint, answer in answers.items():
            if isinstance(answer.exception(), Unreachable) and len(self.links) > 1:
                self.disconnect(endpoint)
            else:
                answer.result()

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]:
        found: list[dict[int, Tally]] = []
        self.on_each(lambda link: found.append(link.client.read_counter(name, indexes)))
        sums = dict.fromkeys(indexes, Tally())
        for tallies in found:
            sums |= {n: sums[n].plus(*tally) for n, tally in tallies.items() if tally.packets}
        return sums
