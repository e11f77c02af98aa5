"""A target file attaches the controller to a running switch, with workers on other hosts."""

import signal
import sys

import pytest

from p4chain.base.layout import P4_SOURCE
from p4chain.pipeline import compiled as pipeline
from p4chain_bmv2.process import command_line
from p4chain_fpga.boards import BOARDS
from tests.support.certificates import make_certificates, tls_options
from tests.support.fpga import model
from tests.support.namespaces import Network, stop
from tests.support.own_switch import CHAIN, PORTS, TARGET, Site, says
from tests.support.shared import P4CHAIN, ROOT, needs_bmv2

pytestmark = pytest.mark.xdist_group("own switch")


@pytest.fixture
def site(tmp_path):
    with Network(tmp_path) as network:
        yield Site(network)


@pytest.mark.long
def test_workers_register_serve_and_outlast_restarts(site):
    site.start_switch()
    first = says(site.start_worker(10, "--cores 2"), "waiting for the controller")
    controller = says(site.start_controller(), "on switch ports 11\n")
    second = site.start_worker(11)
    says(says(controller, "Running on"), "on switch port 11")
    assert "2 cores on 1 queue; software picks the core" in controller.log.read_text()
    assert site.answers() == {"server 203.0.113.1"}
    assert "1480 bytes" in site.client.run("ping -c1 -w10 -M do -s 1472 203.0.113.7")
    says(controller, "backend 203.0.113.8:80 is down")
    assert site.answers(url="http://10.0.0.100/") == {"server 203.0.113.1"}
    site.client.fetch("http://203.0.113.7:23/", "--max-time 0.2")
    says(controller, '"dest_port": 23')
    assert site.box.counters()["dropped"]["firewall"] >= 1

    assert stop(second) == 0 and "mtu 1500" in site.servers[11].run("ip link show eth0")
    says(controller, "on switch port 11 has gone")
    assert site.answers() == {"server 203.0.113.1"}
    site.start_worker(11, "--cores 3")
    says(controller, "on switch port 11 is back")
    assert site.answers(url="http://10.0.0.100/") == {"server 203.0.113.1"}

    stop(controller, signal.SIGKILL)
    assert site.answers() == {"server 203.0.113.1"}
    controller = says(site.start_controller(), "Running on")
    assert site.answers() == {"server 203.0.113.1"}
    assert stop(controller) == 0 and site.is_closed() and first.poll() is None


@pytest.mark.long
def test_serve_waits_for_its_switch_programs_it_again_and_leaves_it_running(site):
    def readiness():
        return site.box.fetch("http://127.0.0.1:8080/readyz", "-o /dev/null -w %{http_code}").stdout

    controller = says(site.start_controller(command="serve"), "Serving")
    assert readiness() == "503"
    workers = [site.start_worker(number) for number in (10, 11)]
    switch = site.start_switch()
    says(controller, "Running on")
    assert readiness() == "200" and site.answers(4) == {"server 203.0.113.1"}

    stop(switch, signal.SIGKILL)
    says(controller, "has gone")
    (site.folder / "new.yaml").write_text(CHAIN.replace("port 23", "port 81"))
    apply = f"{P4CHAIN} apply {site.folder}/new.yaml"
    assert readiness() == "503" and "is away" in site.box.attempt(apply).stderr
    site.start_switch()
    says(controller, "the switch is back")
    assert site.box.counters()["sessions"] >= 4 and site.answers(4) == {"server 203.0.113.1"}

    stop(workers[1], signal.SIGKILL)
    says(controller, "port 11 has gone")
    site.box.run(apply)
    site.start_worker(11)
    says(controller, "port 11 is back")
    for _ in range(8):
        assert site.client.fetch("http://203.0.113.7:23/").returncode == 7, "the server refuses"
    assert stop(controller) == 0 and site.answers(4) == {"server 203.0.113.1"}
    says(site.start_controller(command="serve"), "revision 2, 0 updates written")


@pytest.mark.long
def test_a_switch_port_with_too_small_an_mtu_is_refused_with_the_value_needed(site):
    site.box.run("ip link set to11 mtu 1600")
    site.start_switch()
    for number in (10, 11):
        site.start_worker(number)
    controller = site.start_controller()
    assert controller.wait(60) == 1 and site.is_closed()
    assert (
        "switch port 11\n  fix: set the MTU of that switch port to at least 1690"
        in controller.log.read_text()
    )


@pytest.mark.long
def test_a_worker_whose_link_cannot_grow_is_refused_with_the_value_needed(site):
    site.start_switch()
    site.servers[10].run("ip link add link eth0 name narrow type macvlan")
    site.start_worker(10, "--device narrow")
    controller = site.start_controller(TARGET.replace("[10, 11]", "10"))
    assert controller.wait(60) == 1 and "narrow needs an MTU of 1690" in controller.log.read_text()


