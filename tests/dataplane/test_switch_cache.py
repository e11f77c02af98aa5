"""A switch finishes long flows by itself, and nothing else changes."""

import base64
import contextlib
import random
import time

import pytest
from scapy.layers.inet import fragment

from p4chain.base.options import SECOND
from p4chain.config.target import LEAST_FLOW_PACKETS
from p4chain.pipeline.traffic import Kind
from p4chain.service import sessions
from p4chain.service.tracing import Watches
from tests.support.box import routed
from tests.support.conversations import conversations_on
from tests.support.fleet import BARE_SWITCH, seed_without_limits, sent_by
from tests.support.packets import udp
from tests.support.scenarios import seeds
from tests.support.switch_flows import CLIENT, SERVER, Talk, finished_in_the_switch, sites_of

FIREWALL = "firewall: {rules: [allow from lan]}"
NAT = "nat: {address: [203.0.113.1, '2001:db8::1']}"
COUNT = "count: {per: [session, source]}"
CHAIN = routed(FIREWALL, NAT, COUNT)
long = pytest.mark.long


@pytest.fixture
def make_site(switches):
    with sites_of(switches) as make:
        yield lambda text=CHAIN, **settings: make(text, **settings)


@pytest.mark.parametrize("protocol", ["tcp", pytest.param("udp", marks=long)])
@pytest.mark.parametrize(
    "pair", [(CLIENT, SERVER), ("[2001:db8:1::5]:40000", "[2001:db8:9::7]:80")]
)
def test_a_long_flow_stays_in_the_switch_and_counts_as_before(make_site, protocol, pair):
    site = make_site()
    Talk(site, protocol, *pair).into_the_switch()
    (session,) = sessions.page(site.reconciler, "", 9, "")["sessions"]
    assert session["runs_on"] == {"forward": "switch", "reply": "switch"}
    site.assert_counts_as_the_model()


def test_a_short_flow_gets_no_entry(make_site):
    site = make_site()
    Talk(site).go_on(LEAST_FLOW_PACKETS - 2)
    site.tend()
    assert site.flow_entries == 0


@pytest.mark.parametrize(
    "text",
    [
        routed(FIREWALL, NAT, extra="sessions: {cached: 0}"),
        routed(NAT, "limit: {rate: 1000000pps}"),
        routed(NAT, "monitor"),
        routed(NAT, extra="sessions: {timeouts: {udp: 2s}}"),
    ],
)
def test_a_flow_that_must_stay_with_its_worker_does(make_site, text):
    site = make_site(text)
    Talk(site, "udp").go_on(LEAST_FLOW_PACKETS)
    site.tend()
    assert site.flow_entries == 0


def test_segments_are_judged_by_the_window_that_the_switch_has_seen(make_site):
    site = make_site(routed(FIREWALL, NAT, COUNT, extra="sessions: {timeouts: {tcp_closed: 10s}}"))
    talk = Talk(site).into_the_switch()
    assert not site.send("lan", talk.packet(0, ahead=10**6)).sent
    assert site.reaching_workers(talk.go_on) == 0
    for ahead, passes in ((10**6, False), (0, True)):
        pieces = fragment(talk.packet(0, ahead=ahead), 600)
        assert bool(site.send("lan", pieces[0]).sent) == passes
    talk.seq[0] += 1000
    talk.into_the_switch()
    site.send("wan", talk.packet(1, "R", b"")).by("lan")
    site.wait(12)
    assert site.flow_entries == 0 and site.statistics().sessions == 0


def test_a_session_ends_when_it_would_without_the_switch(make_site):
    site = make_site(routed(FIREWALL, NAT, COUNT, extra="sessions: {timeouts: {udp: 8s}}"))
    talk = Talk(site, "udp").into_the_switch()
    for _ in range(6):
        site.wait(3)
        assert site.reaching_workers(lambda: talk.go_on(1)) == 0
    site.wait(8)
    assert site.statistics().sessions == 1 and site.flow_entries == 0
    site.wait(1)
    assert site.statistics().sessions == 0
    site.assert_counts_as_the_model()


@long
def test_counts_return_once_through_moves_and_new_controllers(make_site):
    site, chance = make_site(servers=2), random.Random(1)
    talks = [Talk(site, p, f"10.0.0.{n}:40000") for n, p in enumerate(["tcp", "udp"], start=5)]
    for place in (0, 1, 0):
        for talk in talks:
            talk.into_the_switch()
        site.take_control(site.reconciler.plan)
        assert site.reaching_workers(talks[0].go_on) == 0
        site.gather_on(place, chance.randrange(2))
        assert not site.send("lan", talks[0].packet(0, ahead=10**6)).sent
    site.assert_counts_as_the_model()


