"""`ips`: its rules, where they match, and what the receiver gets."""

import gzip
import itertools
import json
import random
import re

import pytest
import yaml
from scapy.layers.inet import ICMP
from scapy.layers.l2 import Ether

from p4chain.base.errors import InputError
from tests.support.box import config_of, routed, wire
from tests.support.http_messages import GET, chunked, sized
from tests.support.ips import ANY, MATCHING, OTHERS, REQUEST, RESPONSE, RULES, ips
from tests.support.packets import ping, udp
from tests.support.scenarios import seeds
from tests.support.service import Service
from tests.support.shared import needs_files, p4chain
from tests.support.tcp_ends import CLIENT, SERVER, SYN, Connection


@pytest.mark.long
def test_suricatas_own_cases_give_the_expected_alerts(tmp_path):
    cases = [path.parent for path in needs_files("ips/*/test.yaml")]
    for case in cases:
        (tmp_path / "chains.yaml").write_text(wire(f"ips: {{file: {case}/test.rules}}"))
        result = p4chain(
            "replay",
            tmp_path / "chains.yaml",
            f"--in=lan:wan={case}/input.pcap",
            f"--out={tmp_path}",
        )
        assert (result.returncode, result.stderr) == (0, "")
        alerts = [json.loads(line) for line in (tmp_path / "alerts.json").read_text().splitlines()]
        checks = [
            check["filter"] for check in yaml.safe_load((case / "test.yaml").read_text())["checks"]
        ]
        expected = {
            c["match"]["alert.signature_id"]: c["count"]
            for c in checks
            if c["match"]["event_type"] == "alert"
        }
        sids = [alert["alert"]["signature_id"] for alert in alerts]
        assert {sid: sids.count(sid) for sid in expected} == expected != {}, case.name
    assert len(cases) == 6


def random_conditions(chance):
    """A rule's options, and a regular expression that means the same."""
    options, pattern = [], b""
    for number in range(chance.randint(1, 3)):
        text, gap, slack = (
            bytes(chance.choices(b"abc", k=chance.randint(2, 4))),
            chance.randrange(4),
            chance.choice([None, 0, 5]),
        )
        start, reach = ("distance", "within") if number else ("offset", "depth")
        ignores_case = chance.random() < 0.3
        if number and chance.random() < 0.3:
            options.append(f'pcre:"/^.?{text.decode()}/R";')
            pattern += b"(?>.?%s)" % text
            continue
        options.append(f'content:"{text.decode()}"; {"nocase; " * ignores_case}{start}:{gap};')
        options += [] if slack is None else [f"{reach}:{len(text) + slack};"]
        options += ["fast_pattern;"] * (chance.random() < 0.2)
        pattern += b".{%d,%s}(?%s:%s)" % (
            gap,
            b"" if slack is None else b"%d" % (gap + slack),
            b"i" * ignores_case,
            text,
        )
    return " ".join(options), re.compile(pattern)


@pytest.mark.parametrize("seed", seeds(6, 200))
def test_random_rules_alert_as_on_the_whole_stream_however_it_is_cut(make_plane, seed):
    chance = random.Random(seed)
    rules = [random_conditions(chance) for _ in range(60)]
    plane = make_plane(wire(ips(*(f"alert {ANY} ({options})" for options, _ in rules))))
    for port in range(1, 6):
        text = bytes(chance.choices(b"aabbccA", k=150))
        cuts = sorted({0, len(text), *chance.sample(range(len(text)), chance.choice([0, 5, 70]))})
        connection, plane.alerts = Connection(plane, source_port=port).open(), []
        spans = list(itertools.pairwise(cuts))
        for start, end in chance.sample(spans, len(spans)) if port % 2 else spans:
            connection.put(CLIENT, start, text[start:end])
        assert (
            sorted(plane.sids)
            == [n for n, (_, model) in enumerate(rules, start=1) if model.match(text)]
            != []
        )


