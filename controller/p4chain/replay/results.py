"""The files that a replay writes. They appear only once it has succeeded."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from p4chain.base.errors import InputError, Location
from p4chain.captures.writers import PcapngWriter, PcapWriter
from p4chain.config.chains import Config
from p4chain.functions.reasons import DROP_REASONS
from p4chain.functions.replay import ReplayPart
from p4chain.functions.runtime import Consult
from p4chain.pipeline.traffic import NO_FUNCTION, Event, Frame, Kind
from p4chain.workers.reports import alert_record

DROPPED, ALERTS = "dropped.pcapng", "alerts.json"


class Results:
    def __init__(
        self,
        config: Config,
        parts: Sequence[ReplayPart],
        folder: Path,
        files: contextlib.ExitStack,
        *,
        nanoseconds: bool,
    ) -> None:
        self._config = config
        names = [port.name for port in config.topology.ports]
        self._ports = [
            PcapWriter(
                files.enter_context((folder / f"{name}.pcap").open("wb")), nanoseconds=nanoseconds
            )
            for name in names
        ]
        self._dropped = PcapngWriter(files.enter_context((folder / DROPPED).open("wb")), names)
        self._alerts = files.enter_context((folder / ALERTS).open("w"))
        self._folder, self._parts = folder, parts
        self._latest = 0

    def write_parts(self, consult: Consult, *, is_last: bool) -> None:
        for part in self._parts:
            part.write(self._folder, consult, self._latest, is_last=is_last)

    def record(self, event: Event, cause: Frame) -> None:
        self._latest = cause.time
        if event.kind in (Kind.SENT, Kind.MADE):
            self._ports[event.port].write(cause.time, event.data)
        elif event.kind == Kind.DROPPED:
            detail = DROP_REASONS[event.reason]
            if event.function != NO_FUNCTION:
                case = self._config.functions[event.function].cases[event.case]
                detail = f"{case.where}: {case.text}"
            self._dropped.write(cause.time, cause.port, cause.data, f"{event.reason}: {detail}")
        elif event.kind == Kind.ALERT:
            print(json.dumps(alert_record(self._config, event, cause.time)), file=self._alerts)


@contextlib.contextmanager
def results_in(
    folder: Path,
    config: Config,
    parts: Sequence[ReplayPart],
    inputs: Sequence[Path],
    *,
    nanoseconds: bool,
) -> Iterator[Results]:
    names = [DROPPED, ALERTS, *(f"{port.name}.pcap" for port in config.topology.ports)]
    names += [name for part in parts for name in part.files]
    with staged_files(folder, names, inputs) as scratch, contextlib.ExitStack() as files:
        yield Results(config, parts, scratch, files, nanoseconds=nanoseconds)


@contextlib.contextmanager
def staged_files(folder: Path, names: Sequence[str], inputs: Sequence[Path]) -> Iterator[Path]:
    """Gives a place to write them, from which they move to `folder` if all goes well."""
    for target in (folder / name for name in names):
        if target.is_dir() or (target.exists() and any(map(target.samefile, inputs))):
            cause = "the replay would overwrite this " + ("folder" if target.is_dir() else "input")
            raise InputError(cause, "choose another --out", Location(str(target)))
    # On the same file system, and where a failure leaves no new folder behind.
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".p4chain-", dir=nearest)
    except OSError as error:
        cause = f"cannot write there: {error.strerror}"
        raise InputError(cause, "choose another --out", Location(str(folder))) from None
    with scratch:
        yield Path(scratch.name)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (Path(scratch.name) / name).replace(folder / name)
