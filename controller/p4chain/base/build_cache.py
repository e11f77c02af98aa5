"""Where builds that can be made again are kept."""

from __future__ import annotations

import os
from pathlib import Path

from p4chain.base.errors import Failure


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "p4chain").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Failure(f"cannot make {folder}: {error.strerror}", "set XDG_CACHE_HOME") from None
    return folder
