"""A switch routes stateless chains by itself, and nothing else changes."""

import time

import pytest
from scapy.layers.inet import IP, IPOption_NOP, fragment

from p4chain.base.options import SECOND
from p4chain.pipeline.traffic import Frame, Kind
from p4chain.proto.switch_cache_pb2 import NextHopQuery
from tests.support.box import ROUTED, routed
from tests.support.packets import tcp, udp
from tests.support.switch_flows import CLIENT, SERVER, sites_of

STATELESS = "firewall: {stateful: false, default: allow, rules: [deny udp dst port 69]}"
long = pytest.mark.long


@pytest.fixture
def make_site(switches):
    with sites_of(switches) as make:
        yield make


def numbered(number, **fields):
    return udp(CLIENT, SERVER, bytes([number]), **fields)


def is_in_the_switch(site):
    return site.reaching_workers(lambda: site.send("lan", numbered(0))) == 0


def into_the_switch(site):
    """One packet resolves the next hop, and the next finds that the worker has sent that on."""
    for _ in range(2):
        site.send("lan", numbered(0))
        site.tend()
    assert is_in_the_switch(site)
    return site


def test_only_the_first_packet_for_a_next_hop_reaches_a_worker(make_site):
    site = make_site(routed(STATELESS))
    for port, source, destinations in (
        ("lan", CLIENT, [SERVER, "192.0.2.1:53"]),
        ("lan", "[2001:db8:1::5]:1", ["[2001:db8:9::7]:2", "[2001:db8:8::7]:2"]),
        ("wan", SERVER, ["10.9.0.7:1", "10.8.0.7:1"]),
        ("wan", SERVER, ["10.0.0.6:1", "10.0.0.6:2"]),
    ):
        for destination, reaching in zip(destinations, (1, 0), strict=True):
            packet = udp(source, destination)
            assert site.reaching_workers(lambda: site.send(port, packet)) == reaching  # noqa: B023
            site.tend()
    assert site.send("lan", udp(CLIENT, SERVER, ttl=1)).by("lan")[IP].src == "10.0.0.1"
    site.assert_counts_as_the_model()


def test_next_hops_are_right_at_each_step_of_a_change_of_routes(make_site):
    site = make_site(routed(STATELESS))
    gateways = []

    def note_gateway(method=""):
        if method not in ("ExchangeFlows", "Stage"):
            gateways.append(site.send("lan", udp(CLIENT, SERVER)).by("wan").dst[-2:])

    note_gateway()
    site.tend()
    site.at_each_step, site.model = note_gateway, None
    ports = ROUTED.replace("gateway:", "routes: {198.51.100.0/24: 203.0.113.9}, gateway:")
    site.change(routed(STATELESS, ports=ports))
    note_gateway()
    site.tend()
    note_gateway()
    assert site.reaching_workers(note_gateway) == 0
    assert gateways == sorted(gateways, reverse=True) and set(gateways) == {"fe", "09"}


@long
@pytest.mark.parametrize("room", range(2, 12, 3))
def test_a_small_table_of_next_hops_never_misroutes(make_site, room):
    routes = ", ".join(f"198.51.{n}.0/{24 + n}: 203.0.113.{10 + n}" for n in range(5))
    text = routed(STATELESS, ports=ROUTED.replace("gateway:", f"routes: {{{routes}}}, gateway:"))
    site = make_site(text, stated_sizes={"next_hops": room, "neighbours": 2})
    for n in (9, 0, 1, 2, 3, 4, 9, 0):
        site.send("lan", udp(CLIENT, f"198.51.{n}.1:53"))
        site.tend()
    site.change(text.replace("113.1", "113.2"))


@pytest.mark.parametrize("cause", ["no next hop", "options", "fragments", "a trace"])
def test_no_packet_overtakes_one_that_has_gone_to_a_worker(make_site, cause):
    site = make_site(routed(STATELESS))
    first = [numbered(1)]
    if cause != "no next hop":
        into_the_switch(site)
    if cause == "options":
        first = [numbered(1, options=[IPOption_NOP()] * 4)]
    elif cause == "fragments":
        first = fragment(udp(CLIENT, SERVER, b"\1" * 99), 64)
    elif cause == "a trace":
        site.reconciler.divert([()])
    with site.slow_workers() as left:
        assert not site.send("lan", *first).sent
        site.reconciler.divert([])
        for number in (2, 3):
            site.tend()
            assert not site.send("lan", numbered(number)).sent
    assert [frame[-1] for frame in left] == [1] * len(first) + [2, 3]
    into_the_switch(site)


def test_a_flow_that_loses_its_session_in_a_change_follows_its_last_packets(make_site):
    site = make_site(routed("count: {per: session}"))
    site.send("lan", numbered(0))
    site.change(routed(STATELESS))
    assert not is_in_the_switch(site)
    into_the_switch(site)


