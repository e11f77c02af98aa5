"""What a rule can look at. The names are those of the data plane's rule_set.cpp."""

from __future__ import annotations

from typing import NamedTuple

TO_SERVER, TO_CLIENT, BOTH = 1, 2, 3
RAW, BODY = "raw", "body"


class Buffer(NamedTuple):
    name: str  # with a capital, that of a header field
    directions: int = BOTH


PAYLOAD = Buffer(RAW)
_REQUEST = ("uri", "uri.raw", "method", "host", "host.raw", "request_line")
_RESPONSE = ("stat_code", "stat_msg", "response_line")
_EITHER = ("header", "header.raw", "header_names", "cookie", "protocol", "start")

# The keywords that the conditions follow.
STICKY = {f"http.{name}": Buffer(name, TO_SERVER) for name in _REQUEST}
STICKY |= {f"http.{name}": Buffer(name, TO_CLIENT) for name in _RESPONSE}
STICKY |= {f"http.{name}": Buffer(name) for name in _EITHER}
STICKY |= {
    "http.user_agent": Buffer("User-Agent", TO_SERVER),
    "http.referer": Buffer("Referer", TO_SERVER),
    "http.accept": Buffer("Accept", TO_SERVER),
    "http.accept_enc": Buffer("Accept-Encoding", TO_SERVER),
    "http.accept_lang": Buffer("Accept-Language", TO_SERVER),
    "http.connection": Buffer("Connection"),
    "http.content_type": Buffer("Content-Type"),
    "http.content_len": Buffer("Content-Length"),
    "http.location": Buffer("Location", TO_CLIENT),
    "http.server": Buffer("Server", TO_CLIENT),
    "http.request_body": Buffer(BODY, TO_SERVER),
    "http.response_body": Buffer(BODY, TO_CLIENT),
    "file.data": Buffer(BODY),
    "file_data": Buffer(BODY),
    "pkt_data": PAYLOAD,
    "raw_data": PAYLOAD,
}

# The keywords that follow a content, with the letters that a pcre has for them.
_MODIFIERS = {
    "http_uri": ("U", "uri"),
    "http_raw_uri": ("I", "uri.raw"),
    "http_method": ("M", "method"),
    "http_host": ("W", "host"),
    "http_raw_host": ("Z", "host.raw"),
    "http_header": ("H", "header"),
    "http_raw_header": ("D", "header.raw"),
    "http_cookie": ("C", "cookie"),
    "http_raw_cookie": ("K", "cookie"),
    "http_user_agent": ("V", "user_agent"),
    "http_stat_code": ("S", "stat_code"),
    "http_stat_msg": ("Y", "stat_msg"),
    "http_client_body": ("P", "request_body"),
    "http_server_body": ("Q", "response_body"),
}
MODIFIERS = {keyword: STICKY[f"http.{name}"] for keyword, (_, name) in _MODIFIERS.items()}
LETTERS = {letter: STICKY[f"http.{name}"] for letter, name in _MODIFIERS.values()}
# Suricata's later ones were sticky with an underscore too.
STICKY |= {
    older: buffer
    for keyword, buffer in STICKY.items()
    if (older := keyword.replace("http.", "http_")) not in MODIFIERS and "." not in older
}
