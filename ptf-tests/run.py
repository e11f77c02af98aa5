"""Runs the PTF suite on a switch of ours, in its own namespaces, or on a target file's."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from p4chain.base.children import Child
from p4chain.base.errors import InputError
from p4chain.cli.main import reporting_failures
from p4chain.config.target import describe_target
from p4chain.host.kernel import run_tool
from p4chain.p4rt.switch_client import await_server
from p4chain.processes.switch_commands import (
    node_command,
    prepare_nodes,
    prepare_switch,
    switch_command,
)
from p4chain_lab.sandbox import FOLDER, enter_sandbox

HERE = Path(__file__).parent
KINDS = ("dpdk", "swx", "bmv2", "fpga")
PORTS = (1, 2, 7, 200)
MTU = 9216


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="dpdk, swx, bmv2, fpga, or a target file")
    parser.add_argument("tests", nargs="*", help="PTF's test names and groups; all if none")
    parser.add_argument("--fabric", action="store_true", help="test the fabric profile instead")
    parser.add_argument("--pipeline", metavar="DIR", help="your own build of the P4 source")
    parser.add_argument(
        "--local", action="store_true", help="with dpdk or swx, the build that p4chain run loads"
    )
    parser.add_argument("--cores", type=int, help="with dpdk or swx, the cores that switch")
    parser.add_argument("--log", default="ptf.log", help="PTF's log; a capture goes beside it")
    parser.add_argument(
        "--interface",
        action="append",
        default=[],
        metavar="PORT@INTERFACE",
        help="with a target file, four times: a switch port and our end of its cable",
    )
    return parser.parse_intermixed_args()


def start_own_switch(options, pipeline):
    """Gives its target file, and our ends of its cables."""
    kind, is_node = options.target, options.fabric
    name, engine = ("dpdk", "swx") if kind == "swx" else (kind, "tuned")
    chosen = describe_target(name, pipeline, engine)
    if is_node:
        prepare_nodes(name, print)
    else:
        prepare_switch(chosen, print)
    enter_sandbox()
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    devices = {port: f"switch{port}" for port in PORTS}
    for port, device in devices.items():
        run_tool("ip", "link", "add", device, "type", "veth", "peer", "name", f"ptf{port}")
        for end in (device, f"ptf{port}"):
            run_tool("ip", "link", "set", "dev", end, "mtu", str(MTU), "up")
    if is_node:
        command = node_command(name, engine, FOLDER, devices)
    else:
        command = switch_command(chosen, FOLDER, devices)
    if options.cores:
        command.append(f"--cores={options.cores}")
    Child("the switch", command, FOLDER / "log").wait_until((FOLDER / "switch").exists)
    target = FOLDER / "target.yaml"
    build = f"pipeline: {name}"
    if options.local:
        build = f"p4info: {chosen.build.p4info.resolve()}\nbinary: {chosen.build.binary.resolve()}"
    target.write_text(f"address: unix:{FOLDER}/switch\n{build}\n")
    return str(target), [f"{port}@ptf{port}" for port in PORTS]


def main():
    options = arguments()
    target, cables = options.target, options.interface
    pipeline = options.pipeline and Path(options.pipeline)
    if options.fabric and pipeline:
        raise InputError("nodes run p4chain's own build", "leave out --pipeline")
    if (options.local or options.cores) and target not in ("dpdk", "swx"):
        raise InputError("--local and --cores are for the DPDK switch", "test dpdk or swx")
    if target in KINDS:
        target, cables = start_own_switch(options, pipeline)
    ports = [cable.partition("@")[0] for cable in cables]
    switch = describe_target(target, pipeline).switch
    if switch is None or len(set(ports)) != len(PORTS) or not all(map(str.isdigit, ports)):
        fix = (
            f"use {', '.join(KINDS)}, or a target file and INTERFACES='1@eth1 2@eth2 3@eth3 4@eth4'"
        )
        raise InputError("the suite needs a switch, and a cable to each of four of its ports", fix)
    await_server(switch.endpoint)
    settings = {"target": target, "pipeline": options.pipeline, "ports": list(map(int, ports))}
    settings["fabric"], cases = options.fabric, HERE / ("fabric" if options.fabric else "cases")
    command = [Path(sys.executable).with_name("ptf"), "--allow-user", f"--log-file={options.log}"]
    command += [f"--test-dir={cases}", f"--pypath={HERE}", "--socket-recv-size=16384"]
    command += ["--test-case-timeout=300", *(f"--interface={cable}" for cable in cables)]
    environment = os.environ | {"P4CHAIN_PTF": json.dumps(settings)}
    return subprocess.run([*command, *options.tests], env=environment).returncode


if __name__ == "__main__":
    with reporting_failures():
        sys.exit(main())
