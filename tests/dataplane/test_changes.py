"""A change of plan: what it writes, what each packet meets, and what becomes of sessions."""

import contextlib
import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p4chain.base.errors import Conflict, Failure
from p4chain.compiler.numbering import TOP_PRIORITY, number_classes, within_range
from p4chain.compiler.plan import compile_plan, renumbered
from p4chain.compiler.verdict_diff import differences, verdict_of
from p4chain.deploy import switch_programmer
from p4chain.model.box import Model
from p4chain.p4rt.tables import Tables
from p4chain.pipeline.traffic import Kind
from tests.support.box import ROUTED, config_of, plan_of, routed, wire
from tests.support.changes import ChangingBox
from tests.support.namespaces import eventually
from tests.support.packets import ends, reply_to, tcp, udp, unreachable
from tests.support.random_chains import chain_file, function
from tests.support.scenarios import scenario, seeds

NAT = "nat: {address: 203.0.113.1, match: to wan}"
COUNT = "count: {per: session}"
SERVER = "198.51.100.7"


@pytest.fixture
def make_box(switches, monkeypatch):
    monkeypatch.setattr(switch_programmer, "GRACE_SECONDS", 0)
    with contextlib.ExitStack() as stack:
        yield lambda text, engine="tuned", **options: stack.enter_context(
            ChangingBox(text, switches(engine, 3), **options)
        )


def firewall(*rules, stateful=True):
    return f"firewall: {{stateful: {stateful}, rules: [{', '.join(rules)}]}}"


def allowing(*ports):
    return wire(firewall(*(f"allow tcp dst port {port}" for port in ports), stateful=False))


def passing(box, ports=range(1, 9)):
    result = box.send("lan", *(tcp("10.0.0.5:9", f"{SERVER}:{port}") for port in ports))
    return {packet.dport for _, packet in result.sent}


def clients(destination, count=40):
    return [tcp(f"10.0.0.{5 + n}:{4000 + n}", destination) for n in range(count)]


def opened(box, requests, out="wan"):
    return [box.send("lan", request).by(out) for request in requests]


def assert_alive(box, requests, left, out="wan"):
    """The replies go first, since they cannot open a session."""
    for request, sent in zip(requests, left, strict=True):
        assert ends(box.send(out, reply_to(sent)).by("lan")) == ends(request)[::-1]
        assert ends(box.send("lan", request).by(out)) == ends(sent)


@pytest.mark.parametrize(("engine", "size"), [("tuned", 999), ("swx", 999), ("tuned", 20)])
def test_at_every_step_the_packets_meet_all_the_old_rules_or_all_the_new(make_box, engine, size):
    box, seen = make_box(allowing(1, 2, 3, 4), engine, classes=size), []
    (session,) = box.reconciler.switches.sessions.values()
    session.tables._is_atomic = False  # as on other switches, in more steps
    box.at_each_step = lambda: seen.append(passing(box))
    box.change(allowing(3, 4, 5, 6))
    assert [ports for ports, _ in itertools.groupby(seen)] == [{1, 2, 3, 4}, {3, 4, 5, 6}]
    assert len(seen) > 6 and box.holds_just_its_plan


def test_every_priority_fits_in_stratums_24_bits(make_box):
    box = make_box(allowing(1, 2))
    box.reconciler.divert([()])
    (session,) = box.reconciler.switches.sessions.values()
    assert TOP_PRIORITY < max(entry.priority for entry in session.tables.entries) < (1 << 24) - 1


@pytest.mark.parametrize("size", [999, 20])
def test_priorities_of_28_bits_are_replaced_with_no_packet_misjudged(make_box, monkeypatch, size):
    rules = (f"deny tcp dst port {port}" for port in (1, 3, 5, 7))
    text = wire(firewall(*rules, "allow all", stateful=False))
    with monkeypatch.context() as earlier:
        earlier.setattr("p4chain.compiler.numbering.TOP_PRIORITY", 1 << 28)
        box, seen = make_box(text, classes=size), []
    old, write = box.reconciler.plan, Tables._write

    def one_by_one(tables, steps):
        for step in sorted(steps, key=lambda step: (step[0], -step[1][0].priority)):
            write(tables, [step])
            seen.append(passing(box))

    monkeypatch.setattr(Tables, "_write", one_by_one)
    box.come_back(renumbered(old, within_range(old.numbering), old.steering.buckets))
    assert len(seen) > 20 and all(ports == {2, 4, 6, 8} for ports in seen)
    assert box.holds_just_its_plan and box.reconciler.plan.numbering.ids == old.numbering.ids
    assert max(box.reconciler.plan.numbering.priorities) < 1 << 24 < max(old.numbering.priorities)


