"""VPP as a router: a stateful ACL, then endpoint-dependent NAT, whose sessions count packets."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterator

from bench import frames
from bench.checks import Expected, WrongResult
from bench.contenders.base import SPARE_BUFFERS, Contender, Counters
from bench.namespaces import Host
from bench.processes import CPUS
from bench.rules import ALL_PORTS, Rule
from bench.workload import GATEWAY, ROUTER, Work

_PATIENCE_SECONDS = 20
_END = "answered."


def _spelled(rule: Rule) -> str:
    terms = ["permit+reflect" if rule.allows else "deny", f"src {rule.src} dst {rule.dst}"]
    terms += [f"proto {rule.protocol}"] * (rule.protocol is not None)
    for side, ports in (("sport", rule.src_ports), ("dport", rule.dst_ports)):
        terms += [f"{side} {ports[0]}-{ports[-1]}"] * (ports != ALL_PORTS)
    return " ".join(terms)


class Vpp(Contender):
    name = "vpp"
    programs = ("vpp",)
    needs_root = True

    @classmethod
    def can_do(cls, work: Work) -> bool:
        return super().can_do(work) and work.routable

    def start(self) -> None:
        devices = " ".join(f"vdev {device}" for device in self.ports.devices)
        plugins = " ".join(
            f"plugin {name}_plugin.so {{ enable }}" for name in ("dpdk", "acl", "nat")
        )
        settings = f"""
            unix {{
              nodaemon runtime-dir {self.folder} cli-listen {self.folder}/cli
              cli-line-mode cli-no-pager cli-no-banner
            }}
            api-segment {{ prefix {self.folder.name} }}
            cpu {{ main-core {CPUS[-1]} }}
            buffers {{ page-size 4k buffers-per-numa {self.ports.held_frames + SPARE_BUFFERS} }}
            plugins {{ plugin default {{ disable }} {plugins} }}
            dpdk {{ no-pci no-hugetlb no-shconf no-multi-seg no-tx-checksum-offload {devices} }}
        """
        (self.folder / "startup.conf").write_text(settings)
        # Where it sees no interface that it could take from the kernel.
        program = self.launch(*Host(self).prefix, "vpp", "-c", self.folder / "startup.conf")
        control = self.enter_context(socket.socket(socket.AF_UNIX))
        program.wait_for(lambda: control.connect_ex(str(self.folder / "cli")) == 0)
        control.settimeout(_PATIENCE_SECONDS)
        self._control = control
        names = {
            int(n): name for name, n in re.findall(r"(\S+) +(\d+) +down", self._ask("show int"))
        }
        self._lan, self._wan = names[1], names[2]
        (self.folder / "commands").write_text("".join(f"{line}\n" for line in self._commands()))
        if "error" in (answer := self._ask(f"exec {self.folder}/commands")):
            raise WrongResult(answer)

    def _commands(self) -> Iterator[str]:
        lan, wan, pool = self._lan, self._wan, self.work.pool
        yield f"set interface ip address {lan} 192.0.2.1/24"
        yield f"set interface ip address {wan} {ROUTER}/24"
        yield f"set interface state {wan} up"
        yield f"set ip neighbor {wan} {GATEWAY} {frames.PEER_MAC.hex(':')} static"
        yield f"ip route add 0.0.0.0/0 via {GATEWAY} {wan}"
        yield f"set acl-plugin acl {' , '.join(map(_spelled, self.workload.rules))}"
        yield f"set acl-plugin interface {lan} input acl 0"
        yield f"nat44 plugin enable sessions {self.work.flows + 1}"
        yield f"nat44 add address {pool[0]} - {pool[-1]}"
        yield f"set interface nat44 in {lan} out {wan}"
        yield f"set interface state {lan} up"

    def _ask(self, command: str) -> str:
        self._control.sendall(f"{command}\necho {_END}\n".encode())
        text = b""
        while f"\n{_END}".encode() not in text:
            if not (more := self._control.recv(65536)):
                raise WrongResult(f"it ended after {text.decode()}")
            text += more
        return text.decode()

    def counters(self) -> Counters:
        text = self._ask(f"show interface {self._lan} {self._wan}")
        found = (re.search(rf"{way} packets +(\d+)", text) for way in ("rx", "tx"))
        return Counters(*(int(count[1]) if count else 0 for count in found))

    def sessions(self) -> int:
        return int(re.findall(r"total sessions: (\d+)", self._ask("show nat44 summary"))[0])

    def expected(self) -> Expected:
        return super().expected()._replace(hops=frames.HOPS - 1)
