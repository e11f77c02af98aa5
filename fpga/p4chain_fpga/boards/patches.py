"""Changes to the user's copy of a board's own sources."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from p4chain.base.errors import InputError, Location

_MARK = b"/* Changed by p4chain. */\n"


class Patch(NamedTuple):
    files: str  # a glob
    replacements: dict[str, str]  # by regular expression


def _patched(path: Path, patch: Patch) -> bytes:
    text = path.read_bytes()
    for pattern, replacement in patch.replacements.items():
        text, count = re.subn(pattern.encode(), replacement.encode(), text)
        if not count:
            cause = f"p4chain does not know this version of the file: nothing matches {pattern}"
            raise InputError(cause, "use a release that docs/fpga.md names", Location(str(path)))
    return text + b"\n" + _MARK


def apply(patches: Sequence[Patch], folder: Path) -> list[Path]:
    """Gives the files that it changed. It changes none unless every patch fits, and none twice."""
    texts: dict[Path, bytes] = {}
    try:
        for patch in patches:
            if not (paths := sorted(folder.glob(patch.files))):
                cause, fix = f"there is no {patch.files}", "check the path"
                raise InputError(cause, fix, Location(str(folder)))
            texts |= {p: _patched(p, patch) for p in paths if _MARK not in p.read_bytes()}
        for path, text in texts.items():
            path.write_bytes(text)
    except OSError as error:
        cause, where = f"cannot change it: {error.strerror}", Location(str(error.filename))
        raise InputError(cause, "use a copy that you own", where) from None
    return list(texts)
