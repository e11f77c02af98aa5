"""Runs a switch on Linux interfaces, with one worker behind a veth pair, until SIGTERM."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path

from p4chain.base.children import Child, Stopping
from p4chain.base.errors import Failure
from p4chain.config.target import Target, describe_target
from p4chain.host.interfaces import claim
from p4chain.host.veth import Veth
from p4chain.pipeline.traffic import WORKER_PORT
from p4chain.processes.switch_commands import NAMES, switch_command


def main(folder: Path, target: Target, devices: dict[int, str], mtu: int, cores: int) -> None:
    stopping = Stopping()
    for name in devices.values():
        claim(name).close()  # before the pairs of another data plane are replaced
    with contextlib.ExitStack() as stack:
        # The worker leads each interface's frames to its pair, and takes the interface.
        pairs = {number: Veth(name) for number, name in devices.items()}
        uplink = Veth(f"{next(iter(devices.values()))}/uplink")
        for veth in (*pairs.values(), uplink):
            stack.enter_context(veth.made(mtu, has_offloads=False))
        ends = {number: veth.own_end for number, veth in pairs.items()}
        switch = switch_command(target, folder, ends | {WORKER_PORT: uplink.kernel_end})
        worker = [sys.executable, "-P", "-m", "p4chain", "worker", "--name=local"]
        worker += [f"--controller=unix:{folder}/workers", f"--device={uplink.own_end}"]
        worker += [f"--switch-port={WORKER_PORT}", f"--cores={cores}"]
        children = [
            stack.enter_context(Child(name, command, folder / f"{name}.log"))
            for name, command in ((NAMES[target.name], switch), ("the worker", worker))
        ]
        children[0].wait_until((folder / "switch").exists)
        (folder / "ready").touch()
        while not stopping.wait(0.05):
            for child in children:
                child.check()


if __name__ == "__main__":
    try:
        kind, pipeline, _, numbered, *numbers = json.loads(sys.argv[2])
        main(Path(sys.argv[1]), describe_target(kind, Path(pipeline)), dict(numbered), *numbers)
    except Failure as failure:
        sys.exit(str(failure))
