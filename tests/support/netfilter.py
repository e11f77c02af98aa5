"""Sends the same sampled packets through the kernel's netfilter and through an imported chain."""

import ipaddress
import itertools
import re
from collections import Counter

from scapy.layers.inet import ICMP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest
from scapy.layers.l2 import Ether

from p4chain.base.addresses import Address
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import START
from tests.support.packets import SENDER_MAC, ip, network_of
from tests.support.wires import Wires, mac_of

_NETWORK = r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*)(?:/\d+)?"
_ILLEGAL_FLAGS = "F", "SF", "FPU", ""


def _networks(text):
    for found in re.findall(rf"(?<=[ -])(?<!mac-source ){_NETWORK}", text):
        yield ipaddress.ip_network(found, strict=False)


def _is_ordinary(address):
    is_special = address.is_multicast or address.is_loopback or address.is_link_local
    return not is_special and 0 < address.packed[0] < 224


def ports_named_by(text):
    """`--port` options that put the networks where the rules expect them."""
    is_ipv6, routes = "ip6tables" in text, {}
    names = [*dict.fromkeys(re.findall(r"-[io] ([\w.-]+)", text))]
    names = [name for name in dict.fromkeys([*names, "eth0", "eth1"]) if name != "lo"]
    for pattern in (
        r"(?<!! )-d (\S+) (?:-i \S+ )?-o (\S+)",
        r"(?<!! )-s (\S+) (?:-d \S+ )?-i (\S+)",
    ):
        for network, name in re.findall(pattern, text):
            if _is_ordinary(ipaddress.ip_network(network).network_address):
                routes.setdefault(network, name)
    for number, name in enumerate(names):
        own, length = (f"3fff:{number + 1}::", 64) if is_ipv6 else (f"198.18.{number}.", 24)
        items = [f"{own}1/{length}", *[f"gateway={own}2"] * (number == 0)]
        items += [
            f"{a}/32" for a in dict.fromkeys(re.findall(rf"-o {name} .*--to-source (\S+)", text))
        ]
        items += [f"{network}={own}2" for network, port in routes.items() if port == name]
        yield f"{name}=p{number},{','.join(items)}"


class Kernel:
    def __init__(self, network, topology, dumps):
        self._wires = wires = Wires(network, [port.options.device for port in topology.ports])
        lines = []
        for port in topology.ports:
            lines += [f"link set {port.options.device} arp off"]
            lines += [
                f"address add {own} dev {port.options.device}" for own in port.options.address
            ]
        lines += [f"route add {r.network} via {r.gateway}" for r in topology.routes if r.gateway]
        wires.box.batch(lines)
        wires.forward()
        for number, text in enumerate(dumps):
            (path := network.folder / f"{number}.rules").write_text(text)
            tool = "ip6tables-restore" if "ip6tables" in text else "iptables-restore"
            wires.box.run(
                f"ipset restore -file {path}" if text.startswith("create") else f"{tool} {path}"
            )
        for tool in ("iptables", "ip6tables"):  # OUTPUT would judge what REJECT sends
            wires.box.run(f"{tool} -F OUTPUT")
            wires.box.run(f"{tool} -P OUTPUT ACCEPT")
        wires.box.set("netfilter/nf_conntrack_tcp_be_liberal", 1)

    def send(self, port, packet):
        packet[Ether].dst = mac_of(port)
        self._wires.put(port, packet)
        return [(place, Ether(frame)) for place, frame in self._wires.take() if not frame[0] & 1]


class Ours:
    def __init__(self, target):
        self._target, self._times = target, itertools.count(START, 2 * 10**6)

    def send(self, port, packet):
        events = self._target.process([Frame(next(self._times), port, bytes(packet))])
        return [(e.port, Ether(e.data)) for e in events if e.kind in (Kind.SENT, Kind.MADE)]


