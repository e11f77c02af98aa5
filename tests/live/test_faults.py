"""Seeded mixes of mishaps under traffic: nothing gets in, and the host stays reachable."""

import contextlib
import os
import random
import signal
import socket
import threading
import time

import pytest

from tests.support.edge_router import (
    CLIENT,
    CLIENT6,
    SERVER,
    EdgeRouter,
    chains,
    connects,
    family_of,
    is_closed,
)
from tests.support.namespaces import Network, eventually, stop
from tests.support.restarts import small_disk

pytestmark = pytest.mark.xdist_group("faults")


class Watchers(contextlib.ExitStack):
    """They go on through all that happens."""

    def __init__(self, router):
        super().__init__()
        self._router, self._is_done = router, threading.Event()
        self.probes, self.host_visits = 0, []
        # The host's own firewall closes its port 2222 to the WAN.
        self._traps = [self._trap(router.client), self._trap(router.box)]
        router.box.run("nft add rule inet host input iifname wan0 udp dport 2222 drop")
        self._senders = [
            (host.socket(family_of(address), socket.SOCK_DGRAM), address)
            for host, address in (
                (router.server, CLIENT),
                (router.server, CLIENT6),
                (router.server, "203.0.113.1"),
                (router.client, SERVER),
            )
        ]
        for watch in (self._probe, self._visit_host):
            (thread := threading.Thread(target=watch)).start()
            self.callback(thread.join)
        self.callback(self._is_done.set)

    @staticmethod
    def _trap(host):
        trap = host.socket(socket.AF_INET6, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        trap.bind(("::", 2222))
        return trap

    def _probe(self):
        while not self._is_done.wait(0.003):
            for sender, address in self._senders:
                with contextlib.suppress(OSError):  # its link may be gone
                    self.probes += sender.sendto(b"?", socket.MSG_DONTWAIT, (address, 2222))

    def _visit_host(self):
        listener = self._router.listeners["box", 22]
        while not self._is_done.wait(0.1):
            self.host_visits.append(connects(self._router.client, "10.0.0.1", 22, 2.5))
            if self.host_visits[-1]:
                listener.accept()[0].close()

    def intruders(self):
        found = []
        for trap in self._traps:
            with contextlib.suppress(BlockingIOError):
                found.append(trap.recvfrom(9)[1])
        return found


class Mishaps:
    def __init__(self, router, driver, fill_disk):
        self._router, self._driver, self._fill_disk = router, driver, fill_disk
        self._filler = router.network.folder / "state" / "filler"
        self._changes, self.denied_port = 0, 2000

    def _restart(self):
        self._router.start(chains(self._driver))

    def kill_data_plane(self):
        starts = self._router.log.count("Running on")
        os.kill(self._router.data_plane, signal.SIGKILL)
        eventually(lambda: self._router.log.count("Running on") > starts, 60)

    def kill_controller(self):
        stop(self._router.process, signal.SIGKILL)
        self._restart()

    def kill_everything(self):
        self._router.kill_everything()
        self._restart()

    def stop(self):
        assert stop(self._router.process) == 0
        self._restart()

    def freeze_data_plane(self):
        starts = self._router.log.count("Running on")
        os.kill(self._router.data_plane, signal.SIGSTOP)
        eventually(lambda: not self._router.is_ready())
        eventually(lambda: self._router.log.count("Running on") > starts, 60)

    def freeze_controller(self):
        self._router.process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        self._router.process.send_signal(signal.SIGCONT)

    def flap_link(self):
        self._router.box.batch(["link set wan0 down", "link set wan0 up"])

    def make_link_again(self):
        self._router.box.run("ip link delete wan0")
        self._router.cable_wan()

    def change_link(self):
        self._changes += 1
        mtu, mac = 1400 + self._changes, f"02:00:00:00:01:{self._changes:02x}"
        self._router.box.run(f"ip link set wan0 mtu {mtu} address {mac}")

    def fill_or_free_disk(self):
        self._filler.unlink() if self._filler.exists() else self._fill_disk()

    def _apply(self, options=""):
        path = self._router.network.folder / "next.yaml"
        path.write_text(chains(self._driver, f"deny tcp dst port {self.denied_port + 1}, "))
        result = self._router.p4chain(f"apply {path} {options}")
        assert result.returncode == 0 or self._filler.exists(), result.stderr
        return result.returncode == 0

    def apply(self):
        self.denied_port += self._apply()

    def apply_on_trial(self):
        self._apply("--confirm 1s")
        eventually(lambda: self._router.get("/v1/status")["trial"] is None)


KINDS = [name for name in vars(Mishaps) if not name.startswith("_")]
SHORT_MIX = ["apply", "fill_or_free_disk", "freeze_data_plane", "make_link_again"]
SHORT_MIX += ["kill_everything", "change_link"]


@pytest.mark.parametrize(
    ("seed", "driver", "mix"),
    [
        pytest.param(0, "auto", SHORT_MIX, id="short"),
        *(
            pytest.param(seed, driver, KINDS * 2, id=f"{driver}-{seed}", marks=pytest.mark.long)
            for seed, driver in enumerate(["auto", "xdp", "auto", "xdp"], start=1)
        ),
    ],
)
def test_no_mix_of_faults_opens_the_box_or_cuts_it_off(tmp_path, seed, driver, mix):
    with small_disk(tmp_path / "state") as fill_disk, Network(tmp_path) as network:
        router = EdgeRouter(network, is_addressed=seed < 3)
        router.start(chains(driver))
        mishaps = Mishaps(router, driver, fill_disk)
        # A stop takes back the addresses that only the chain file had given the host.
        kinds = [kind for kind in mix if kind != "stop" or seed < 3]
        with Watchers(router) as watchers:
            for kind in random.Random(seed).sample(kinds, len(kinds)):
                getattr(mishaps, kind)()
                eventually(lambda: router.is_ready() and router.forwards(), 60)
                assert watchers.intruders() == [] and all(watchers.host_visits), kind
        assert watchers.probes > 1000 and len(watchers.host_visits) > 10
        rules = router.box.fetch("http://127.0.0.1:8080/v1/config").stdout
        assert mishaps.denied_port == 2000 or f"port {mishaps.denied_port}" in rules
        assert f"port {mishaps.denied_port + 1}" not in rules
        assert stop(router.process) == 0 and is_closed(router.server, CLIENT, 22)
