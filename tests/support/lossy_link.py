"""A cable between two interfaces that loses, reorders and delays frames, for kernels without netem."""

import collections
import contextlib
import random
import select
import socket
import sys
import time

_ALL_PROTOCOLS, _SOL_PACKET, _IGNORE_OUTGOING, _RCVBUFFORCE = 3, 263, 23, 33


def _open(name):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    end.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
    end.setsockopt(socket.SOL_SOCKET, _RCVBUFFORCE, 16 << 20)
    end.bind((name, _ALL_PROTOCOLS))
    return end


def carry(one, other, share, delay=0.0):
    ends, chance, late = [_open(one), _open(other)], random.Random(0), []
    under_way = collections.deque()
    print("carrying", flush=True)
    while True:
        readable = select.select(ends, [], [], 0.002 if late or under_way else None)[0]
        now = time.monotonic()
        for end in readable:
            with contextlib.suppress(BlockingIOError):
                for _ in range(8):
                    frame, roll = end.recv(2048, socket.MSG_DONTWAIT), chance.random()
                    if frame[12:14] == b"\x08\x06" or roll >= 2 * share:
                        under_way.append((now + delay, ends[end is ends[0]], frame))
                    elif roll >= share:
                        late.append((ends[end is ends[0]], frame))
        if late and (not readable or chance.random() < 0.5):
            under_way.append((now + delay, *late.pop(0)))
        while under_way and under_way[0][0] <= now:
            _, end, frame = under_way.popleft()
            end.send(frame)


if __name__ == "__main__":
    carry(sys.argv[1], sys.argv[2], *map(float, sys.argv[3:]))
