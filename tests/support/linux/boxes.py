"""The two boxes. Each takes bursts of frames, and tells for each what left. See `Outcome`."""

import socket
import struct

from p4chain.model.box import Model
from p4chain.pipeline.traffic import Frame, Kind
from tests.support.box import START
from tests.support.linux.datagrams import ICMP6
from tests.support.linux.setups import TIMEOUTS
from tests.support.netfilter import Kernel

_CONNTRACK_TIMEOUTS = {
    "icmp": "icmp_timeout icmpv6_timeout",
    "udp": "udp_timeout udp_timeout_stream",
    "other": "generic_timeout gre_timeout gre_timeout_stream",
    "tcp_opening": "tcp_timeout_syn_sent tcp_timeout_syn_recv",
    "tcp_closed": "tcp_timeout_last_ack tcp_timeout_time_wait tcp_timeout_close",
    "tcp_established": "tcp_timeout_established tcp_timeout_fin_wait tcp_timeout_close_wait "
    "tcp_timeout_max_retrans tcp_timeout_unacknowledged",
}
_NETLINK_NETFILTER, _DONE, _REQUEST, _DUMP = 12, 3, 1, 0x300
_CHANGE, _GET, _DELETE = 0x100, 0x101, 0x102
_ORIGINAL_TUPLE, _TIMEOUT = 1, 7


def _records(data, header):
    """Netlink's messages or attributes, each with its type."""
    at = 0
    while at < len(data):
        size, kind = struct.unpack_from(header, data, at)
        yield kind & 0x3FFF, data[at : at + size]
        at += size + -size % 4


def _is_link_traffic(frame):
    """Reports to groups, and neighbour discovery."""
    return frame[0] & 1 or (frame[12:14], frame[20:22]) == (b"\x86\xdd", bytes([ICMP6, 255]))


class Linux(Kernel):
    def __init__(self, network, topology, setup):
        super().__init__(network, topology, dumps=[])
        box = self._wires.box
        box.batch(
            [f"link set {port.options.device} mtu {port.options.mtu}" for port in topology.ports]
            + [f"address add {address} dev lo" for address in setup.own_addresses]
        )
        (rules := network.folder / "rules.nft").write_text(setup.ruleset)
        box.run(f"nft -f {rules}")
        settings = [
            f"netfilter.nf_conntrack_{name}={TIMEOUTS[ours]}"
            for ours, names in _CONNTRACK_TIMEOUTS.items()
            for name in names.split()
        ]
        settings += ["netfilter.nf_conntrack_tcp_be_liberal=0"]
        # An error about a lost fragment would come in the middle of another scenario.
        settings += ["ipv4.ipfrag_time=9999", "netfilter.nf_conntrack_frag6_timeout=9999"]
        # A new namespace inherits these from the machine.
        for device in ("all", *self._wires.interfaces):
            names = "rp_filter", "send_redirects", "accept_source_route"
            settings += [f"ipv4.conf.{device}.{name}=0" for name in names]
        box.run("sysctl " + " ".join(f"net.{setting}" for setting in settings))
        self._conntrack = box.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)

    def exchange(self, bursts):
        for burst in bursts:
            for port, frame in burst:
                self._wires.put(port, frame)
            yield [own for own in self._wires.take() if not _is_link_traffic(own[1])], (), False

    def wait(self, seconds):
        """The kernel's clock cannot be moved, so this takes the time off each conntrack entry."""
        for entry in list(self._entries()):
            attributes = dict(_records(entry[4:], "HH"))
            name, timeout = entry[:4] + attributes[_ORIGINAL_TUPLE], attributes[_TIMEOUT]
            if (left := int.from_bytes(timeout[4:]) - seconds) > 0:
                self._request(_CHANGE, name + timeout[:4] + left.to_bytes(4))
            else:
                self._request(_DELETE, name)

    def _request(self, kind, body, flags=0):
        self._conntrack.send(struct.pack("IHH8x", 16 + len(body), kind, _REQUEST | flags) + body)

    def _entries(self):
        self._request(_GET, bytes(4), _DUMP)
        while True:
            for kind, message in _records(self._conntrack.recv(1 << 16), "IH"):
                if kind == _DONE:
                    return
                assert kind == _CHANGE, f"conntrack refused a request: {message.hex()}"
                yield message[16:]


class P4chain:
    """The data plane, which the model must agree with."""

    def __init__(self, plan, target):
        self._target, self._model = target, Model(plan.config, plan.steering.seed)
        self._now = START

    def exchange(self, bursts):
        frames, expected, results = [], [], []
        for burst in bursts:
            self._now += 10**6  # within the rate of ICMP errors
            own = [Frame(self._now, port, frame) for port, frame in burst]
            first = self._model.statistics.received
            events = [event for frame in own for event in self._model.receive(frame)]
            frames += own
            expected += events
            sent = [(e.port, e.data) for e in events if e.kind in (Kind.SENT, Kind.MADE)]
            reasons = tuple(e.reason for e in events if e.kind == Kind.DROPPED and e.cause >= first)
            results.append((sent, reasons, self._model.direction is None))
        assert self._target.process(frames) == expected
        return results

    def wait(self, seconds):
        self._now += seconds * 10**9