def samples(chance, dumps, topology, count):
    """Each takes after one rule, and has the rest from others."""
    rules = [line for text in dumps for line in text.split("\n") if line.startswith(("-A", "add"))]
    attached = [ipaddress.ip_network(str(route.network)) for route in topology.routes]
    networks = [*_networks("\n".join(rules)), *attached * 3]
    own = {str(network.address) for port in topology.ports for network in port.options.address}
    unassigned = set(re.findall(r"--to-source ([\d.]+)", " ".join(rules))) - own
    own |= unassigned
    numbers = [
        int(n)
        for n in re.findall(r"(?:ports? |[,:])(\d{1,5})\b", " ".join(rules))
        if int(n) < 65535
    ]
    devices = [port.options.device for port in topology.ports]
    published = re.findall(r"\d+", " ".join(rule for rule in rules if "DNAT" in rule))

    def after(rule, pattern, otherwise):
        found = re.findall(pattern, rule)
        return chance.choice(found) if found and chance.random() < 0.85 else otherwise

    def host(network):
        if network.prefixlen == 0:
            return network[chance.randrange(network.num_addresses)]
        size = network.num_addresses
        edge = chance.choice([0, 5, 9, size - 2, size + 4]) * (size > 1 or chance.random() < 0.2)
        return type(network[0])((int(network[0]) + edge) % 2**network.max_prefixlen)

    for source_port in itertools.count(20000):
        rule = chance.choice(rules)
        wanted = [after(rule, rf"-{s} ({_NETWORK})", str(chance.choice(networks))) for s in "sd"]
        source, destination = (host(ipaddress.ip_network(text, strict=False)) for text in wanted)
        is_usable = _is_ordinary(source) and _is_ordinary(destination) and str(source) not in own
        is_usable &= str(destination) not in unassigned
        is_edge = {source, destination} & {
            e for n in attached if n.num_addresses > 2 for e in (n[0], n[-1])
        }
        if (
            source.version != destination.version
            or source == destination
            or not is_usable
            or is_edge
        ):
            continue
        behind = next(
            (r.port for r in topology.routes if source in ipaddress.ip_network(str(r.network))), 0
        )
        device = after(rule, r"-i (\S+)", chance.choice([devices[behind]] * 3 + devices[:9]))
        port = int(after(rule, r"(?:dports? |,)(\d{1,5})\b", chance.choice([*numbers, 7]))) + (
            chance.random() < 0.1
        )
        protocol = after(
            rule, r"-p (tcp|udp|icmp|ipv6-icmp)", chance.choice(["tcp", "udp", "icmp"])
        )
        packet = ip(str(source), str(destination))
        packet[Ether].src = after(rule, r"mac-source (\S+)", SENDER_MAC)
        ends = {"sport": int(after(rule, r"--sport (\d+)", source_port)), "dport": port % 65536}
        if protocol == "tcp" and str(port) in published:
            packet /= TCP(**ends)  # the kernel translates no INVALID packet
        elif protocol == "tcp":
            packet /= TCP(**ends, flags=chance.choice(["S"] * 6 + ["A", "SA", *_ILLEGAL_FLAGS]))
        elif protocol == "udp":
            packet /= UDP(**ends)
        else:
            packet /= (ICMP if source.version == 4 else ICMPv6EchoRequest)(id=source_port)
        yield devices.index(device) if device in devices else behind, packet
        if (count := count - 1) == 0:
            return


def _is_forwarded(packet):
    network = network_of(packet)
    return (network.ttl if network.version == 4 else network.hlim) < 64


def _fate(outputs, *, is_first):
    """NATs choose source ports freely. What is for the box is not compared."""
    for port, packet in outputs:
        network = network_of(packet)
        if _is_forwarded(packet):
            service = getattr(network.payload, "dport", 0) if is_first else 0
            return "forwarded", port, network.src, network.dst, service
    for _, packet in outputs:
        message = bytes(network_of(packet).payload)
        if TCP in packet and packet[TCP].flags.R:
            return ("reset",)
        if TCP not in packet and message[0] == (3 if network_of(packet).version == 4 else 1):
            return "rejected", message[1]
    return ("dropped",)


def _answer(packet, flags):
    network, inner = network_of(packet), network_of(packet).payload
    answer = ip(network.dst, network.src)
    if isinstance(inner, TCP):
        return answer / TCP(
            sport=inner.dport, dport=inner.sport, flags=flags, ack=1, seq=flags == "A"
        )
    if isinstance(inner, UDP):
        return answer / UDP(sport=inner.dport, dport=inner.sport)
    return answer / (
        ICMP(type=0, id=inner.id) if network.version == 4 else ICMPv6EchoReply(id=inner.id)
    )


def compare(kernel, ours, topology, packets):
    """Also answers what both let through, and then answers that. Gives how often each fate came."""
    own = {str(network.address) for port in topology.ports for network in port.options.address}
    fates, seen = Counter(), set()
    for port, first in packets:
        name = (
            frozenset(bytes(network_of(first).payload)[n : n + 2] for n in (0, 2)),
            network_of(first).src,
        )
        if name in seen and (TCP in first or UDP in first):
            continue
        seen.add(name)
        coming = [(port, first), (port, first)]
        for turn, flags in enumerate(("SA", "A", "")):
            outputs = [
                box.send(*own_packet)
                for box, own_packet in zip((kernel, ours), coming, strict=True)
            ]
            expected, got = (_fate(each, is_first=turn == 0) for each in outputs)
            if TCP in first and first[TCP].flags not in ("S", "A") and got[0] == "forwarded":
                got, expected = got[:1], expected[:1]  # the kernel translates no INVALID packet
            if TCP in first and first[TCP].flags in _ILLEGAL_FLAGS and expected[0] == "forwarded":
                expected = got  # a stateful chain drops these, whatever its rules say
            is_local = network_of(first).dst in own and "forwarded" not in (expected[0], got[0])
            assert got == expected or is_local, (
                f"{got}, not {expected}, in turn {turn} of {first!r} by port {port}"
            )
            fates[turn, expected[0]] += 1
            opens = (
                UDP in first
                or (TCP in first and first[TCP].flags == "S")
                or (turn == 0 and TCP not in first)
            )
            # Our replies go back the way that the request came, whatever the routes say.
            is_symmetric = topology.port_towards(Address.parse(network_of(first).src)) == port
            if expected[0] != "forwarded" or not (opens and is_symmetric) or turn == 2:
                break
            leaving = [next(pair for pair in each if _is_forwarded(pair[1])) for each in outputs]
            coming = [(place, _answer(packet, flags)) for place, packet in leaving]
    return fates
