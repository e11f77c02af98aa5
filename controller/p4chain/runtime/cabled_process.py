"""Runs a switch on Linux interfaces, with one worker behind a veth pair, until SIGTERM."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from pathlib import Path

from p4chain.config.target import BMV2, Target, describe_target
from p4chain.errors import Failure
from p4chain.runtime import kernel
from p4chain.runtime.cabled_site import WORKER_PORT
from p4chain.runtime.children import Child, Stopping
from p4chain.runtime.switch_commands import NAMES, switch_command

# The switch cannot split again what the kernel has joined.
_JOINING_OFFLOADS = "generic-receive-offload|large-receive-offload"
# With any of these, BMv2's capture buffer has 32 slots of 64 kB, not over a thousand of the MTU.
_CUTTING_OFFLOADS = r"generic-segmentation-offload|tx-tcp[\w-]*-segmentation"
_SHORT_NAMES = {
    "generic-receive-offload": "gro",
    "large-receive-offload": "lro",
    "generic-segmentation-offload": "gso",
}


def _turn_off(stack: contextlib.ExitStack, name: str, offloads: str) -> None:
    features = kernel.run_tool("ethtool", "--show-features", name)
    for feature in re.findall(rf"^\s*({offloads}): on$", features, re.MULTILINE):
        setting = ("ethtool", "--features", name, _SHORT_NAMES.get(feature, feature))
        kernel.run_tool(*setting, "off")
        stack.callback(kernel.run_tool, *setting, "on", may_fail=True)


def _cable(stack: contextlib.ExitStack, name: str, mtu: int) -> tuple[str, str]:
    ends = f"{name}s", f"{name}w"
    remove = ("ip", "link", "delete", "dev", ends[0])
    kernel.run_tool(*remove, may_fail=True)  # left by one that was killed
    kernel.run_tool("ip", "link", "add", "name", ends[0], "type", "veth", "peer", "name", ends[1])
    stack.callback(kernel.run_tool, *remove, may_fail=True)
    for end in ends:
        with contextlib.suppress(OSError):
            Path(f"/proc/sys/net/ipv6/conf/{end}/disable_ipv6").write_text("1")
        kernel.run_tool("ip", "link", "set", "dev", end, "mtu", str(mtu), "up")
    return ends


def main(folder: Path, target: Target, devices: dict[int, str], mtu: int, cores: int) -> None:
    stopping = Stopping()
    with contextlib.ExitStack() as stack:
        for name in devices.values():
            stack.enter_context(kernel.taken_over(name))
            _turn_off(stack, name, _JOINING_OFFLOADS)
        first = kernel.interfaces()[next(iter(devices.values()))]["ifindex"]
        switch_end, worker_end = _cable(stack, f"p4c{first}", mtu)
        for name in (*devices.values(), switch_end) if target.name == BMV2 else ():
            _turn_off(stack, name, _CUTTING_OFFLOADS)
        switch = switch_command(target, folder, devices | {WORKER_PORT: switch_end})
        worker = [sys.executable, "-P", "-m", "p4chain", "worker", "--name=local"]
        worker += [f"--controller=unix:{folder}/workers", f"--device={worker_end}"]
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
