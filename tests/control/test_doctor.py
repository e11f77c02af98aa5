"""`p4chain doctor`, on this machine and on ones that lack something."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from p4chain.cli import doctor
from tests.support.shared import P4CHAIN, ROOT, needs_namespaces, p4chain, program


def checks_in(result):
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (0 if report["ok"] else 1, "")
    return {check["name"]: check for check in report["checks"]}


def examine(**environment):
    result = p4chain("doctor", "--json", env=os.environ | environment)
    return result.returncode, checks_in(result)


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Copies of the packages with built files to damage, which the command finds first."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for package in ("p4chain_agent", "p4chain_codegen"):
        shutil.copytree(ROOT / "sw-targets" / package, tmp_path / package)
    return tmp_path


def test_a_built_checkout_has_all_that_is_required():
    status, checks = examine()
    required = {name: check["ok"] for name, check in checks.items() if check["required"]}
    assert (status, required) == (0, {"native module": True, "DPDK": True})
    assert checks["DPDK drivers"]["ok"]
    assert all(check["ok"] != bool(check["problem"] and check["fix"]) for check in checks.values())


def test_what_is_optional_is_named_with_its_fix_and_does_not_fail(tmp_path):
    result = p4chain("doctor", env=os.environ | {"PATH": str(tmp_path), "CXX": "c++"})
    assert result.returncode == 0
    required, _, optional = result.stdout.partition("Optional\n")
    assert "missing" not in required
    for name in ("C++ compiler", "Mininet and tools", "BMv2", "Verilator", "p4c"):
        assert f"missing  {name}" in optional
    assert "C++ compiler: c++ not found\n  fix: apt-get install g++" in optional
    assert "fix: apt-get install mininet" in optional


@pytest.mark.parametrize(
    "name", ["p4chain_agent._native", "p4chain_xdp._libbpf", "p4chain.functions._pcre"]
)
def test_a_missing_native_module_fails(monkeypatch, capsys, name):
    monkeypatch.setitem(sys.modules, name, None)
    assert doctor.doctor(as_json=False) == 1
    assert "native module: it is not built\n  fix: run make" in capsys.readouterr().out


def test_a_module_built_for_another_dpdk_names_that_release(copy):
    for module in copy.glob("p4chain_agent/_native.*.so"):
        data = module.read_bytes()
        end = data.index(b"librte_eal.so.") + len(b"librte_eal.so.")
        module.write_bytes(data[:end] + b"21" + data[end + 2 :])
    status, checks = examine()
    assert status == 1
    assert "librte_eal.so.21" in checks["native module"]["problem"]
    assert "DPDK 20.11" in checks["native module"]["fix"]


def test_without_a_prebuilt_pipeline_the_compiler_is_required(copy):
    shutil.rmtree(copy / "p4chain_codegen/programs")
    status, checks = examine(CXX="absent")
    assert (status, checks["C++ compiler"]["required"]) == (1, True)


def test_dpdk_without_its_drivers_fails():
    needs_namespaces()
    folders = list(Path("/usr/lib").glob("*/dpdk/pmds-*")) or pytest.skip("not Debian's DPDK")
    hide = "".join(f"mount -t tmpfs tmpfs {folder} && " for folder in folders)
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    command += [f'{hide} exec "$0" doctor --json', P4CHAIN]
    result = subprocess.run(command, capture_output=True, text=True)
    dpdk = checks_in(result)["DPDK"]
    assert (result.returncode, dpdk["ok"]) == (1, False)
    assert "libdpdk-dev" in dpdk["fix"]


def test_a_user_is_told_to_use_sudo():
    needs_namespaces()
    command = [program("unshare"), "--map-user=1000", "--map-group=1000", P4CHAIN, "doctor"]
    result = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert (result.returncode, checks_in(result)["privileges"]["fix"]) == (0, "run it with sudo")


@pytest.mark.parametrize("free", [0, 512])
def test_huge_pages_and_the_tun_device(tmp_path, monkeypatch, capsys, free):
    (tmp_path / "hugepages-2048kB").mkdir()
    (tmp_path / "hugepages-2048kB/free_hugepages").write_text(f"{free}\n")
    monkeypatch.setattr(doctor, "HUGE_PAGE_POOLS", tmp_path)
    monkeypatch.setattr(doctor, "TUN_DEVICE", tmp_path / "tun")
    assert doctor.doctor(as_json=True) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    assert checks["huge pages"]["ok"] == bool(free)
    assert "modprobe tun" in checks["TUN device"]["fix"]