@pytest.mark.parametrize("seed", seeds(2, 100))
@pytest.mark.parametrize(
    ("options", "text", "match"),
    [
        ('content:"evil";', b"some evil words", b"evil"),
        (
            'content:"one"; content:"two"; distance:1; within:9;',
            b"one, one and two.",
            b"one and two",
        ),
        ('pcre:"/ev[a-z]+l\\b/";', b"an eventual end", b"eventual"),
        ('http.uri; content:"/evil";', GET + GET.replace(b"/ ", b"/evil "), b"/evil"),
        (
            'http.request_body; content:"evil";',
            chunked(b"POST / HTTP/1.1\r\n", b"an evil.", step=9),
            b"evil",
        ),
    ],
    ids=["content", "two contents", "pcre", "uri", "body"],
)
def test_the_receiver_never_gets_the_whole_of_a_match(make_plane, options, text, match, seed):
    chance, plane = random.Random(seed), make_plane(wire(ips(f"drop {ANY} ({options})")))
    connection = Connection(plane).open()
    for start in [chance.randrange(len(text)) for _ in range(40)] + list(range(len(text))):
        connection.put(CLIENT, start, text[start : start + chance.choice([1, 1, 3, 8])])
    got = connection.server.got
    assert match not in bytes(got.get(at, 0) for at in range(len(text)))
    assert plane.sids == [1] and set(plane.dropped) == {"ips"}


@pytest.mark.parametrize("step", [1, 1400])
def test_the_http_buffers_in_both_spellings(make_plane, step):
    plane = make_plane(wire(ips(*(f"alert {ANY} ({options})" for options in MATCHING + OTHERS))))
    assert not plane.plan.config.warnings
    connection = Connection(plane).open()
    connection.say(CLIENT, chunked(REQUEST, b"the secret"), step)
    connection.say(SERVER, sized(RESPONSE, gzip.compress(b"an inflated text")), step)
    assert {MATCHING[n] for n in range(len(MATCHING)) if plane.sids.count(n + 1) != 1} == set()
    assert [OTHERS[sid - len(MATCHING) - 1] for sid in plane.sids if sid > len(MATCHING)] == []


def test_a_message_rule_alerts_for_each_message_and_a_stream_rule_once(make_plane):
    plane = make_plane(
        wire(ips(f'alert {ANY} (http.method; content:"GET";)', f'alert {ANY} (content:"GET";)'))
    )
    Connection(plane).open().say(CLIENT, GET * 3, 11)
    assert sorted(plane.sids) == [1, 1, 1, 2]


def test_positions_also_count_from_where_an_end_begins_to_speak_again(make_plane):
    tests = ('content:"DELE"; depth:4;', 'pcre:"/^QUIT/";')
    plane = make_plane(wire(ips(*(f"alert tcp any any -> any 21 ({test})" for test in tests))))
    connection = Connection(plane, 21).open()
    for line, sids in ((b"USER DELE QUIT\r\n", []), (b"DELE a\r\n", [1]), (b"QUIT\r\n", [1, 2])):
        connection.say(CLIENT, line, 2)
        connection.say(SERVER, b"200\r\n")
        assert plane.sids == sids


@pytest.mark.parametrize(("gap", "sids"), [(240, [1]), (400, [])])
def test_a_match_must_fit_the_window(make_plane, gap, sids):
    plane = make_plane(wire(ips(f'alert {ANY} (content:"first"; content:"end";)', window=256)))
    Connection(plane).open().say(CLIENT, bytes(999) + b"first" + bytes(gap) + b"end", 50)
    assert plane.sids == sids


def test_decoys_that_use_up_the_search_do_not_hide_a_match(make_plane):
    options = (
        'content:"a"; content:"a"; within:900; content:"a"; within:900; content:"b"; within:1;'
    )
    plane = make_plane(wire(ips(f"drop {ANY} ({options})", f'pass {ANY} (pcre:"/(a+)+c/";)')))
    assert Connection(plane).open().say(CLIENT, b"a" * 999 + b".cab") == b""


