"""Buckets move between cores and servers, and no packet shows it."""

import gzip
import itertools
import json
import random
from collections import defaultdict

import pytest
from scapy.layers.inet import fragment

from p4chain.base.errors import Unreachable
from p4chain.compiler.bucket_map import CoreId
from p4chain.pipeline.traffic import Frame
from p4chain.replay.targets import ModelTarget
from tests.support.box import assert_same, routed, wire
from tests.support.changes import ChangingBox
from tests.support.fleet import FleetPlane, seed_without_limits, sent_by
from tests.support.http_messages import GET, OK, chunked, messages, sized
from tests.support.namespaces import eventually
from tests.support.packets import ends, reply_to, tcp, udp
from tests.support.random_chains import chain_file
from tests.support.scenarios import scenario, scenario_behind_a_switch, seeds
from tests.support.streams import EDITS, GUARD, WATCH
from tests.support.tcp_ends import CLIENT, SERVER, Connection, transfer

EDGE = routed(
    "firewall: {rules: [allow from lan]}", "nat: {address: 203.0.113.1}", "count: {per: session}"
)
GROW_BODIES = "replace: {find: cat, with: tiger, in: http}"


@pytest.mark.parametrize("seed", seeds(2, 100))
def test_random_chains_give_the_models_result_while_buckets_move_between_cores(switches, seed):
    chance, (plan, frames, expected) = random.Random(seed), scenario(seed, budget=2000)
    with ChangingBox(chain_file(seed), switches(cores=3), plan=plan) as box:
        migrator, events = box.reconciler.migrator, []
        for start in range(0, len(frames), 25):
            events += box.process(frames[start : start + 25])
            migrator.move({b: chance.choice(migrator.cores()) for b in range(len(migrator.owners))})
        assert_same(([*events, *box.workers.finish()], box.statistics), expected, frames)


@pytest.mark.parametrize("number", seeds(1, 60))
def test_random_chains_give_the_models_result_while_buckets_move_between_servers(
    make_fleet, number
):
    plan, frames, expected = scenario_behind_a_switch(seed_without_limits(number))
    chance, model, fleet = random.Random(number), ModelTarget(plan), make_fleet(plan)
    for place, frame in enumerate(frames):
        left = [(event.port, event.data) for event in fleet.process([frame])]
        assert sorted(left) == sorted(sent_by(model, [frame])), frame.data.hex()
        if place % 20 == 0:
            fleet.shuffle(chance)
    statistics = fleet.statistics()
    statistics.to_cores = expected[1].to_cores
    assert vars(statistics) == vars(expected[1])


class Talk:
    """Numbered datagrams of many sessions in both directions, some of the sessions new."""

    def __init__(self, fleet):
        self._fleet, self._model = fleet, ModelTarget(fleet.reconciler.plan)
        self._numbers, self._frames = itertools.count(), []
        self.got, self.expected = defaultdict(list), defaultdict(list)

    def go_on(self, *_):
        for number in itertools.islice(self._numbers, 4):
            request = udp(f"10.0.0.{5 + number % 200}:{1000 + number}", "198.51.100.7:53")
            ((port, leaving),) = self._say(0, bytes(request))
            self._frames += [(0, bytes(request)), (port, bytes(reply_to(type(request)(leaving))))]
        for port, data in self._frames[:8] + self._frames[-16:]:
            self._say(port, data + b"%d" % next(self._numbers))  # as padding

    def _say(self, port, data):
        frames = [Frame(self._fleet.now, port, data)]
        for _, leaving in (expected := sent_by(self._model, frames)):
            self.expected[leaving[:38]].append(leaving)
        for event in self._fleet.process(frames):
            self.got[event.data[:38]].append(event.data)
        return expected


def test_packets_at_each_step_of_a_move_are_neither_lost_nor_out_of_order(make_fleet):
    chance, talk = random.Random(1), Talk(fleet := make_fleet(EDGE))
    held = []
    fleet.at_each_step = lambda _: (talk.go_on(), held.append(talk.got != talk.expected))
    for _ in range(3):
        fleet.shuffle(chance)
        talk.go_on()
        assert talk.got == talk.expected
    assert any(held)


