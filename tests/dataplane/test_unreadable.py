"""What cannot be read does not get past a rule that could drop it, or a block list."""

import gzip

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.l2 import Ether

from tests.support.box import routed, wire
from tests.support.certificates import make_certificates
from tests.support.http_messages import BLOCK, GET, GROW, OK, chunked, client_hello, sized
from tests.support.ips import ANY, ips
from tests.support.packets import udp
from tests.support.tcp_ends import CLIENT, SERVER, Connection

DROP_BODY = f'drop {ANY} (http.response_body; content:"evil";)'
DROP_URI = f'drop {ANY} (http.uri; content:"/admin";)'
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMA\r\n"
ONCE = gzip.compress(b"an evil text")
HIDDEN = {
    "brotli": sized(OK, b"\x8b\1\x80text\3", b"Content-Encoding: br\r\n"),
    "twice": sized(OK, gzip.compress(ONCE), b"Content-Encoding: gzip, gzip\r\n"),
    "two fields": sized(OK, gzip.compress(ONCE), b"Content-Encoding: gzip\r\n" * 2),
    "transfer coding": chunked(OK, ONCE, b"Transfer-Encoding: gzip\r\n"),
    "not gzip": sized(OK, b"no such thing", b"Content-Encoding: gzip\r\n"),
    "no head": b"an evil text",
    "bytes before the head": b"xx" + sized(OK, ONCE, b"Content-Encoding: gzip\r\n"),
}


def asking(fields):
    return GET[:-2] + fields + b"\r\n"


@pytest.fixture
def connections(make_plane):
    def connect(*functions):
        plane = make_plane(wire(*functions), cores=1)
        return (Connection(plane, source_port=port).open() for port in range(1, 99))

    return connect


def is_refused(connection):
    """It also forgets the drops and alerts."""
    plane = connection.plane
    told = set(plane.dropped), [record["alert"]["action"] for record in plane.alerts]
    plane.dropped, plane.alerts = [], []
    return told == ({"unreadable"}, ["blocked"]) and all(end.is_reset for end in connection.ends)


def test_a_response_that_hides_its_body_is_refused_and_counted(connections):
    for name, connection in zip(HIDDEN, connections(ips(DROP_BODY)), strict=False):
        connection.say(CLIENT, GET)
        assert connection.say(SERVER, HIDDEN[name]) == b"" and is_refused(connection), name
    counts = connection.plane.target.statistics()
    assert counts.dropped["unreadable"] == counts.stopped[0] == len(HIDDEN)


@pytest.mark.parametrize(
    "function",
    [
        ips(DROP_BODY, unreadable="pass"),
        ips(DROP_URI, DROP_BODY.replace("drop", "alert")),
        ips(DROP_BODY, f'pass {ANY} (http.host; content:"good.example";)'),
    ],
    ids=["by choice", "only an alert reads it", "exempt"],
)
def test_where_no_rule_could_drop_it_nothing_is_changed(connections, function):
    request = asking(b"Accept-Encoding: br\r\n")
    for response, connection in zip(HIDDEN.values(), connections(function), strict=False):
        assert connection.say(CLIENT, request) == request
        assert connection.say(SERVER, response) == response


@pytest.mark.parametrize(
    "answer", [b"HTTP/1.1 101 Unasked\r\n\r\n", b"HTTP/1.1 100 Go\r\n\r\n", b" \r\n"]
)
def test_nothing_before_a_response_hides_it(connections, answer):
    connection = next(connections(ips(DROP_BODY)))
    connection.say(SERVER, b"a greeting\r\n")
    connection.say(CLIENT, GET)
    connection.say(SERVER, answer + sized(OK, ONCE, b"Content-Encoding: gzip\r\n"))
    assert connection.plane.sids == [1]