def test_headers_with_variables_choose_the_sessions(make_plane):
    headers = [
        "tcp $HOME_NET any -> $EXTERNAL_NET $WEB",
        "tcp [10.0.0.0/8, !10.0.0.5] any -> any any",
        "tcp $EXTERNAL_NET 80 -> $HOME_NET 1024:",
        "tcp any 80 <> [2001:db8::/32,10.0.0.1-10.0.0.9] ![:39999]",
        "udp any any -> any any",
        "ip any any -> 198.51.100.7 any",
        "http any any -> any any",
    ]
    rules = (f'alert {header} (content:"x";)' for header in headers)
    plane = make_plane(wire(ips(*rules, vars={"WEB": ["$HTTP_PORTS", 8080]})))
    for options, there, back in [
        ({}, [1, 4, 6], [3, 4]),
        ({"port": 81}, [6], []),
        ({"family": 6}, [4], [4]),
    ]:
        connection = Connection(plane, **options).open()
        for side, expected in ((CLIENT, there), (SERVER, back)):
            plane.alerts = []
            connection.say(side, b"x\0")
            assert plane.sids == expected


def test_traffic_that_no_rule_could_match_meets_no_layer(make_plane):
    plane = make_plane(wire(ips('drop tcp any any -> any 25 (content:"evil";)')))
    for port, passes in ((25, 0), (80, 1)):
        client = Connection(plane, port).open().client
        assert len(plane.send(CLIENT, client.frame(None, b"bad sum")[:-1] + b"?")) == passes
    classes = {traffic.cases[0].text for traffic in plane.plan.classes if traffic.cases}
    assert classes == {"inspect, and hold what comes early", "skipped"}


def test_pass_wins_and_reject_resets_both_ends(make_plane):
    plane = make_plane(
        wire(
            ips(
                f'reject {ANY} (content:"evil";)',
                f'pass {ANY} (content:"trusted";)',
                f'alert {ANY} (content:"il";)',
            )
        )
    )
    friend, stranger = (Connection(plane, source_port=port).open() for port in (1, 2))
    assert friend.say(CLIENT, b"evil, but trusted") == b"evil, but trusted" and not plane.alerts
    assert friend.say(CLIENT, b" evil").endswith(b" evil")
    assert stranger.say(CLIENT, b"an evil", 5) == b"an ev" and all(
        end.is_reset for end in stranger.ends
    )
    assert [(a["alert"]["signature_id"], a["alert"]["action"]) for a in plane.alerts] == [
        (1, "blocked"),
        (3, "allowed"),
    ]


@pytest.mark.parametrize(
    ("exempting", "sids"),
    [
        (f"{ANY} (flow:not_established;)", [2, 3]),
        ("tcp any any -> any 80 (flow:established;)", [3]),
        (f"{ANY} (flow:to_server;)", [3]),
        (f"{ANY} (flow:to_client;)", [2]),
        ("tcp any any -> any 80 ()", []),
        (f'{ANY} (flow:to_server; content:"as";)', []),
    ],
)
def test_a_pass_that_tests_only_flow_exempts_only_what_it_matches(make_plane, exempting, sids):
    """Suricata 7 gives the same alerts."""
    alerting = (f'alert {ANY} (content:"{text}";)' for text in ("ask", "tell"))
    connection = Connection(plane := make_plane(wire(ips(f"pass {exempting}", *alerting)))).open()
    connection.say(CLIENT, b"ask")
    connection.say(SERVER, b"tell")
    assert plane.sids == sids


def test_a_rule_that_the_handshake_is_exempt_from_applies_afterwards(make_plane):
    plane = make_plane(wire(ips(f"pass {ANY} (flow:not_established;)", f"drop {ANY} ()")))
    connection = Connection(plane).open()
    assert connection.client.peer_isn and not plane.sids
    assert connection.say(CLIENT, b"x") == b"" and plane.sids == [2]


def test_http_that_cannot_be_read_does_not_get_past_drop_rules(make_plane):
    plane = make_plane(wire(ips(f'drop {ANY} (http.request_body; content:"evil";)')))
    connection = Connection(plane).open()
    assert connection.say(CLIENT, chunked(b"POST / HTTP/1.1\r\nContent-Length: 1\r\n", b"x")) == b""
    assert (
        connection.client.is_reset
        and "cannot be inspected" in plane.alerts[0]["alert"]["signature"]
    )


