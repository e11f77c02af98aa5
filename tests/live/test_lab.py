"""`p4chain lab`, used as a person would."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.docs import page
from tests.support.namespaces import eventually
from tests.support.shared import (
    P4CHAIN,
    ROOT,
    needs_bmv2,
    needs_namespaces,
    output_of,
    p4chain,
    program,
)

pytestmark = pytest.mark.xdist_group("lab")
EDGE, WIRE = ROOT / "examples/edge.yaml", ROOT / "examples/wire.yaml"


@pytest.fixture(autouse=True)
def mininet():
    program("mnexec")
    needs_namespaces()


def lab(chain, options, *commands, **more):
    if "bmv2" in options:
        needs_bmv2()
    return p4chain(
        "lab", chain, *options.split(), *(f"--exec={command}" for command in commands), **more
    )


@pytest.mark.parametrize(
    "options",
    [
        "--cores 2",
        "--target bmv2",
        "--target bmv2 --workers 0",
        pytest.param("--target fpga --workers 0", marks=pytest.mark.long),
        pytest.param("--target fpga", marks=pytest.mark.long),
        pytest.param("--workers 0", marks=pytest.mark.long),
        pytest.param("--engine swx --workers 3", marks=pytest.mark.long),
    ],
)
@pytest.mark.long
def test_real_clients_get_through_the_switch_and_the_workers(options):
    result = lab(
        EDGE,
        options,
        "wan for n in $(seq 40); do curl -sS 203.0.113.10; done | sort -u",
        "lan curl -sS wan wan.v6",
        "lan curl -sS wan/2000000 | wc -c",
        "server1 curl -sS 203.0.113.1:25",
        "lan for n in 1 2 3 4; do ping -c1 -w10 -s 20000 wan | grep -o '^20008 bytes'; done | uniq -c",
        "lan ping -c1 -w10 -M do -s 1472 wan | grep -o '^1480 bytes'",
        "lan traceroute -n -q1 -N1 wan | awk 'NR > 1 { print $2 }'",
        "lan curl -s wan:23",
    )
    assert [line.strip() for line in result.stdout.splitlines()] == [
        "backend1 saw 203.0.113.254",
        "backend2 saw 203.0.113.254",
        "wan saw 203.0.113.1",
        "wan saw 2001:db8:1::2",
        "2000000",
        "server1 saw 203.0.113.1",
        "4 20008 bytes",
        "1480 bytes",
        "10.0.0.1",
        "203.0.113.254",
    ], result.stderr
    assert result.returncode == 7, "curl's status for a refused connection"


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.long
def test_real_clients_get_through_the_elements(tmp_path, workers):
    text = EDGE.read_text().replace("service:", "place: fpga\n          service:")
    (tmp_path / "placed.yaml").write_text(re.sub(r"((nat|limit): \{)", r"\1place: fpga, ", text))
    result = lab(
        tmp_path / "placed.yaml",
        f"--target fpga --workers {workers}",
        "wan for n in $(seq 30); do curl -sS 203.0.113.10; done | sort -u | wc -l",
        "lan curl -sS wan",
        "lan curl -sS wan/2000000 | wc -c",
        "switch sleep 1.5; curl -sS 127.0.0.1:8080/v1/counters",
    )
    assert result.stdout.startswith("2\nwan saw 203.0.113.1\n2000000\n"), result.stderr
    counters = json.loads(result.stdout.splitlines()[-1])
    assert counters["in"] > 1500 > 2 * counters["to_cores"]


@pytest.mark.long
def test_both_workers_get_sessions_and_tshark_decodes_the_tag(tmp_path):
    program("tshark")
    script = tmp_path / "capture.sh"
    script.write_text(f"""
        for link in worker1 worker2; do
            dumpcap -q -i $link -c 2 -f 'ether[61] = 6' -w - > {tmp_path}/$link 2>{tmp_path}/$link.log &
            until grep -qs File {tmp_path}/$link.log; do sleep 0.1; done
        done
    """)
    result = lab(
        EDGE,
        "",
        f"switch sh {script}",
        "lan for n in $(seq 30); do curl -sS wan; done",
        "switch while pgrep dumpcap; do sleep 0.1; done",
    )
    assert result.returncode == 0, result.stderr
    fields = [
        "eth.dst",
        "nsh.mdtype",
        "nsh.spi",
        "nsh.si",
        "nsh.contextheader",
        "ip.src",
        "tcp.dstport",
    ]
    for number, link in enumerate(("worker1", "worker2")):
        text = output_of(
            "tshark", "-nr", tmp_path / link, "-Tfields", *(f"-e{name}" for name in fields)
        )
        arriving, returning = (line.split("\t") for line in text.splitlines())
        macs, kind, path, index, context, source, port = arriving
        assert macs.startswith(f"02:70:35:00:{10 + number:02x}:00,")
        assert (kind, int(path) > 0, int(index), source, port) == (
            "1",
            True,
            255 - 6,
            "10.0.0.2",
            "80",
        )
        assert int(context.split(",")[2][:4], 16) % 2 == number, "the bucket"
        assert returning[5] == "203.0.113.1" and returning[4].split(",")[2].endswith("ff02")


@pytest.mark.long
def test_a_wire_needs_no_worker_for_whole_packets():
    result = lab(
        WIRE,
        "",
        "inside curl -sS outside",
        "inside ping -c1 -s 3000 outside >/dev/null",
        "inside curl -sm 0.3 outside:81",
    )
    assert (result.stdout, result.returncode) == ("outside saw 192.0.2.1\n", 28)


@pytest.mark.parametrize("options", ["", "--target bmv2"])
@pytest.mark.long
def test_the_tutorial_as_written(options):
    typed = "".join(text for _, text in page("lab.md").blocks("console"))
    steps = [step.split("\n", 1) for step in typed.split("p4chain> ")[1:]]
    result = lab(EDGE, options, input="".join(f"{command}\n" for command, _ in steps))
    answers = result.stdout.split("p4chain> ")[1:-1]
    assert len(steps) > 5 and result.returncode == 0
    for (_, shown), answer in zip(steps, answers, strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert re.fullmatch(pattern, answer.strip(), re.DOTALL), answer


@pytest.mark.long
def test_the_prompt_takes_commands():
    result = lab(
        WIRE, "--workers 1", input="inside curl -sS outside # a comment\nnobody ping\nlog\nexit\n"
    )
    assert result.returncode == 0 and "Unknown command: nobody" in result.stderr
    assert (
        "p4chain> outside saw 192.0.2.1" in result.stdout and "Worker worker1 on" in result.stdout
    )


@pytest.mark.long
def test_ctrl_c_at_the_prompt_ends_the_command_and_not_the_lab():
    ours, theirs = pty.openpty()
    seen = bytearray()

    def after(text, typed):
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen.extend(os.read(ours, 4096))
        del seen[: seen.index(text) + len(text)]
        os.write(ours, typed)

    command = ["setsid", "--ctty", P4CHAIN, "lab", WIRE, "--workers=0"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        after(b"p4chain> ", b"inside ping outside\n")
        after(b"bytes from", b"\x03")
        after(b"p4chain> ", b"inside curl -s outside\n")
        after(b"outside saw", b"exit\n")
        assert process.wait(20) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_an_unknown_host_is_refused_before_anything_is_built():
    result = lab(WIRE, "", "insde true")
    assert result.returncode == 2 and "did you mean 'inside'" in result.stderr


def family_of(pid):
    children = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(
            p
            for path in children
            for child in path.read_text().split()
            for p in family_of(int(child))
        ),
    ]


def is_alive(pid):
    try:
        return not re.search(r"State:\s+Z", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.long
def test_it_leaves_nothing_behind(tmp_path, number):
    (scratch := tmp_path / "tmp").mkdir()

    def machine():
        return (
            output_of("ip", "-br", "link"),
            Path("/etc/hosts").read_text(),
            sorted(Path("/run/lock").iterdir()),
            list(scratch.iterdir()),
        )

    before = machine()
    command = [P4CHAIN, "lab", WIRE, "--exec=inside sleep 1000 & echo ready; sleep 1000"]
    environment = os.environ | {"TMPDIR": str(scratch), "HOME": str(scratch)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment, process_group=0
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        family = family_of(process.pid)
        assert len(family) > 10
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert b"Traceback" not in process.communicate(timeout=20)[1]
    eventually(lambda: not any(map(is_alive, family)))
    assert machine() == before
