"""Balancers of one HTTP service over two backends."""

from __future__ import annotations

import json

from bench.contenders.p4chain import run_p4chain
from bench.veth import BOX_CPU, Box, pinned

CLIENT, SERVICE, BACKENDS = "10.0.0.2", "10.0.0.80", ("10.0.1.2", "10.0.1.3")
LAN, WAN = "10.0.0.1", "10.0.1.1"


class P4chainBalancer(Box):
    name = "p4chain"

    def start(self) -> None:
        ports = {
            "lan": {"device": "lan", "address": f"{LAN}/24"},
            "wan": {"device": "wan", "address": f"{WAN}/24"},
        }
        balance = {"service": f"tcp {SERVICE}:80", "backends": BACKENDS}
        chains = [{"from": "lan", "functions": [{"balance": balance}]}]
        chain_file = self.folder / "chains.yaml"
        chain_file.write_text(json.dumps({"version": 1, "ports": ports, "chains": chains}))
        self.pids = run_p4chain(self, chain_file, prefix=pinned(BOX_CPU, self.host)).pids


class _KernelBalancer(Box):
    def take_addresses(self) -> None:
        addresses = {LAN: "lan", SERVICE: "lan", WAN: "wan"}
        self.host.ip(*(f"address add {own}/24 dev {device}" for own, device in addresses.items()))


class HaproxyTcp(_KernelBalancer):
    """Like `balance`, it picks a backend for each connection and reads no HTTP."""

    name = "haproxy-tcp"
    programs = ("haproxy",)
    options: tuple[str, ...] = ("mode tcp",)

    def start(self) -> None:
        self.take_addresses()
        self.host.write("/proc/sys/net/ipv4/tcp_tw_reuse", 1)
        lines = [
            *("global", "nbthread 1", "maxconn 1000"),
            *("listen web", f"bind {SERVICE}:80", "balance roundrobin", *self.options),
            *("option tcp-smart-accept", "option tcp-smart-connect"),
            *(f"timeout {side} 60s" for side in ("connect", "client", "server")),
            *(f"server backend{n} {address}:80" for n, address in enumerate(BACKENDS)),
        ]
        (self.folder / "haproxy.cfg").write_text("".join(f"{line}\n" for line in lines))
        haproxy = self.launch("haproxy", "-db", "-f", self.folder / "haproxy.cfg")
        haproxy.wait_for(lambda: self.host.is_listening(80))


class HaproxyHttp(HaproxyTcp):
    """It parses each request, but can keep its connections to the backends open."""

    name = "haproxy-http"
    options = ("mode http", "http-reuse always")


class NftablesBalancer(_KernelBalancer):
    name = "nftables"
    programs = ("nft",)

    def start(self) -> None:
        self.take_addresses()
        self.host.write("/proc/sys/net/ipv4/ip_forward", 1)
        choices = ", ".join(f"{n} : {address}" for n, address in enumerate(BACKENDS))
        in_turn = f"numgen inc mod {len(BACKENDS)} map {{ {choices} }}"
        table = f"""table ip bench {{
            chain balance {{
                type nat hook prerouting priority dstnat;
                ip daddr {SERVICE} tcp dport 80 dnat to {in_turn}
            }}
        }}
        """
        self.host.run("nft", "--file", "-", text=table)


BALANCERS: list[type[Box]] = [P4chainBalancer, HaproxyTcp, HaproxyHttp, NftablesBalancer]