def test_datagrams_and_rules_without_content(make_plane):
    rules = (
        'reject udp any any -> any 53 (content:"|00 01|bad";)',
        'drop icmp any any -> any any (content:"bad";)',
    )
    plane = make_plane(
        routed(ips(*rules, "drop tcp any any -> any 23 ()"), "nat: {address: 203.0.113.9}")
    )
    ends = "10.0.0.5:1", "198.51.100.7:53"
    left = plane.send(
        CLIENT, *(udp(*ends, text) for text in (b"\0\1bad", b"\0\1", b"bad", b"\0\1bad", b""))
    )
    assert [side for side, _ in left] == [CLIENT, SERVER, SERVER, CLIENT, SERVER] and ICMP in Ether(
        left[0][1]
    )
    assert plane.send(CLIENT, ping("10.0.0.5", "198.51.100.7") / b"bad") == []
    assert plane.send(CLIENT, Connection(plane, 23).client.frame(-1, flags=SYN)) == []
    assert plane.sids == [1, 1, 2, 3] and plane.target.statistics().stopped[0] == 4


def test_an_alert_is_an_eve_record_with_the_addresses_at_its_place(make_plane):
    rule = f'alert {ANY} (msg:"a \\"b\\"\\; ü"; content:"x"; classtype:misc-attack; priority:1; rev:4; gid:2; reference:url,a.example;)'
    plane = make_plane(routed("nat: {address: 203.0.113.9, ports: 5000-5000}", ips(rule)))
    Connection(plane).open().say(SERVER, b"x")
    assert plane.alerts == [
        {
            "timestamp": "2023-11-14T22:13:20.000000+0000",
            "in_iface": "wan",
            "event_type": "alert",
            "src_ip": "198.51.100.7",
            "dest_ip": "203.0.113.9",
            "proto": "TCP",
            "src_port": 80,
            "dest_port": 5000,
            "alert": {
                "action": "allowed",
                "gid": 2,
                "signature_id": 1,
                "rev": 4,
                "signature": 'a "b"; ü',
                "category": "misc-attack",
                "severity": 1,
                "metadata": {"chain": ["chain1"], "rule": ["chains.yaml:10"]},
            },
        }
    ]


