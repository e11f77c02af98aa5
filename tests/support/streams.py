"""Stream functions, as a chain file gives them."""

import re

WATCH = """ips: {rules: 'alert ip any any <> any any (content:"abba"; sid:1;)'}"""
GUARD = """ips: {rules: 'drop ip any any <> any any (content:"evil"; sid:2;)'}"""
# A function, and what it makes of a whole stream.
EDITS = [
    ({"find": "ab", "with": "abab"}, lambda text: text.replace(b"ab", b"abab")),
    ({"find": "aab", "with": ""}, lambda text: text.replace(b"aab", b"")),
    ({"find": "aaab", "with": "aaac"}, lambda text: text.replace(b"aaab", b"aaac")),
    ({"find": "ababc", "with": "aba"}, lambda text: text.replace(b"ababc", b"aba")),
    ({"find": "bab", "with": "cac"}, lambda text: text.replace(b"bab", b"cac")),
    ({"find": "ccc", "with": "b" * 150}, lambda text: text.replace(b"ccc", b"b" * 150)),
    ({"find": "ABC", "with": "c", "nocase": True}, lambda text: text.replace(b"abc", b"c")),
    ({"find": "a(b+)c", "with": "$1$1", "regex": True}, lambda t: re.sub(rb"a(b+)c", rb"\1\1", t)),
    ({"find": "[^c]+", "with": "a", "regex": True}, lambda text: re.sub(rb"[^c]+", b"a", text)),
    (
        {"find": "^a|(?<=cb)a(?!a)|b$", "with": "cc", "regex": True},
        lambda t: re.sub(rb"^a|(?<=cb)a(?!a)|b$", b"cc", t),
    ),
]
