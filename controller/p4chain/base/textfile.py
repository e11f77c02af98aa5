"""Reads text files the way that editors really save them."""

from __future__ import annotations

import json
import re
from pathlib import Path

from p4chain.base.errors import InputError, Location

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
    """From UTF-8, or the form of Unicode that a byte-order mark names, as YAML and JSON have it."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        cause = f"byte {error.object[error.start]:#04x} is not {error.encoding.upper()} text"
        raise InputError(cause, "save the file as UTF-8", where._replace(line=line)) from None
    if "\0" in text:
        raise InputError("this is not a text file", "save it as UTF-8 text", where)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return (text if text.isascii() else text.translate(_INVISIBLE)).rstrip("\x1a")


def read_token(path: Path | None) -> str:
    if path is None:
        return ""
    token = read_text(path, 1 << 20).strip()
    if not re.fullmatch(r"[!-~]{16,1024}", token):
        cause = "a token is one word of 16 to 1,024 ASCII characters"
        raise InputError(cause, "make one with: openssl rand -hex 32", Location(str(path)))
    return token
