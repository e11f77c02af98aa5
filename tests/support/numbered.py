"""Numbered datagrams and their echoes, and changes meanwhile. It runs on the hosts of a test."""

import itertools
import json
import selectors
import socket
import sys
import time
import urllib.request
from pathlib import Path

ALLOWED, DENIED, FLOWS = 7000, 7001, 16


def echo(folder):
    """Answers on the allowed port, and notes whatever comes to the denied one."""
    selector = selectors.DefaultSelector()
    for port in (ALLOWED, DENIED):
        listener = socket.socket(type=socket.SOCK_DGRAM)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        listener.bind(("", port))
        selector.register(listener, selectors.EVENT_READ, port)
    Path(folder, "echoing").touch()
    while True:
        for key, _ in selector.select():
            data, client = key.fileobj.recvfrom(99)
            if key.data == DENIED:
                Path(folder, "leaked").touch()
            key.fileobj.sendto(b"%b %d" % (data, client[1]), client)


def send(folder, server, rate):
    """Until the file `stop` appears. Writes what was lost, and how many ports the server saw."""
    flows = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(FLOWS)]
    sent, missing, seen_as = 0, set(), set()
    latest, overtaken = [-1] * FLOWS, []

    def collect():
        for flow in flows:
            try:
                while True:
                    number, port = map(int, flow.recv(99, socket.MSG_DONTWAIT).split())
                    missing.discard(number)
                    # A flow's first may have waited for ARP.
                    overtaken.extend([number] * (FLOWS <= number <= latest[number % FLOWS]))
                    latest[number % FLOWS] = number
                    seen_as.add((number % FLOWS, port))
            except BlockingIOError:
                pass

    while not Path(folder, "stop").exists():
        for flow in flows:
            flow.sendto(b"%d" % sent, (server, ALLOWED))
            missing.add(sent)
            sent += 1
        flows[0].sendto(b"0", (server, DENIED))
        time.sleep(FLOWS / float(rate))
        collect()
        if len(seen_as) == FLOWS:
            Path(folder, "sending").touch()
    deadline = time.monotonic() + 5
    while missing and time.monotonic() < deadline:
        collect()
    Path(folder, "overtaken").write_text(json.dumps(overtaken))
    Path(folder, "result").write_text(json.dumps([sent, sorted(missing), len(seen_as)]))


def change(folder, count):
    texts = json.loads(Path(folder, "texts").read_text())
    first = json.load(urllib.request.urlopen("http://127.0.0.1:8080/v1/status"))["revision"]
    for number in range(first, first + int(count)):
        body = texts[number % len(texts)].encode()
        request = urllib.request.Request("http://127.0.0.1:8080/v1/config", body, method="PUT")
        assert json.load(urllib.request.urlopen(request))["revision"] == 1 + number


def rescale(folder, *counts):
    """Goes through these numbers of cores, until the file `settle` appears."""
    for count in itertools.cycle(counts):
        if Path(folder, "settle").exists():
            return
        body, headers = b'{"cores": %b}' % count.encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(
            "http://127.0.0.1:8080/v1/scale", body, headers, method="PUT"
        )
        urllib.request.urlopen(request).read()


if __name__ == "__main__":
    {"echo": echo, "send": send, "change": change, "rescale": rescale}[sys.argv[1]](*sys.argv[2:])
