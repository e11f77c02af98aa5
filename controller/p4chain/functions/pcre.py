"""Checks patterns with PCRE2, the library that the workers match them with."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

from p4chain.base.errors import Failure, InputError, quoted

MAX_PATTERN_BYTES = 16384
CASELESS = 0x8
# By the letters that rules use.
FLAGS = {"i": CASELESS, "s": 0x20, "m": 0x400, "x": 0x80, "A": 0x80000000, "E": 0x10, "G": 0x40000}
_NEVER_UTF, _CAPTURE_COUNT = 0x1000, 4


@functools.cache
def library() -> ctypes.CDLL:
    try:
        pcre = ctypes.CDLL("libpcre2-8.so.0")
    except OSError:
        raise Failure("PCRE2 is not installed", "apt-get install libpcre2-8-0") from None
    pcre.pcre2_compile_8.restype = c_void_p
    pcre.pcre2_compile_8.argtypes = [c_char_p, c_size_t, c_uint32, c_void_p, c_void_p, c_void_p]
    return pcre


def group_count(pattern: bytes, flags: int) -> int:
    if len(pattern) > MAX_PATTERN_BYTES:
        raise InputError(f"a pattern has at most {MAX_PATTERN_BYTES:,} bytes", "shorten it")
    pcre, error, place, count = library(), c_int(), c_size_t(), c_uint32()
    code = c_void_p(
        pcre.pcre2_compile_8(
            pattern, len(pattern), flags | _NEVER_UTF, byref(error), byref(place), None
        )
    )
    if not code:
        pcre.pcre2_get_error_message_8(error, message := ctypes.create_string_buffer(256), 256)
        cause = f"{quoted(pattern.decode(errors='replace'))} is not a regular expression"
        raise InputError(f"{cause}: {message.value.decode()}", f"see byte {place.value} of it")
    pcre.pcre2_pattern_info_8(code, _CAPTURE_COUNT, byref(count))
    pcre.pcre2_code_free_8(code)
    return count.value
