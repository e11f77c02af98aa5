"""Open vSwitch on DPDK: the rules as OpenFlow entries, then conntrack with NAT."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from bench.contenders.base import Contender, Counters
from bench.namespaces import Host
from bench.processes import CPUS, run
from bench.rules import ALL_PORTS, Rule
from bench.workload import Work

_SWITCH = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
_POOL_MEGABYTES = 1200  # its pool has a fixed size
_MOST_FRAMES = 200_000


def masks(ports: range) -> Iterator[tuple[int, int]]:
    """The fewest values and masks that make up a range."""
    start = ports.start
    while start < ports.stop:
        size = min(start & -start or 65536, 1 << (ports.stop - start).bit_length() - 1)
        yield start, 65536 - size
        start += size


def _entries(rules: Sequence[Rule], allowing: str) -> Iterator[str]:
    for position, rule in enumerate(rules):
        fields = [f"priority={len(rules) - position},in_port=1,ip"]
        fields += [f"nw_src={rule.src}", f"nw_dst={rule.dst}"]
        fields += [f"nw_proto={rule.protocol}"] * (rule.protocol is not None)
        choices = [
            [f"{field}={value:#x}/{mask:#x}" for value, mask in masks(ports)]
            for field, ports in (("tp_src", rule.src_ports), ("tp_dst", rule.dst_ports))
            if ports != ALL_PORTS
        ]
        for chosen in itertools.product(*choices):
            yield ",".join([*fields, *chosen, f"actions={allowing if rule.allows else 'drop'}"])


class OpenVSwitch(Contender):
    name = "openvswitch"
    programs = ("ovsdb-server", _SWITCH)
    needs_root = True
    output_queues = 2
    lost_while_starting = 200_000  # it polls a new port before it knows the port's number

    @classmethod
    def can_do(cls, work: Work) -> bool:
        return super().can_do(work) and work.flows * work.repeats <= _MOST_FRAMES

    def start(self) -> None:
        self._here = ["env", *(f"OVS_{kind}DIR={self.folder}" for kind in ("RUN", "DB", "LOG"))]
        database = self.folder / "conf.db"
        run(*self._here, "ovsdb-tool", "create", database)
        server = self.launch(*self._here, "ovsdb-server", database, "--remote=punix:db.sock")
        server.wait_for((self.folder / "db.sock").exists)
        eal = [w for w in self.ports.eal_arguments(_POOL_MEGABYTES) if "--vdev" not in w]
        eal += ["--legacy-mem"] * ("--no-huge" in eal)  # or it adds --in-memory, which clashes
        settings = {
            "dpdk-init": "true",
            "dpdk-extra": " ".join(eal),
            "dpdk-lcore-mask": hex(1 << CPUS[0]),
            "pmd-cpu-mask": hex(1 << CPUS[-1]),
            "max-idle": 600_000,  # so that its cache of flows outlasts the others' turns
            # Its signature cache alone is more than twice as fast as its default.
            "smc-enable": "true",
            "emc-insert-inv-prob": 0,
        }
        configured = [f'other_config:{key}="{value}"' for key, value in settings.items()]
        self._vsctl("--no-wait", "init", "--", "set", "Open_vSwitch", ".", *configured)
        # A bridge gives the kernel devices of its own.
        switch = self.launch(*Host(self).prefix, *self._here, _SWITCH, "--unixctl=control")
        switch.wait_for_text("DPDK Enabled - initialized")
        self._vsctl("add-br", "br", "--", "set", "bridge", "br", "datapath_type=netdev")
        self._vsctl("set-fail-mode", "br", "secure")
        # The rules first and no recirculation: one cached lookup and one pass through conntrack.
        pool = self.work.pool
        allowing = f"ct(commit,nat(src={pool[0]}-{pool[-1]}:1024-65535)),output:2"
        entries = "\n".join(_entries(self.workload.rules, allowing))
        run(*self._here, "ovs-ofctl", "add-flows", "br", "-", text=entries)
        for number, device in ((2, self.ports.sinks[0]), (1, self.ports.sources[0])):
            options = ["type=dpdk", f"ofport_request={number}", f'options:dpdk-devargs="{device}"']
            port = f"port{number}"
            self._vsctl("add-port", "br", port, "--", "set", "Interface", port, *options)

    def _vsctl(self, *arguments: str) -> None:
        run(*self._here, "ovs-vsctl", "--timeout=60", *arguments)

    def counters(self) -> Counters:
        text = run(*self._here, "ovs-ofctl", "dump-ports", "br")
        (received,) = re.findall(r"port +1: rx pkts=(\d+)", text)
        (sent,) = re.findall(r"port +2: .*\s+tx pkts=(\d+)", text)
        return Counters(int(received), int(sent))

    def sessions(self) -> int:
        return int(run("ovs-appctl", "--target", self.folder / "control", "dpctl/ct-get-nconns"))
