"""One direction of the cable: what is sent by one port, and arrives at the other."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Callable, Sequence

from p4chain.base.errors import Failure
from p4chain.base.output import counted
from p4chain_agent.idle_ports import IdlePorts
from p4chain_agent.selftest.frames import MAC_BYTES, SHORTEST, without_ident

# A frame that has not arrived by then is lost.
PATIENCE_SECONDS = 2
_PROBES, _PROBE_SECONDS = 10, 0.5
_PROBE_TYPE = b"\x88\xb5"  # IEEE's, for experiments


class Direction:
    def __init__(self, ports: IdlePorts, sender: int, sleep: Callable[[float], None]) -> None:
        """`sleep` is where the test can be interrupted."""
        self._ports, self._sender, self._receiver, self._sleep = ports, sender, 1 - sender, sleep
        self.sending, self.receiving = ports.facts(sender), ports.facts(1 - sender)
        macs = [mac.to_bytes(6) for mac, _ in ports.data_plane.links()]
        self.macs = macs[1 - sender] + macs[sender]
        # A core of DPDK's must have a send queue, and an AF_XDP socket is one.
        self.senders = self.sending.get("tx_queues") or self.sending["queues"]
        self._core = 0  # that sent last

    def _send(self, frames: Sequence[bytes], core: int = 0, segment: int = 0) -> int:
        self._core = core
        with self._ports.lock:
            return self._ports.data_plane.send_frames(self._sender, core, [*frames], segment)

    def _receive(self) -> list[tuple[int, bytes]]:
        """Leaves out what others have sent."""
        self._send([], self._core)  # what still waits for room in the NIC
        with self._ports.lock:
            arrived = self._ports.data_plane.receive_frames(self._receiver)
        self._sleep(0 if arrived else 0.001)
        return [(queue, frame) for queue, frame in arrived if frame.startswith(self.macs)]

    def drain(self) -> None:
        """Of what an earlier check has left."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._receive() and time.monotonic() < deadline:
            pass

    def is_connected(self) -> bool:
        """It sends a few short frames, which mean nothing to any other station."""
        probe = (self.macs + _PROBE_TYPE + b"p4chain selftest").ljust(SHORTEST, b"\0")
        for _ in range(_PROBES):
            self._send([probe])
            deadline = time.monotonic() + _PROBE_SECONDS
            while time.monotonic() < deadline:
                if any(frame.startswith(_PROBE_TYPE, MAC_BYTES) for _, frame in self._receive()):
                    return True
        return False

    def carry(self, frames: Sequence[bytes], core: int = 0) -> list[int]:
        """Gives the queues at which they arrived, or fails unless all did so unchanged."""
        return self._expect(frames, len(frames) - self._send(frames, core), lambda frame: frame)

    def carry_offloaded(self, frame: bytes, segment: int, segments: Sequence[bytes]) -> None:
        """The sender's device is to make the `segments` of it."""
        refused = 0 if self._send([frame], 0, segment) else len(segments)
        self._expect(segments, refused, without_ident)

    def _expect(
        self, frames: Sequence[bytes], refused: int, essence: Callable[[bytes], bytes]
    ) -> list[int]:
        arrived: list[tuple[int, bytes]] = []
        deadline, is_late = time.monotonic() + PATIENCE_SECONDS, False
        while len(arrived) < len(frames) - refused and not is_late:
            is_late = time.monotonic() > deadline  # one more look, as we may not have run
            arrived += (new := self._receive())
            arrived = [own for own in arrived if not own[1].startswith(_PROBE_TYPE, MAC_BYTES)]
            is_late &= not new
        wanted = collections.Counter(map(essence, frames))
        got = collections.Counter(essence(frame) for _, frame in arrived)
        if got == wanted:
            return [queue for queue, _ in arrived]
        missing = [frame for frame in frames if essence(frame) not in got] or frames
        raise Failure(_difference(missing, [*(got - wanted)], refused) + self._losses())

    def flood(self, frame: bytes, seconds: float) -> float:
        """Gives the frames a second, or fails unless all arrived unchanged."""
        parts, frames, spent = math.ceil(seconds), 0, 0.0
        for _ in range(parts):  # between which it can be interrupted
            with self._ports.lock:
                sent, intact, damaged, took = self._ports.data_plane.flood(
                    self._sender, self._receiver, frame, seconds / parts, PATIENCE_SECONDS
                )
            self._sleep(0)
            if not sent or damaged or intact != sent:
                raise Failure(
                    f"{len(frame):,} bytes: of {counted(sent, 'frame')}, {intact:,} arrived intact"
                    f" and {damaged:,} changed{self._losses()}"
                )
            frames, spent = frames + intact, spent + took
        return frames / spent

    def _losses(self) -> str:
        """What the devices have counted since the last call."""
        before = self.sending, self.receiving
        self.sending, self.receiving = map(self._ports.facts, (self._sender, self._receiver))
        counts = {"tx_errors": self.sending["tx_errors"] - before[0]["tx_errors"]}
        for key in ("missed", "rx_errors", "rx_nombuf"):
            counts[key] = self.receiving[key] - before[1][key]
        return "".join(f", {key} {count:,}" for key, count in counts.items() if count)


def _difference(missing: Sequence[bytes], strange: Sequence[bytes], refused: int) -> str:
    """Of the first frame that is missing."""
    first = missing[0]
    subject = f"a frame of {len(first):,} bytes"
    if not strange:
        return f"{subject} was {'refused by the sender' if refused else 'lost'}"
    if any(first[:MAC_BYTES] + first[MAC_BYTES + cut :] in strange for cut in (4, 8)):
        return f"{subject} lost its tag"
    for other in (own for own in strange if len(own) == len(first) and own != first):
        at = next(at for at, byte in enumerate(other) if byte != first[at])
        return f"{subject} arrived with byte {at} changed"
    return f"{subject} did not arrive, but one of {len(strange[0]):,} did"
