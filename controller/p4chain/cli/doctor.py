"""`p4chain doctor`: what this machine lacks. Only what a replay on DPDK needs is required."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from p4chain.base.errors import Failure
from p4chain.base.output import say, say_table
from p4chain.host import nftables
from p4chain.host.devices import DEFAULT_MTU, check_privileges
from p4chain.host.kernel import find_tool
from p4chain.host.links import Links
from p4chain.pipeline.compiled import missing_compilers
from p4chain.pipeline.traffic import uplink_mtu
from p4chain_bmv2.process import find_program as find_bmv2
from p4chain_codegen.translate import PREBUILT
from p4chain_fpga.boards.linux_drivers import PATCH_STEP, board_interfaces
from p4chain_xdp import PROGRAMS

TUN_DEVICE = Path("/dev/net/tun")
HUGE_PAGE_POOLS = Path("/sys/kernel/mm/hugepages")
NUMA_NODES = Path("/sys/devices/system/node")
_PROBE_SECONDS = 120
_REBUILD = "run make in a checkout, or install p4chain again with pip"
_NATIVE_MODULES = ("p4chain_agent._native", "p4chain_xdp._libbpf", "p4chain.functions._pcre")
# Each program, and the Debian package that has it.
_LIVE_PROGRAMS = {"ip": "iproute2", "tc": "iproute2", "ethtool": "ethtool"}
_SIMULATOR_PROGRAMS = {"verilator": "verilator", "make": "make"}
_LAB_PROGRAMS = {
    "mnexec": "mininet",
    "ifconfig": "net-tools",
    "curl": "curl",
    "ping": "iputils-ping",
    "traceroute": "traceroute",
}


@dataclass(frozen=True)
class Finding:
    name: str
    needed_for: str
    required: bool = False
    problem: str = ""
    fix: str = ""

    @property
    def ok(self) -> bool:
        return not self.problem

    def lacking(self, problem: str, fix: str) -> Finding:
        return replace(self, problem=problem, fix=fix)

    def unless(self, problem: str, fix: str) -> Finding:
        return self.lacking(problem, fix) if problem else self

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"ok": self.ok}


class Examination(NamedTuple):
    """Of one device."""

    offers: dict[str, object]
    uses: dict[str, object]
    findings: list[Finding]


def doctor(*, as_json: bool) -> int:
    """Gives the exit status."""
    findings = list(_examine())
    is_usable = all(finding.ok for finding in findings if finding.required)
    if as_json:
        checks = [finding.as_json() for finding in findings]
        print(json.dumps({"ok": is_usable, "checks": checks}, indent=2))
    else:
        report(findings)
    return 0 if is_usable else 1


def report(findings: Sequence[Finding]) -> None:
    for title, required in (("Required", True), ("Optional", False)):
        if listed := [finding for finding in findings if finding.required == required]:
            say(title)
            say_table(
                ("ok" if own.ok else "missing", own.name, f"for {own.needed_for}") for own in listed
            )
    for finding in findings:
        if not finding.ok:
            say(f"\n{finding.name}: {finding.problem}")
            say("  fix: " + finding.fix.replace("\n", "\n       "))


def _examine() -> Iterator[Finding]:
    yield from _data_plane()
    yield _compiler()
    yield _programs(Finding("iproute2", "run, worker, switch and lab"), _LIVE_PROGRAMS)
    yield nftables_library()
    yield privileges()
    yield _tun_device()
    yield xdp_programs()
    yield huge_pages()
    yield _namespaces()
    yield _programs(Finding("Mininet and tools", "lab"), _LAB_PROGRAMS)
    yield _bmv2()
    yield _programs(Finding("Verilator", "--target fpga"), _SIMULATOR_PROGRAMS)
    yield from board_driver(board_interfaces())
    yield _p4c()


def _data_plane() -> Iterator[Finding]:
    module = Finding("native module", "the DPDK data plane", required=True)
    dpdk = Finding("DPDK", "the DPDK data plane", required=True)
    drivers = Finding("DPDK drivers", "PCI and virtual devices as ports")
    if not all(map(importlib.util.find_spec, _NATIVE_MODULES)):
        yield module.lacking("it is not built", _REBUILD)
        return
    probed = probe_dpdk()
    if error := probed.get("load_error"):
        yield module.lacking(error, _fix_for_loading(error))
        return
    yield module
    if error := probed["start_error"]:
        yield dpdk.lacking(error, "apt-get install libdpdk-dev, which brings the drivers")
        return
    yield dpdk
    none = drivers.lacking("DPDK has no network driver", "apt-get install libdpdk-dev")
    yield drivers if probed["drivers"] else none


def probe_dpdk(*arguments: str, within: Sequence[str] = ()) -> dict[str, Any]:
    """In a process of its own, since DPDK may abort."""
    with tempfile.TemporaryDirectory(prefix="p4chain-") as folder:
        try:
            result = subprocess.run(
                [*within, sys.executable, "-P", "-m", "p4chain_agent.probe", *arguments],
                env=os.environ | {"XDG_RUNTIME_DIR": folder, "RUNTIME_DIRECTORY": folder},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return {"start_error": f"DPDK does not start within {_PROBE_SECONDS} s"}
    if result.returncode:
        last_words = result.stderr.strip().rpartition("\n")[2]
        return {"start_error": f"DPDK ends with status {result.returncode}: {last_words}"}
    probed: dict[str, Any] = json.loads(result.stdout.splitlines()[-1])
    return probed | {"log": result.stderr.strip()}


def _fix_for_loading(error: str) -> str:
    if found := re.search(r"librte_\w+\.so\.(\d+)", error):
        # The library's number is the year after that of its long-term release.
        release = f"{int(found[1]) - 1}.11"
        return f"install DPDK {release} (apt-get install libdpdk-dev), or build p4chain here"
    return _REBUILD


def _compiler() -> Finding:
    if any(PREBUILT.glob("*.so")):
        finding = Finding("C++ compiler", "elements, and your own pipeline on the tuned engine")
    else:
        finding = Finding("C++ compiler", "the pipeline, which is not prebuilt", required=True)
    compiler = os.environ.get("CXX", "c++")
    if shutil.which(compiler):
        return finding
    return finding.lacking(f"{compiler} not found", "apt-get install g++, or set CXX")


def xdp_programs() -> Finding:
    finding = Finding("XDP programs", "AF_XDP ports, the guard, and follow")
    if (PROGRAMS / "guard.o").exists():
        return finding
    return finding.lacking("they were not built", "apt-get install clang, and build p4chain again")


def _programs(finding: Finding, packages: Mapping[str, str]) -> Finding:
    if missing := [program for program in packages if not find_tool(program)]:
        wanted = " ".join(dict.fromkeys(packages[program] for program in missing))
        return finding.lacking(f"{', '.join(missing)} not found", f"apt-get install {wanted}")
    return finding


def nftables_library() -> Finding:
    finding = Finding("nftables library", "Linux interfaces as ports")
    try:
        nftables.library()
    except Failure as failure:
        return finding.lacking(failure.cause, failure.fix)
    return finding


def privileges() -> Finding:
    finding = Finding("privileges", "Linux interfaces as ports")
    try:
        check_privileges()
    except Failure as failure:
        return finding.lacking(failure.cause, failure.fix)
    return finding


def _tun_device() -> Finding:
    finding = Finding("TUN device", "routed DPDK ports, workers and ipsec")
    try:
        os.close(os.open(TUN_DEVICE, os.O_RDWR))
    except OSError as error:
        fix = f"run it with sudo, after modprobe tun; pass {TUN_DEVICE} into a container"
        return finding.lacking(f"cannot open {TUN_DEVICE}: {error.strerror}", fix)
    return finding


def huge_pages() -> Finding:
    finding = Finding("huge pages", "PCI devices as ports")
    if any(int(pool.read_text()) for pool in HUGE_PAGE_POOLS.glob("*/free_hugepages")):
        return finding
    return finding.lacking("none are free", "sysctl vm.nr_hugepages=1024")


def in_own_network() -> list[str]:
    """The start of a command that runs a program in a new network namespace."""
    as_user = ["--map-root-user"] if os.geteuid() else []
    return [find_tool("unshare") or "unshare", *as_user, "--net"]


def _namespaces() -> Finding:
    finding = Finding("namespaces", "lab, and a replay on BMv2")
    if not find_tool("unshare"):
        return finding.lacking("unshare not found", "apt-get install util-linux")
    command = [*in_own_network(), "--pid", "--fork", "--mount-proc", "/bin/true"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        fix = "run it with sudo, outside any container that forbids them"
        return finding.lacking(result.stderr.strip() or "unshare fails", fix)
    return finding


def _bmv2() -> Finding:
    finding = Finding("BMv2", "--target bmv2")
    try:
        find_bmv2()
    except Failure as failure:
        return finding.lacking(failure.cause, failure.fix)
    return finding


def board_driver(names: Sequence[str]) -> Iterator[Finding]:
    """Of those interfaces of boards, if there are any."""
    if not names:
        return
    finding = Finding("FPGA board's driver", "workers behind a board, and SUME's registers")
    try:
        links, needed = Links.read(), uplink_mtu(DEFAULT_MTU)
    except Failure as failure:
        yield finding.lacking(failure.cause, failure.fix)
        return
    small = [name for name in names if links.get(name, {}).get("max_mtu", needed) < needed]
    problem = f"{', '.join(small)} cannot have the MTU of {needed} that full-size frames need"
    yield finding.lacking(problem, PATCH_STEP) if small else finding


def _p4c() -> Finding:
    finding = Finding("p4c", "pipeline build")
    if missing := missing_compilers():
        fix = "build github.com/p4lang/p4c with its DPDK and BMv2 back ends, and put it on the PATH"
        return finding.lacking(f"{', '.join(missing)} not found", fix)
    return finding
