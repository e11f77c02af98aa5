"""Outside data and outside programs. A test that needs a missing one is skipped."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
P4CHAIN = Path(sys.executable).with_name("p4chain")


def outside_files(pattern):
    """Those under the folder P4CHAIN_TEST_DATA."""
    folder = os.environ.get("P4CHAIN_TEST_DATA")
    return sorted(Path(folder).absolute().glob(pattern)) if folder else []


def needs_files(pattern):
    return outside_files(pattern) or pytest.skip(f"P4CHAIN_TEST_DATA has no {pattern}")


def real_captures():
    return needs_files("**/*.pcap")


def program(name):
    return (
        shutil.which(name)
        or shutil.which(name, path="/usr/sbin:/sbin")
        or pytest.skip(f"{name} is not installed")
    )


def needs_bmv2():
    if not shutil.which("simple_switch_grpc"):
        pytest.skip("BMv2 is not installed: simple_switch_grpc is not on the PATH")


def needs_namespaces():
    probe = [
        program("unshare"),
        "--map-root-user",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "true",
    ]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("cannot make namespaces")


def output_of(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def p4chain(*arguments, timeout=120, **options):
    return subprocess.run(
        [P4CHAIN, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
