"""The TCP of functions that end connections, segment by segment. See tests/support/scripts.py."""

import pytest

from tests.support.box import wire
from tests.support.scripts import Script
from tests.support.services import tester as service

pytestmark = [pytest.mark.xdist_group("services"), pytest.mark.usefixtures("services")]


def opening(client="mss 1000", server="mss 1000"):
    """With round trips of 100 ms, so that the first timeout is 300 ms."""
    return f"""
    c< S 0 {client}; c> S. 0 ack 1; +0.1
    c< . 1 ack 1; s> S 0; +0.1
    s< S. 0 ack 1 {server}; s> . 1 ack 1
    """


OPEN, WITH_SACK = opening(), opening("mss 1000 sack ok", "mss 1000 sack ok")


@pytest.fixture(params=[4, 6])
def play(request, make_plane):
    def run(text, tcp="{delayed_ack: off}", mode="relay", streams="{}"):
        plane = make_plane(wire(service(mode), extra=f"tcp: {tcp}\nstreams: {streams}"))
        return Script(plane, request.param).play(text)

    return run


def sessions(script):
    script.play("+0.02; +0.02")
    return script.plane.target.statistics().sessions


CHANGES = {
    "listen, closed: a stray segment": "c< . 5+10 ack 77; c> R 77; c< R 5; c< F 5",
    "syn-received, closed: a reset": "c< S 0; c> S. 0 ack 1; c< R 1; +2",
    "syn-received, closed: silence": """
        c< S 0; c> S. 0; +1.01; c> S. 0; +1.9; +0.2; c> S. 0; +4.1; c> S. 0; +8.1; c> S. 0
        +16.1; c> S. 0; +32.1""",
    "syn-sent, closed: refused": """
        c< S 0; c> S. 0; c< . 1 ack 1; s> S 0; s< R. 0 ack 1; c> R. 1 ack 1""",
    "syn-sent, closed: unreachable": """
        c< S 0; c> S. 0; c< . 1 ack 1; s> S 0; s< icmp 5 0; s< icmp 0 0; c> R. 1""",
    "syn-sent, closed: silence": """
        c< S 0; c> S. 0; c< . 1 ack 1; s> S 0; +1.01; s> S 0; +2.01; s> S 0; +60; c> R. 1""",
    "established, closed: a reset": OPEN + "c< R 1; s> R. 1 ack 1",
    "close-wait, last-ack, closed; fin-wait-1, fin-wait-2, time-wait, closed": OPEN
    + """
        c< F. 1 ack 1; c> . 1 ack 2; s> F. 1 ack 1; s< . 1 ack 2
        s< . 1+500 ack 2; s> . 2 ack 501; c> . 1+500 ack 2
        s< F. 501 ack 2; s> . 2 ack 502; c> F. 501 ack 2; c< . 2 ack 502
        +50; s< F. 501 ack 2; s> . 2 ack 502; s< R 502
        +50; s< F. 501 ack 2; s> . 2 ack 502; +61""",
    "fin-wait-1, time-wait, closed": OPEN
    + """
        s< F. 1 ack 1; s> . 1 ack 2; c> F. 1 ack 1
        c< F. 1 ack 2; c> . 2 ack 2; s> F. 1 ack 2; s< . 2 ack 2; +61""",
    "fin-wait-1, closing, time-wait, closed": OPEN
    + """
        s< F. 1 ack 1; s> . 1 ack 2; c> F. 1 ack 1
        c< F. 1 ack 1; c> . 2 ack 2; s> F. 1 ack 2; s< . 2 ack 2
        +0.31; c> F. 1 ack 2; c< . 2 ack 2; +30; c< F. 1 ack 2; c> . 2 ack 2; +61""",
    "last-ack: a lost FIN": OPEN
    + """
        c< F. 1 ack 1; c> . 1 ack 2; s> F. 1; s< F. 1 ack 2; s> . 2 ack 2; c> F. 1
        +0.31; c> F. 1 ack 2; c< . 2 ack 2; +61""",
    "close-wait and fin-wait-2, closed: a reset": OPEN
    + "c< F. 1 ack 1; c> . 1 ack 2; s> F. 1; s< . 1 ack 2; s< R 1; c> R. 1 ack 2",
    "established, closed: no acknowledgement": OPEN
    + "s< . 1+9 ack 1; s> . 1; c> . 1+9; +119; c> . 1+9; +2; c> R. 10; s> R. 1",
}


