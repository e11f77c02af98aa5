"""What goes into a replay and what comes out, whichever target runs it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeVar

from p4chain.base.layout import TAG_SIZE, constant
from p4chain.match.fields import FIELD_BITS, Key

MAX_FRAME = 65000
HANDOFF_NOTE_SIZE = 144  # follows a frame that one worker hands to another
MAX_SWITCHES = 8  # in front of the same workers
FRAGMENT_TIMEOUT_SECONDS = 30
MAX_HELD_PER_DATAGRAM = 128  # fragments that wait for the first
ERRORS_PER_SECOND = 1000  # that the box itself sends
NO_FUNCTION = -1
TICK = 10_000_000  # nanoseconds; the grain of the streams' timers

Passing = tuple[int, bytes]  # a switch port and a frame

# The classes in the tags that workers and FPGA elements send each other, below a hand-off's.
MESSAGE_CLASSES = {"SEAL": 0xFFFFFB, "ORDER": 0xFFFFFC, "REPORT": 0xFFFFFD, "OPENED": 0xFFFFFE}
MESSAGE_CLASSES |= {"PEER": 0xFFFFFA, "FLOW": constant("TAG_CLASS_FLOW")}
WORKER_PORT = constant("SWITCH_PORT_FIRST_CORE")  # of a switch that we start with one worker
ELEMENT_PORT = 384  # the FPGA's switch port for them
# The egress ports in tags that lead to the elements, and to a worker's switch port modulo 64.
ELEMENT_EXIT, FIRST_WORKER_EXIT, WORKER_EXITS = 127, 128, 64


def uplink_mtu(port_mtu: int) -> int:
    """What a worker's link must carry for frames of this MTU with two VLAN tags."""
    return port_mtu + 8 + TAG_SIZE + HANDOFF_NOTE_SIZE


class Frame(NamedTuple):
    time: int  # nanoseconds since 1970
    port: int
    data: bytes


class Kind(IntEnum):
    SENT = 0
    DROPPED = 1
    ALERT = 2  # the data is a packed key, and then what a stream function says
    ANSWERED = 3  # the box itself took the packet and replied
    MADE = 4  # sent, and made by the box
    # Only between a switch and its workers.
    PASSED_BY = 5
    RELAYED = 6
    TAKEN = 7  # its bytes are with a stream function, or wait for others


class Event(NamedTuple):
    cause: int  # the position of the frame that caused it, from 0
    kind: Kind
    port: int = 0
    data: bytes = b""
    reason: str = ""
    function: int = NO_FUNCTION
    case: int = 0
    generation: int = 0  # of the plan that gave an alert


class Tally(NamedTuple):
    packets: int = 0
    bytes: int = 0

    def plus(self, packets: int, size: int) -> Tally:
        return Tally(self.packets + packets, self.bytes + size)


K = TypeVar("K")


class Tallies(dict[K, Tally]):
    def add(self, key: K, packets: int, size: int) -> None:
        if packets:
            self[key] = self.get(key, Tally()).plus(packets, size)


DEVICE_ERRORS = ("rx_errors", "tx_errors", "rx_nombuf", "rx_dropped", "tx_dropped")


@dataclass
class Statistics:
    received: int = 0
    answered: int = 0
    to_kernel: int = 0
    to_cores: int = 0
    guarded: int = 0  # of the dropped, those that XDP dropped
    sessions: int = 0
    sent: Counter[int] = field(default_factory=Counter)  # by port
    dropped: Counter[str] = field(default_factory=Counter)
    device_errors: Counter[str] = field(default_factory=Counter)  # by DEVICE_ERRORS
    entered: Counter[str] = field(default_factory=Counter)  # by chain
    stopped: Counter[int] = field(default_factory=Counter)  # by the function that dropped them
    # By function and case, and by function, level and group.
    cases: Tallies[tuple[int, int]] = field(default_factory=Tallies)
    groups: Tallies[tuple[int, str, str]] = field(default_factory=Tallies)


KEY_BYTES = sum(FIELD_BITS.values()) // 8


def pack_key(key: Key) -> bytes:
    return b"".join(key[name].to_bytes(bits // 8) for name, bits in FIELD_BITS.items())


def unpack_key(data: bytes) -> Key:
    key, offset = {}, 0
    for name, bits in FIELD_BITS.items():
        key[name] = int.from_bytes(data[offset : offset + bits // 8])
        offset += bits // 8
    return key
