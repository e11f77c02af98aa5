"""Through edits, rollbacks, restarts and a full disk, nothing is forgotten and nothing comes back."""

import contextlib
import itertools
import json
import random
import signal
import socket
import sqlite3
import time
from types import SimpleNamespace

import pytest

from p4chain.base.errors import Conflict, Failure, InputError
from p4chain.config.source import Source
from p4chain.config.target import describe_target
from p4chain.service import changes, scaling
from p4chain.service.controller import Request
from p4chain.service.ineffective import ineffective_settings
from p4chain.service.store import Store
from tests.support.box import plan_of, wire
from tests.support.namespaces import Network, eventually
from tests.support.packets import udp
from tests.support.restarts import Gateway, Restartable, small_disk
from tests.support.scenarios import seeds
from tests.support.shared import P4CHAIN
from tests.support.three_hosts import PORTS, SERVER, three_hosts

SOON, LATE = 1e-6, 3600


def version(number, mtu=1500):
    """Only this one denies the port with its number."""
    text = wire(f"firewall: {{stateful: false, default: allow, rules: [deny dst port {number}]}}")
    return text.replace("lan: {}", f"lan: {{mtu: {mtu}}}")


def assert_runs(box, text):
    number = int(text.split("dst port ")[1].split("]")[0])
    assert box.text == text
    assert [box.passes(udp("10.0.0.5:9999", f"10.0.0.6:{n}")) for n in (number, 9999)] == [0, 1]


@pytest.fixture
def box(tmp_path, switches):
    (file := tmp_path / "chains.yaml").write_text(version(1))
    with contextlib.closing(Restartable(file, switches(cores=2))) as made:
        yield made


# The file and the API


def test_a_file_that_was_rolled_back_stays_out(box):
    box.start().file.write_text(version(2))
    box.apply(trial=SOON)
    box.controller.tend()
    assert_runs(box.start(), version(1))
    assert "is not new" in box.said and f"p4chain apply {box.file}" in box.said
    box.hang_up()
    assert_runs(box, version(1))
    box.file.write_text(version(3))
    assert_runs(box.start(), version(3))


def test_a_trial_goes_on_through_a_restart_and_one_that_ran_out_never_goes_live(box, monkeypatch):
    box.start().file.write_text(version(2))
    box.apply(trial=LATE)
    assert_runs(box.start(), version(2))
    assert box.controller.trial
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + LATE)
    assert_runs(box.start(), version(1))
    assert [*box.controller.reconciler.recent.values()] == [box.controller.current.plan]


def test_when_both_have_changed_each_way_to_choose_works(box):
    def diverge(number):
        box.apply(version(number))
        box.file.write_text(version(number + 1))
        with pytest.raises(Conflict, match="changed through the API too"):
            box.hang_up()
        assert_runs(box.start(), version(number))
        assert all(way in box.said for way in ("p4chain apply", "--replace", "GET /v1/config"))

    box.start()
    diverge(10)
    box.apply()
    assert_runs(box.start(), version(11))
    diverge(20)
    assert_runs(box.start(replaces=True), version(21))
    diverge(30)
    box.file.write_text(box.text)
    box.hang_up()
    box.file.write_text(version(40))
    assert_runs(box.start(), version(40))


@pytest.mark.parametrize("wrong", ["version: [", version(2).replace("deny", "dney")])
def test_a_file_that_was_refused_does_not_stop_the_next_start(box, wrong):
    box.start().file.write_text(wrong)
    with pytest.raises(InputError, match=r"chains\.yaml:\d"):
        box.start()
    box.file.write_text(version(1))
    box.start().file.write_text(wrong)
    with pytest.raises(InputError):
        box.hang_up()
    box.roll_back(1)
    assert_runs(box.start(), version(1))
    assert "was refused before" in box.said


def test_a_rule_file_counts_as_the_file(box):
    (rules := box.file.with_name("rules")).write_text("deny all")
    box.file.write_text(wire("firewall: {stateful: false, file: rules}"))
    box.start()
    rules.write_text("allow all")
    box.apply(trial=SOON)
    assert not box.start().passes(packet := udp("10.0.0.5:1", "10.0.0.6:2"))
    assert not box.start().passes(packet)
    rules.write_text("allow udp")
    assert box.start().passes(packet)


def test_a_copy_that_was_rolled_back_is_not_new_as_the_file(box):
    box.start().apply(version(2), trial=SOON)
    box.controller.tend()
    box.file.write_text(version(2))
    assert_runs(box.start(), version(1))