@long
@pytest.mark.parametrize("step", range(4))
def test_a_controller_that_dies_while_it_hands_out_a_slot_loses_nothing(make_site, step):
    site = make_site()
    (talk := Talk(site)).go_on(LEAST_FLOW_PACKETS)
    steps = iter(range(9))

    def die(method):
        if method == "ExchangeFlows" and next(steps) == step:
            raise KeyboardInterrupt

    site.at_each_step = die
    with contextlib.suppress(KeyboardInterrupt):
        site.tend()
    site.at_each_step = lambda method: None
    talk.go_on()
    site.take_control(site.reconciler.plan)
    talk.into_the_switch()
    site.assert_counts_as_the_model()


@pytest.mark.parametrize(
    "after", [routed(FIREWALL, NAT, COUNT, "count"), routed(FIREWALL, COUNT, NAT)], ids=["a", "b"]
)
def test_a_flow_goes_on_through_a_change_with_its_counts_and_windows(make_site, after):
    site = make_site()
    talk = Talk(site).into_the_switch()
    site.change(after)
    assert not site.send("lan", talk.packet(0, ahead=10**6)).sent
    site.tend()
    talk.into_the_switch()
    statistics = site.statistics()
    assert statistics.sent.total() == 2 + 2 * talk.rounds
    (session,) = sessions.page(site.reconciler, "", 9, "")["sessions"]
    assert session["packets"] == statistics.sent.total()


@long
def test_a_session_that_changes_its_bucket_takes_its_windows_along(make_site):
    site = make_site(routed(FIREWALL), servers=2)
    talk = Talk(site).into_the_switch()
    site.change(routed(FIREWALL, "nat: {address: 203.0.113.1, match: udp}"))
    assert not site.send("lan", talk.packet(0, ahead=10**6)).sent
    talk.go_on()


def test_a_denied_flow_stops_before_the_change_returns(make_site):
    site = make_site()
    talk = Talk(site, "udp").into_the_switch()
    site.change(routed("firewall: {rules: [deny port 80, allow from lan]}", NAT, COUNT))
    assert not site.send("lan", talk.packet(0)).sent and not site.send("wan", talk.packet(1)).sent


@pytest.mark.parametrize("command", ["end", "trace"])
def test_a_command_stops_a_flow_even_if_the_workers_order_is_lost(make_site, command):
    site = make_site()
    talk = Talk(site, "udp").into_the_switch()
    site.is_lost, site.model = lambda event: event.kind == Kind.RELAYED, None
    if command == "end":
        assert sessions.end_matching(site.reconciler, "udp") == 1
        assert not site.send("wan", talk.packet(1)).sent
    else:
        watch = Watches().start(site.reconciler, "udp", 60, 999)
        talk.go_on(LEAST_FLOW_PACKETS)
        site.tend()
        talk.go_on(1)
        assert len(watch.read()) == 2 * LEAST_FLOW_PACKETS + 2


@pytest.mark.parametrize("seconds", [0, 5])
def test_a_worker_stops_a_flow_by_itself_though_its_orders_are_lost_for_a_while(make_site, seconds):
    site = make_site()
    talk = Talk(site, "udp").into_the_switch()
    site.is_lost, site.model = lambda event: event.kind == Kind.RELAYED, None
    (session,) = sessions.page(site.reconciler, "", 9, "")["sessions"]
    assert site.machines[0].direct.end_session(base64.urlsafe_b64decode(session["id"]))
    for _ in range(10 * seconds + 1):
        site.now += SECOND // 10
        site.process()
    site.is_lost = lambda event: False
    site.now += SECOND // 10
    assert not site.send("wan", talk.packet(1)).sent


def test_no_packet_overtakes_the_fragments_before_it(make_site):
    site = make_site(routed(FIREWALL, COUNT))
    talk = Talk(site, "udp").into_the_switch()
    with site.slow_workers() as left:
        assert not site.send("lan", *fragment(talk.packet(0), 600), talk.packet(0)).sent
    assert [len(frame) for frame in left] == [634, 442, 1042]
    assert site.reaching_workers(talk.go_on) == 0