@pytest.mark.long
def test_only_holders_of_the_authoritys_certificates_get_in(site):
    site.start_switch()
    make_certificates(other := site.folder / "other", "worker", "controller")
    (other / "ca.pem").write_bytes((site.tls / "ca.pem").read_bytes())
    stranger = site.start_controller(TARGET.replace("tls/", "other/"))
    assert stranger.wait(60) == 1 and "cannot reach the switch" in stranger.log.read_text()
    controller = says(site.start_controller(TARGET.replace("[10, 11]", "10")), "Waiting at")
    worker = says(site.start_worker(10, tls=other), "waiting for the controller")
    assert "Registered" not in worker.log.read_text() and "Worker" not in controller.log.read_text()
    misplaced = site.start_worker(11)
    assert misplaced.wait(30) == 2 and "on switch ports 10, not on 11" in misplaced.log.read_text()


@pytest.mark.long
def test_a_worker_on_a_dpdk_device_falls_back_to_software_and_says_so(site):
    site.start_switch()
    site.servers[10].run("ip link set eth0 mtu 1690 up")
    site.start_worker(10, "--device net_af_packet0,iface=eth0 --cores 2")
    target = TARGET.replace("[10, 11]", "10")
    refused = site.start_controller(target)  # this driver takes no more than 1,500
    assert refused.wait(60) == 1 and "an MTU of 1690" in refused.log.read_text()
    controller = says(
        site.start_controller(target, CHAIN.replace("/24", "/24, mtu: 1300")), "Running on"
    )
    assert "the device cannot steer by MAC address" in controller.log.read_text()
    assert site.answers(8) == {"server 203.0.113.1"}


def test_a_users_own_bmv2_with_its_own_files(site):
    needs_bmv2()
    site.box.start(" ".join(command_line(site.folder, PORTS)))
    for host in (site.client, site.server):
        host.run("ethtool --features eth0 tx off")
    for number in (10, 11):
        site.start_worker(number)
    files = f"p4info: {P4_SOURCE / pipeline.BMV2_P4INFO}\nbinary: {P4_SOURCE / pipeline.BMV2_JSON}"
    target = f"address: unix:{site.folder}/switch\n{files}\ntables: {{classes: 30}}\n"
    says(site.start_controller(target + TARGET[TARGET.index("workers") :]), "Running on")
    assert site.answers() == {"server 203.0.113.1"}


@pytest.mark.long
@pytest.mark.parametrize("board", ["sume", "opennic"])
def test_a_board_with_a_worker_on_each_of_two_queues(site, board):
    cables = dict(zip((0, 1, 256, 257), PORTS.values(), strict=True))
    ports = " ".join(f"--port {number}={name}" for number, name in cables.items())
    model("chain", BOARDS[board])
    line = f"{P4CHAIN} fpga switch --board {board} {ports} {tls_options(site.tls, 'switch')}"
    says(site.box.start(line), "Simulating on")
    for host in (site.client, site.server):
        host.run("ethtool --features eth0 tx off")
    site.servers = {256: site.servers[10], 257: site.servers[11]}
    for number in site.servers:
        site.start_worker(number)
    target = TARGET.replace("dpdk", "fpga").replace("10, 11", "256, 257")
    chain = CHAIN.replace("id: 1", "id: 0").replace("id: 2", "id: 1")
    says(site.start_controller(target, chain, "serve"), "Running on")
    assert site.answers() == {"server 203.0.113.1"}


@pytest.mark.long
def test_the_ptf_suite_runs_on_a_target_files_switch(site):
    for host, name in zip(
        (site.client, site.server, *site.servers.values()), PORTS.values(), strict=True
    ):
        host.run(f"ip link set eth0 netns {site.box.name} name ptf-{name}")
        site.box.set(f"ipv6/conf/ptf-{name}/disable_ipv6", 1)
        for end in (name, f"ptf-{name}"):
            site.box.run(f"ip link set {end} mtu 9216 up")
    site.start_switch()
    (site.folder / "switch.yaml").write_text(TARGET)
    cables = " ".join(f"--interface {number}@ptf-{name}" for number, name in PORTS.items())
    line = f"{sys.executable} {ROOT}/ptf-tests/run.py {site.folder}/switch.yaml {cables}"
    result = site.box.attempt(f"{line} --log {site.folder}/ptf.log tagging.Tag p4runtime.ReadBack")
    assert result.returncode == 0 and "Ran 2 tests" in result.stderr, result.stderr
