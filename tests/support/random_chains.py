"""Seeded chain files and traffic over few addresses, so that rules, rewrites and sessions collide."""

import itertools
import json
import random
import struct

from p4chain.base.addresses import Address
from p4chain.base.layout import IPV4, TCP, UDP
from p4chain.model.answers import ip_packet
from p4chain.model.packet import ICMP_OF, Dropped, parse_frame
from p4chain.model.rewrite import checksum, reversed_key
from p4chain.model.tcp import Segment
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import START

PORTS = ("lan", "dmz", "wan")
HOSTS = {
    "lan": ["10.0.0.5", "10.0.0.6", "10.9.0.7", "2001:db8:1::5", "2001:db8:1::6"],
    "dmz": ["192.168.1.10", "192.168.1.11", "2001:db8:2::10"],
    "wan": ["198.51.100.7", "203.0.113.50", "2001:db8:9::7"],
}
BOX = ["203.0.113.1", "203.0.113.2", "203.0.113.10", "10.0.0.1", "2001:db8::1", "2001:db8::10"]
EVERYONE = [address for group in (*HOSTS.values(), BOX) for address in group]
SERVICE_PORTS = [25, 53, 80, 443, 8080]
ROUTED_PORTS = {
    "lan": {"address": ["10.0.0.1/24", "2001:db8:1::1/64"], "routes": {"10.0.0.0/8": "10.0.0.254"}},
    "dmz": {"address": ["192.168.1.1/24", "2001:db8:2::1/64"]},
    "wan": {
        "address": ["203.0.113.1/24", "2001:db8::1/64"],
        "gateway": ["203.0.113.254", "fe80::1"],
    },
}
SERVICES = [
    ("tcp 203.0.113.1:25", ["192.168.1.10:25", "10.0.0.6:25"]),
    ("tcp 203.0.113.10:443", ["192.168.1.10:443", "192.168.1.11:8080", "10.0.0.5:443"]),
    ("udp 203.0.113.1:53", ["10.0.0.6:53", "192.168.1.11:53"]),
    ("tcp 192.168.1.10:25", ["192.168.1.11:80"]),
    ("tcp [2001:db8::10]:80", ["[2001:db8:2::10]:8080", "[2001:db8:1::6]:80"]),
]


def primitive(chance):
    pick = chance.choice
    side = pick(["", "src ", "dst "])
    return pick(
        [
            f"{side}host {pick(EVERYONE)}",
            f"{side}net {pick(['10.0.0.0/8', '192.168.1.0/24', '203.0.113.0/28', '2001:db8:1::/48'])}",
            f"{pick(['', 'tcp ', 'udp '])}{side}port {pick(SERVICE_PORTS)}",
            f"{side}portrange {pick(['20-100', '1024-65535', '400-40001', '30000-50000'])}",
            pick(["tcp", "udp", "icmp", "icmp6", "ip", "ip6", "proto 47", "arp"]),
            f"{pick(['from', 'to'])} {pick(PORTS)}",
            pick(
                [
                    "tcpflags syn/syn,ack",
                    "tcp[13] & 5 != 0",
                    "dscp ef",
                    "vlan",
                    "vlan 7",
                    "greater 100",
                    "ip[8] < 9",
                    "icmp[0] == 3",
                    "ether multicast",
                ]
            ),
        ]
    )


def expression(chance, depth=2):
    if depth == 0 or chance.random() < 0.35:
        return ("not " if chance.random() < 0.15 else "") + primitive(chance)
    joiner = chance.choice(["and", "and", "or"])
    return f"({expression(chance, depth - 1)} {joiner} {expression(chance, depth - 1)})"


def function(chance):
    pick = chance.choice
    service, servers = pick(SERVICES)
    actions = ["allow"] * 4 + ["deny", "deny", "reject", "log allow", "log deny"]
    levels = ["session", "source", "destination", "pair", "prefix"]
    firewall = {
        "rules": [f"{pick(actions)} {expression(chance)}" for _ in range(chance.randint(1, 5))],
        "default": pick(["allow", "allow", "deny"]),
        "stateful": chance.random() < 0.5,
        "log_rate": "3/s",
    }
    addresses = pick([["203.0.113.1"], ["203.0.113.1-203.0.113.2", "2001:db8::1"]])
    balance = {"service": service, "backends": servers, "method": pick(["maglev", "round-robin"])}
    kind, options = pick(
        [
            ("firewall", firewall),
            ("firewall", firewall),
            ("firewall", firewall),
            ("nat", {"address": addresses, "ports": pick(["1024-65535"] * 4 + ["2000-2009"])}),
            ("nat", {"address": addresses, "match": "to wan"}),
            ("nat", {"forward": [f"{service} > {pick(servers)}"]}),
            ("balance", balance | pick([{}, {}, {"source": ["203.0.113.2", "2001:db8::1"]}])),
            ("count", {"per": chance.sample(levels, chance.randint(0, 2))}),
            (
                "limit",
                pick([{"rate": "20pps"}, {"rate": "3kB/s"}])
                | {"per": chance.sample(levels, chance.randint(0, 1))},
            ),
        ]
    )
    if chance.random() < 0.25:
        options = options | {"match": expression(chance, 1)}
    return {kind: options}