@pytest.mark.parametrize(
    ("changes_made", "on_disk", "expected"),
    [([], 2, 2), ([2], 1, 2), ([2, 1], 2, 1), ([2, 3], 2, 3), ([2], 3, 2)],
)
def test_a_store_with_only_the_files_digest(box, changes_made, on_disk, expected):
    first = Source.read(box.file)
    with contextlib.closing(Store(box.state)) as store:
        store.add(first, "the file, at the start", {"file": first.digest, "seed": 7})
        for number in changes_made:
            store.add(Source("chains.yaml", version(number)), "PUT /v1/bundle", {})
    box.file.write_text(version(on_disk))
    assert_runs(box.start(), version(expected))


class Operator:
    """Acts at random, and knows what must then be in force."""

    def __init__(self, box, chance):
        self.box, self.chance, self.numbers = box.start(), chance, itertools.count(2)
        self.live = self.agreed = self.written = version(1)  # `agreed`: the file's, last in force
        self.history, self.fallback = [self.live], None
        self.is_edited = self.is_refused = False
        self.seen = self.live

    def mtu(self, text):
        return int(text.split("mtu: ")[1][:4])

    def _write(self, text):
        self.box.file.write_text(text)
        self.written, self.is_edited, self.is_refused = text, True, False

    def _goes_live(self, text, fallback=None):
        self.history += [text] * (text != self.live)
        self.live, self.fallback = text, fallback
        if text == self.written:
            self.is_edited = False
        if text in (self.written, self.seen):
            self.seen, self.agreed = text, self.agreed if fallback else text

    def edit(self):
        self._write(version(next(self.numbers), self.mtu(self.live)))

    def edit_ports(self):
        self._write(version(number := next(self.numbers), 2000 + number))

    def edit_wrongly(self):
        self._write(version(next(self.numbers), self.mtu(self.live)).replace("deny", "dney"))
        self.hang_up()
        if not self.is_refused:
            self.edit()

    def save(self):
        self._write(self.live)
        self.hang_up()

    def _change(self, text, is_file):
        trial = self.chance.choice([0, 0, LATE]) * (text != self.live)
        if self.fallback or self.mtu(text) != self.mtu(self.live) or "dney" in text:
            with pytest.raises(Failure):
                self.box.apply(None if is_file else text, trial)
        else:
            self.box.apply(None if is_file else text, trial)
            self._goes_live(text, trial and self.live)

    def apply_file(self):
        self._change(self.written, is_file=True)

    def use_api(self):
        self._change(version(next(self.numbers), self.mtu(self.live)), is_file=False)

    def confirm(self):
        if self.fallback:
            self.box.controller.confirm()
            self._goes_live(self.live)

    def roll_back(self):
        earlier = self.fallback or self.chance.choice(self.history)
        if self.mtu(earlier) == self.mtu(self.live):
            self.box.roll_back(self.box.controller.store.latest_with(Source("", earlier)))
            self._goes_live(earlier)

    def let_time_pass(self):
        if fallback := self.fallback:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(time, "time", lambda now=time.time: now() + LATE)
                if self.chance.random() < 0.5:
                    self.box.controller.tend()
                else:
                    self.restart(expects_trial=False)
                patch.undo()
            self._goes_live(fallback)

    def _is_in_the_way(self):
        return self.live != self.agreed

    def hang_up(self):
        is_wrong, is_port_change = (
            "dney" in self.written,
            self.mtu(self.written) != self.mtu(self.live),
        )
        if self.written == self.live:
            self.box.hang_up()
            self._goes_live(self.live, self.fallback)
        elif not self.is_edited:
            self.box.hang_up()
            assert "is not new" in self.box.said
        elif self._is_in_the_way() or self.fallback or is_wrong or is_port_change:
            with pytest.raises((Conflict, InputError)):
                self.box.hang_up()
            self.is_refused |= self._is_in_the_way() or (is_wrong and not self.fallback)
        else:
            self.box.hang_up()
            self._goes_live(self.written)

    def restart(self, expects_trial=True):
        self.box.start()
        if self.is_edited and (self._is_in_the_way() or self.fallback):
            self.is_refused = True
            assert "--replace" in self.box.said
        elif self.written == self.live or (self.is_edited and not self.is_refused):
            self._goes_live(self.written, self.fallback)
        assert bool(self.box.controller.trial) == bool(self.fallback and expects_trial)

    def replace(self):
        if "dney" not in self.written:
            self.box.start(replaces=True)
            self._goes_live(self.written)