def test_only_the_changed_entries_are_written(make_box):
    ports = list(range(1000, 1400, 2))
    box = make_box(allowing(*ports))
    # One rule is two entries, one for each family. Each is written thrice, and then the flip.
    assert box.change(allowing(1, *ports)) == 2 * 3 + 1
    assert box.change(allowing(1, *ports[:50], *ports[51:])) == 2 * 3 + 1
    assert box.change(allowing(*ports[:50], *ports[51:], 1)) == 2 * 2 * 3 + 1
    assert box.holds_just_its_plan


def test_counts_follow_their_rules(make_box):
    box = make_box(allowing(1, 2, 3))
    passing(box)
    box.change(allowing(7, 3, 1))
    passing(box)
    box.change(allowing(7, 3, 1).replace("False", "True"))
    passing(box, [1, 8])
    statistics = box.statistics
    assert [statistics.cases[0, n].packets for n in range(4)] == [1, 2, 3, 11]
    assert statistics.dropped == {"firewall": 11} and statistics.entered == {"chain1": 18}


def test_sessions_keep_mappings_backends_and_counts_when_the_layout_changes(make_box):
    balance = f"balance: {{service: tcp 10.0.0.100:80, method: round-robin, backends: [{SERVER}, 198.51.100.8]}}"
    box = make_box(routed(balance, NAT, COUNT))
    requests = clients("10.0.0.100:80")
    left = opened(box, requests)
    wider = balance.replace("[", "[198.51.100.6, ")
    limit = "limit: {rate: 100pps, per: session}"
    box.change(
        routed(
            limit, firewall("allow from lan"), wider, "count: {name: new, per: session}", NAT, COUNT
        )
    )
    assert box.send("wan", unreachable(SERVER, left[0])).fate == "lan"
    assert_alive(box, requests, left)
    counts = sorted(
        (function, tally.packets) for (function, *_), tally in box.statistics.groups.items()
    )
    assert counts == [(3, 2)] * 39 + [(3, 3)] + [(5, 3)] * 39 + [(5, 4)]


@pytest.mark.parametrize(
    "functions",
    [
        [firewall("deny tcp dst port 22", "allow all"), NAT],
        [
            firewall(
                "'deny tcp dst port 22 and tcpflags syn/syn,ack and ip[8] == 64'", "allow all"
            ),
            NAT,
        ],
        [
            "nat: {address: 203.0.113.2, match: tcp dst port 22}",
            NAT.replace("to wan", "not tcp port 22"),
        ],
        [f"balance: {{service: 'tcp {SERVER}:22', backends: [192.168.1.9]}}", NAT],
        [f"nat: {{forward: ['tcp {SERVER}:22 > 192.168.1.9:22']}}", NAT],
    ],
)
def test_sessions_that_the_new_plan_denies_or_sends_elsewhere_end(make_box, functions):
    box = make_box(routed(NAT))
    kept, ended = clients("198.51.100.8:80"), clients(f"{SERVER}:22")
    left = [opened(box, requests) for requests in (kept, ended)]
    box.change(routed(*functions))
    assert all(name != "lan" for name, _ in box.send("wan", *map(reply_to, left[1])).sent)
    assert_alive(box, kept, left[0])
    assert not any(
        p.dport == 22 and p.payload.dst == SERVER and p.payload.src == "203.0.113.1"
        for _, p in box.send("lan", *ended).sent
    )


