"""The PTF suite passes on every switch, and can fail."""

import re
import shutil
import subprocess
import sys

import pytest

from p4chain.base.layout import P4_SOURCE
from p4chain.pipeline import compiled as pipeline
from tests.support.shared import ROOT, needs_bmv2, needs_namespaces


def run_suite(folder, *arguments):
    needs_namespaces()
    command = [sys.executable, ROOT / "ptf-tests/run.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize(
    "target",
    ["dpdk", "bmv2", *(pytest.param(name, marks=pytest.mark.long) for name in ("swx", "fpga"))],
)
def test_the_suite_passes(tmp_path, target):
    if target == "bmv2":
        needs_bmv2()
    result = run_suite(tmp_path, target)
    assert result.returncode == 0, result.stderr
    assert int(re.search(r"Ran (\d+) tests", result.stderr)[1]) > 45
    assert "skipped" not in result.stderr


@pytest.mark.long
@pytest.mark.parametrize("target", ["dpdk", "swx"])
def test_the_suite_passes_on_the_build_without_rewrites(tmp_path, target):
    result = run_suite(tmp_path, target, "--local")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("... ok") > 30


@pytest.mark.long
def test_the_switchs_cores_share_the_gates(tmp_path):
    result = run_suite(tmp_path, "dpdk", "--cores=2", "flows")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("... ok") > 8


@pytest.mark.parametrize(
    "target",
    ["dpdk", *(pytest.param(name, marks=pytest.mark.long) for name in ("swx", "bmv2", "fpga"))],
)
def test_the_fabrics_suite_passes(tmp_path, target):
    if target == "bmv2":
        needs_bmv2()
    result = run_suite(tmp_path, target, "--fabric")
    assert result.returncode == 0, result.stderr
    assert int(re.search(r"Ran (\d+) tests", result.stderr)[1]) > 20


@pytest.mark.long
def test_the_suite_catches_a_wrong_pipeline(tmp_path):
    shutil.copytree(P4_SOURCE, tmp_path / "p4")
    (tmp_path / "p4" / pipeline.DIGESTS).unlink()
    spec = tmp_path / "p4" / pipeline.SWITCH_SPEC
    spec.write_text(spec.read_text().replace("h.ipv6.hop_limit", "h.ipv6.next_header"))
    result = run_suite(tmp_path, "swx", "--pipeline=p4", "tagging.Untag", "tagging.Tag")
    assert result.returncode == 1
    assert (
        "tagging.Untag ... ok" in result.stderr
        and "FAIL: tagging.Tag\nat: IPv6 TCP" in result.stderr
    )