@pytest.mark.parametrize("seed", seeds(1, 30))
def test_any_order_of_edits_changes_and_restarts(box, seed):
    chance = random.Random(seed)
    operator, done = Operator(box, chance), []
    acts = 3 * ["edit", "restart"] + 2 * ["apply_file", "use_api", "hang_up", "let_time_pass"]
    acts += ["edit_ports", "edit_wrongly", "save", "confirm", "roll_back", "replace"]
    for _ in range(50):
        done.append(chance.choice(acts))
        getattr(operator, done[-1])()
        assert box.text == operator.live, done
        assert_runs(box, operator.live)


# A full disk


@pytest.fixture
def fill(box):
    with small_disk(box.state) as take_all:
        yield take_all
        box.close()


def test_on_a_full_disk_rollbacks_last_and_other_changes_are_refused(box, fill):
    box.start().apply(version(2))
    box.file.write_text(version(3))
    box.apply(trial=SOON)
    fill()
    box.controller.tend()
    assert_runs(box, version(2))
    generation = box.controller.reconciler.generation
    with pytest.raises(Failure, match="No space left"):
        box.apply(version(4))
    assert box.controller.reconciler.generation == generation, "it was never live"
    for number in (1, 2, 1):
        box.roll_back(number)
        box.close()
        fill()
        assert_runs(box.start(), version(number))
    history = box.controller.store.history()
    assert [revision.number for revision in history] == [7, 6, 5, 4, 3, 2, 1]

    (box.state / "filler").unlink()
    box.apply(version(4))
    assert box.start().controller.store.history()[1:] == history and box.text == version(4)
    with contextlib.closing(sqlite3.connect(box.state / "p4chain.db")) as db:
        assert db.execute("SELECT count(*) FROM revisions").fetchone() == (8,)


def test_on_a_full_disk_an_edited_file_waits_and_a_trial_can_be_confirmed(box, fill):
    box.start().file.write_text(version(2))
    box.apply(trial=LATE)
    fill()
    box.controller.confirm()
    box.close()
    fill()
    box.file.write_text(version(3))
    assert_runs(box.start(), version(2))
    assert "No space left" in box.said and not box.controller.trial
    (box.state / "filler").unlink()
    assert_runs(box.start(), version(3))


def test_a_rollback_that_nothing_can_store_is_live_and_is_stored_later(box, monkeypatch):
    def fail(*_):
        raise Failure("the store has failed")

    box.start().apply(version(2))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "repeat", fail)
        with pytest.raises(Failure, match="revision 3 is live, but a restart may undo it"):
            box.roll_back()
        assert_runs(box, version(1))
    box.controller.tend()
    assert_runs(box.start(), version(1))


# Backends


def test_a_backend_goes_down_among_changes_and_a_new_controller_knows(box):
    def text(number):
        health = f"health: {{interval: 1s, fall: 2, port: {closed.getsockname()[1]}}}"
        balance = f"balance: {{service: udp 10.0.0.100:7, backends: 127.0.0.1, {health}}}"
        return wire(balance, extra=f"# {number}")

    def passes():
        box.apply(text(number := box.controller.current.revision.number))
        return box.passes(udp(f"10.0.0.5:{number}", "10.0.0.100:7"))

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        box.file.write_text(text(0))
        assert box.start().passes(udp("10.0.0.6:1", "10.0.0.100:7"))
        eventually(lambda: not passes())
        eventually(lambda: "is down" in box.said)
        box.workers.stop()
        assert not box.start().passes(udp("10.0.0.6:2", "10.0.0.100:7"))
        closed.listen()
        eventually(passes)


# Settings with no effect


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("version: 1", "replicas: 2\nversion: 1", 1, "no second worker"),
        ("to: wan", "to: wan\n    replicas: 2", 6, "no second worker"),
        ("version: 1", "version: 1\ncores: 3", 2, "asks for 3, but only 2 cores run"),
        ("to: wan", "to: wan\n    cores: {max: 8}", 6, "asks for 8"),
        ("mtu: 1500", "mtu: 1500, guard: false", 2, "'guard' has no effect"),
        ("version: 1", "version: 1\nsessions: {limit: 9}", 2, "no chain keeps sessions"),
        ("version: 1", "version: 1\nstreams: {wait: 1s}", 2, "no function reads streams"),
        ("version: 1", "version: 1\ntcp: {nagle: true}", 2, "no function ends connections"),
        ("functions:", "functions:\n      - limit: {rate: 9pps, place: fpga}", 7, "no FPGA"),
    ],
)
def test_a_setting_with_no_effect_is_named_every_way(box, old, new, line, words):
    assert box.start().said == ""
    box.file.write_text(version(1).replace(old, new))
    rehearsed = box.controller.rehearse(Request(lambda _: Source.read(box.file), "a test"))
    (warning,) = changes.change_record(rehearsed)["warnings"]
    assert warning.startswith(f"{box.file}:{line}: ") and words in warning
    box.hang_up()
    assert warning in box.said and warning in box.start().said
    assert changes.change_record(box.apply())["warnings"] == [warning]


