"""The HTTP layer, `http`, and `replace` in bodies. h11 reads what comes out."""

import gzip
import random
import zlib

import pytest

from p4chain.base.errors import InputError
from tests.support.box import config_of, wire
from tests.support.http_messages import BLOCK, GET, GROW, OK, chunked, client_hello, messages, sized
from tests.support.scenarios import seeds
from tests.support.tcp_ends import CLIENT, SERVER, Connection

HELD = 256 << 10


@pytest.fixture
def connect(make_plane):
    return lambda *functions, **options: Connection(make_plane(wire(*functions)), **options).open()


@pytest.mark.parametrize("seed", seeds(8, 200))
def test_pipelined_messages_of_any_framing_and_coding_are_edited_whole(connect, seed):
    chance = random.Random(seed)
    codings = {b"": (bytes, bytes), b"gzip": (gzip.compress, gzip.decompress)}
    codings[b"deflate"] = (
        chance.choice([zlib.compress, lambda text: zlib.compress(text)[2:-4]]),
        lambda coded: zlib.decompress(coded, 15 if coded[0] & 15 == 8 else -15),
    )

    def message(start):
        body, coding = (
            b"".join(chance.choices([b"cat", b"ca", b"t", b" "], k=chance.choice([1, 30, 900]))),
            chance.choice([*codings]),
        )
        fields = b"Content-Encoding: %s\r\n" % coding if coding else b""
        return (
            chance.choice([sized, chunked])(start, codings[coding][0](body), fields),
            body,
            codings[coding][1],
        )

    connection = connect(
        GROW, "http: {request: {add: {Via: us}}}", "replace: {find: ger, with: n, in: http}"
    )
    requests = [message(b"POST /cat HTTP/1.1\r\nHost: cat\r\n") for _ in range(3)]
    responses = [message(OK) for _ in range(3)]
    for side, given, expected in ((CLIENT, requests, b"tin"), (SERVER, responses, b"tiger")):
        arrived = connection.say(
            side, b"".join(text for text, _, _ in given), chance.choice([13, 200, 1400])
        )
        read = messages(arrived, ["POST"] * 3 if side == SERVER else None)
        for (head, body), (_, original, decode) in zip(read, given, strict=True):
            assert decode(body) == original.replace(b"cat", expected)
            assert ((b"via", b"us") in head.headers) == (side == CLIENT)


@pytest.mark.parametrize(
    ("request_", "response"),
    [
        (GET.replace(b"GET", b"HEAD"), OK + b"Content-Length: 3\r\n\r\n"),
        (GET, b"HTTP/1.1 304 Not Modified\r\nContent-Length: 3\r\n\r\n"),
        (GET, b"HTTP/1.1 103 Early\r\nlink:  x\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n"),
        (GET, sized(b"HTTP/1.1 206 Partial\r\n", b"dog", b"Content-Range: bytes 0-2/9\r\n")),
        (GET, sized(OK, b"cat", b"Content-Encoding: br\r\n")),
        (GET, sized(OK, b"a dog", b"odd:spacing \r\nContent-MD5: x\r\n")),
        (GET, sized(OK, gzip.compress(b"a dog"), b"Content-Encoding: gzip\r\n")),
        (GET.replace(b"\r", b"") + b"\r\n", sized(OK, b"")),
    ],
    ids=[
        "head",
        "not modified",
        "informational",
        "range",
        "brotli",
        "no match",
        "gzip",
        "bare line feeds",
    ],
)
def test_what_it_does_not_edit_passes_byte_for_byte(connect, request_, response):
    connection = connect(GROW)
    assert connection.say(CLIENT, request_ + GET) == request_ + GET
    assert connection.say(SERVER, response + sized(OK, b"cat"), 7) == response + sized(OK, b"tiger")


@pytest.mark.parametrize(
    ("request_", "response"),
    [
        (
            GET[:-2] + b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
            b"HTTP/1.1 101 Switching\r\n\r\n",
        ),
        (b"CONNECT good.example:22 HTTP/1.1\r\n\r\nSSH-2.0-client\r\n", OK + b"\r\n"),
        (b"SSH-2.0-client\r\n", b"SSH-2.0-server\r\n"),
        (b"\0\1binary", b""),
    ],
    ids=["upgrade", "connect", "ssh", "binary"],
)
def test_other_protocols_pass_whole(connect, request_, response):
    connection, later = connect(GROW, BLOCK), sized(b"POST /admin HTTP/1.1\r\n", b"cat")
    assert connection.say(CLIENT, request_) == request_
    assert connection.say(SERVER, response + b"cat") == response + b"cat"
    assert connection.say(CLIENT, later) == request_ + later


