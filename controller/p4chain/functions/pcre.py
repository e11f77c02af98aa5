"""Checks patterns with PCRE2, the library that the workers match them with."""

from __future__ import annotations

from p4chain.base.errors import Failure, InputError, quoted

MAX_PATTERN_BYTES = 16384
CASELESS = 0x8
# By the letters that rules use.
FLAGS = {"i": CASELESS, "s": 0x20, "m": 0x400, "x": 0x80, "A": 0x80000000, "E": 0x10, "G": 0x40000}


def group_count(pattern: bytes, flags: int) -> int:
    if len(pattern) > MAX_PATTERN_BYTES:
        raise InputError(f"a pattern has at most {MAX_PATTERN_BYTES:,} bytes", "shorten it")
    try:
        # Only now: the build itself imports this package, and so do commands that need no build.
        from p4chain.functions import _pcre
    except ImportError as error:
        fix = "apt-get install libpcre2-8-0; in a checkout, run make"
        raise Failure(f"cannot load PCRE2: {error}", fix) from None
    try:
        return _pcre.group_count(pattern, flags)
    except ValueError as error:
        message, offset = error.args
        cause = f"{quoted(pattern.decode(errors='replace'))} is not a regular expression"
        raise InputError(f"{cause}: {message}", f"see byte {offset} of it") from None
