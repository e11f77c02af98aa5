"""`p4chain run` and `p4chain serve`: a controller, its API and its deployment, until a signal."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from p4chain.api.access import Access
from p4chain.base.collector import without_collections
from p4chain.base.errors import Failure, InputError
from p4chain.base.faults import as_failure
from p4chain.base.output import (
    MAX_WARNINGS,
    complain,
    counted,
    drop_notice,
    say,
    start_logging,
    timestamp,
)
from p4chain.cli.launch import make_deployment
from p4chain.cli.summary import say_summary
from p4chain.config.chains import Config
from p4chain.config.source import Source
from p4chain.config.target import Target
from p4chain.deploy.deployment import Deployment, Hung, Stopped
from p4chain.deploy.switches import await_any_switch
from p4chain.functions.base import Json
from p4chain.processes.detached import Detached
from p4chain.service import views
from p4chain.service.controller import Controller
from p4chain.service.etcd import EtcdAddress
from p4chain.service.etcd_store import EtcdStore
from p4chain.service.events import Events
from p4chain.service.leadership import Leadership
from p4chain.service.store import AnyStore, Store, default_folder
from p4chain.service.tracing import Watches
from p4chain.workers.protocol import advert_text

_POLL_SECONDS = 0.1
_TEND_SECONDS = 0.2
_RETRY_SECONDS = 1
# The least time between two starts of a data plane that keeps stopping, and when that is forgotten.
_BACK_OFF_SECONDS, _STEADY_SECONDS = (0, 0, 0, 2, 4, 8), 60


class Settings(NamedTuple):
    file: Path | None
    target: Target
    cores: int = 1
    state: Path | None = None
    access: Access = Access()
    logs_json: bool = False
    # `serve` waits for its switch however long it takes, and leaves it running when it stops.
    is_service: bool = False
    store: str | None = None  # in place of SQLite
    replaces: bool = False


def _log_text(event: Json) -> None:
    if event["kind"] in ("warning", "error"):
        complain(event["kind"], event["message"])
    else:
        say(json.dumps(event["alert"]) if "alert" in event else event["message"])


def _drop_record(lines: int) -> str:
    head = {"time": timestamp(), "level": "warning", "kind": "warning"}
    return json.dumps(head | {"message": drop_notice(lines), "dropped_lines": lines})


def _tell_systemd(state: str) -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", ""):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def run(settings: Settings, adapt: Callable[[Config], Config] = lambda config: config) -> None:
    # Until the loop takes the signals over, they unwind the stack and so undo everything.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if settings.logs_json:
        start_logging(_drop_record)
        events = Events(lambda event: say(json.dumps(event)))
    else:
        start_logging()
        events = Events(_log_text)
    file = Source.read(settings.file) if settings.file else None
    if not (settings.state or settings.file or settings.store):
        raise InputError(
            "there is nothing to serve", "name a chain file, or a --state that has one"
        )
    if settings.replaces and file is None:
        raise InputError("--replace needs a chain file", "name one")
    with contextlib.ExitStack() as stack:
        stack.callback((store := _open_store(settings, events)).close)
        controller = Controller(
            store, settings.target, events, file, adapt, replaces=settings.replaces
        )
        _Running(settings, controller, stack).until_stopped()


def _open_store(settings: Settings, events: Events) -> AnyStore:
    folder = settings.state or default_folder(settings.file or Path())
    if not settings.store:
        return Store(folder)
    if (address := EtcdAddress.parse(settings.store)).is_exposed:
        events.tell(
            "warning", f"{address} is reached without TLS, and holds keys and the hash seed"
        )
    return EtcdStore(address, folder)


class _Running:
    def __init__(
        self, settings: Settings, controller: Controller, stack: contextlib.ExitStack
    ) -> None:
        self._settings = settings
        self._controller = controller
        self._events = controller.events
        self._stack = stack
        self._watches = Watches()
        self._deployment: Deployment | None = None
        self._with_deployment = contextlib.ExitStack()
        self._signals: list[int] = []
        self._started_at, self._restarts = 0.0, 0
        self._is_leaving = self._was_silent = False
        self._last_trouble = ""
        self._where_to_look = ""
        self._written = 0
        election = controller.store.election
        self._leadership = election and Leadership(controller, election, self._leave_deployment)
        self._is_service = settings.is_service or election is not None

    def until_stopped(self) -> None:
        listener = self._listen()
        for notice in self._controller.current.plan.config.warnings[:MAX_WARNINGS]:
            self._warn(str(notice))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda caught, _: self._catch(caught))
        self._stack.callback(self._leave_deployment)
        if not self._leadership:
            self._enter_deployment()
        # These two take about as long as a data plane takes to start, so they overlap with that.
        with without_collections():
            self._controller.encode_ahead()
            from p4chain.api.app import make_app
            from p4chain.api.server import serving
        # Whoever waits for `run` to answer expects the data plane to be up by then.
        while not self._is_service and not self._attach_at_first():
            if self._sleep(_TEND_SECONDS):
                return
        if listener is not None:
            app = make_app(self._controller, self._watches)
            self._stack.enter_context(serving(app, self._settings.access, listener))
        if self._is_service:
            self._events.tell("start", f"Serving {self._settings.target.name}{self._where_to_look}")
        else:
            with contextlib.suppress(Failure):  # it has stopped already, as the loop will find
                self._announce()
        _tell_systemd("READY=1")
        while not self._sleep(self._supervise()):
            pass
        if self._controller.is_attached and not self._settings.logs_json:
            with contextlib.suppress(Failure):
                say_summary(views.counters(self._controller, groups=not self._settings.is_service))

    def _catch(self, number: int) -> None:
        self._signals.append(number)
        # The loop may be waiting for a data plane that hangs.
        if number != signal.SIGHUP and self._process:
            self._process.hurry()

    @property
    def _process(self) -> Detached | None:
        return self._deployment.switch.process if self._deployment else None

    def _warn(self, text: str) -> None:
        self._events.tell("warning", text)

    def _listen(self) -> socket.socket | None:
        access = self._settings.access
        try:
            listener = self._stack.enter_context(access.listen())
        except Failure as failure:
            if access.address or self._settings.is_service or isinstance(failure, InputError):
                raise
            self._warn(f"running without the API: {failure}")
            return None
        if access.path:
            self._stack.callback(access.path.unlink, missing_ok=True)
        self._where_to_look = f"; API and page at {access.url_of(listener)}"
        if election := self._controller.store.election:
            election.name += f" at {access.url_of(listener)}"
        return listener

    def _sleep(self, seconds: float) -> bool:
        """Gives whether to stop."""
        deadline = time.monotonic() + seconds
        while not self._signals and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        while self._signals:
            if self._signals.pop(0) != signal.SIGHUP:
                return True
            self._reload()
        return False

    def _enter_deployment(self) -> None:
        config, store = self._controller.current.plan.config, self._controller.store
        self._started_at = time.monotonic()
        self._with_deployment.close()  # of an attempt that failed
        self._deployment = make_deployment(
            config,
            self._settings.target,
            self._settings.cores,
            store,
            self._events.tell,
            self._with_deployment,
        )
        if self._settings.target.switch and not self._is_service:
            await_any_switch(self._deployment)

    def _leave_deployment(self) -> None:
        """If it fails, the loop calls it again."""
        self._is_leaving = True
        is_ours = self._settings.target.switch is None
        try:
            self._controller.detach(withdraws=not (is_ours or self._is_service))
        finally:
            self._with_deployment.close()
            if self._deployment is not None:
                self._deployment.close()
            self._deployment = None
        self._is_leaving = self._was_silent = False

    def _attach_at_first(self) -> bool:
        """A data plane that cannot start ends the command. One that hangs is replaced."""
        try:
            return self._attach()
        except Hung as hung:
            self._give_up(hung)
            return False

    def _attach(self) -> bool:
        if self._deployment is None:
            self._enter_deployment()
        assert self._deployment is not None
        try:
            if missing := self._deployment.missing():
                self._deployment.check()
                self._note(f"Waiting {missing}")
                if self._leadership and self._deployment.workers.has_any:
                    self._leadership.note_progress()
                return False
            self._written = self._controller.attach(self._deployment)
        except Failure:
            self._deployment.check()
            raise
        for worker in () if self._settings.target.has_port_layer else self._deployment.workers.all:
            self._events.tell("start", f"Worker {advert_text(worker.advert())}")
        return True

    def _announce(self) -> None:
        assert self._deployment is not None
        current = self._controller.current
        names = ", ".join(port.name for port in current.plan.config.topology.ports)
        done = f"revision {current.revision.number}, {counted(self._written, 'update')} written"
        drivers = self._controller.reconciler.ports.drivers() * self._settings.target.has_port_layer
        more = "".join(f"; {text}" for text in drivers) + self._where_to_look
        self._events.tell("start", f"Running on {names} ({self._deployment.details}; {done}){more}")
        self._last_trouble = ""

    def _note(self, text: str) -> None:
        if text != self._last_trouble:
            self._events.tell("trouble", text)
        self._last_trouble = text

    def _supervise(self) -> float:
        """Gives how long to wait. No exception ends the loop, since forwarding would end too."""
        try:
            try:
                self._tend()
            except Stopped as stopped:
                self._give_up(stopped)
        except Exception as error:
            if not self._is_leaving and self._process and self._process.has_hung:
                return 0  # that is why, and the next round says so
            self._note(str(as_failure(error)))
            return (
                _TEND_SECONDS
                if self._leadership or self._controller.is_attached
                else _RETRY_SECONDS
            )
        return _TEND_SECONDS

    def _tend(self) -> None:
        if self._is_leaving:
            self._leave_deployment()
        if self._leadership and not self._leadership.is_held():
            return
        if self._deployment is not None:
            self._deployment.check()
            if self._is_silent():
                return
        elif time.monotonic() < self._started_at + self._back_off:
            return
        if not self._controller.is_attached:
            if not self._attach():
                return
            self._announce()
        self._controller.tend()
        self._watches.tend()

    def _is_silent(self) -> bool:
        """A call would only wait until it answers again or is killed."""
        is_silent = self._process is not None and self._process.is_silent()
        if is_silent and not self._was_silent:
            self._events.tell("trouble", "the data plane does not answer")
        elif self._was_silent and not is_silent:
            self._events.tell("repair", "the data plane answers again")
        self._was_silent = is_silent
        return is_silent

    @property
    def _back_off(self) -> float:
        return _BACK_OFF_SECONDS[min(self._restarts, len(_BACK_OFF_SECONDS) - 1)]

    def _give_up(self, stopped: Stopped) -> None:
        ran = time.monotonic() - self._started_at
        self._restarts = self._restarts + 1 if ran < _STEADY_SECONDS else 1
        when = f" in {wait} s" if (wait := round(self._back_off - ran)) > 0 else ""
        again = "" if self._is_stopping else f"\n  starting it again{when}, without its sessions"
        self._events.tell("error", f"{stopped}{again}")
        self._leave_deployment()

    @property
    def _is_stopping(self) -> bool:
        return any(number != signal.SIGHUP for number in self._signals)

    def _reload(self) -> None:
        try:
            if self._settings.file is None:
                raise InputError("there is no chain file to read again")
            outcome = self._controller.reload(Source.read(self._settings.file))
            for notice in outcome.after.plan.config.warnings[:MAX_WARNINGS]:
                self._warn(str(notice))
        except Exception as error:
            self._events.tell("error", f"{as_failure(error)}\n  nothing was changed")
