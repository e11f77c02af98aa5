"""FastClick's flow table, NAT and per-flow counter, with and without its firewall before them."""

from __future__ import annotations

import contextlib
import ipaddress
import socket

from bench.checks import WrongResult
from bench.contenders.base import SPARE_BUFFERS, Contender, Counters
from bench.processes import CPUS
from bench.rules import ALL_PORTS, Rule

_HASH_BYTES_PER_FLOW = 256


def _spelled(rule: Rule) -> str:
    terms = [] if rule.protocol is None else [f"ip proto {rule.protocol}"]
    networks: dict[str, ipaddress.IPv4Network] = {"src": rule.src, "dst": rule.dst}
    terms += [f"{side} net {network}" for side, network in networks.items() if network.prefixlen]
    for side, ports in (("src", rule.src_ports), ("dst", rule.dst_ports)):
        if len(ports) == 1:
            terms.append(f"{side} port {ports[0]}")
        elif ports != ALL_PORTS:
            terms += [f"{side} port >= {ports[0]}", f"{side} port <= {ports[-1]}"]
    return f"{'allow' if rule.allows else 'deny'} {' && '.join(terms) or 'all'}"


class FastClick(Contender):
    name = "fastclick"
    programs = ("click",)
    filters = False

    def _configuration(self) -> str:
        pool, flows = self.work.pool, self.work.flows
        capacity = min(4 * flows, max(flows, 1 << 20))
        # No faster, but a million of them are set up far sooner.
        room = 256 if self.work.size == 64 and self.ports.held_frames else 2176
        rules = ",\n".join([*map(_spelled, self.workload.rules), "deny all"])
        # A FlowIPNAT has one address.
        nats = [f"FlowIPNAT(SIP {address}) -> out;" for address in pool]
        if len(nats) > 1:
            nats = [
                "pool :: FlowRoundRobinSwitch;",
                *(f"pool[{n}] -> {nat}" for n, nat in enumerate(nats)),
            ]
        # FlowIPManager is the fastest of its flow tables. It gets no timers, and sheds nothing.
        return f"""
            DPDKInfo({self.ports.held_frames + SPARE_BUFFERS}, MBUF_SIZE {room});
            ControlSocket(UNIX, {self.folder}/control);
            out :: ToDPDKDevice(1, BLOCKING false);
            in :: FromDPDKDevice(0, BURST 32, CLEAR false)
            -> MarkIPHeader(14)
            {f"-> IPFilter({rules})" if self.filters else ""}
            -> flows :: FlowIPManager(CAPACITY {capacity}, CACHE false, TIMEOUT 0)
            -> FlowCounter
            -> {" ".join(nats)}
        """

    def start(self) -> None:
        (self.folder / "router.click").write_text(self._configuration())
        eal = self.ports.eal_arguments(self.work.flows * _HASH_BYTES_PER_FLOW >> 20)
        program = self.launch(
            "click", "--dpdk", f"--lcores=0@{CPUS[-1]}", *eal, "--", self.folder / "router.click"
        )
        control = self.enter_context(socket.socket(socket.AF_UNIX))
        program.wait_for(lambda: control.connect_ex(str(self.folder / "control")) == 0)
        self._control = self.enter_context(control.makefile("rwb"))
        program.wait_for(self._greeting)

    def _greeting(self) -> bytes:
        with contextlib.suppress(ConnectionError):
            return self._control.readline()
        return b""

    def _read(self, handler: str) -> int:
        self._control.write(f"READ {handler}\r\n".encode())
        self._control.flush()
        if not (status := self._control.readline()).startswith(b"200"):
            raise WrongResult(f"cannot read {handler}: {status.decode()}")
        return int(self._control.read(int(self._control.readline().split()[1])))

    def counters(self) -> Counters:
        return Counters(self._read("in.hw_count"), self._read("out.hw_count"))

    def sessions(self) -> int:
        return self._read("flows.count")


class FastClickWithFirewall(FastClick):
    name = "fastclick-firewall"
    filters = True
