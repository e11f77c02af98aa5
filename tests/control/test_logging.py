"""A long-running command's log drops lines and counts them. It never blocks, and never kills."""

import fcntl
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.namespaces import eventually, stop
from tests.support.supervised import CLOSED, Supervised, fill

pytestmark = pytest.mark.xdist_group("live")

# Each line of its input is a number of lines to log, and their size.
TALKER = """
import itertools, json, os, sys
from p4chain.base.output import dropped_lines, say, start_logging
start_logging(lambda lines: json.dumps({"dropped": lines}))
numbers = itertools.count()
for order in sys.stdin:
    count, size = map(int, order.split())
    for _ in range(count):
        say(json.dumps({"number": next(numbers), "padding": "x" * size}))
    os.write(2, b"%d\\n" % dropped_lines())
"""


@pytest.fixture
def wire(tmp_path):
    with Supervised(tmp_path) as wire:
        yield wire


def talker(output=subprocess.PIPE):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", TALKER], stdin=pipe, stdout=output, stderr=pipe)


def talk(process, count, size):
    """Gives how many it has dropped so far."""
    os.write(process.stdin.fileno(), f"{count} {size}\n".encode())
    return int(process.stderr.readline())


def test_a_healthy_reader_gets_every_line_even_at_the_exit():
    with talker() as process:
        lines = process.communicate(b"20000 400\n3 9000\n")[0].splitlines()
    assert [json.loads(line)["number"] for line in lines] == [*range(20_003)]


def test_a_reader_that_stalled_is_told_how_many_lines_it_missed():
    with talker() as process:
        dropped = talk(process, 5000, 3000)
        records = [*map(json.loads, process.communicate()[0].splitlines())]
    told = sum(record.get("dropped", 0) for record in records)
    assert 0 < dropped == told == 5000 - sum("number" in record for record in records)


@pytest.mark.parametrize("size", [700, 9000])
def test_an_exit_neither_waits_for_a_stalled_reader_nor_leaves_it_half_a_line(size):
    with talker() as process:
        talk(process, 200, size)
        process.stdin.close()
        assert process.wait(20) == 0
        assert 0 < len([*map(json.loads, process.stdout.read().splitlines())]) < 200


def test_a_full_disk_gets_whole_lines_and_then_the_count(wire):
    log = (disk := wire.small_disk("disk", "64k")) / "log"
    with log.open("wb") as file, talker(file) as process:
        talk(process, 1, 700)
        eventually(log.read_text)
        fill(disk)
        talk(process, 50, 700)
        eventually(lambda: talk(process, 0, 0) == 46)
        (disk / "filler").unlink()
        eventually(lambda: "dropped" in log.read_text())
        process.communicate(b"1 0\n")
    records = [*map(json.loads, log.read_text().splitlines())]
    assert sum(record.get("dropped", 0) for record in records) == 46
    assert [r["number"] for r in records if "number" in r] == [0, 1, 2, 3, 4, 51]


@pytest.mark.parametrize("reader", ["stalls", "exits"])
def test_a_logs_reader_stops_neither_forwarding_nor_a_rollback_nor_a_stop(wire, reader):
    out, into = os.pipe()
    fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 4096)
    process = wire.spawn(f"run {wire.file} --log-format json", into)
    with os.fdopen(out, "rb") as log:
        eventually(wire.is_ready)
        if reader == "exits":
            log.close()
        eventually(wire.forwards)
        wire.raise_alerts(100)
        eventually(lambda: wire.alerts_so_far() == 100)
        wire.try_out(CLOSED, 1)
        eventually(lambda: json.loads(wire.get("/v1/status"))["revision"] == 3)
        assert wire.forwards() and stop(process) == 0
        if reader == "stalls":
            assert [*map(json.loads, log.read().splitlines())]


@pytest.mark.long
@pytest.mark.parametrize(
    "words",
    [
        "switch --port 1=lan0 --port 2=wan0",
        "worker --device lan0 --switch-port 10 --controller unix:{folder}/none",
        "follow lan0 wan0 --json",
        "run {folder}/chains.yaml --log-format json",
        "fabric run {folder}/fabric.yaml",
    ],
    ids=lambda words: words.split()[0],
)
def test_a_command_goes_on_while_its_logs_disk_is_full(wire, words):
    nodes = {name: {"address": f"unix:{wire.folder}/{name}"} for name in "ab"}
    fabric = {"version": 1, "nodes": nodes, "links": ["a:1 b:1"]}
    (wire.folder / "fabric.yaml").write_text(json.dumps(fabric))
    log = (disk := wire.small_disk("disk", "64k")) / "log"
    fill(disk)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT)
    process = wire.spawn(words.format(folder=wire.folder), descriptor)

    def has_tried():
        # The file's time changes even with a write that fails.
        return process.poll() is not None or log.stat().st_mtime_ns != made

    made = log.stat().st_mtime_ns
    eventually(has_tried, 60)
    (disk / "filler").unlink()
    eventually(lambda: process.poll() is not None or "dropped" in log.read_text())
    assert process.poll() is None and stop(process, signal.SIGINT) == 0
