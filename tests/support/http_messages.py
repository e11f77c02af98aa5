"""HTTP messages and TLS hellos to send, and h11 to read what arrives."""

import ssl

import h11
import pytest

GROW = "replace: {find: cat, with: tiger, in: http}"
BLOCK = "http: {block: [bad.example, 'https://good.example/private/', /admin, 'Bücher.example']}"
GET = b"GET / HTTP/1.1\r\nHost: good.example\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\n"


def sized(start, body, fields=b""):
    return start + fields + b"Content-Length: %d\r\n\r\n" % len(body) + body


def chunked(start, body, fields=b"", step=5, trailer=b""):
    pieces = (body[at : at + step] for at in range(0, len(body), step))
    chunks = b"".join(b"%X;a=b\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return (
        start
        + fields
        + b"Transfer-Encoding: chunked\r\n\r\n"
        + chunks
        + b"0\r\n"
        + trailer
        + b"\r\n"
    )


def messages(data, methods=None):
    """Each message's head and body. With the methods that were asked, they are responses."""
    found = []
    while data:
        reader = h11.Connection(h11.SERVER if methods is None else h11.CLIENT)
        if methods is not None:
            reader.send(
                h11.Request(method=methods[len(found)], target="/", headers=[("Host", "h")])
            )
        reader.receive_data(data)
        head, body = reader.next_event(), b""
        while isinstance(event := reader.next_event(), h11.Data):
            body += event.data
        assert isinstance(event, h11.EndOfMessage)
        found.append((head, body))
        data = reader.trailing_data[0]
    return found


def client_hello(name, record_size):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(
            incoming, outgoing, server_hostname=name
        ).do_handshake()
    message = outgoing.read()[5:]
    parts = (message[at : at + record_size] for at in range(0, len(message), record_size))
    return b"".join(b"\x16\3\1" + len(part).to_bytes(2) + part for part in parts)