def test_a_worker_stops_the_routing_though_its_first_order_is_lost(make_site):
    site = into_the_switch(make_site(routed(STATELESS)))
    site.is_lost = lambda event: event.kind == Kind.RELAYED
    site.reconciler.cache.next_hops.stop([site.machines[0].worker.client])
    assert is_in_the_switch(site)
    site.is_lost = lambda event: False
    site.now += SECOND // 5
    assert not any(is_in_the_switch(site) for _ in range(3))
    site.take_control(site.reconciler.plan)
    into_the_switch(site).assert_counts_as_the_model()


@pytest.mark.parametrize("has_new_controller", [False, pytest.param(True, marks=long)])
def test_the_routing_goes_on_after_the_worker_that_stopped_it_has_died(
    make_site, has_new_controller
):
    site = into_the_switch(make_site(routed(STATELESS), servers=2))
    site.gather_on(0)
    dying = site.machines[1].direct
    dying.next_hops(NextHopQuery(stopped=dying.next_hops(NextHopQuery()).epoch))
    assert not is_in_the_switch(site)
    site.machines[1].connection, site.machines[1].has_link = None, False
    if has_new_controller:
        site.take_control(site.reconciler.plan)
    into_the_switch(site)


def test_what_a_switch_has_counted_outlasts_its_restarts(make_site, monkeypatch):
    site = make_site(routed(STATELESS))
    for _ in range(2):
        into_the_switch(site)
        monkeypatch.setattr("time.monotonic", lambda clock=time.monotonic: clock() + 9)
        site.tend()
        site.restart_switch()
    site.reconciler.disconnect()
    site.assert_counts_as_the_model()


class Busy:
    """Traffic without gaps: what the worker sends reaches the switch after the next packets."""

    def __init__(self, site):
        self.site, self.on_the_way, site.model = site, [], None
        site.is_lost = lambda event: not self.on_the_way.append(event.data)

    def round_trip(self, lan=(), wan=()):
        """Gives what leaves."""
        earlier, self.on_the_way = self.on_the_way, []
        ways = (0, map(bytes, lan)), (1, map(bytes, wan)), (self.site.worker_port, earlier)
        frames = [Frame(self.site.now, port, own) for port, all_own in ways for own in all_own]
        return [event.data for event in self.site.process(frames)]


def test_a_flow_without_gaps_stays_with_its_worker_until_that_loses_packets(make_site):
    site = make_site(routed(STATELESS))
    site.send("lan", numbered(0))
    site.tend()
    busy = Busy(site)
    left = [frame[-1] for n in range(1, 41) for frame in busy.round_trip([numbered(n)])]
    assert left == list(range(1, 40))
    site.machines[0].has_link = False
    site.send("lan", *[numbered(0)] * 64)
    site.machines[0].has_link = True
    left = [frame[-1] for n in range(41, 46) for frame in busy.round_trip([numbered(n)])]
    assert left == [40, 41, 43, 44, 45] and site.statistics().dropped == {"queue_full": 1}
    assert is_in_the_switch(site)


def connected(site):
    """Before its next hops were known."""
    site.send("lan", tcp(CLIENT, SERVER, "S"))
    site.send("wan", tcp(SERVER, CLIENT, "SA"))
    site.tend()
    return site


def test_an_unusual_packet_does_not_overtake_the_acknowledgements_that_wait(make_site):
    busy = Busy(connected(make_site(routed(STATELESS))))

    def acks_after(number, **fields):
        data, ack = tcp(CLIENT, SERVER, "A"), tcp(SERVER, CLIENT, "A", **fields)
        left = busy.round_trip([data / bytes(999)], [ack / bytes([number])])
        return [frame[-1] for frame in left if len(frame) < 999]

    acks_after(0)
    first = next(n for n in range(1, 30) if not acks_after(n)) - 1
    assert not acks_after(first + 2, options=[IPOption_NOP()] * 4)
    assert acks_after(first + 3) == [first, first + 1, first + 2]


def test_bulk_tcp_is_paused_so_that_it_can_return_to_the_switch(make_site):
    site = connected(make_site(routed(STATELESS)))
    busy, sent, window = Busy(site), 0, 2
    segments, acks, to_ack = [], [], []

    def round_trip():
        """Each segment is acknowledged, and each acknowledgement lets one more go."""
        nonlocal sent, window, to_ack
        new = [tcp(CLIENT, SERVER, "A") / (bytes(999) + bytes([sent + n])) for n in range(window)]
        left = busy.round_trip(new, [tcp(SERVER, CLIENT, "A") / bytes([n]) for n in to_ack])
        to_ack = [frame[-1] for frame in left if len(frame) > 999]
        acked = [frame[-1] for frame in left if len(frame) < 999]
        segments.extend(to_ack), acks.extend(acked)
        sent, window = sent + window, len(acked) + (sent + window < 8)

    reaching = [site.reaching_workers(round_trip) for _ in range(30)]
    assert all(reaching[:6]) and not any(reaching[-5:])
    assert segments == list(range(len(segments))) and acks == list(range(len(acks)))
    assert len(acks) > 30
