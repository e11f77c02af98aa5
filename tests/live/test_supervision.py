"""Nothing stops supervision or forwarding: not a hang, a crash, a full disk or a lack of files."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from p4chain.base.watchdog import HUNG_SECONDS, Watchdog
from p4chain.cluster.worker_monitor import WorkerMonitor
from tests.support.namespaces import eventually, stop
from tests.support.service import Service
from tests.support.shared import P4CHAIN, ROOT, p4chain
from tests.support.supervised import (
    CLOSED,
    WIRE,
    Supervised,
    await_start,
    children,
    core_held,
    fill,
    frozen,
    is_gone,
    starts,
)

pytestmark = pytest.mark.xdist_group("live")
long = pytest.mark.long
STUBBORN = WIRE + "      - plugin: {load: stubborn}\n"


@pytest.fixture
def wire(tmp_path):
    with Supervised(tmp_path) as wire:
        yield wire


@pytest.fixture(scope="module")
def stubborn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    built = p4chain("function", "build", ROOT / "tests/services/stubborn.cpp", "--out", folder)
    assert built.returncode == 0, built.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("P4CHAIN_FUNCTIONS", str(folder))
        yield


def assert_replaced(wire, process, number=2):
    old = starts(process)[number - 2]
    assert await_start(process, number) != old and is_gone(old)
    assert "the data plane hung, and was killed" in process.log.read_text()
    eventually(wire.forwards)
    eventually(wire.is_ready)


def test_a_frozen_data_plane_is_not_ready_and_is_replaced_and_a_trial_still_ends(wire):
    process = wire.box.run_p4chain(WIRE)
    wire.try_out(CLOSED, 3)
    with frozen(pid := starts(process)[0]):
        eventually(lambda: not wire.is_ready())
        assert not is_gone(pid)
        assert_replaced(wire, process)
    assert "as nobody confirmed" in process.log.read_text()


def test_a_short_freeze_or_the_controllers_own_costs_nothing_and_a_stop_does_not_wait(wire):
    process = wire.box.run_p4chain(WIRE)
    with frozen(pid := starts(process)[0]):
        eventually(lambda: not wire.is_ready())
    eventually(wire.is_ready)
    with frozen(process.pid):
        with frozen(pid):
            time.sleep(HUNG_SECONDS + 1)
        assert eventually(wire.forwards)
    time.sleep(2)
    assert wire.is_ready() and starts(process) == [pid] and "error" not in process.log.read_text()
    with frozen(pid):
        assert stop(process) == 0 and is_gone(pid)
    assert starts(process) == [pid]


def get_stuck(wire):
    wire.server.serve_http()
    wire.client.fetch("http://10.0.0.7/", "--max-time 0.5")


@long
@pytest.mark.parametrize("cores", [1, 2])
def test_a_core_that_spins_in_a_function_is_replaced(wire, stubborn, cores):
    process = wire.box.run_p4chain(STUBBORN, f"--cores {cores}")
    get_stuck(wire)
    eventually(lambda: not wire.is_ready())
    assert await_start(process, 2) and "the data plane hung" in process.log.read_text()


@long
def test_a_trial_that_hangs_a_core_is_not_started_again(wire, stubborn):
    process = wire.box.run_p4chain(WIRE)
    wire.server.serve_http()
    wire.try_out(STUBBORN, 4)
    wire.client.fetch("http://10.0.0.7/", "--max-time 0.5")
    assert_replaced(wire, process)
    assert re.findall(r"Running on .*revision (\d)", process.log.read_text()) == ["1", "3"]
    assert wire.client.fetch("http://10.0.0.7/").stdout == "server 10.0.0.5"


@long
def test_a_core_that_is_held_while_idle_is_replaced(wire):
    process = wire.box.run_p4chain(WIRE)
    with core_held(starts(process)[0]):
        eventually(lambda: not wire.is_ready())
    assert_replaced(wire, process)


@long
@pytest.mark.parametrize("options", ["", "--cores 2"], ids=["of use", "of no use"])
def test_a_new_controller_replaces_the_frozen_data_plane_that_it_finds(wire, options):
    first = wire.box.run_p4chain(WIRE)
    stop(first, signal.SIGKILL)
    with frozen(pid := starts(first)[0]):
        second = wire.box.run_p4chain(WIRE, options)
        assert is_gone(pid) and starts(second) != [pid]
    eventually(wire.forwards)


@long
@pytest.mark.parametrize("target", ["bmv2", "fpga"])
def test_each_process_of_another_target_is_replaced_when_it_freezes(wire, target):
    if not shutil.which({"bmv2": "simple_switch_grpc", "fpga": "verilator"}[target]):
        pytest.skip(f"the tools for {target} are not installed")
    process = wire.box.run_p4chain(WIRE, f"--target {target}")
    for place in range(3):
        family = [*children(parent := starts(process)[-1]), parent]
        with frozen(family[place]):
            eventually(lambda: not wire.is_ready())
            assert_replaced(wire, process, place + 2)
            assert all(map(is_gone, family))


@long
def test_a_data_plane_that_keeps_dying_is_started_again_ever_more_slowly(wire):
    process = wire.box.run_p4chain(WIRE)
    for number in range(1, 7):
        os.kill(await_start(process, number), signal.SIGKILL)
    eventually(lambda: not wire.is_ready())
    await_start(process, 7)
    eventually(wire.forwards)
    assert re.search(r"starting it again in \d s", process.log.read_text())


@long
def test_a_restart_that_fails_is_tried_again(wire):
    process = wire.box.run_p4chain(WIRE)
    os.kill(starts(process)[0], signal.SIGKILL)
    (second,) = eventually(
        lambda: [
            pid
            for pid in children(process.pid)
            if pid not in starts(process)
            and b"p4chain_agent" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
    )
    os.kill(second, signal.SIGKILL)
    eventually(lambda: starts(process)[-1] not in (starts(process)[0], second), 40)
    eventually(wire.forwards)


def test_a_controller_that_is_out_of_files_or_disk_still_starts_a_data_plane(wire, monkeypatch):
    disk = wire.small_disk("disk")
    monkeypatch.setenv("TMPDIR", str(disk))
    process = wire.box.run_p4chain(WIRE, f"--state {disk}/state")
    limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    fill(disk)
    os.kill(starts(process)[0], signal.SIGKILL)
    eventually(lambda: "Too many open files" in process.log.read_text())
    fill(disk)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, limits)
    await_start(process, 2)
    eventually(wire.forwards)


@long
def test_a_large_change_is_not_taken_for_a_hang(wire):
    process = wire.box.run_p4chain(WIRE)
    rules = "".join(
        f"            - deny src host 10.1.{n >> 8}.{n & 255} and tcp dst port {n}\n"
        for n in range(1, 10_001)
    )
    (path := wire.folder / "large.yaml").write_text(WIRE.replace("rules:\n", f"rules:\n{rules}"))
    applying = wire.box.start(f"{P4CHAIN} apply {path}")
    while applying.poll() is None:
        assert wire.is_ready()
        time.sleep(0.3)
    assert applying.returncode == 0, applying.log.read_text()
    assert len(starts(process)) == 1 and "does not answer" not in process.log.read_text()


def serve(wire, chains):
    wire.box.run("ip link add name up0 mtu 9000 type veth peer name up1 mtu 9000")
    switch = wire.box.start(f"{P4CHAIN} switch --port 1=lan0 --port 2=wan0 --port 10=up0")
    worker = wire.box.start(f"{P4CHAIN} worker --device up1 --switch-port 10")
    (target := wire.folder / "switch.yaml").write_text(
        "version: 1\naddress: 127.0.0.1:9559\npipeline: dpdk\nworkers: {ports: [10]}\n"
    )
    wire.file.write_text(chains.replace("device: lan0", "id: 1").replace("device: wan0", "id: 2"))
    controller = wire.box.start(f"{P4CHAIN} serve {wire.file} --target {target}")
    eventually(lambda: wire.is_ready() or controller.poll() is not None, 60)
    assert controller.poll() is None, controller.log.read_text()
    return switch, worker, controller


@long
def test_a_frozen_switch_elsewhere_is_noticed_and_spared_and_delays_no_stop(wire):
    switch, _, controller = serve(wire, WIRE)
    with frozen(switch.pid):
        eventually(lambda: not wire.is_ready())
    eventually(wire.is_ready)
    eventually(wire.forwards)
    with frozen(switch.pid):
        assert stop(controller) == 0
    assert switch.poll() is None


@long
def test_a_worker_whose_core_is_stuck_ends(wire, stubborn):
    _, worker, _ = serve(wire, STUBBORN)
    get_stuck(wire)
    assert worker.wait(40) == -signal.SIGKILL
    eventually(lambda: "the data plane hung" in worker.log.read_text())
    assert "is away" in json.loads(wire.get("/v1/status"))["troubles"][0]


def test_the_watch_over_the_workers_outlasts_any_exception(switches, tmp_path, monkeypatch):
    faults = [KeyError("a fault"), OSError(24, "Too many open files")]

    def step(_):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(WorkerMonitor, "_step", step)
    (file := tmp_path / "chains.yaml").write_text(WIRE)
    with Service(file, switches()) as service:
        for words in ("Too many open files", "KeyError: 'a fault'"):
            eventually(lambda words=words: any(words in e["message"] for e in service.log))


# The heartbeat stands still, as during a call that keeps the interpreter's lock.
WITHOUT_HEARTBEAT = """
import ctypes, sys, threading, time
def run(name, work):
    def named():
        ctypes.CDLL(None).prctl(15, name)
        work()
    threading.Thread(target=named, daemon=True).start()
run(b"p4chain-beat7", lambda: time.sleep(600))
run(sys.argv[1].encode(), lambda: sum(range(1 << 60)))
time.sleep(600)
"""


@long
def test_a_long_call_is_told_from_a_core_that_spins():
    call, core = (
        subprocess.Popen([sys.executable, "-c", WITHOUT_HEARTBEAT, name])
        for name in ("python", "p4chain-core0")
    )
    watchdogs = [Watchdog(call.pid), Watchdog(core.pid)]
    try:
        assert core.wait(60) == -signal.SIGKILL
        time.sleep(2)
        assert call.poll() is None and not watchdogs[0].is_silent()
    finally:
        for process, watchdog in zip((call, core), watchdogs, strict=True):
            watchdog.close()
            process.kill()
            process.wait()