def test_a_removed_backends_sessions_end_and_a_drained_ones_stay(make_box):
    balance = "balance: {service: tcp 10.0.0.100:80, backends: [BACKENDS 198.51.100.8]}"
    box = make_box(routed(balance.replace("BACKENDS", f"{SERVER},")))
    left = opened(box, requests := clients("10.0.0.100:80"))
    box.change(routed(balance.replace("BACKENDS", f"{{address: {SERVER}, drain: true}},")))
    assert_alive(box, requests, left)
    box.change(routed(balance.replace("BACKENDS", "")))
    assert 0 < box.statistics.sessions == sum(SERVER not in ends(packet)[1] for packet in left) < 40


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], ["nat: {address: 203.0.113.1, match: udp}"]),
        ([], [f"balance: {{service: tcp 10.0.0.100:80, backends: [{SERVER}]}}"]),
        ([NAT], [NAT, "nat: {address: 203.0.113.2, ports: 2000-3000, match: udp}"]),
    ],
)
@pytest.mark.long
def test_sessions_move_to_their_new_buckets(make_box, before, after):
    allow = firewall("allow from lan")
    box = make_box(routed(allow, *before, COUNT))
    left = opened(box, requests := clients(f"{SERVER}:80"))
    sessions = [core.sessions for core in box.workers.report(groups=False).cores]
    box.at_each_step = lambda: assert_alive(box, requests, left)
    box.change(routed(allow, *after, COUNT))
    assert len({tally.packets for tally in box.statistics.groups.values()}) == 1
    assert [core.sessions for core in box.workers.report(groups=False).cores] != sessions


def test_a_hairpinned_session_stays(make_box):
    nat = "nat: {address: 203.0.113.1}"
    box = make_box(routed(nat))
    mapping = ends(box.send("lan", udp("10.0.0.5:5000", f"{SERVER}:53")).by("wan"))[0]
    arrived = box.send("lan", request := udp("10.0.0.6:6000", mapping)).by("lan")
    box.change(routed(COUNT, nat))
    assert_alive(box, [request], [arrived], "lan")


def test_a_session_follows_a_changed_route(make_box):
    box = make_box(routed(COUNT))
    left = opened(box, requests := clients(f"{SERVER}:80"))
    ports = ROUTED.replace(
        "192.168.1.1/24", "192.168.1.1/24, routes: {198.51.100.0/24: 192.168.1.9}"
    )
    box.change(routed(COUNT, ports=ports))
    assert box.statistics.sessions == 40
    assert box.send("lan", requests[0]).by("dmz").dst == "02:00:c0:a8:01:09"
    assert_alive(box, requests, left, "dmz")
    assert box.statistics.sessions == 40


def test_new_sessions_do_not_push_out_those_from_before(make_box):
    text = wire(firewall("allow all"), extra="sessions: {limit: 30}")
    box = make_box(text)
    requests = [udp(f"10.0.0.5:{port}", f"{SERVER}:53") for port in range(1, 200)]
    answered = [
        r for r in requests if box.send("lan", r).sent and box.send("wan", reply_to(r)).sent
    ]
    box.change(text.replace("allow all", "allow udp"))
    assert box.send("lan", *(udp(f"10.0.0.6:{n}", f"{SERVER}:53") for n in range(1, 99))).sent == []
    assert len(box.send("wan", *map(reply_to, answered)).sent) == len(answered) >= 30


@pytest.mark.parametrize("seed", seeds(3, 200, also=[59, 160]))  # these translate a source twice
def test_changes_that_mean_nothing_leave_the_models_output(make_box, seed):
    # Round robin starts its turns again after a change.
    document = json.loads(text := chain_file(seed).replace("round-robin", "maglev"))
    plan, frames, (expected, statistics) = scenario(seed, text, budget=2000)
    box = make_box(json.dumps(document), seed=plan.steering.seed, classes=5000)
    chance, events = random.Random(seed), []
    for start in range(0, len(frames), 100):
        events += box.process(frames[start : start + 100])
        idle = {
            "name": f"idle{start}",
            "stateful": False,
            "rules": [f"allow ip[8] == {start // 9}"],
            "default": "allow",
        }
        functions = chance.choice(document["chains"])["functions"]
        functions.insert(chance.randint(0, len(functions)), {"firewall": idle})
        box.change(json.dumps(document))
    events += box.workers.finish()

    def outcomes(events):
        return [(e.cause, e.kind, e.port, e.data, e.reason) for e in events if e.kind != Kind.ALERT]

    assert outcomes(events) == outcomes(expected)
    assert box.statistics.sessions == statistics.sessions
    assert sorted(box.statistics.groups.values()) == sorted(statistics.groups.values())


class Killed(BaseException):
    pass


def failing_at(box, step, error):
    steps = itertools.count()

    def fail():
        if next(steps) == step:
            raise error

    box.at_each_step = fail