@long
def test_a_workers_entries_go_while_it_is_away_and_its_counts_wait_for_it(make_site, monkeypatch):
    site = make_site()
    talk = Talk(site).into_the_switch()
    site.fail(0, keeps_cable=True)
    assert site.flow_entries == 0
    talk.go_on()
    assert not site.send("lan", talk.packet(0, ahead=10**6)).sent
    monkeypatch.setattr("time.monotonic", lambda clock=time.monotonic: clock() + 60)
    site.tend()
    site.bring_back(0)
    site.tend()
    site.assert_counts_as_the_model()


@long
def test_without_a_controller_a_flow_returns_to_its_worker_and_lives_on(make_site):
    site = make_site(routed(FIREWALL, NAT, COUNT, extra="sessions: {timeouts: {udp: 8s}}"))
    talk = Talk(site, "udp").into_the_switch()
    for _ in range(12):
        site.now += 10**9
        talk.go_on(1)
    site.assert_counts_as_the_model()


def test_a_flow_goes_on_at_the_standby_and_returns_to_the_switch(make_site):
    site = make_site(routed(FIREWALL, NAT, extra="replicas: 2"), servers=2)
    site.gather_on(0)
    talk = Talk(site).into_the_switch()
    site.fail(0)
    assert site.flow_entries == 0
    talk.into_the_switch()


@long
def test_a_flow_goes_on_after_the_switch_has_lost_its_state(make_site):
    site = make_site()
    talk = Talk(site).into_the_switch()
    site.restart_switch()
    talk.go_on()
    site.tend()
    talk.into_the_switch()


@pytest.mark.parametrize("number", seeds(1, 30))
def test_random_chains_while_a_small_cache_fills_moves_and_is_flushed(make_site, number):
    finished = 0
    for seed in map(seed_without_limits, range(8 * number, 8 * number + 8)):
        plan, frames, (_, expected) = conversations_on(BARE_SWITCH, seed, 300)
        chance = random.Random(seed)
        sizes = {"flows": chance.choice([4, 64])}
        with make_site(plan, servers=2, stated_sizes=sizes, least_flow_packets=1) as site:
            for frame in frames:
                if frame.time // SECOND > site.now // SECOND:
                    site.reconciler.cache.catch_up(counts=True)
                left = [(event.port, event.data) for event in site.process([frame])]
                assert sorted(left) == sorted(sent_by(site.model, [frame])), frame.data.hex()
                if (roll := chance.random()) < 0.2:
                    site.tend()
                elif roll < 0.21:
                    site.reconciler.cache.recall()
                elif roll < 0.215:
                    site.shuffle(chance)
                elif roll < 0.22:
                    site.take_control(plan)
            statistics = site.statistics()
            statistics.to_cores = expected.to_cores
            assert vars(statistics) == vars(expected)
            finished += finished_in_the_switch(*(own.direct for own in site.machines))
        if finished >= 50:
            return
    pytest.fail(f"the switch finished only {finished} packets")


@pytest.mark.parametrize("limit", ["table", pytest.param("chain file", marks=long)])
def test_the_heaviest_flows_get_the_slots(make_site, limit):
    if limit == "table":
        site = make_site(stated_sizes={"flows": 4})
    else:
        site = make_site(routed(FIREWALL, NAT, COUNT, extra="sessions: {cached: 2}"))
    talks = [Talk(site, "udp", f"10.0.0.5:{port}") for port in range(40000, 40004)]
    for talk, rounds in zip(talks, (1, 3, 1, 2), strict=True):
        talk.go_on(rounds * LEAST_FLOW_PACKETS)
    site.tend()

    def in_the_switch():
        return [site.reaching_workers(lambda own=talk: own.go_on(1)) == 0 for talk in talks]

    assert in_the_switch() == [False, True, False, True]
    talks[0].go_on(5 * LEAST_FLOW_PACKETS)
    site.tend()
    site.tend()
    assert in_the_switch()[0] and sum(in_the_switch()) == 2
    site.assert_counts_as_the_model()


def test_entries_are_written_no_faster_than_the_switch_takes_them(make_site, monkeypatch):
    site = make_site(write_rate=60)
    for port in range(40000, 40008):
        site.send("lan", *[udp(f"10.0.0.5:{port}", SERVER)] * LEAST_FLOW_PACKETS)
    now = [10**9]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for step, sessions_so_far in ((0, 2), (0, 2), (0.2, 4), (60, 6)):
        now[0] += step
        site.tend()
        assert site.flow_entries == sessions_so_far
