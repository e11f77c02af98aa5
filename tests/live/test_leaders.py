"""Two controllers share etcd, and the leader fails in the middle of changes."""

import json
import signal
import time

import pytest

from tests.support.etcd import etcd_line
from tests.support.load import ask, script, tell, under_load
from tests.support.namespaces import Network, eventually, stop
from tests.support.own_switch import CHAIN, REPLICATED, TARGET, Site, says
from tests.support.shared import P4CHAIN

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("own switch")]

STORE = "etcd://192.0.2.1:2379"


def chain(port):
    """They differ in enough entries for a change to spend most of its time half made."""
    more = "".join(f"allow udp dst port {port} and dst host 10.9.0.{n}, " for n in range(0, 250, 2))
    return REPLICATED.replace("rules: [", f"rules: [deny tcp dst port {port}, {more}")


class Pair(Site):
    def __init__(self, network):
        super().__init__(network)
        hosts = zip(network.hosts("two", "three"), (2, 3), strict=True)
        self.hosts = {number: self.manage(host, number) for host, number in hosts}
        self.start_switch("--listen 192.0.2.1:9559")
        for number in (10, 11):
            self.start_worker(number, "--controller 192.0.2.2:9560 --controller 192.0.2.3:9560")
        (self.folder / "chains.yaml").write_text(chain(81))

    def start_etcd(self):
        line = etcd_line(self.folder, "http://192.0.2.1:2379", ["http://127.0.0.1:2380"])
        return self.box.serve(line, 2379)

    def start(self, number, options=f"--store {STORE}"):
        target = TARGET.replace("192.0.2.1", f"192.0.2.{number}").replace("127.0.0.1", "192.0.2.1")
        (self.folder / f"switch{number}.yaml").write_text(target)
        files = f"{self.folder}/chains.yaml --target {self.folder}/switch{number}.yaml"
        return self.hosts[number].start(f"{P4CHAIN} serve {files} {options}")

    def is_ready(self, number):
        status = ask(self.hosts[number], "status")
        return status and status["leads"] and status["ready"] and status

    def closed_ports(self):
        """From enough source ports to meet each worker. The server refuses what gets through."""
        codes = {
            port: {
                self.client.fetch(f"http://203.0.113.7:{port}/", "--max-time 0.25").returncode
                for _ in range(6)
            }
            for port in (81, 82)
        }
        assert all(len(own) == 1 for own in codes.values()), codes
        return [port for port, own in codes.items() if own != {7}]


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        yield Pair(network)


@pytest.mark.parametrize("failure", ["killed", "frozen", "partitioned"])
def test_a_leader_that_fails_during_an_apply_leaves_one_state_and_a_successor(site, failure):
    site.start_etcd()
    controllers = {2: says(site.start(2), "Running on")}
    controllers[3] = says(site.start(3), "Standing by")
    (site.folder / "texts").write_text(json.dumps([chain(81), chain(82)]))
    with under_load(site, 100) as result:
        for old, new, pause in ((2, 3, 0), (3, 2, 0.07), (2, 3, 0.15), (3, 2, 0.23)):
            live = controllers[old].log.read_text().count("is live")
            changer = site.hosts[old].start(f"{script('numbered')} change {site.folder} 9999")
            says(controllers[old], "is live", live + 2)
            time.sleep(pause)
            if failure == "partitioned":
                site.box.run(f"ip link set manage{old} nomaster")
            else:
                controllers[old].send_signal(
                    signal.SIGKILL if failure == "killed" else signal.SIGSTOP
                )
            failed_at = time.monotonic()
            status = eventually(lambda new=new: site.is_ready(new))
            assert time.monotonic() - failed_at < 5
            stop(changer)

            log = controllers[old].log.read_text()
            assert f"revision {status['revision'] + 1} is live" not in log, "it was promised"
            in_force = [81 + (status["revision"] + 1) % 2]
            assert site.closed_ports() == in_force

            if failure == "killed":
                controllers[old] = site.start(old)
            controllers[old].send_signal(signal.SIGCONT)
            site.box.run(f"ip link set manage{old} master management")
            says(
                controllers[old],
                "Standing by",
                1 + (failure != "killed") * log.count("Standing by"),
            )
            assert site.is_ready(new)["revision"] == status["revision"]
            assert site.closed_ports() == in_force
    assert (result.whole, result.wrong, result.broken, result.flows) == (100, 0, [], 16)

    stop(controllers[2])
    says(controllers[3], f"revision {status['revision']}, 0 updates written")


def test_a_site_moves_from_sqlite_to_etcd_and_outlasts_etcd_under_traffic(site):
    etcd, state = site.start_etcd(), f"--state {site.folder}/state"
    alone = says(site.start(2, state), "Running on")
    (site.folder / "new.yaml").write_text(chain(82))
    with under_load(site, 100) as result:
        tell(site.hosts[2], f"apply {site.folder}/new.yaml")
        tell(site.hosts[2], "drain 10")
        stop(alone)
        tell(site.hosts[2], f"migrate {state} --store {STORE}")
        first = says(site.start(3), "revision 2, 0 updates written")
        second = says(site.start(2), "Standing by")
        assert [w["buckets"] for w in ask(site.hosts[3], "workers")] == [0, 256]
        refused = site.hosts[2].attempt(f"{P4CHAIN} rollback")
        assert refused.returncode == 1 and "stands by; the leader is" in refused.stderr

        stop(etcd, signal.SIGKILL)
        says(first, "No longer leading")
        site.start_etcd()
        leader = eventually(lambda: next(filter(site.is_ready, (2, 3)), None), 30)
        tell(site.hosts[leader], "rollback --api 127.0.0.1:1,127.0.0.1:8080")
        assert site.closed_ports() == [81] and second.poll() is None
    assert (result.whole, result.broken, result.lost, result.overtaken) == (100, [], [], [])


def test_a_successor_knows_which_backend_is_down(site):
    def verdicts(number):
        found = ask(site.hosts[number], "chains/chain1/functions/1/backends")
        return [backend["up"] for backend in found]

    (site.folder / "chains.yaml").write_text(CHAIN)
    site.start_etcd()
    first = says(site.start(2), "backend 203.0.113.8:80 is down")
    # From here on the checks are too rare to find it again.
    (site.folder / "new.yaml").write_text(CHAIN.replace("100ms", "1h"))
    tell(site.hosts[2], f"apply {site.folder}/new.yaml")
    second = says(site.start(3), "Standing by")
    stop(first, signal.SIGKILL)
    says(second, "Running on")
    assert verdicts(3) == [True, False]
    assert site.answers(url="http://10.0.0.100/") == {"server 203.0.113.1"}