@pytest.mark.parametrize("step", range(4))
def test_a_change_that_fails_halfway_is_undone(make_box, step):
    box = make_box(allowing(1, 2, 3))
    failing_at(box, step, Failure("no"))
    with pytest.raises(Failure, match="no"):
        box.change(allowing(3, 4))
    assert passing(box) == {1, 2, 3} and box.holds_just_its_plan
    box.change(allowing(3, 4))
    assert passing(box) == {3, 4}


@pytest.mark.parametrize("step", range(7))
@pytest.mark.parametrize("size", [999, 20])
@pytest.mark.long
def test_a_controller_that_comes_back_repairs_a_half_made_change(make_box, step, size):
    def chain(*ports):
        return wire(firewall(*(f"allow tcp dst port {port}" for port in ports)))

    box = make_box(chain(1, 2, 3, 4), classes=size)
    stored, request = box.reconciler.plan, tcp("10.0.0.5:7", f"{SERVER}:3")
    box.send("lan", request)
    (session,) = box.reconciler.switches.sessions.values()
    session.tables._is_atomic = False
    box.reconciler._undo = lambda: None
    failing_at(box, step, Killed)
    with pytest.raises(Killed):
        box.change(chain(3, 4, 5, 6))
    eventually(lambda: passing(box) in ({1, 2, 3, 4}, {3, 4, 5, 6}))
    box.come_back(stored)
    assert passing(box) == {1, 2, 3, 4} and box.holds_just_its_plan
    assert box.send("wan", reply_to(request)).fate == "lan"
    assert box.come_back(stored) == 0


def test_a_change_with_no_room_for_old_and_new_is_refused(make_box):
    box = make_box(routed(COUNT), routes=9)
    with pytest.raises(Conflict, match="routes has 9 entries, and needs 10"):
        box.change(routed(COUNT).replace("10.0.0.0/8", "10.0.0.0/9"))
    assert box.holds_just_its_plan


@given(st.lists(st.lists(st.integers(0, 30), max_size=30), max_size=6))
def test_numbering_is_ordered_and_keeps_ids(versions):
    earlier, numbering = [], None
    for identities in versions:
        ids, priorities = fresh = number_classes(identities, earlier, numbering)
        assert len(set(ids)) == len(priorities) == len(identities)
        assert all(a > b for a, b in itertools.pairwise([TOP_PRIORITY, *priorities, 0]))
        known = dict(zip(numbering.ids, earlier, strict=True)) if numbering else {}
        assert all(known.get(n, own) == own for n, own in zip(ids, identities, strict=True))
        earlier, numbering = identities, fresh


def test_many_insertions_at_one_place_move_few_neighbours():
    earlier, moved = list(range(2000)), 0
    numbering = number_classes(earlier)
    for new in range(-200, 0):
        identities = [*earlier[:1000], new, *earlier[1000:]]
        fresh = number_classes(identities, earlier, numbering)
        assert all(a > b for a, b in itertools.pairwise(fresh.priorities))
        moved += len(set(zip(*numbering, strict=True)) - set(zip(*fresh, strict=True)))
        earlier, numbering = identities, fresh
    assert moved < 200 * 15


@pytest.mark.parametrize("seed", seeds(5, 100))
def test_a_plan_from_the_one_before_is_right_and_its_differences_are_all_found(seed):
    old, frames, _ = scenario(seed, budget=2000)
    document, chance = json.loads(chain_file(seed)), random.Random(-seed)
    functions = chance.choice(document["chains"])["functions"]
    functions[chance.randrange(len(functions))] = function(chance)
    new = plan_of(json.dumps(document), budget=2000, previous=old)
    afresh = compile_plan(config_of(json.dumps(document)), budget=2000)
    assert [c[2:3] + c[4:] for c in new.classes] == [c[2:3] + c[4:] for c in afresh.classes]

    def fates(key):
        return tuple(verdict_of(plan, plan.class_of(key), key["to"]) for plan in (old, new))

    found = list(differences(old, new, lambda: False))
    model = Model(old.config)
    for example, *told in found:
        port = old.config.topology.ports[example["port"]]
        routes = (
            r.port
            for r in old.config.topology.routes
            if r.network.family == example["family"]
            and r.network.span[0] <= example["dst"] <= r.network.span[1]
        )
        assert fates(example | {"to": next(routes, 255) if port.routed else 255}) == tuple(told)
    for frame in frames:
        model.receive(frame)
        if model.arrived is not None:
            before, after = fates(model.arrived.key)
            assert before[:2] == after[:2] or (before, after) in {d[1:] for d in found}