@pytest.mark.parametrize("function", [ips(DROP_BODY), ips(DROP_URI), BLOCK], ids=range(3))
def test_http2_is_refused(connections, function):
    prior, trickled, upgraded, *_ = (c for c, _ in zip(connections(function), "abc", strict=False))
    assert prior.say(CLIENT, PREFACE) == b"" and is_refused(prior)
    assert b"SM" not in trickled.say(CLIENT, PREFACE[:16], 1) and is_refused(trickled)
    upgraded.say(CLIENT, asking(OFFER))
    assert upgraded.say(SERVER, b"HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n\0\0\0\4") == b""
    assert is_refused(upgraded)


@pytest.mark.parametrize(
    "function",
    [GROW, "http: {response: {remove: Server}}", BLOCK[:-1] + ", unreadable: pass}"],
    ids=range(3),
)
def test_http2_passes_what_blocks_nothing_or_lets_it(connections, function):
    assert next(connections(function)).say(CLIENT, PREFACE) == PREFACE


@pytest.mark.parametrize("step", [1, 1400])
@pytest.mark.parametrize(
    ("function", "codings"),
    [
        (ips(DROP_BODY), b"gzip"),
        (GROW, b"gzip"),
        (ips(DROP_URI), b"br, gzip"),
        (BLOCK, b"br, gzip"),
    ],
    ids=range(4),
)
def test_the_ends_are_kept_to_what_can_be_read(connections, function, codings, step):
    connection, socket = next(connections(function)), b"Connection: Upgrade\r\nUpgrade: ws\r\n"
    given = asking(OFFER + b"Accept-Encoding: br, gzip\r\n") + GET + asking(OFFER) + asking(socket)
    expected = asking(b"Accept-Encoding: %s\r\n" % codings) + GET + GET + asking(socket)
    assert connection.say(CLIENT, given, step) == expected
    offering = sized(OK, b"text", b'Alt-Svc: h3=":443"\r\n')
    assert connection.say(SERVER, offering * 2, step) == sized(OK, b"text") * 2


def test_rules_see_a_head_as_it_came(connections):
    rule = f'alert {ANY} (http.accept_enc; content:"br"; http.request_body; content:"x";)'
    connection = next(connections(ips(DROP_BODY, rule)))
    request = sized(b"PUT / HTTP/1.1\r\n", b"x", b"Accept-Encoding: br\r\n")
    assert connection.say(CLIENT, request, 9) == request.replace(b"br", b"identity")
    assert connection.plane.sids == [2]


@pytest.mark.parametrize("function", [ips(DROP_URI), BLOCK], ids=range(2))
def test_http_in_a_tunnel_is_read(connections, function):
    connection, opening = next(connections(function)), b"CONNECT 192.0.2.1:80 HTTP/1.1\r\n\r\n"
    connection.say(CLIENT, opening)
    connection.say(SERVER, OK + b"\r\n")
    connection.say(CLIENT, GET)
    assert connection.say(CLIENT, GET.replace(b"/ ", b"/admin ")) == opening + GET


@pytest.mark.parametrize("waits", [False, True])
def test_a_server_name_in_a_tunnel_is_read(connections, waits):
    opening = b"CONNECT 192.0.2.1:443 HTTP/1.1\r\n\r\n"
    for name, connection in zip(("good", "bad"), connections(BLOCK), strict=False):
        hello = client_hello(f"{name}.example", 9999)
        if waits:
            connection.say(CLIENT, opening)
            connection.say(SERVER, OK + b"\r\n")
        arrived = connection.say(CLIENT, opening * (not waits) + hello)
        assert arrived == opening + hello * (name == "good")


