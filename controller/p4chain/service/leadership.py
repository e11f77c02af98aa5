"""Takes the lead of the controllers that share a store, and gives it up."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from p4chain.base.errors import Failure
from p4chain.service.controller import Controller
from p4chain.service.election import Election

# A leader that reaches no switch or no worker lets another try. If none does better, they take
# turns ever more slowly.
_PATIENCE_SECONDS, _LONGEST_PATIENCE_SECONDS = 2.5, 60
_ABSTENTION_SECONDS = 1


class Leadership:
    def __init__(
        self, controller: Controller, election: Election, leave: Callable[[], None]
    ) -> None:
        """`leave` lets go of the switches and the workers."""
        self._controller = controller
        self._election = election
        self._leave = leave
        self._is_held = False
        self._useful_at = self._abstains_until = 0.0
        self._patience = _PATIENCE_SECONDS
        self._told = ""

    def is_held(self) -> bool:
        """Call it a few times a second."""
        if self._is_held and not self._election.is_leader:
            self._step_down("it has lost its lease in etcd")
        elif self._is_held and self._should_let_another_try():
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE_SECONDS)
            self._abstains_until = time.monotonic() + _ABSTENTION_SECONDS
            self._step_down("it reaches no switch or no worker")
        if not self._is_held and time.monotonic() >= self._abstains_until:
            self._stand_for_election()
        return self._is_held

    def note_progress(self) -> None:
        self._useful_at = time.monotonic()

    def _should_let_another_try(self) -> bool:
        controller = self._controller
        if (
            controller.is_attached
            and controller.reconciler.switch
            and any(controller.reconciler.workers.ready())
        ):
            self._useful_at, self._patience = time.monotonic(), _PATIENCE_SECONDS
        with contextlib.suppress(Failure):
            return (
                time.monotonic() > self._useful_at + self._patience and self._election.has_rivals()
            )
        return False

    def _step_down(self, why: str) -> None:
        self._is_held = False
        self._election.resign()
        self._tell(f"No longer leading: {why}")
        self._leave()

    def _stand_for_election(self) -> None:
        # First, so that one that cannot compile the configuration never leads.
        self._controller.catch_up()
        if not self._election.campaign():
            self._tell(f"Standing by; the leader is {self._election.leader}")
            return
        try:
            self._controller.catch_up()
        except Exception:
            self._election.resign()
            raise
        self._is_held, self._useful_at = True, time.monotonic()
        self._tell("Leading")

    def _tell(self, news: str) -> None:
        if news != self._told:
            self._controller.events.tell("leader", news)
        self._told = news