@pytest.mark.parametrize("script", CHANGES.values(), ids=CHANGES)
def test_each_way_to_closed_leaves_no_session(play, script):
    assert sessions(play(script)) == 0


SCRIPTS = {
    "a SYN gets only the options that it offers": "c< S 0; c> S. 0 win 65535 scale no sack no echo no",
    "all options": """
        c< S 0 mss 1000 scale 2 sack ok ts 7; c> S. 0 ack 1 scale 7 sack ok echo 7
        c< . 1 ack 1 ts 8 win 100; s> S 0 scale 7 sack ok echo 0
        s< S. 0 ack 1; s> . 1 win 65535 echo no
        s< . 1+400 ack 1 x2; s> . 1 ack 401; s> . 1 ack 801; c> . 1+400 win 511 echo 8""",
    "a SYN again": "c< S 0; c> S. 0 ack 1; c< S 0; c> S. 0 ack 1; c< . 1 ack 1; s> S 0",
    "data on a SYN is not taken": "c< S 0+20; c> S. 0 ack 1",
    "a wrong answer to our SYN-ACK": "c< S 0; c> S. 0; c< . 1 ack 5; c> R 5; c< . 1 ack 1; s> S 0",
    "a wrong answer to our SYN": """
        c< S 0; c> S. 0; c< . 1 ack 1; s> S 0
        s< S. 0 ack 9; s> R 9; s< R 0; s< R. 0 ack 9; s< . 0 ack 1; s< S. 0 ack 1; s> . 1 ack 1""",
    "both open at once": """
        c< S 0; c> S. 0; c< . 1+5 ack 1; c> . 1 ack 6; s> S 0
        s< S 0; s> S. 0 ack 1; s< S. 0 ack 1; s> . 1+5 ack 1""",
    "data and a FIN with the last of the handshake": """
        c< S 0; c> S. 0; c< F. 1+5 ack 1; c> . 1 ack 7; s> S 0; s< S. 0 ack 1; s> F. 1+5""",
    "RFC 5961": OPEN
    + """
        c< R 2; c> . 1 ack 1; c< R 3; +0.2; c< R 0; c< R 70000
        c< S 1; c> . 1 ack 1; +0.2; c< S 999999; c> . 1 ack 1; +0.2
        c< . 1+9 ack 2; c> . 1 ack 1; +0.2; c< . 1+9 ack -70000; c> . 1 ack 1; +0.2
        c< . 70000+9 ack 1; c> . 1 ack 1; c< F 1+9; c< . 1+9 ack 1 sum bad
        c< . 1+9 ack -5; c> . 1 ack 10; s> . 1+9""",
    "old timestamps": """
        c< S 0 ts 100; c> S. 0; c< . 1 ack 1 ts 100; s> S 0; s< S. 0 ack 1; s> . 1
        c< . 1+9 ack 1 ts 99; c> . 1 ack 1 echo 100; c< . 1+9 ack 1
        c< . 10+9 ack 1 ts 300; c> . 1 ack 1 echo 100
        c< . 1+9 ack 1 ts 200; c> . 1 ack 19 echo 200; s> . 1+18""",
    "gaps, overlaps and repeats": WITH_SACK
    + """
        c< . 101+100 ack 1; c> . 1 ack 1 sack 101:201
        c< F. 301+100 ack 1; c> . 1 ack 1 sack 301:401,101:201
        c< . 1+150 ack 1; c> . 1 ack 201 sack 301:401; s> . 1+200
        c< . 1+100 ack 1; c> . 1 ack 201 sack 1:101,301:401
        c< . 151+200 ack 1; c> . 1 ack 402 sack no; s> F. 201+200""",
    "the timeout doubles, and a new sample brings it back": OPEN
    + """
        s< . 1+9 ack 1; s> . 1; c> . 1+9; +0.28; +0.03; c> . 1+9; +0.58; +0.03; c> . 1+9
        c< . 1 ack 10; s< . 10+9 ack 1; s> . 1; c> . 10+9; +0.1; c< . 1 ack 19
        s< . 19+9 ack 1; s> . 1; c> . 19+9; +0.31; c> . 19+9""",
    "slow start from ten segments, and from one after a timeout": OPEN
    + """
        s< . 1+30000 ack 1; s> . 1; c> . 1+1000 x10
        c< . 1 ack 2001; c> . 10001+1000 x4
        +0.4; c> . 2001+1000; c< . 1 ack 3001; c> . 3001+1000 x2""",
    "NewReno's recovery": OPEN
    + """
        s< . 1+6000 ack 1; s> . 1; c> . 1+1000 x6
        c< . 1 ack 1 x2; c< . 1 ack 1; c> . 1+1000
        c< . 1 ack 2001; c> . 2001+1000; c< . 1 ack 6001; +1""",
    "SACK repairs only the holes": WITH_SACK
    + """
        s< . 1+10000 ack 1; s> . 1; c> . 1+1000 x10
        c< . 1 ack 1 sack 1001:3001
        c< . 1 ack 1 sack 4001:5001,1001:3001; c> . 1+1000
        c< . 1 ack 1 sack 4001:9001,1001:3001; c> . 3001+1000; c< . 1 ack 10001; +1""",
    "a lost repair is repaired again": WITH_SACK
    + """
        s< . 1+5000 ack 1; s> . 1; c> . 1+1000 x5; c< . 1 ack 1 sack 1001:5001; c> . 1+1000
        s< . 5001+2000 ack 1; s> . 1; c> . 5001+1000 x2; c< . 1 ack 1 sack 1001:7001; c> . 1+1000""",
    "a lost tail is probed before the timeout": WITH_SACK
    + """
        s< . 1+3000 ack 1; s> . 1; c> . 1+1000 x3; +0.22; c> . 2001+1000
        c< . 1 ack 1 sack 2001:3001; c> . 1+1000 x2""",
    "SACK blocks for what was never sent": WITH_SACK
    + "s< . 1+3000 ack 1; s> . 1; c> . 1+1000 x3; c< . 1 ack 1 sack 1001:9001,2001:1001,0:3001",
    "a closed window is probed for as long as it answers": OPEN
    + """
        c< . 1 ack 1 win 0; s< . 1+9 ack 1; s> . 1; +0.31; c> . 0; c< . 1 ack 1 win 0
        +0.5; +0.11; c> . 0; +100; c> . 0; c< . 1 ack 1 win 0; +100; c> . 0
        c< . 1 ack 1; c> . 1+9""",
    "no silly segments, until it has waited": OPEN
    + "c< . 1 ack 1 win 100; s< . 1+900 ack 1; s> . 1; +0.31; c> . 1+100",
    "our window closes with the reader's, and opens by itself": OPEN
    + """
        s< . 1 ack 1 win 0
        c< . 1+50000 ack 1; c> . 1 ack 50001 win 31919
        c< . 50001+40000 ack 1; c> . 1 ack 81920 win 0; c< . 81920+1 ack 1; c> . 1 ack 81920 win 0
        s< . 1 ack 1; s> . 1+1000 x10; c> . 1 ack 81920 win 20000""",
    "a smaller path": opening("mss 1400")
    + "s< . 1+1400 ack 1; s> . 1; c> . 1+1400; c< icmp 5000 1300; c< icmp 1 0",
    "a server that still has an earlier connection": """
        c< S 0; c> S. 0; c< . 1 ack 1; s> S 0; s< . 77 ack 900; s> R 900; +0.02; s> S 0""",
    "a client comes back while its server is still closing": OPEN
    + """
        s< F. 1 ack 1; s> . 1 ack 2; c> F. 1; c< F. 1+9 ack 2; c> . 2 ack 11; s> F. 1+9
        c< S 5000; c> . 2 ack 11; s< . 2 ack 10; c< S 5000; c> S. 0 ack 5001""",
    "a new connection between the same ends": OPEN + "c< R 1; s> R. 1; c< S 5000; c> S. 0 ack 5001",
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_segments(play, script):
    play(script)


def test_sizes_follow_the_family_and_the_path(play):
    script = play("c< S 0; c> S. 0; c< . 1 ack 1; s> S 0; s< S. 0 ack 1 mss 9000; s> . 1")
    usual, own, small = (
        (536, 1460, 1260) if script.hosts["c"].frames[0][12] == 8 else (1220, 1440, 1240)
    )
    script.play(f"""
        c< . 1+{2 * own} ack 1; c> . 1; s> . 1+{own} x2
        s< icmp 1 1300; s> . 1+{small} x2; s> . {1 + 2 * small}+400
        s< . 1+{2 * usual} ack 1; s> . {1 + 2 * own}; c> . 1+{usual} x2""")


def test_acknowledgements_wait_for_a_second_segment_or_40_ms(play):
    play(
        OPEN
        + """
        c< . 1+9 ack 1; s> . 1+9; +0.02; +0.03; c> . 1 ack 10
        c< . 10+9 ack 1; s> . 10+9; c< . 19+9 ack 1; s> . 19+9; c> . 1 ack 28
        c< . 28+9 ack 1; s> . 28+9; s< . 1+5 ack 37; c> . 1+5 ack 37""",
        "[]",
    )


def test_nagle_keeps_one_small_segment_under_way(play):
    script = """
        s< . 1+9 ack 1; s> . 1; c> . 1+9; s< . 10+9 ack 1; s> . 1; s< . 19+1100 ack 1; s> . 1
        c> . 10+1000; c< . 1 ack 10; c> . 1010+109"""
    play(OPEN + script, "{nagle: true, delayed_ack: off}")


def test_keep_alives_end_a_connection_whose_host_has_gone(play):
    both = "c> . 0; s> . 0; s< . 1 ack 1;"
    script = (
        "+9; +1.1;"
        + both
        + "c< . 1 ack 1;"
        + ("+10.05;" + both) * 8
        + "+10.05; c> R. 1; s> . 0; s> R. 1"
    )
    assert sessions(play(OPEN + script, "{keepalive: 10s}")) == 0


@pytest.mark.parametrize(("kind", "count"), [("newreno", 5), ("cubic", 7), ("dctcp", 5)])
def test_a_loss_cuts_the_window_as_the_class_says(play, kind, count):
    play(
        WITH_SACK.replace("s> S 0", "s> SEW 0" if kind == "dctcp" else "s> S 0")
        + f"""
        s< . 1+10000 ack 1; s> . 1; c> . 1+1000 x10; c< . 1 ack 1 sack 1001:10001; c> . 1+1000
        c< . 1 ack 10001; s< . 10001+20000 ack 1; s> . 1; c> . 10001+1000 x{count}""",
        f"[{{match: udp}}, {{match: dst port 80, congestion: {kind}, delayed_ack: off}}]",
    )


ECN_OPEN = """
    c< SEW 0 mss 1000; c> S.E 0 ecn 0; c< . 1 ack 1; s> SEW 0; s< S. 0 ack 1; s> . 1
"""


def test_marks_are_echoed_until_answered_and_cut_the_window_once(play):
    script = """
        c< . 1+9 ack 1 ecn 3; c> .E 1 ecn 0; s> . 1+9 ecn 0
        c< . 10+9 ack 1 ecn 2; c> .E 1; s> . 10+9; c< .W 19+9 ack 1 ecn 2; c> . 1; s> . 19+9
        s< . 1+30000 ack 28; s> . 28; c> . 1+1000 ecn 2 x10
        c< .E 28 ack 2001; c< .E 28 ack 10001; c> .W 10001+1000; c> . 11001+1000 x4
        +0.3; c> . 10001+1000 ecn 0"""
    play(ECN_OPEN + script, "{ecn: true, congestion: newreno, delayed_ack: off}")


def test_dctcp_tells_of_each_mark(play):
    script = """
        c< . 1+9 ack 1 ecn 2; s> . 1+9
        c< . 10+9 ack 1 ecn 3; c> . 1 ack 10; c> .E 1 ack 19; s> . 10+9
        c< . 19+9 ack 1 ecn 2; c> . 1 ack 28; s> . 19+9"""
    play(ECN_OPEN + script, "{congestion: dctcp}")


@pytest.mark.parametrize(("calm_rounds", "count"), [(0, 5), (40, 9)])
def test_dctcp_cuts_by_the_share_of_marks(play, calm_rounds, count):
    script = play(ECN_OPEN, "{congestion: dctcp, delayed_ack: off}")
    for at in range(1, calm_rounds + 1):
        script.play(f"s< . {at}+1 ack 1; s> . 1; c> . {at}+1; c< . 1 ack {at + 1}")
    at = calm_rounds + 1
    script.play(f"""
        s< . {at}+30000 ack 1; s> . 1; c> . {at}+1000 x10
        c< .E 1 ack {at + 10000}; c> .W {at + 10000}+1000; c> . {at + 11000}+1000 x{count - 1}""")


def test_a_cookie_keeps_no_state_and_remembers_the_options(play):
    script = play(
        "c< S 0 mss 1399 scale 3 sack ok ts 5; c> S. 0 scale 7 sack ok", streams="{backlog: 0}"
    )
    assert sessions(script) == 0
    script.play("""
        +5; c< . 1 ack 2 ts 6; c< . 2 ack 1 ts 6; c< . 1 ack 513 ts 6
        c< . 1+9 ack 1 ts 6 win 200; c> . 1 ack 10; s> S 0; s< S. 0 ack 1; s> . 1+9
        s< . 1+3000 ack 10; s> . 10; c> . 1+1368
        c< . 20+9 ack 1 ts 6 win 200; c> . 1369 sack 20:29""")


def test_a_cookie_grows_stale(play):
    play("c< S 0; c> S. 0; +130; c< . 1 ack 1; c> R 1", streams="{backlog: 0}")


def test_a_service_may_connect_before_it_accepts(play):
    play("c< S 0; s> S 0; c< S 0; s< S. 0 ack 1; s> . 1; c> S. 0 ack 1", mode="careful")


def test_a_service_that_returns_before_it_accepts_refuses(play):
    assert sessions(play("c< S 0; s> S 0; s< R. 0 ack 1; c> R. 0 ack 1", mode="careful")) == 0


ORDERS = {
    "returning closes, and an orphan does not wait for ever": """
        c< . 1+1 ack 1 text q; c> F. 1+1 text q; c< . 2 ack 3; +59; +2; c> R. 3""",
    "nobody reads an orphan": """
        c< . 1+1 ack 1 text q; c> F. 1+1 text q; c< . 2 ack 3; c< . 2+5 ack 3; c> R. 3""",
    "an exception resets": "c< . 1+1 ack 1 text t; c> R. 1",
    "sleeping": """
        c< . 1+1 ack 1 text s; c> . 1 ack 2; +2.9; +0.2; c> . 1+1 text s; c< R 2""",
    "a deadline": """
        c< . 1+1 ack 1 text e; c> . 1+1 text e; c< . 2 ack 2; +2.1; c> F. 2+1 text q; c< R 2""",
}


@pytest.mark.parametrize("script", ORDERS.values(), ids=ORDERS)
def test_what_a_coroutine_does(play, script):
    assert sessions(play("c< S 0; c> S. 0; c< . 1 ack 1;" + script, mode="obey")) == 0
