"""IPFIX messages (RFC 7011) around the records of the data plane's flow_cache.cpp."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

# Information elements and their sizes.
_COMMON = (
    (7, 2),  # sourceTransportPort
    (11, 2),  # destinationTransportPort
    (4, 1),  # protocolIdentifier
    (6, 2),  # tcpControlBits
    (10, 4),  # ingressInterface
    (2, 8),  # packetDeltaCount
    (1, 8),  # octetDeltaCount
    (152, 8),  # flowStartMilliseconds
    (153, 8),  # flowEndMilliseconds
    (136, 1),  # flowEndReason
)
_TEMPLATES = {256: ((8, 4), (12, 4), *_COMMON), 257: ((27, 16), (28, 16), *_COMMON)}
_VERSION, _TEMPLATE_SET = 10, 2
_MOST_RECORD_BYTES = 1100  # with the templates, a message fits IPv6's smallest MTU
_TEMPLATE_SECONDS = 30


def _set(number: int, body: bytes) -> bytes:
    return struct.pack("!HH", number, 4 + len(body)) + body


_TEMPLATE_RECORDS = b"".join(
    struct.pack("!HH", *pair)
    for number, fields in _TEMPLATES.items()
    for pair in ((number, len(fields)), *fields)
)


class Exporter:
    """One observation domain."""

    def __init__(self, domain: int) -> None:
        self.exported = 0
        self._domain = domain
        self._templates_due = 0

    def messages(self, records: Sequence[bytes], now: int) -> Iterator[bytes]:
        """`records` are for IPv4 and for IPv6. `now` is in seconds."""
        for (number, fields), data in zip(_TEMPLATES.items(), records, strict=True):
            size = sum(size for _, size in fields)
            step = _MOST_RECORD_BYTES // size * size
            for part in (data[start : start + step] for start in range(0, len(data), step)):
                body = _set(number, part)
                if now >= self._templates_due:
                    body = _set(_TEMPLATE_SET, _TEMPLATE_RECORDS) + body
                    self._templates_due = now + _TEMPLATE_SECONDS
                head = _VERSION, 16 + len(body), now, self.exported % 2**32, self._domain
                yield struct.pack("!HHIII", *head) + body
                self.exported += len(part) // size
