"""Routers between Linux interfaces: with firewall, NAT and counter, unless they say otherwise."""

from __future__ import annotations

import json
from abc import abstractmethod
from typing import ClassVar

from bench.chain import write_chain_file
from bench.contenders.base import Ports
from bench.contenders.p4chain import P4CHAIN, run_p4chain
from bench.frames import PEER_MAC
from bench.rules import ALL_PORTS, Rule
from bench.veth import BOX_CPU, Box, pinned
from bench.workload import GATEWAY, ROUTER, Workload
from p4chain.client.api import Api

INSIDE = "192.0.2.1"
_INSIDE_ADDRESS = f"{INSIDE}/24"


class Router(Box):
    translates: ClassVar[bool] = True

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.workload = workload

    @abstractmethod
    def sessions(self) -> int: ...


class P4chainRouter(Router):
    name = "p4chain"
    port_options: ClassVar[dict[str, object]] = {}
    first_functions: ClassVar[list[object]] = []

    def start(self) -> None:
        chain_file = write_chain_file(self.workload, Ports(["lan"], []), self.folder)
        document = json.loads(chain_file.read_text())
        document["ports"] = {
            "lan0": {"device": "lan", "address": _INSIDE_ADDRESS} | self.port_options,
            "wan": {"device": "wan", "address": f"{ROUTER}/24", "gateway": str(GATEWAY)}
            | self.port_options,
        }
        document["chains"][0]["functions"][:0] = self.first_functions
        chain_file.write_text(json.dumps(document))
        running = run_p4chain(self, chain_file, prefix=pinned(BOX_CPU, self.host))
        self.pids, self._api = running.pids, Api(running.url, None, None)
        self.settle_xdp()

    def sessions(self) -> int:
        return int(self._api.call("GET", "counters")["sessions"])


class FilteredRouter(P4chainRouter):
    """Its program runs where it always does before Linux 6.6."""

    name = "p4chain behind tc filters"

    def start(self) -> None:
        for device in ("lan", "wan"):
            self.host.run("tc", "qdisc", "add", "dev", device, "ingress")
        super().start()


class XdpRouter(P4chainRouter):
    name = "p4chain with `driver: xdp`"
    port_options = {"driver": "xdp"}

    def start(self) -> None:
        self.let_xdp_send()
        super().start()


def _spelled(rule: Rule) -> str:
    terms = [] if rule.protocol is None else [f"ip protocol {rule.protocol}"]
    terms += [f"ip saddr {rule.src}", f"ip daddr {rule.dst}"]
    for side, ports in (("sport", rule.src_ports), ("dport", rule.dst_ports)):
        if ports != ALL_PORTS:
            terms.append(f"th {side} {ports[0]}" + f"-{ports[-1]}" * (len(ports) > 1))
    return " ".join([*terms, "accept" if rule.allows else "drop"])


def _route(box: Box) -> None:
    box.host.ip(
        f"address add {_INSIDE_ADDRESS} dev lan",
        f"address add {ROUTER}/24 dev wan",
        f"route add default via {GATEWAY}",
    )
    for setting, value in (("ip_forward", 1), ("conf/all/rp_filter", 0), ("conf/lan/rp_filter", 0)):
        box.host.write(f"/proc/sys/net/ipv4/{setting}", value)


class NftablesRouter(Router):
    name = "nftables"
    programs = ("nft",)

    def start(self) -> None:
        _route(self)
        rules = "\n".join(map(_spelled, self.workload.rules))
        # Only a connection's first packet meets the rules, though none is ever answered.
        table = f"""table ip bench {{
            chain firewall {{
                type filter hook forward priority filter; policy drop;
                ct status confirmed accept
                {rules}
            }}
            chain translate {{
                type nat hook postrouting priority srcnat;
                snat to {self.workload.work.pool[0]}
            }}
        }}
        """
        self.host.run("nft", "--file", "-", text=table)
        for setting, value in {
            "netfilter/nf_conntrack_acct": 1,  # the counter of each session
            "netfilter/nf_conntrack_udp_timeout": 300,
        }.items():
            self.host.write(f"/proc/sys/net/{setting}", value)

    def sessions(self) -> int:
        return int(self.host.run("cat", "/proc/sys/net/netfilter/nf_conntrack_count"))


ROUTERS: list[type[Router]] = [P4chainRouter, FilteredRouter, XdpRouter, NftablesRouter]


def _as_iptables(rule: Rule) -> str:
    words = ["-A FORWARD", f"-s {rule.src} -d {rule.dst}"]
    words += [] if rule.protocol is None else [f"-p {rule.protocol}"]
    for side, ports in (("sport", rule.src_ports), ("dport", rule.dst_ports)):
        if ports != ALL_PORTS:
            words.append(f"--{side} {ports[0]}:{ports[-1]}")
    return " ".join([*words, "-j ACCEPT" if rule.allows else "-j DROP"])


class PlainLinux(Router):
    """The rules alone, with no state."""

    name = "Linux"
    programs = ("iptables-restore",)
    translates = False

    def start(self) -> None:
        _route(self)
        rules = "\n".join(map(_as_iptables, self.workload.rules))
        self.host.run("iptables-restore", text=f"*filter\n:FORWARD DROP\n{rules}\nCOMMIT\n")
        self.host.ip(f"neighbour add {GATEWAY} dev wan lladdr {PEER_MAC.hex(':')}")

    def sessions(self) -> int:
        return 0


class FollowedLinux(PlainLinux):
    name = "p4chain follow"

    def start(self) -> None:
        super().start()
        self.follower = self.launch(P4CHAIN, "follow", "lan", "wan", "--json")
        self.follower.wait_for_text('"event": "start"')
        self.settle_xdp()
