"""`p4chain run` on veth pairs, frame by frame, with this process as every neighbour."""

import contextlib
import itertools
import select
import socket
import struct
from collections import Counter

from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, ICMPv6NDOptDstLLAddr, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from p4chain.service.store import Store
from tests.support.packets import SENDER_MAC
from tests.support.wires import ALL_PROTOCOLS, Wires

# How the kernel is to run the entries: the ports' driver, and whether the owner has tc filters.
HOOKS = {"tc": ("auto", False), "tc-behind-filters": ("auto", True), "xdp": ("xdp", False)}
NO_OFFLOADS, SEED = bytes(10), 1
_SOL_PACKET, _EXTRAS, _OFFLOAD_HEADER, _IGNORE_OUTGOING, _HAS_TAG = 263, 8, 15, 23, 16
_FORCE_RECEIVE_BUFFER = 33
_MARKER = b"the cores have got this far "


def prepare_hook(hook, box, peers):
    """`peers` are a host and its device for each of the box's. Gives the driver."""
    driver, has_filters = HOOKS[hook]
    for device, (host, own) in peers.items():
        if has_filters:
            box.run(f"tc qdisc add dev {device} ingress")
        if driver == "xdp":
            host.run(f"ethtool --features {own} gro on")
    return driver


def in_kernel(box):
    return box.counters()["cached"]["kernel"]


def counted(wires):
    counters = wires.box.counters()
    rules = enumerate(counters["rules"])
    tallies = {(n, key): rule[key] for n, rule in rules for key in ("packets", "bytes")}
    return Counter(counters["dropped"] | tallies)


def _answer_to(frame):
    link = Ether(src=SENDER_MAC, dst=frame.src)
    link = link / Dot1Q(vlan=frame[Dot1Q].vlan) if Dot1Q in frame else link
    if ARP in frame and frame.op == 1 and frame.psrc != frame.pdst:
        return link / ARP(op=2, hwsrc=SENDER_MAC, psrc=frame.pdst, hwdst=frame.src, pdst=frame.psrc)
    if ICMPv6ND_NS in frame and frame[IPv6].src != "::":
        advert = ICMPv6ND_NA(tgt=frame.tgt, S=1) / ICMPv6NDOptDstLLAddr(lladdr=SENDER_MAC)
        return link / IPv6(src=frame.tgt, dst=frame[IPv6].src) / advert
    return None


def _is_link_traffic(frame):
    rest = frame[16:] if frame[12:14] == b"\x81\x00" else frame[12:]
    is_icmp6 = rest[:2] == b"\x86\xdd" and rest[8:10] in (b"\x3a\xff", b"\x00\x01")
    return rest[:2] == b"\x08\x06" or is_icmp6


class LiveWires(Wires):
    """What comes out is what a cable would carry: tagged, cut, and with its checksums."""

    def __init__(self, network, interfaces, hook, queues=1):
        super().__init__(network, interfaces, queues)
        peers = {name: (self.outside, f"end{n}") for n, name in enumerate(self.interfaces)}
        self.driver = prepare_hook(hook, self.box, peers)
        self.outside.batch(f"link set {own} gro_max_size 0" for _, own in peers.values())
        for name in self.interfaces:
            self.box.run(f"ethtool --features {name} tx off")
        self._state, self._serials = network.folder / self.box.name, itertools.count()

    def _open(self, name):
        end = self.outside.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        for option in (_EXTRAS, _OFFLOAD_HEADER, _IGNORE_OUTGOING):
            end.setsockopt(_SOL_PACKET, option, 1)
        end.setsockopt(socket.SOL_SOCKET, _FORCE_RECEIVE_BUFFER, 1 << 23)
        end.bind((name, ALL_PROTOCOLS))
        return end

    def start(self, text, markers):
        """For each interface, `markers` has a ping that the chains forward, with no payload."""
        with contextlib.closing(Store(self._state)) as store:
            store.set_notes(seed=SEED)
        self.process = self.box.run_p4chain(text, f"--state {self._state}")
        self._markers = [bytes(own / (_MARKER + bytes(6)))[: -len(_MARKER) - 6] for own in markers]
        for place in range(len(markers)):
            self.settle([place])

    def put(self, place, frame, offloads=NO_OFFLOADS):
        self._ends[place].send(offloads + bytes(frame))

    def _receive(self, end):
        data, ((*_, extras),), *_ = end.recvmsg(70000, 99)
        frame, (status, tag, kind) = data[len(NO_OFFLOADS) :], struct.unpack("I12xHH", extras)
        return frame[:12] + struct.pack("!HH", kind, tag) * bool(status & _HAS_TAG) + frame[12:]

    def await_frames(self, count):
        found = []
        while len(found) < count:
            ready = select.select(self._ends, [], [], 20)[0]
            assert ready, "a frame is lost"
            if not _is_link_traffic(frame := self._receive(ready[0])):
                found.append((self._ends.index(ready[0]), frame))
        return found

    def settle(self, places):
        """The places and frames that have come of all that went in at these places.

        The second marker shows that the core has also finished the batch with the first.
        """
        found, rounds = [], 2
        while rounds:
            rounds -= 1
            mark, waiting = _MARKER + b"%06d" % next(self._serials), len(places)
            for place in places:
                self.put(place, self._markers[place] + mark)
            while ready := select.select(self._ends, [], [], 20 if waiting else 0)[0]:
                place, frame = self._ends.index(ready[0]), self._receive(ready[0])
                if _MARKER in frame:
                    waiting -= mark in frame
                elif not _is_link_traffic(frame):
                    found.append((place, frame))
                elif answer := _answer_to(Ether(frame)):
                    self.put(place, answer)
                    places, rounds = {*places, place}, 2
            assert not waiting, "a marker is lost"
        return found
