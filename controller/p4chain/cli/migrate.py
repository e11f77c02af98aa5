"""`p4chain migrate`: from SQLite to etcd."""

from __future__ import annotations

import contextlib
from pathlib import Path

from p4chain.base.errors import InputError, Location
from p4chain.base.output import counted, say
from p4chain.service.etcd import EtcdAddress
from p4chain.service.etcd_store import EtcdStore
from p4chain.service.store import Store, default_folder


def migrate(file: Path | None, state: Path | None, url: str) -> None:
    address = EtcdAddress.parse(url)
    folder = state or default_folder(file or Path())
    empty = InputError(
        "there is no state to copy",
        "name the chain file or the --state that the controller ran with",
        Location(str(folder)),
    )
    if not (folder / "p4chain.db").is_file():
        raise empty
    with (
        contextlib.closing(Store(folder)) as old,
        contextlib.closing(EtcdStore(address, folder)) as new,
    ):
        if not old.history():
            raise empty
        count = new.copy_from(old)
    say(f"Copied {counted(count, 'revision')} to {address}. Start the controllers on it.")
