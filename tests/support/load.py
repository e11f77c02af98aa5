"""Runs crowd.py and numbered.py between a client and a server, around a part of a test."""

import contextlib
import json
import sys
from types import SimpleNamespace

from tests.support.namespaces import eventually, stop
from tests.support.shared import P4CHAIN, ROOT

SERVER = "203.0.113.7"


def script(name):
    return f"{sys.executable} {ROOT}/tests/support/{name}.py"


def _clear(folder):
    for name in ("stop", "settle", "talking", "sending", "echoing"):
        (folder / name).unlink(missing_ok=True)


@contextlib.contextmanager
def under_load(site, connections=0, rate=1000):
    """What it gives has the results afterwards."""
    folder, result = site.folder, SimpleNamespace()
    _clear(folder)
    processes = [
        site.server.serve(f"{script('crowd')} echo", 7000),
        site.server.start(f"{script('numbered')} echo {folder}"),
    ]
    eventually((folder / "echoing").exists)
    eventually(lambda: site.client.attempt(f"ping -c1 -W1 {SERVER}").returncode == 0)
    clients = [
        site.client.start(f"{script('crowd')} talk {folder} {SERVER} {connections}"),
        site.client.start(f"{script('numbered')} send {folder} {SERVER} {rate}"),
    ]
    eventually(lambda: (folder / "talking").exists() and (folder / "sending").exists(), 60)
    yield result
    (folder / "stop").touch()
    for client in clients:
        assert client.wait(60) == 0, client.log.read_text()
    for process in processes:
        stop(process)
    vars(result).update(json.loads((folder / "talked").read_text()))
    result.sent, result.lost, result.flows = json.loads((folder / "result").read_text())
    result.overtaken = json.loads((folder / "overtaken").read_text())
    result.seconds_lost = (max(result.lost) - min(result.lost)) / rate if result.lost else 0


@contextlib.contextmanager
def rescaling(site, *counts):
    process = site.box.start(
        f"{script('numbered')} rescale {site.folder} {' '.join(map(str, counts))}"
    )
    yield
    (site.folder / "settle").touch()
    assert process.wait(60) == 0, process.log.read_text()
    (site.folder / "settle").unlink()


def ask(host, path):
    answer = host.fetch(f"http://127.0.0.1:8080/v1/{path}", "--fail")
    return json.loads(answer.stdout) if answer.returncode == 0 else None


def tell(host, words):
    return host.run(f"{P4CHAIN} {words}")
