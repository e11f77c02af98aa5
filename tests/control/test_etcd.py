"""The store and the election, against a real etcd."""

import contextlib
import hashlib
import json
import random
import socket
import subprocess
import zlib

import pytest

from p4chain.base.errors import Failure, InputError, Missing, Unreachable
from p4chain.config.source import Source
from p4chain.service import store
from p4chain.service.etcd import Etcd, EtcdAddress
from p4chain.service.etcd_store import EtcdStore
from p4chain.service.store import Store
from tests.support.certificates import make_certificates
from tests.support.etcd import etcd_line
from tests.support.namespaces import eventually, stop
from tests.support.shared import p4chain


def source(text="version: 1", **files):
    return Source("chains.yaml", text, files)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in made]


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, size=1, options="", query=""):
        super().__init__()
        self.folder, ports = folder, free_ports(2 * size)
        hosts = [f"127.0.0.1:{port}" for port in ports[:size]]
        peers = [f"http://127.0.0.1:{port}" for port in ports[size:]]
        self.url, self.members = f"etcd://{','.join(hosts)}/site{query}", []
        for number, host in enumerate(hosts):
            line = etcd_line(folder, f"http{'s' * bool(query)}://{host}", peers, number, options)
            self.members.append(subprocess.Popen(line.split(), stderr=subprocess.DEVNULL))
            self.callback(stop, self.members[-1])
        self.etcd = self.enter_context(contextlib.closing(Etcd(EtcdAddress.parse(self.url))))
        eventually(self.answers)

    def answers(self):
        with contextlib.suppress(Unreachable):
            return self.etcd.get("nothing") == []

    def store(self):
        opened = EtcdStore(EtcdAddress.parse(self.url), self.folder)
        return self.enter_context(contextlib.closing(opened))

    def leader(self):
        leader = self.store()
        assert leader.election.campaign()
        return leader


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as running:
        yield running


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("etcd://one", "etcd://one:2379/p4chain"),
        (" ETCD://one:1, [::1]/a/b/?lease=5s ", "etcd://one:1,[::1]:2379/a/b"),
    ],
)
def test_addresses(url, meant):
    assert str(EtcdAddress.parse(url)) == meant


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("one:2379", "is not a store"),
        ("etcd://", "is not a store"),
        ("etcd://one:port", "is not an address"),
        ("etcd://one,,two", "is not an address"),
        ("etcd://one:99999", "is not an address"),
        ("etcd://user:secret@one", "passwords are not supported"),
        ("etcd://one?leese=3", "lease"),
        ("etcd://one?lease=1", "2 to 60"),
        ("etcd://one?ca=/nowhere", "cannot use the TLS files"),
    ],
)
def test_a_wrong_address_is_refused(url, words):
    with pytest.raises(InputError, match=words) as refusal:
        EtcdAddress.parse(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.long
def test_all_read_what_the_leader_wrote_and_only_the_leader_writes(cluster):
    leader, other = cluster.leader(), cluster.store()
    rules = random.Random(1).randbytes(2 << 20).hex()  # more than etcd takes in a request
    first = leader.add(big := source("# Grüße", rules=rules), "first", {"long": [rules[:99999]]})
    assert not other.election.campaign() and other.election.leader == leader.election.name
    assert (other.history(), other.source(1)) == ([first], big)
    assert (other.note("long"), other.note("absent")) == ([rules[:99999]], None)
    with pytest.raises(Unreachable, match="stands by"):
        other.add(source(), "second", {})
    leader.election.resign()
    assert other.election.campaign() and other.add(source(), "second", {}).number == 2


@pytest.mark.long
def test_a_leader_that_has_lost_its_lease_unawares_cannot_write(cluster):
    old, new = cluster.leader(), cluster.store()
    term = old.next_term()
    cluster.etcd.call("lease/revoke", {"ID": cluster.etcd.get("leader")[0].lease})
    assert new.election.campaign() and new.next_term() > term
    with pytest.raises(Unreachable):
        old.add(source(), "too late", {})
    assert new.history() == [] and not old.election.is_leader


@pytest.mark.long
def test_old_revisions_and_their_texts_are_cleared_away(cluster, monkeypatch):
    monkeypatch.setattr(store, "KEPT_REVISIONS", 3)
    leader = cluster.leader()
    for number in range(6):
        leader.add(source(f"# {number}", shared="the same"), "a test", {})
    assert [revision.number for revision in leader.history()] == [6, 5, 4]
    assert len(cluster.etcd.get("texts/")) == 4 and leader.source(4).files == {"shared": "the same"}
    with pytest.raises(Missing):
        leader.source(3)


@pytest.mark.long
@pytest.mark.parametrize(
    ("value", "words"), [(b"{", "damaged"), (b'{"layout": 9, "revision": 1}', "a later p4chain")]
)
def test_what_it_cannot_read_is_refused(cluster, value, words):
    cluster.etcd.if_created("latest", "0", [cluster.etcd.put("latest", value)])
    with pytest.raises(Failure, match=words):
        cluster.store().history()


@pytest.mark.long
def test_layout_1_without_authors_opens_whole(cluster):
    digest = hashlib.sha256(b"version: 1").hexdigest()
    record = {"time": 5.0, "origin": "old", "name": "chains.yaml", "text": digest, "files": {}}
    stored = {
        "latest": b'{"layout": 1, "revision": 1}',
        "revisions/000000000001": json.dumps(record).encode(),
        f"texts/{digest}/000000": zlib.compress(b"version: 1"),
    }
    cluster.etcd.if_created("latest", "0", [cluster.etcd.put(*each) for each in stored.items()])
    new = (leader := cluster.leader()).add(source("# more"), "new", {}, "root")
    assert leader.history() == [new, (1, 5.0, "old", "")] and leader.source(1) == source()
    assert leader.repeat(1, "back", {}).number == leader.latest_with(source()) == 3
    assert leader.latest_with(source(rules="more")) == 0


@pytest.mark.long
def test_it_goes_on_without_one_of_three_members(tmp_path):
    with Cluster(tmp_path, 3) as cluster:
        (leader := cluster.leader()).add(source(), "first", {})
        cluster.members[0].kill()
        eventually(lambda: cluster.answers() and leader.election.campaign())
        assert leader.add(source("# more"), "second", {}).number == 2


@pytest.mark.long
def test_mutual_tls(tmp_path):
    make_certificates(tmp_path, "etcd", "controller")
    options = f"--cert-file {tmp_path}/etcd.pem --key-file {tmp_path}/etcd.key"
    options += f" --client-cert-auth --trusted-ca-file {tmp_path}/ca.pem"
    query = (
        f"?ca={tmp_path}/ca.pem&certificate={tmp_path}/controller.pem&key={tmp_path}/controller.key"
    )
    with Cluster(tmp_path, 1, options, query) as cluster:
        assert cluster.leader().add(source(), "first", {}).number == 1
        cluster.url = cluster.url.partition("&")[0]
        with pytest.raises(Unreachable):
            cluster.store().history()


@pytest.mark.long
def test_migrate_copies_all_of_a_state_once_and_leaves_it_as_it_was(cluster, tmp_path):
    migrate = ["migrate", "--state", tmp_path / "state", "--store", cluster.url]
    assert "no state to copy" in p4chain(*migrate).stderr
    with contextlib.closing(Store(tmp_path / "state")) as old:
        for number in range(3):
            text = source(f"# {number}", rules="allow all")
            old.add(text, f"change {number}", {"seed": 2**63}, f"user{number}")
    assert "Copied 3 revisions" in p4chain(*migrate).stdout
    again = p4chain(*migrate)
    assert again.returncode == 2 and "already holds" in again.stderr
    with contextlib.closing(Store(tmp_path / "state")) as old:
        new = cluster.store()
        assert new.history() == old.history() and new.note("seed") == 2**63
        assert [revision.author for revision in new.history()] == ["user2", "user1", "user0"]
        assert [*map(new.source, (1, 2, 3))] == [*map(old.source, (1, 2, 3))]
