"""Network namespaces joined by ordinary veth pairs, with their offloads left on."""

import contextlib
import ctypes
import itertools
import json
import os
import shlex
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.shared import P4CHAIN, program

_serials = itertools.count()

NGINX = """
daemon off; master_process off; user root; pid {folder}/pid; error_log stderr crit;
events {{}}
http {{
  access_log off; client_max_body_size 0;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ root {root}; {settings} }}
}}
"""


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Host:
    seconds_to_start = 20

    def __init__(self, network, name):
        self._network = network
        self.label = name
        self.name = f"p4chain-{os.getpid()}-{next(_serials)}-{name}"
        made = subprocess.run(
            [program("ip"), "netns", "add", self.name], capture_output=True, text=True
        )
        if made.returncode:
            pytest.skip(f"cannot make network namespaces (run as root): {made.stderr.strip()}")
        network.callback(subprocess.run, [program("ip"), "netns", "delete", self.name], check=True)
        self.run("ip link set lo up")
        self.set("ipv6/conf/default/accept_dad", 0)

    def _command(self, line):
        tool, *arguments = shlex.split(line)
        return [program("ip"), "netns", "exec", self.name, program(tool), *arguments]

    def attempt(self, line):
        return subprocess.run(self._command(line), capture_output=True, text=True, timeout=60)

    def run(self, line):
        result = self.attempt(line)
        assert result.returncode == 0, f"{line}: {result.stdout}{result.stderr}"
        return result.stdout

    def socket(self, *arguments):
        """One that belongs to this namespace."""

        def make():
            with Path("/run/netns", self.name).open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return socket.socket(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return self._network.enter_context(thread.submit(make).result())

    def batch(self, lines):
        (path := self._network.folder / f"{next(_serials)}.ip").write_text("\n".join(lines))
        self.run(f"ip -batch {path}")

    def set(self, setting, value):
        self.run(f"sh -c 'echo {value} > /proc/sys/net/{setting}'")

    def start(self, line):
        """The process's output goes to the file `process.log`."""
        log = self._network.folder / f"{next(_serials)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                self._command(line), stdout=file, stderr=file, stdin=subprocess.DEVNULL
            )
        process.log = log
        self._network.callback(stop, process)
        return process

    def configure(self, device, *addresses, gateways=()):
        self.run(f"ip link set dev {device} up")
        for address in addresses:
            self.run(f"ip address add {address} dev {device}")
        for gateway in gateways:
            self.run(f"ip route add default via {gateway}")

    def serve(self, line, port):
        process = self.start(line)
        eventually(lambda: self.run(f"ss -Hlntu sport = :{port}"))
        return process

    def serve_http(self):
        """`/` names the server and its client."""
        return self.serve_nginx(
            f'listen 80; listen [::]:80; location = / {{ return 200 "{self.label} $remote_addr"; }}'
        )

    def serve_nginx(self, settings):
        """Serves the files in the network's folder. The settings must open port 80."""
        folder = self._network.folder / self.label
        folder.mkdir(exist_ok=True)
        (folder / "nginx.conf").write_text(
            NGINX.format(folder=folder, root=self._network.folder, settings=settings)
        )
        return self.serve(f"nginx -e stderr -c {folder}/nginx.conf", 80)

    def fetch(self, url, options=""):
        return self.attempt(f"curl --noproxy * -sSg --max-time 10 {options} {url}")

    def run_p4chain(self, text, options=""):
        path = self._network.folder / "chains.yaml"
        path.write_text(text)
        process = self.start(f"{P4CHAIN} run {path} {options}")
        eventually(
            lambda: "Running on" in process.log.read_text() or process.poll() is not None,
            # An FPGA's simulator may have to be built.
            900 if "fpga" in options else self.seconds_to_start,
        )
        assert process.poll() is None, process.log.read_text()
        return process

    def counters(self):
        return json.loads(self.fetch("http://127.0.0.1:8080/v1/counters").stdout)


@contextlib.contextmanager
def frozen(*pids):
    def have_stopped():
        tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
        return all("State:\tT" in (task / "status").read_text() for task in tasks)

    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        eventually(have_stopped)
        yield
    finally:
        for pid in reversed(pids):
            os.kill(pid, signal.SIGCONT)


def stop(process, number=signal.SIGTERM, seconds=20):
    process.send_signal(number)
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


class Network(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def hosts(self, *names):
        return [Host(self, name) for name in names]

    @staticmethod
    def join(one, device, other, other_device):
        one.run(f"ip link add name {device} type veth peer name {other_device} netns {other.name}")