def test_cores_that_were_set_by_hand_are_named(box):
    scaling.scale(box.start().controller, None, 1)
    (notice,) = box.apply(version(1) + "cores: 2").ineffective
    assert "by hand" in notice.text


def test_settings_behind_a_switch_with_two_workers(tmp_path):
    (file := tmp_path / "switch.yaml").write_text("address: 127.0.0.1:1\nworkers: {ports: [8, 9]}")
    deployment = SimpleNamespace(target=describe_target(str(file)))
    reconciler = SimpleNamespace(
        deployment=deployment, workers=SimpleNamespace(all=[]), ports=SimpleNamespace(ports=[])
    )
    text = wire("limit: {rate: 9pps}", extra="replicas: 2")
    text = text.replace("lan: {}", "lan: {device: eth0, driver: xdp}")
    found = ineffective_settings(Source("", text), plan_of(text), reconciler)
    assert [notice.text for notice in found] == [
        "'device' has no effect, since the switch has the ports",
        "'driver' has no effect, since the switch has the ports",
        "'replicas: 2' has no effect, since no chain keeps sessions",
    ]


# Live


@pytest.fixture
def hosts(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = three_hosts(network)
        server.run("ip route add default via 203.0.113.1")
        server.serve_http()
        yield client, box


def live_version(functions, extra=""):
    ports = PORTS.replace("0, address", "0, guard: true, address").replace(
        "wan0", "wan0, driver: packet"
    )
    return f"version: 1\n{ports}\nchains: [{{from: lan, functions: [{functions}]}}]\n{extra}"


@pytest.mark.xdist_group("live")
def test_a_live_box_with_a_full_disk_rolls_back_and_restarts(tmp_path, hosts):
    client, box = hosts
    gateway = Gateway(box, tmp_path / "box", live_version("firewall: {default: allow}"))
    with small_disk(gateway.state) as fill:
        gateway.start().file.write_text(live_version("firewall: {default: deny}", "replicas: 2"))
        applied = box.attempt(f"{P4CHAIN} apply {gateway.file} --confirm 2s")
        fill()
        assert "'replicas: 2' has no effect" in applied.stdout + applied.stderr
        assert "'guard' has no effect" not in gateway.said
        eventually(lambda: "as nobody confirmed" in gateway.said)
        gateway.crash()
        fill()
        gateway.start().process.send_signal(signal.SIGHUP)
        eventually(lambda: gateway.said.count("is not new") == 2)
        assert client.fetch(f"http://{SERVER}/").stdout == "server 10.0.0.5"
        assert "No space left" in box.attempt(f"{P4CHAIN} apply {gateway.file}").stderr
        gateway.stop()


@pytest.mark.xdist_group("live")
@pytest.mark.long
def test_a_dead_backend_goes_down_among_changes_and_stays_down(tmp_path, hosts):
    def text(rise):
        health = f"health: {{interval: 300ms, timeout: 5s, rise: {rise}}}"
        backends = f"backends: [{SERVER}, '{SERVER}:81'], method: round-robin"
        return live_version(f"balance: {{service: tcp 10.0.0.100:80, {backends}, {health}}}")

    def is_down():
        found = gateway.call("chains/chain1/functions/1/backends")
        return [backend["up"] for backend in found] == [True, False]

    def change():
        (tmp_path / "next.yaml").write_text(f"{text(2)}# {time.time()}")
        assert gateway.call("config", f"-T {tmp_path}/next.yaml")["changed"]
        return is_down()

    client, box = hosts
    gateway = Gateway(box, tmp_path / "box", text(2)).start()
    eventually(change)
    # From here on the checks are too rare to find it again.
    (tmp_path / "next.yaml").write_text(text(3).replace("300ms", "1h"))
    gateway.call("config", f"-T {tmp_path}/next.yaml")
    for mishap in (lambda: gateway.crash_controller() or gateway.start(), gateway.crash_data_plane):
        mishap()
        assert is_down() and not json.dumps(gateway.call("events")).count("is down")
        assert {client.fetch("http://10.0.0.100/").stdout for _ in range(8)} == {"server 10.0.0.5"}
