"""Random chains with functions on the FPGA or a tunnel, and traffic in which flows go on."""

import contextlib
import json
import random
from dataclasses import replace

from p4chain.compiler.fit import proved_plan
from p4chain.config.target import describe_target
from p4chain.model.packet import Dropped, parse_frame
from p4chain.model.tunnels import Tunnels
from p4chain.replay.deployed import DeploymentTarget
from p4chain.replay.targets import ModelTarget
from p4chain.workers.reports import cache_record
from p4chain_bmv2.process import Bmv2Process
from p4chain_fpga.simulation.switch import SimulatedSwitch
from p4chain_hls.chain import start_elements
from tests.support.box import config_of
from tests.support.esp import SUITES, Peer
from tests.support.fpga import model
from tests.support.random_chains import Traffic, chain_file
from tests.support.shared import needs_bmv2

FPGA = describe_target("fpga")
REMOTE = ["198.51.100.0/24", "2001:db8:9::/48"]


def placed_chain_file(seed, folder, *, has_tunnel):
    chance, document = random.Random(seed), json.loads(chain_file(seed))
    chains, wan = document["chains"], document["ports"]["wan"]
    chains[0]["functions"].insert(
        0, {"limit": {"rate": "90pps", "per": chance.choice([[], "source"])}}
    )
    for function in (function for chain in chains for function in chain["functions"]):
        ((kind, options),) = function.items()
        if kind in ("nat", "balance", "limit") and chance.random() < 0.9:
            options["place"] = "fpga"
    chains[0]["functions"][0]["limit"]["place"] = "fpga"
    if has_tunnel:
        ends = chance.choice([("203.0.113.1", "203.0.113.60"), ("2001:db8::1", "2001:db8::60")])
        peer = Peer(folder, SUITES[seed % len(SUITES)], *ends)
        if "address" in wan:
            wan["gateway"] = ["203.0.113.254", "fe80::1"]
        tunnel = {"peer": peer.address, "local": peer.local, "remote": REMOTE, "port": "wan"}
        tunnel |= {"file": str(peer.file), "place": chance.choice(["fpga", "fpga", "cores"])}
        chains[0]["functions"].append({"ipsec": tunnel})
    return json.dumps(document)


class LastingTraffic(Traffic):
    """It repeats more of its packets, and plays the peer of a tunnel."""

    def __init__(self, seed, target, config, repeats):
        super().__init__(seed, target)
        self._ports = config.topology.ports
        self._peer = Tunnels([_mirrored(tunnel) for tunnel in config.tunnels])
        self._recent, self._repeats = [], repeats

    def _next(self):
        if self._recent and self._chance.random() < self._repeats:
            port, data = self._chance.choice(self._recent[-6:])
        else:
            self._open_sent()
            self._recent.append(super()._next())
            port, data = self._recent[-1]
        try:
            is_sealed = self._chance.random() < 0.95 and parse_frame(data).is_ip
            return port, self._peer.seal(self._ports[port], data) if is_sealed else data
        except Dropped:
            return port, data

    def _open_sent(self):
        for n in range(-min(12, len(self._sent)), 0):
            try:
                packet = parse_frame((event := self._sent[n]).data)
                packet.key["port"] = event.port
                if opened := self._peer.open(packet):
                    self._sent[n] = event._replace(data=opened[1])
            except Dropped:
                continue


def _mirrored(tunnel):
    ends = tunnel.port, tunnel.peer, tunnel.local, tunnel.inbound
    return type(tunnel)(*ends, tunnel.incoming[0], (tunnel.outgoing,), has_window=False)


def lasting_frames(seed, plan, count=600, repeats=0.6):
    traffic = LastingTraffic(seed, model := ModelTarget(plan), plan.config, repeats)
    traffic.run(count)
    return traffic.frames, (traffic.events, model.statistics())


def plan_for_fpga(text, switch="fpga"):
    return proved_plan(config_of(text), with_elements(switch))


def with_elements(name):
    """BMv2 can stand in for the P4 core, whose simulator takes minutes to build."""
    return replace(describe_target(name), has_elements=True)


def start_switch(name):
    if name == "fpga":
        return SimulatedSwitch(model("chain"), FPGA.hardware)
    needs_bmv2()
    return Bmv2Process()


@contextlib.contextmanager
def on_fpga(workers, plan, switch="fpga"):
    with (
        start_switch(switch) as own,
        start_elements() as elements,
        DeploymentTarget.behind(own, workers, plan, with_elements(switch), elements) as target,
    ):
        yield target


def cached(target):
    target.counted()
    return cache_record([target.worker.report(groups=False)])