def test_open_streams_finish_on_the_rules_they_began_with(switches, tmp_path):
    class Changing:
        def send(self, side, frame):
            result = service.send(["lan", "wan"][side], frame)
            return [(int(port == "wan"), bytes(packet)) for port, packet in result.sent]

    rules = 'drop ip any any -> any any (content:"{}"; sid:1;)'
    patient = "streams: {wait: 60s}"  # the clock is real, and must not let the held byte go
    (tmp_path / "local.rules").write_text(rules.format("old"))
    (chains := tmp_path / "chains.yaml").write_text(
        wire("ips: {file: [local.rules]}", "replace: {find: cat, with: tiger}", extra=patient)
    )
    with Service(chains, switches(cores=2)) as service:
        earlier = Connection(Changing()).open()
        assert earlier.say(CLIENT, b"cat c") == b"tiger "
        assert (
            service.send("lan", datagram := udp("10.0.0.5:1", "10.0.0.6:2", b"new")).fate == "wan"
        )
        (tmp_path / "local.rules").write_text(rules.format("new"))
        # A service gives sessions other buckets, and so moves some to the other core.
        chains.write_text(
            wire(
                "balance: {service: 'tcp 198.51.100.9:80', backends: 198.51.100.7}",
                "count: {}",
                "ips: {file: local.rules}",
                extra=patient,
            )
        )
        assert service.command("apply", "chains.yaml").returncode == 0
        later = Connection(Changing(), 81).open()
        assert earlier.say(CLIENT, b"at new") == earlier.say(CLIENT, b" old") == b"tiger tiger new"
        assert later.say(CLIENT, b"cat old") == later.say(CLIENT, b" new") == b"cat old"
        assert service.send("lan", datagram).fate == "ips"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_check_lists_the_rules_that_it_skips_and_the_layer_that_it_picks(tmp_path, encoding):
    (tmp_path / "local.rules").write_bytes(RULES.replace("\n", " \r\n").encode(encoding))
    (tmp_path / "chains.yaml").write_text(
        wire("ips: {file: local.rules}", "replace: {find: a, with: b, match: port 25}")
    )
    result = p4chain("check", tmp_path / "chains.yaml")
    skipped = re.findall(r"local.rules:(\d+): sid (\d) is skipped: (.*)", result.stderr)
    assert [(int(line), int(sid)) for line, sid, _ in skipped] == [
        (5, 2),
        (7, 4),
        (13, 1),
        (14, 6),
        (15, 7),
    ]
    assert "'byte_test'" in skipped[0][2] and "2 rules, 5 skipped" in result.stdout
    assert "TCP layer for ips, replace: resized" in result.stdout


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("alrt tcp any any -> any any (sid:1;)", "did you mean 'alert'"),
        ("alert tcp any any <- any any (sid:1;)", "the header is not"),
        ("alert tcp any any -> any any", "no options"),
        ("alert tcp $HOME any -> any any (sid:1;)", "no variable"),
        ("alert tcp 10.0.0.300 any -> any any (sid:1;)", "10.0.0.300"),
        ("alert tcp any 70000 -> any any (sid:1;)", "not a port"),
        (f"alert tcp {'[' * 99}any{']' * 99} any -> any any (sid:1;)", "nest more than 16"),
        (f'alert {ANY} (content:"a";)', "no sid"),
        (f"alert {ANY} (content:a; sid:1;)", "double quotes"),
        (f'alert {ANY} (content:"|0|"; sid:1;)', "not bytes in hex"),
        (f'alert {ANY} (content:"a" nocase; sid:1;)', "follows the content"),
        (f'alert {ANY} (msg:"a" content:"b"; sid:1;)', "cannot read the msg"),
        (f'alert {ANY} (pcre:"/a/" content:"/b/"; sid:1;)', "cannot read the pcre"),
        (f"alert {ANY} (nocase; sid:1;)", "no content before it"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_rule_is_skipped_in_a_rule_file_and_an_error_in_the_chain_file(
    tmp_path, rule, words
):
    with pytest.raises(InputError, match=words) as caught:
        config_of(wire(f"ips: {json.dumps({'rules': rule})}"))
    assert caught.value.where.line == 7
    (tmp_path / "r").write_text(f"drop {ANY} (sid:9;)\n{rule}\n")
    config = config_of(wire(f"ips: {{file: {tmp_path}/r, accept_skipped: all}}"))
    (warning,) = config.warnings
    assert warning.where == (f"{tmp_path}/r", 2) and words in warning.text
    assert len(config.functions[0].rules) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'alert {ANY} (msg:"{"a" * 70000}"; sid:1;)', "at most 65,536"),
        ("var HOME_NET 10.0.0.300\nalert tcp $EXTERNAL_NET any -> any any (sid:1;)", "HOME_NET"),
    ],
    ids=["too long", "a bad variable"],
)
def test_a_fault_beyond_one_rule_refuses_the_file(tmp_path, text, words):
    (tmp_path / "r").write_text(text)
    with pytest.raises(InputError, match=words):
        config_of(wire(f"ips: {{file: {tmp_path}/r}}"))


def test_a_msg_and_a_pcre_may_hold_bare_quotes(make_plane):
    plane = make_plane(wire(ips(f"""alert {ANY} (msg:"a "b" c"; pcre:"/=["']x"/i";)""")))
    Connection(plane).open().say(CLIENT, b'a="X"')
    assert [record["alert"]["signature"] for record in plane.alerts] == ['a "b" c']


@pytest.mark.long
def test_a_published_rule_set_loads_with_no_rule_malformed(tmp_path):
    (published,) = needs_files("ips/et-open.rules.gz")
    (tmp_path / "r").write_bytes(gzip.decompress(published.read_bytes()))
    (function,) = config_of(wire(f"ips: {{file: {tmp_path}/r}}")).functions
    assert len(function.rules) > 4000 and [own for own in function.skipped if own.fix] == []
