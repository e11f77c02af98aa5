"""Installing p4chain away from its checkout, and the files that go with an installation."""

import configparser
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile

import pytest
import typer

from p4chain.cli.main import app
from tests.support.shared import ROOT, output_of, p4chain, program

UNITS = ROOT / "packaging/systemd"
REPLAY = ["replay", ROOT / "examples/edge.yaml", f"--in=lan:wan={ROOT}/examples/edge.pcap"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a commit, with what is not committed yet."""
    folder = tmp_path / "p4chain.git"
    output_of("git", "init", "--bare", folder)
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}"]
    output_of(*git, "add", "--all", cwd=ROOT)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    output_of(*git, *identity, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
    return folder


def check_installs_and_replays(requirement, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", requirement, cwd=folder, env=environment)

    def installed(*arguments):
        # With no compiler and no cache, only the prebuilt pipeline can run.
        bare = environment | {"CXX": "absent", "XDG_CACHE_HOME": str(folder / "cache")}
        return run(folder / "venv/bin/p4chain", *arguments, cwd=folder, env=bare)

    def written(name):
        return {path.name: path.read_bytes() for path in (folder / name).iterdir()}

    assert p4chain(*REPLAY, "--target=model", "--out", folder / "model").returncode == 0
    for engine in ("tuned", "swx"):
        installed(*REPLAY, "--engine", engine, "--out", engine)
        assert written(engine) == written("model")
    assert json.loads(installed("doctor", "--json"))["ok"]
    installed(*REPLAY, "--target=fpga", "--out=fpga")
    assert written("fpga") == written("model")
    installed("pipeline", "new", "mine")
    installed(*REPLAY, "--pipeline", "mine")


@pytest.mark.long
@pytest.mark.xdist_group("builds")
def test_the_wheel_holds_every_file_and_replays(tmp_path, repository):
    run(program("make"), "wheel", f"DIST={tmp_path}/dist", cwd=ROOT)
    (wheel,) = (tmp_path / "dist").iterdir()
    tracked = output_of("git", f"--git-dir={repository}", "ls-files", cwd=tmp_path).splitlines()
    packages = ("controller/p4chain/", "fpga/", "sw-targets/p4chain_")
    expected = {name.partition("/")[2] for name in tracked if name.startswith(packages)}
    expected -= {"p4chain/p4src", "p4chain/sdk"}
    sdk = (name for name in tracked if name.startswith("sw-targets/sdk/"))
    expected |= {name.replace("sw-targets", "p4chain") for name in sdk}
    expected |= {f"p4chain/{name}" for name in tracked if name.startswith("p4src/")}
    protos = [name.removesuffix(".proto") for name in expected if name.endswith(".proto")]
    expected |= {f"{name}_pb2.{kind}" for name in protos for kind in ("py", "pyi")}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    built = {name for name in held if name.endswith((".so", ".o"))}
    assert held - built == expected
    programs = (ROOT / "sw-targets").glob("p4chain_*/programs/*")
    modules = built ^ {str(path.relative_to(ROOT / "sw-targets")) for path in programs}
    assert sorted(name.partition(".")[0] for name in modules) == [
        "p4chain/functions/_pcre",
        "p4chain_agent/_native",
        "p4chain_xdp/_libbpf",
    ]
    check_installs_and_replays(wheel, tmp_path)


@pytest.mark.long
@pytest.mark.xdist_group("builds")
def test_an_install_from_git_replays(tmp_path, repository):
    check_installs_and_replays(f"git+file://{repository}", tmp_path)


def test_the_build_names_the_missing_system_packages(tmp_path):
    command = [program("cmake"), "-S", ROOT / "sw-targets", "-B", tmp_path]
    command += [f"-DPython_EXECUTABLE={sys.executable}"]
    command += ["-DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON"]
    without_dpdk = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    result = subprocess.run(command, env=without_dpdk, capture_output=True, text=True)
    assert result.returncode == 1
    assert "sudo apt-get install libdpdk-dev zlib1g-dev\n" in result.stderr


def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS.glob("*.service"):
        # systemd looks for the command in the system's own folders only.
        text = re.sub(r"(?m)^(Exec\w+)=p4chain ", r"\1=/bin/true ", unit.read_text())
        (tmp_path / unit.name).write_text(text)
    copies = sorted(tmp_path.iterdir())
    assert len(copies) == 5
    command = [program("systemd-analyze"), "verify", "--man=no", *copies]
    result = subprocess.run(command, capture_output=True, text=True)
    # An unknown key is only a warning.
    complaints = [line for line in result.stderr.splitlines() if "p4chain" in line]
    assert (result.returncode, complaints) == (0, [])


def service_of(unit):
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    parser.read_string((UNITS / f"{unit}.service").read_text())
    return parser["Service"]


@pytest.mark.parametrize(
    ("unit", "option", "value"),
    [
        ("p4chain", "file", "/etc/p4chain/chains.yaml"),
        ("p4chain-serve", "file", "/etc/p4chain/chains.yaml"),
        ("p4chain-worker", "key", "/etc/p4chain/worker.key"),
        ("p4chain-switch", "key", "/etc/p4chain/switch.key"),
    ],
)
def test_the_command_line_takes_a_units_arguments(unit, option, value):
    service = service_of(unit)
    line = service["ExecStart"]
    if path := service.get("EnvironmentFile"):
        example = UNITS / path.removeprefix("/etc/p4chain/")
        line = output_of("sh", "-c", f'. {shlex.quote(str(example))}; echo "{line}"')
    _, name, *arguments = line.split()
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert str(context.params[option]) == value


def test_the_unit_lets_the_data_plane_outlive_the_controller():
    service = service_of("p4chain")
    assert (service["KillMode"], service["RuntimeDirectoryPreserve"]) == ("process", "yes")
    assert "PrivateTmp" not in service