@pytest.mark.parametrize("step", ["Expect", "Yield", "SetBucketMap"])
def test_a_move_whose_heir_fails_is_undone_with_the_sessions(make_fleet, step):
    fleet = make_fleet(EDGE)
    fleet.gather_on(0)
    (talk := Talk(fleet)).go_on()

    def fail(method):
        if method == step:
            fleet.machines[1].connection = None

    fleet.at_each_step = fail
    with pytest.raises(Unreachable):
        fleet.gather_on(1)
    talk.go_on()
    assert talk.got == talk.expected
    assert {core_id.server for core_id in fleet.migrator.owners} == {fleet.machines[0].port}


@pytest.mark.long
@pytest.mark.parametrize("step", ["Yield", "SetBucketMap"])
def test_a_move_whose_controller_dies_is_undone_by_the_workers(make_fleet, step):
    fleet = make_fleet(EDGE)
    fleet.gather_on(0)
    (talk := Talk(fleet)).go_on()

    def die(method):
        if method == step:
            raise KeyboardInterrupt

    fleet.at_each_step = die
    with pytest.raises(KeyboardInterrupt):
        fleet.gather_on(1)
    fleet.at_each_step = lambda _: None
    eventually(lambda: fleet.heartbeats("sessions") == [[4, 0], [0, 0, 0]])
    eventually(lambda: fleet.send("lan", udp("10.0.0.5:1000", "198.51.100.7:53")).sent)
    fleet.process()
    for _ in range(2):
        talk.go_on()
        assert talk.got == talk.expected
        fleet.take_control(fleet.reconciler.plan)


def test_a_datagram_whose_fragments_come_around_a_move_is_whole(make_fleet):
    fleet = make_fleet(EDGE)
    first, *later = fragment(udp("10.0.0.5:7", "198.51.100.7:53", bytes(900)), 400)
    fleet.gather_on(0)
    assert not fleet.send("lan", later[1]).sent
    fleet.gather_on(1)
    assert len(fleet.send("lan", first).sent) == 2
    fleet.gather_on(0, core=1)
    assert fleet.send("lan", later[0]).fate == "wan"


def test_a_mapping_and_a_backend_go_with_their_bucket(make_fleet):
    backends = ", ".join(f"198.51.100.{n}" for n in range(1, 9))
    balance = (
        f"balance: {{service: 'tcp 10.0.0.100:80', backends: [{backends}], method: round-robin}}"
    )
    fleet = make_fleet(routed(balance, "nat: {address: 203.0.113.1}"))
    requests = [tcp(f"10.0.0.5:{port}", "10.0.0.100:80") for port in range(1000, 1020)]
    fleet.gather_on(0)
    chosen = [ends(fleet.send("lan", request).by("wan")) for request in requests]
    fleet.gather_on(1)
    assert [sum(counts) for counts in fleet.heartbeats("sessions")] == [0, 20]
    assert [ends(fleet.send("lan", each).by("wan")) for each in requests[::-1]] == chosen[::-1]
    elsewhere = fleet.send("lan", tcp("10.0.0.5:1007", "198.51.100.99:80")).by("wan")
    assert ends(elsewhere)[0] == chosen[7][0]


def roaming(fleet, chance, odds):
    """Its connections' buckets are on another core or server before some of their packets."""

    def sometimes():
        if chance.random() < odds:
            fleet.gather_on(chance.randrange(2), chance.randrange(2))

    return FleetPlane(fleet, sometimes)


