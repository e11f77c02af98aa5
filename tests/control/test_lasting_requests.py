"""An operator's blocks and requests for analyses hold until their time is up."""

import contextlib

import pytest

from p4chain.base.addresses import Address
from p4chain.functions.monitor.runtime import Monitors
from tests.support.box import wire
from tests.support.namespaces import Network
from tests.support.packets import udp
from tests.support.restarts import Gateway, Restartable
from tests.support.three_hosts import PORTS, SERVER, three_hosts

MONITOR = "monitor: {analyses: [accounting: {when: request}]}"


def test_they_outlast_a_changed_monitor_and_a_fresh_data_plane(tmp_path, switches):
    def assert_they_hold():
        packets = [udp(f"10.0.0.{n}:1", "10.0.1.1:2") for n in (5, 6, 7)]
        assert [*map(box.passes, packets)] == [False, True, True]
        assert box.controller.runtime(Monitors).records(1)[0]["analyses"][0]["running"]

    (file := tmp_path / "chains.yaml").write_text(wire(MONITOR))
    with contextlib.closing(Restartable(file, switches(cores=2))) as box:
        box.start().passes(udp("10.0.0.9:1", "10.0.1.1:2"))  # sets the replay's clock
        monitors, (chain,) = (
            box.controller.runtime(Monitors),
            box.controller.current.plan.config.chains,
        )
        for host, seconds, where in (
            (5, 600, None),
            (6, 600, None),
            (6, 0, chain.name),
            (7, 1e-3, None),
        ):
            monitors.block(Address.parse(f"10.0.0.{host}"), seconds, where)
        monitors.run("accounting", 600, None)
        box.apply(wire(MONITOR.replace("{analyses", "{interval: 2s, analyses")))
        assert_they_hold()
        box.workers.stop()
        box.start()
        assert_they_hold()


@pytest.mark.xdist_group("live")
@pytest.mark.long
def test_a_block_outlasts_a_crash_of_everything(tmp_path):
    with Network(tmp_path) as network:
        client, box, server = three_hosts(network)
        server.run("ip route add default via 203.0.113.1")
        server.serve_http()
        chains = "chains: [{from: lan, functions: [monitor, firewall: {default: allow}]}]"
        gateway = Gateway(box, tmp_path / "box", f"version: 1\n{PORTS}\n{chains}").start()
        gateway.call("blocks/10.0.0.5", "-X PUT")
        gateway.crash()
        gateway.start()
        assert client.fetch(f"http://{SERVER}/", "--max-time 1").returncode != 0
        gateway.call("blocks/10.0.0.5", "-X DELETE")
        gateway.crash_data_plane()
        assert client.fetch(f"http://{SERVER}/").stdout == "server 10.0.0.5"
