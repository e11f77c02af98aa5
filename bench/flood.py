"""Sends small UDP packets in trains that the kernel cuts up, so one CPU can overrun another."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import struct
import time
from collections.abc import Iterable

from bench import frames
from bench.namespaces import Host
from bench.veth import OTHER_CPU

_TRAIN, _PAYLOAD_BYTES = 32, 18
_SOL_PACKET, _OFFLOAD_HEADER, _NEEDS_CHECKSUM, _CUT_UDP = 263, 15, 1, 5
_OFFLOADS = struct.pack("BBHHHH", _NEEDS_CHECKSUM, _CUT_UDP, 42, _PAYLOAD_BYTES, 34, 6)


class Flood:
    """It goes out by a host's `lan`, and what comes back is counted on its `wan`."""

    def __init__(
        self, stack: contextlib.ExitStack, host: Host, flows: Iterable[frames.Flow]
    ) -> None:
        self._host, payload = host, bytes(_TRAIN * _PAYLOAD_BYTES)
        self._trains = itertools.cycle([_OFFLOADS + frames.build(flow, payload) for flow in flows])
        # Or the veth would hand over each train in one piece.
        host.run("ethtool", "--features", "lan", "tx-udp-segmentation", "off")
        with host.entered():
            self._link = stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        self._link.setsockopt(_SOL_PACKET, _OFFLOAD_HEADER, 1)
        self._link.bind(("lan", 0))

    def _received(self) -> int:
        (link,) = json.loads(self._host.run("ip", "-json", "-statistics", "link", "show", "wan"))
        return int(link["stats64"]["rx"]["packets"])

    def trial(self, seconds: float) -> tuple[float, float]:
        """Packets a second that were sent, and that came back."""
        before, cpus, sent = self._received(), os.sched_getaffinity(0), 0
        os.sched_setaffinity(0, {OTHER_CPU})
        start = time.monotonic()
        while (taken := time.monotonic() - start) < seconds:
            with contextlib.suppress(OSError):  # the box's queue is full
                self._link.send(next(self._trains))
            sent += _TRAIN
        os.sched_setaffinity(0, cpus)
        return sent / taken, (self._received() - before) / taken