FAULTS = {
    "folded": b"Host:\r\n bad.example\r\nA: b\r\n c\r\n\r\n",
    "host first": b"Host: bad.example\r\nHost: good.example\r\n\r\n",
    "host last": b"Host: good.example\r\nHost: bad.example\r\n\r\n",
    "blank in a name": b"Host : bad.example\r\n\r\n",
    "no colon": b"words\r\nHost: bad.example\r\n\r\n",
    "zero": b"A: \0\r\nHost: bad.example\r\n\r\n",
    "two lengths": b"Host: bad.example\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nx",
    "length and chunks": chunked(b"Host: bad.example\r\nContent-Length: 1\r\n", b"x"),
    "bad chunk": chunked(b"Host: bad.example\r\n", b"x").replace(b"1;", b"z;"),
    "many fields": b"Host: bad.example\r\n" + b"A: b\r\n" * 600 + b"\r\n",
    "long": b"Host: bad.example\r\nA: " + b"b" * 66000 + b"\r\n\r\n",
    "then no request": b"Host: bad.example\r\n\r\n\1\2\3\r\n",
}


def test_a_faulty_request_blinds_no_alert_rule_to_itself_or_to_the_next(connections):
    rules = [
        'http.uri; content:"/admin";',
        'http.host; content:"bad.example"; startswith; endswith;',
    ]
    watching = connections(ips(*(f"alert {ANY} ({options})" for options in rules)))
    for name, connection in zip(FAULTS, watching, strict=False):
        text = b"POST /admin HTTP/1.1\r\n" + FAULTS[name] + GET.replace(b"/ ", b"/admin ")
        connection.plane.alerts = []
        step = 1400 if len(text) > 999 else 16
        assert connection.say(CLIENT, text, step) == text
        assert sorted(connection.plane.sids) == [1, 1, 2], name


def test_a_faulty_request_does_not_get_past_a_drop_rule_or_earn_a_pass(connections):
    guarding = connections(ips(DROP_URI, f'pass {ANY} (http.host; content:"good.example";)'))
    for name, connection in zip(FAULTS, guarding, strict=False):
        connection.say(CLIENT, b"POST / HTTP/1.1\r\n" + FAULTS[name])
        assert connection.client.is_reset and "unreadable" in connection.plane.dropped, name
        connection.plane.dropped = []


def initial(version=1):
    return (b"\xc3" + version.to_bytes(4) + b"\x08").ljust(1200, b"\7")


def passes(plane, payload, port=443, source=1):
    left = plane.send(CLIENT, udp(f"10.0.0.5:{source}", f"198.51.100.7:{port}", payload))
    ((side, frame),) = left
    assert side == SERVER or Ether(frame)[ICMP].code == 3
    return side == SERVER


@pytest.mark.parametrize("match", ["", "tcp dst port (443 or 8443)"])
def test_quic_is_refused_where_a_name_is_blocked(make_plane, match):
    plane = make_plane(routed(f"http: {{block: bad.example, match: '{match}'}}"))
    assert not any(passes(plane, initial(version)) for version in (1, 0x6B3343CF, 0xFF00001D))
    assert not passes(plane, initial(), 8443)
    assert passes(plane, initial(), 53) == bool(match)
    assert passes(plane, b"short") and passes(plane, bytes(1300)) and not passes(plane, initial())
    assert passes(plane, bytes(1300), 8443) and passes(plane, b"short", 8443, source=2)
    assert plane.dropped == ["unreadable"] * (6 - bool(match)) and not plane.alerts


@pytest.mark.parametrize(
    "function",
    ["http: {block: bad.example, unreadable: pass}", "http: {block: /admin}", ips(DROP_URI)],
    ids=range(3),
)
def test_quic_passes_where_tls_would(make_plane, function):
    assert passes(make_plane(routed(function)), initial())


@pytest.mark.parametrize("match", ["", "tcp"])
def test_quic_is_refused_where_tls_would_be_read_for_a_drop_rule(make_plane, tmp_path, match):
    make_certificates(tmp_path, "a.test")
    rules = DROP_URI, 'reject udp any any -> any any (content:"evil";)'
    tls = f"tls: {{file: [{tmp_path}/a.test.pem, {tmp_path}/a.test.key]}}"
    plane = make_plane(routed(tls, ips(*rules, match=match)))
    assert not passes(plane, initial()) and passes(plane, initial(), 8443)
    assert passes(plane, b"good") and passes(plane, b"evil") == bool(match)
