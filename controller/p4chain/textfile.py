"""Reads text files the way that editors really save them."""

from __future__ import annotations

import codecs
from pathlib import Path

from p4chain.errors import InputError, Location

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What pasting from a web page or joining two files leaves behind.
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\ufeff": None, "\u200b": None})


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, with plain spaces and newlines."""
    where = Location(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read the file: {reason}", "check the path", where) from None
    if len(data) > max_bytes:
        raise InputError(
            f"the file is larger than the limit of {max_bytes >> 20} MiB", "split it", where
        )
    return plain_text(data, where)


def plain_text(data: bytes, where: Location) -> str:
    text = _decode(data)
    if "\0" in text:
        raise InputError("this is not a text file", "save it as UTF-8 text", where)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return (text if text.isascii() else text.translate(_INVISIBLE)).rstrip("\x1a")


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        # Keywords are ASCII, so only comments can hold what a legacy code page changes.
        return data.decode("cp1252", errors="replace")
