"""A Linux box in a namespace, with this process at the other end of each of its cables."""

import contextlib
import select
import socket

ALL_PROTOCOLS = 3
_SOL_PACKET, _IGNORE_OUTGOING, _FORCE_RECEIVE_BUFFER = 263, 23, 33


def mac_of(place):
    return f"02:70:34:00:00:{place + 1:02x}"


class Wires:
    def __init__(self, network, interfaces, queues=1):
        self.interfaces = list(interfaces)
        self.box, self.outside = network.hosts("box", "outside")
        self.outside.set("ipv6/conf/default/disable_ipv6", 1)
        sizes = f"numtxqueues {queues} numrxqueues {queues}"
        self.box.batch(
            f"link add name {name} address {mac_of(n)} up {sizes} type veth peer name end{n} {sizes} netns {self.outside.name}"
            for n, name in enumerate(interfaces)
        )
        self.outside.batch(f"link set end{n} up" for n in range(len(self.interfaces)))
        self._ends = [self._open(f"end{n}") for n in range(len(self.interfaces))]

    def _open(self, name):
        end = self.outside.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
        end.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
        end.setsockopt(socket.SOL_SOCKET, _FORCE_RECEIVE_BUFFER, 1 << 23)
        end.bind((name, ALL_PROTOCOLS))
        return end

    def forward(self):
        for setting in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
            self.box.set(setting, 1)
        self.box.set("ipv4/icmp_ratemask", 0)
        self.box.set("ipv6/icmp/ratemask", "")

    def put(self, place, frame):
        self._ends[place].send(bytes(frame))

    def take(self, quiet_seconds=0):
        """The places and frames that come out, until none has for so long."""
        found = []
        while ready := select.select(self._ends, [], [], quiet_seconds)[0]:
            for end in ready:
                with contextlib.suppress(OSError):
                    while True:
                        found.append((self._ends.index(end), end.recv(65536)))
        return found