@pytest.mark.parametrize("seed", seeds(2, 80))
def test_streams_with_any_splits_orders_and_losses_go_on_after_each_move(make_fleet, seed):
    chance = random.Random(seed)
    edits = chance.sample(EDITS, chance.choice([0, 1, 1, 2]))
    functions = [WATCH, *[GUARD] * (seed % 2), *(f"replace: {json.dumps(o)}" for o, _ in edits)]
    functions.insert(chance.randint(1, len(functions)), "nat: {address: 203.0.113.9}")
    plane = roaming(make_fleet(wire(*functions, extra="streams: {wait: 1h}")), chance, 0.2)
    connection = Connection(plane, mss=100, room=700, is_modern=chance.random() < 0.7).open()
    texts = [bytes(chance.choices(b"aabbc", k=500)) for _ in range(2)]
    transfer(connection, texts, chance, loss=chance.choice([0, 0.1]))
    expected = list(texts)
    for (_, there), (_, back) in zip(edits, reversed(edits), strict=True):
        expected = [there(expected[0]), back(expected[1])]
    assert [connection.server.stream, connection.client.stream] == expected
    assert plane.sids == [1] * ((b"abba" in texts[0]) + (b"abba" in expected[1]))
    assert not plane.dropped and not any(plane.fleet.heartbeats("pinned"))


def test_a_match_that_a_move_cuts_in_two_is_still_stopped(make_fleet):
    (fleet := make_fleet(wire(GUARD))).gather_on(0)
    connection = Connection(plane := FleetPlane(fleet)).open()
    connection.say(CLIENT, b"so ev")
    fleet.gather_on(1)
    assert b"evil" not in connection.say(CLIENT, b"il") and plane.sids == [2]


def test_http_messages_go_on_after_each_move(make_fleet):
    rule = """ips: {rules: 'alert http any any -> any any (http.uri; content:"/cats"; sid:7;)'}"""
    fleet = make_fleet(wire(rule, "http: {block: [bad.example]}", GROW_BODIES))
    connection = Connection(plane := roaming(fleet, random.Random(1), 0.4)).open()
    requests = GET.replace(b"/ ", b"/cats ") + GET
    assert connection.say(CLIENT, requests, 13) == requests and plane.sids == [7]
    answers = connection.say(SERVER, sized(OK, b"a cat" * 5) + chunked(OK, b"cat" * 5), 13)
    assert [body for _, body in messages(answers, ["GET"] * 2)] == [b"a tiger" * 5, b"tiger" * 5]
    assert (
        b" 403 "
        in connection.say(CLIENT, GET.replace(b"good", b"bad"), 13) + connection.client.stream
    )


def test_a_session_that_is_being_inflated_finishes_where_it_is(make_fleet):
    (fleet := make_fleet(wire(GROW_BODIES, "nat: {address: 203.0.113.9}"), 3)).gather_on(0)
    connection = Connection(FleetPlane(fleet)).open()
    connection.say(CLIENT, GET)
    text = random.Random(1).randbytes(300).hex().encode() + b"cat"
    answer = sized(OK, gzip.compress(text), b"Content-Encoding: gzip\r\n")
    connection.say(SERVER, answer[:150])
    for place, pinned, part in (
        (1, [1, 0, 0], answer[150:200]),
        (0, [0, 0, 0], answer[200:250]),
        (1, [1, 0, 0], answer[250:300]),
        (2, [1, 0, 0], answer[300:]),
    ):
        fleet.gather_on(place, core=1)
        assert fleet.heartbeats("pinned") == pinned
        connection.say(SERVER, part)
    ((head, body),) = messages(connection.client.stream, ["GET"])
    is_coded = b"content-encoding" in dict(head.headers)
    assert (gzip.decompress(body) if is_coded else body) == text.replace(b"cat", b"tiger")
    for side in (CLIENT, SERVER):
        connection.say(side, b"", closes=True)
    assert fleet.heartbeats("pinned") == [0, 0, 0] and all(end.has_all for end in connection.ends)


def test_a_new_controller_leaves_the_buckets_where_they_are(make_fleet):
    talk = Talk(fleet := make_fleet(EDGE))
    talk.go_on()
    fleet.move({bucket: CoreId(fleet.machines[1].port, 2) for bucket in range(200)})
    owners = fleet.migrator.owners
    fleet.take_control(fleet.reconciler.plan)
    talk.go_on()
    assert fleet.migrator.owners == owners and fleet.reconciler.switch.written == 0
    assert talk.got == talk.expected