def chain_file(seed):
    chance = random.Random(seed)
    is_routed = chance.random() < 0.6
    ports = {name: dict(ROUTED_PORTS[name]) if is_routed else {} for name in PORTS}
    ports["wan"] |= chance.choice([{}, {"mtu": 1280}, {"vlan": 7}, {"id": 9}])
    if is_routed and chance.random() < 0.2:
        del ports["wan"]["gateway"]
    chains = []
    for _ in range(chance.randint(1, 3)):
        chain = {"from": chance.sample(PORTS, chance.randint(1, 3))}
        if not is_routed or chance.random() < 0.2:
            chain["to"] = chance.choice(PORTS)
        if chance.random() < 0.3:
            chain["match"] = expression(chance, 1)
        chains.append(
            chain | {"functions": [function(chance) for _ in range(chance.randint(1, 5))]}
        )
    sessions = {"timeouts": {"udp": "5s", "tcp_opening": "9s", "tcp_closed": "2s"}}
    return json.dumps(
        {"version": 1, "ports": ports, "chains": chains, "sessions": sessions}, indent=1
    )


class Traffic:
    """Feeds the model as it goes, so that it can answer what comes out."""

    def __init__(self, seed, target):
        self._chance = random.Random(seed)
        self._target = target
        self._time = START
        self._sent = []
        self.frames = []
        self.events = []

    def run(self, count):
        while len(self.frames) < count:
            port, data = self._next()
            for piece in self._disguised(data):
                self._time += self._chance.choice(
                    [0, 10**3, 10**6, 10**7, 10**8] * 20 + [4 * 10**9, 40 * 10**9]
                )
                self.frames.append(Frame(self._time, port, piece))
                events = self._target.process(self.frames[-1:])
                self.events += events
                self._sent += [event for event in events if event.kind == Kind.SENT]
        self.events += self._target.finish()

    def _next(self):
        chance = self._chance
        roll = chance.random()
        if roll < 0.15 and self.frames:
            return chance.choice(self.frames[-20:])[1:]
        if roll < 0.6 and self._sent:
            event = chance.choice(self._sent[-12:])
            try:
                seen = parse_frame(event.data)
            except Dropped:
                return self._fresh()
            if seen.is_ip:
                return self._answer(event.port, seen)
        return self._fresh()

    def _answer(self, port, seen):
        chance, key = self._chance, reversed_key(seen.key)
        link = seen.data[12 : seen.network - 2]
        roll = chance.random()
        if roll < 0.2:
            kind = chance.choice([3, 11] if key["family"] == IPV4 else [1, 3])
            quote = seen.data[seen.network : seen.end][: chance.choice([28, 48, 50, 500])]
            key |= {"protocol": ICMP_OF[key["family"]]} | chance.choice(
                [{}, {"src": key["src"] ^ 1 << 96}]
            )
            return port, self._frame(key, bytes([kind, 0, 0, 0, 0, 0, 0, 0]) + quote, link)
        if roll < 0.3 and key["family"] == IPV4:
            # An inside host that has learnt another's outside endpoint.
            return 0, self._frame(key | {"src": Address.parse("10.0.0.6").value}, None, b"")
        if key["protocol"] == TCP and (asked := Segment.of(seen)):
            off = chance.choice([0] * 8 + [1, 10**9])
            key |= {"seq": (asked.ack + off) % 2**32, "ack": asked.end}
        return port, self._frame(key, None, link)

    def _fresh(self):
        pick = self._chance.choice
        port = pick([0, 0, 0, 1, 2, 2])
        source = Address.parse(pick(HOSTS[PORTS[port]] * 9 + EVERYONE))
        destination = pick([a for a in map(Address.parse, EVERYONE) if a.family == source.family])
        key = {"family": source.family, "src": source.value, "dst": destination.value}
        key |= {
            "src_port": pick([40000, 40001, 40002, 25, self._chance.randint(1, 65535)]),
            "dst_port": pick(SERVICE_PORTS),
        }
        key |= {"protocol": pick([TCP, TCP, TCP, UDP, UDP, ICMP_OF[source.family], 47, 132])}
        key |= {"icmp_type": pick([8, 8, 0, 13] if source.family == IPV4 else [128, 128, 129, 135])}
        if self._chance.random() < 0.3:
            protocol, endpoint = pick(
                [s for s, _ in SERVICES if ("[" in s) != (source.family == IPV4)]
            ).split()
            address, _, number = endpoint.rpartition(":")
            key |= {"dst": Address.parse(address.strip("[]")).value, "dst_port": int(number)}
            key |= {"protocol": TCP if protocol == "tcp" else UDP}
        if self._chance.random() < 0.04 and source.family == IPV4:
            request = bytes.fromhex(
                "ffffffffffff 02aa00000001 0806 0001 0800 0604 0001 02aa00000001"
            )
            return port, request + source.packed + bytes(6) + destination.packed
        tags = pick(
            [""] * 12 + ["81000007", "81000008", "88a80007 81000008", "81000007 81000001 81000002"]
        )
        return port, self._frame(key, None, bytes.fromhex(tags))

    def _frame(self, key, payload, tags):
        pick = self._chance.choice
        body = self._chance.randbytes(pick([0, 1, 30, 30, 200, 1400]))
        ports = key["src_port"], key["dst_port"]
        if payload is None and key["protocol"] == TCP:
            flags = pick([0x02, 0x02, 0x12, 0x10, 0x10, 0x18, 0x11, 0x11, 0x04])
            numbers = key.get("seq", 1000), key.get("ack", 2000)
            payload = struct.pack("!HHIIBBH4x", *ports, *numbers, 0x50, flags, 4096) + body
        elif payload is None and key["protocol"] == ICMP_OF[key["family"]]:
            payload = struct.pack("!B3xHH", key["icmp_type"], max(ports), 1) + body
        elif payload is None:
            payload = struct.pack("!HHH2x", *ports, 8 + len(body)) + body
        ends = [Address(key["family"], key[side]) for side in ("src", "dst")]
        packet = bytearray(
            ip_packet(*ends, key["protocol"], payload, pick([64] * 12 + [1, 5, 255]))
        )
        if key["family"] == IPV4:
            packet[1], packet[6] = pick([0, 0, 0xB8]), pick([0, 0x40])
            packet = _ipv4(
                packet[:20] + pick([b""] * 9 + [b"\x94\x04\0\0\x07\x03\x04\0"]), packet[20:]
            )
        for _ in range(0 if key["family"] == IPV4 else pick([0] * 10 + [1, 1, 3, 5])):
            words = pick([0, 0, 1, 31, 32])
            extension = bytes([packet[6], words, 0, pick([0, 0, 1])]) + bytes(4 + 8 * words)
            packet = _ipv6(packet[:40], pick([0, 43, 60]), extension + packet[40:])
        ether_type = b"\x08\0" if key["family"] == IPV4 else b"\x86\xdd"
        return bytes.fromhex("02aa00000002 02aa00000001") + tags + ether_type + packet

    def _disguised(self, data):
        chance = self._chance
        roll = chance.random()
        if roll < 0.03:
            return [data[: chance.randrange(len(data) + 1)]]
        if roll < 0.1 and data:
            damaged = bytearray(data)
            damaged[chance.randrange(min(len(data), 90))] = chance.choice(
                [0, 1, 5, 44, 255, chance.randrange(256)]
            )
            return [bytes(damaged)]
        if roll < 0.2 and len(data) > 100 and data[12:15] in (b"\x08\0\x45", b"\x86\xdd\x60"):
            pieces = self._fragments(data)
            chance.shuffle(pieces)
            return pieces[chance.random() < 0.1 :] + pieces[: chance.random() < 0.1]
        return [data + bytes(chance.choice([0, 0, 0, 6]))]

    def _fragments(self, data):
        is_ipv4 = data[12] == 8
        start, name = 34 if is_ipv4 else 54, self._chance.randrange(3)
        header, payload = data[14:start], data[start:]
        cuts = sorted(
            {0, len(payload), *(8 * self._chance.randint(1, len(payload) // 8) for _ in range(2))}
        )
        pieces = []
        for first, last in itertools.pairwise(cuts):
            more = last < len(payload)
            if is_ipv4:
                fields = struct.pack("!HH", name, first // 8 | more << 13)
                pieces.append(
                    data[:14] + _ipv4(header[:4] + fields + header[8:], payload[first:last])
                )
            else:
                fields = struct.pack("!BxHI", header[6], first | more, name)
                pieces.append(data[:14] + _ipv6(header, 44, fields + payload[first:last]))
        return pieces


def _ipv4(header, payload):
    header = bytearray(header)
    header[0], header[2:4], header[10:12] = (
        0x40 | len(header) // 4,
        (len(header) + len(payload)).to_bytes(2),
        b"\0\0",
    )
    header[10:12] = checksum(header).to_bytes(2)
    return bytes(header + payload)


def _ipv6(header, next_header, payload):
    return bytes(
        header[:4] + len(payload).to_bytes(2) + bytes([next_header]) + header[7:] + payload
    )