def test_a_long_body_goes_out_chunked_or_ended_by_close(connect):
    body = b"cat." * (HELD // 4 + 1)
    connection = connect(GROW, scale=5, room=1 << 20)
    connection.say(CLIENT, GET)
    ((head, edited),) = messages(connection.say(SERVER, sized(OK, body)), ["GET"])
    assert edited == b"tiger." * (HELD // 4 + 1) and list(head.headers) == [
        (b"transfer-encoding", b"chunked")
    ]
    old = Connection(connection.plane, source_port=1, scale=5, room=1 << 20).open()
    old.say(CLIENT, b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    arrived = old.say(SERVER, sized(OK, body, b"Connection: keep-alive\r\n"))
    assert arrived == OK + b"Connection: close\r\n\r\n" + edited and all(
        end.has_all for end in old.ends
    )


def test_trailers_stay_and_a_body_that_ends_by_close_is_edited(connect):
    connection = connect(GROW)
    connection.say(CLIENT, GET + GET)
    arrived = connection.say(
        SERVER, chunked(OK, b"cat", trailer=b"Sum: cat\r\n") + OK + b"\r\ncat ca", closes=True
    )
    assert arrived.endswith(b"\r\ntiger\r\n0\r\nSum: cat\r\n\r\n" + OK + b"\r\ntiger ca")


def test_a_body_that_trickles_is_not_held_for_ever(connect):
    connection = connect(GROW)
    connection.say(CLIENT, GET)
    assert connection.say(SERVER, sized(OK, b"cat, and more")[:-8]) == b""
    connection.wait(3)
    assert connection.client.stream == OK + b"Transfer-Encoding: chunked\r\n\r\n7\r\ntiger, \r\n"


def test_a_body_that_is_cut_short_does_not_come_to_look_whole(connect):
    connection = connect(GROW)
    connection.say(CLIENT, GET)
    assert not connection.say(SERVER, chunked(OK, b"cat" * 9)[:-9], closes=True).endswith(
        b"0\r\n\r\n"
    )


def test_100_continue_is_answered_in_its_turn(connect):
    connection, post = connect(GROW), b"POST / HTTP/1.1\r\nHost: h\r\n"
    connection.say(CLIENT, GET + sized(post, b"cat", b"Expect: 100-continue\r\n")[:-3])
    assert connection.client.stream == b""
    assert (
        connection.say(SERVER, sized(OK, b"")) == sized(OK, b"") + b"HTTP/1.1 100 Continue\r\n\r\n"
    )
    assert connection.say(CLIENT, b"cat") == GET + sized(post, b"tiger")


PUT = b"PUT / HTTP/1.1\r\nHost: h\r\n"
LONG = b"dog." * (HELD // 4 + 999)


def upload(connect, function, body, fields=b""):
    """The sender pauses for longer than `wait` before the last bytes."""
    connection, request = connect(function, scale=5, room=1 << 20), sized(PUT, body, fields)
    connection.say(CLIENT, request[:-9])
    connection.wait(3)
    connection.say(CLIENT, request[-9:])
    return connection


@pytest.mark.parametrize(
    ("function", "body", "edited"),
    [
        (GROW, LONG, LONG),
        (GROW.replace("tiger", "cow"), LONG + b"cat", LONG + b"cow"),
        (GROW, b"a cat, and more", b"a tiger, and more"),
        (GROW, b"a cat and so", b"a tiger and so"),
    ],
    ids=["unchanged", "as long as before", "short", "a pause within a match"],
)
def test_an_upload_keeps_a_length(connect, function, body, edited):
    is_right = upload(connect, function, body).server.stream == sized(PUT, edited)
    assert is_right


def test_a_long_coded_upload_that_is_unchanged_goes_as_it_came(connect):
    body = gzip.compress(random.Random(1).randbytes(HELD + 9999).replace(b"cat", b""))
    fields = b"Content-Encoding: gzip\r\nContent-MD5: x\r\n"
    is_right = upload(connect, GROW, body, fields).server.stream == sized(PUT, body, fields)
    assert is_right


@pytest.mark.parametrize(
    ("function", "body"),
    [(GROW, b"cat" + LONG), (GROW[:-1] + ", uploads: chunked}", LONG + b"cat")],
    ids=["an early match", "by choice"],
)
def test_a_long_upload_that_changes_is_chunked(connect, function, body):
    ((head, edited),) = messages(upload(connect, function, body).server.stream)
    is_right = edited == body.replace(b"cat", b"tiger")
    assert is_right and (b"transfer-encoding", b"chunked") in head.headers


@pytest.mark.parametrize(
    ("body", "fields"),
    [(LONG + b"cat", b""), (b"at last, a cat", b"Content-Range: bytes 6-19/20\r\n")],
    ids=["a late match", "a resumed upload"],
)
def test_an_upload_that_outgrows_the_length_it_must_keep_is_refused(connect, body, fields):
    connection = upload(connect, GROW, body, fields)
    is_right = connection.server.stream == sized(PUT, body, fields)[:-9]
    assert is_right and connection.client.stream.startswith(b"HTTP/1.1 413 ")
    assert [record["alert"]["action"] for record in connection.plane.alerts] == ["blocked"]


def test_a_range_is_of_the_edited_body(make_plane):
    plane = make_plane(wire(GROW))
    for port, (asked, status, span, body) in enumerate(
        [
            (b"0-", 200, None, b"a tiger here"),
            (b"4-", 206, b"bytes 4-11/12", b"ger here"),
            (b"2-6", 206, b"bytes 2-6/12", b"tiger"),
            (b"11-99999999999", 206, b"bytes 11-11/12", b"e"),
            (b"12-", 416, b"bytes */12", b""),
            (b"-4", 200, None, b"a tiger here"),
            (b"0-1,4-", 200, None, b"a tiger here"),
            (b'4-\r\nIf-Range: "a"', 200, None, b"a tiger here"),
        ],
        start=1,
    ):
        connection = Connection(plane, source_port=port).open()
        assert connection.say(CLIENT, GET[:-2] + b"Range: bytes=%s\r\n\r\n" % asked) == GET
        response = sized(OK, b"a cat here", b"Accept-Ranges: bytes\r\n")
        ((head, got),) = messages(connection.say(SERVER, response, 30), ["GET"])
        fields = dict(head.headers)
        assert (head.status_code, fields.get(b"content-range"), got) == (status, span, body)
        assert b"accept-ranges" not in fields


def test_a_part_that_nobody_asked_for_does_not_pass_unedited(connect):
    connection = connect(GROW)
    connection.say(CLIENT, GET)
    part = sized(b"HTTP/1.1 206 Partial\r\n", b"cat", b"Content-Range: bytes 0-2/9\r\n")
    assert connection.say(SERVER, part) == b"" and connection.client.is_reset


def test_ranges_of_other_units_are_the_applications_own(connect):
    connection, request = connect(GROW), GET[:-2] + b"Range: items=0-0\r\n\r\n"
    start = b"HTTP/1.1 206 Partial\r\nContent-Range: items 0-0/9\r\n"
    assert connection.say(CLIENT, request) == request
    assert connection.say(SERVER, sized(start, b"cat")) == sized(start, b"tiger")


def test_a_server_is_offered_only_codings_that_can_be_edited(connect):
    asked = GET[:-2] + b"Accept-Encoding: br, gzip;q=0.5, zstd\r\n\r\n"
    assert connect(GROW).say(CLIENT, asked) == GET[:-2] + b"Accept-Encoding: gzip;q=0.5\r\n\r\n"


@pytest.mark.parametrize(
    ("line", "host", "status"),
    [
        ("GET /", "WWW.Bad.Example.:8080", 403),
        ("GET http://bad.example/", "good.example", 403),
        ("CONNECT bad.example:443", "good.example", 403),
        ("GET /x/..//%70rivate/a", "good.example", 403),
        ("GET   /admin?x", "any.example", 403),
        ("GET /", "xn--bcher-kva.example", 403),
        ("GET /", "good.example\r\nHost: bad.example", 400),
        ("GET /", "good.example\r\n bad.example", 400),
        ("POST /", "h\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", 400),
        ("POST /", "h\r\nContent-Length: 1\r\nContent-Length: 2", 400),
        ("POST /", "h\r\nTransfer-Encoding : chunked", 400),
        ("GET /", "h\r\nLong: " + "x" * 66000, 400),
        ("GET /private", "good.example", 0),
        ("GET /private/", "other.example", 0),
        ("GET /", "notbad.example", 0),
    ],
    ids=lambda value: str(value)[:16],
)
def test_requests_are_blocked_with_a_proper_reply(connect, line, host, status):
    connection, request = connect(BLOCK), f"{line} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
    assert connection.say(CLIENT, request, 3 if len(request) < 99 else 1400) == (
        b"" if status else request
    )
    assert [head.status_code for head, _ in messages(connection.client.stream, ["GET"])] == [
        status
    ][: bool(status)]
    assert all(end.has_all for end in connection.ends) == bool(status)
    assert [a["alert"]["action"] for a in connection.plane.alerts] == ["blocked"] * (status == 403)


def test_a_refusal_waits_for_earlier_responses_and_passes_the_functions_before_it(connect):
    edits = (
        "http: {response: {add: {Seen: 'yes'}}}",
        "replace: {find: Block, with: Stopp, in: http}",
    )
    connection = connect(*edits, BLOCK, "http: {response: {add: {Later: 'yes'}}}")
    assert connection.say(CLIENT, GET + GET.replace(b"good", b"bad") + GET) == GET
    (first, _), (second, body) = messages(connection.say(SERVER, sized(OK, b"one"), 5), ["GET"] * 2)
    assert [name for name, _ in first.headers] == [b"content-length", b"later", b"seen"]
    assert second.status_code == 403 and body == b"Stopped\n" and second.headers[-1][0] == b"seen"
    assert b"later" not in dict(second.headers)


def test_a_slow_request_cannot_pass_for_another_protocol(make_plane):
    plane = make_plane(wire(BLOCK))
    for port, method in enumerate((b"GET", b"G", b"PURGE"), start=1):
        connection = Connection(plane, source_port=port).open()
        connection.say(CLIENT, method + b" /adm" * (method != b"G"))
        connection.wait(5)
        connection.say(CLIENT, b"ET /adm" * (method == b"G") + b"in HTTP/1.1\r\n\r\n")
        assert b"admin" not in connection.server.stream


def test_fields_are_removed_set_and_added(connect):
    connection = connect(
        "http: {request: {remove: [cookie], set: {HOST: other, New: '1'}, add: {Via: us}}}"
    )
    given = b"GET / HTTP/1.1\r\nCookie: a\r\nHost: h\r\nVia: them\r\ncookie: b\r\n\r\n"
    assert (
        connection.say(CLIENT, given)
        == b"GET / HTTP/1.1\r\nHOST: other\r\nVia: them\r\nNew: 1\r\nVia: us\r\n\r\n"
    )


@pytest.mark.parametrize("record_size", [3, 9999])
@pytest.mark.parametrize(("name", "is_blocked"), [("a.bad.example", True), ("good.example", False)])
def test_tls_is_blocked_by_server_name_however_the_hello_is_cut(
    connect, name, is_blocked, record_size
):
    connection, hello = connect(BLOCK), client_hello(name, record_size)
    assert connection.say(CLIENT, hello, 50) == (b"" if is_blocked else hello)
    assert connection.client.stream == b"\x15\3\3\0\2\2\x31" * is_blocked


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ('http: {request: {set: {A: "b\\r\\nC: d"}}}', "not a field's value"),
        ("http: {request: {add: {'A B': c}}}", "not a field's name"),
        ("http: {response: {remove: content-length}}", "where the message ends"),
        ("http: {block: 'two words'}", "not a host or a URL"),
        ("http: {block: 'a*b.example'}", "not a host or a URL"),
        ("replace: {find: '(', with: b, regex: true}", "missing closing parenthesis"),
        ("replace: {find: a, with: $1, regex: true}", "no group 1"),
        ("replace: {find: '', with: b}", "find"),
        ("replace: {find: a}", "'with' is missing"),
        ("replace: {find: a, with: b, in: sctp}", "'tcp', 'udp' or 'http'"),
    ],
)
def test_a_fault_in_the_options_is_named(function, words):
    with pytest.raises(InputError, match=words) as caught:
        config_of(wire(function))
    assert caught.value.where.line == 7
