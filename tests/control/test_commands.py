"""The command line, as a user runs it."""

import json
import os
import pty
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from finsy.proto import p4r
from google.protobuf import text_format
from scapy.layers.inet import IP, TCP
from scapy.utils import rdpcap, wrpcap

from tests.support.box import wire
from tests.support.packets import ends, udp
from tests.support.shared import P4CHAIN, ROOT, output_of, p4chain

EDGE, CAPTURE = ROOT / "examples/edge.yaml", ROOT / "examples/edge.pcap"


def succeed(*arguments):
    result = p4chain(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def replay_example(out, *options):
    record = json.loads(
        succeed("replay", EDGE, "--in", f"lan:wan={CAPTURE}", "--out", out, "--json", *options)
    )
    assert record.pop("seconds") > 0
    return record, {path.name: path.read_bytes() for path in out.iterdir()}


def test_every_target_writes_the_same_files_and_figures(tmp_path):
    expected = replay_example(tmp_path / "model", "--target", "model")
    assert expected[1].keys() == {
        "lan.pcap",
        "dmz.pcap",
        "wan.pcap",
        "dropped.pcapng",
        "alerts.json",
    }
    assert replay_example(tmp_path / "tuned", "--cores", 3) == expected
    assert replay_example(tmp_path / "swx", "--engine", "swx") == expected


def test_the_example_tells_its_story(tmp_path):
    record, _ = replay_example(tmp_path)
    given = rdpcap(str(CAPTURE))
    sent = {port: rdpcap(str(tmp_path / f"{port}.pcap")) for port in record["out"]}
    assert (record["in"], {port: len(packets) for port, packets in sent.items()}) == (
        len(given),
        record["out"],
    )
    assert {packet[IP].src for packet in sent["wan"] if IP in packet} == {"203.0.113.1"}
    assert {packet[IP].dst for packet in sent["dmz"]} <= {"192.168.1.10", "192.168.1.11"}
    answers = [(p.time, bytes(p[TCP])) for p in given if TCP in p and p[TCP].sport == 80]
    assert [
        (p.time, bytes(p[TCP])) for p in sent["lan"] if TCP in p and p[TCP].sport == 80
    ] == answers
    comments = output_of(
        "tshark",
        "-r",
        tmp_path / "dropped.pcapng",
        "-Tfields",
        "-eframe.interface_name",
        "-eframe.comment",
    )
    assert f"lan\tfirewall: {EDGE}:21: log reject tcp dst port telnet" in comments.splitlines()
    (alert,) = map(json.loads, (tmp_path / "alerts.json").read_text().splitlines())
    assert (alert["event_type"], alert["src_ip"], alert["dest_port"], alert["proto"]) == (
        "alert",
        "10.0.0.5",
        23,
        "TCP",
    )


def test_captures_merge_in_time_order_and_loop(tmp_path):
    (tmp_path / "chains.yaml").write_text(wire("firewall: {rules: [allow udp]}"))
    for port, packet, times in (
        ("lan", udp("10.0.0.5:1", "10.0.0.6:2"), [2]),
        ("wan", udp("10.0.0.6:2", "10.0.0.5:1"), [1, 3]),
    ):
        copies = [packet.copy() for _ in times]
        for copy, time in zip(copies, times, strict=True):
            copy.time = time
        wrpcap(str(tmp_path / f"{port}.in"), copies)
    command = [
        "replay",
        tmp_path / "chains.yaml",
        "--json",
        "--loop",
        3,
        *(f"--in={p}={tmp_path}/{p}.in" for p in ("lan", "wan")),
    ]
    for options in ([], ["--out", tmp_path / "out"]):
        record = json.loads(succeed(*command, *options))
        assert (record["in"], record["out"], record["dropped"]) == (
            9,
            {"lan": 5, "wan": 3},
            {"no_chain": 1},
        )
    assert ends(rdpcap(str(tmp_path / "out/lan.pcap"))[0])[0] == "10.0.0.6:2"


def test_a_terminal_gets_a_progress_bar_and_a_summary():
    screen, terminal = pty.openpty()
    command = [P4CHAIN, "replay", EDGE, "--in", f"lan:wan={CAPTURE}"]
    summary = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        env=os.environ | {"TERM": "xterm"},
    ).stdout
    assert b"Replaying" in os.read(screen, 65536)
    assert (
        re.search(r"dropped: firewall +[1-9]", summary)
        and "edge.yaml:22  allow from lan" in summary
    )


def test_a_replay_needs_no_root():
    if os.geteuid() != 0:
        pytest.skip("the other replays already ran without root")
    # Leave to read remains, since the checkout may lie in root's home.
    nobody = [
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        chains, capture = (shutil.copy(path, folder) for path in (EDGE, CAPTURE))
        printed = output_of(
            "setpriv",
            *nobody,
            P4CHAIN,
            "replay",
            chains,
            "--in",
            f"lan={capture}",
            "--json",
            "--out",
            f"{folder}/out",
        )
    assert json.loads(printed)["out"]["wan"] > 0


def test_check_reports_the_plan_and_dead_rules_and_emits_entries(tmp_path):
    (tmp_path / "chains.yaml").write_text(
        wire(
            "firewall:\n          stateful: no\n          rules:\n          - allow tcp\n          - deny tcp port 22"
        )
    )
    report = succeed("check", tmp_path / "chains.yaml", "--emit", tmp_path / "entries")
    assert "chains.yaml:11: deny tcp port 22: shadowed by line 10" in report
    assert "0 sent to a core" in report and "Proved" in report
    request = text_format.Parse(
        (tmp_path / "entries/classes.txtpb").read_text(), p4r.WriteRequest()
    )
    assert re.search(rf"classes +{len(request.updates)} +of", report)


def test_explain_tells_both_ways_by_line():
    story = succeed("explain", EDGE, "--from", "wan", "tcp 198.51.100.7:40000 > 203.0.113.1:25")
    there, back = story.split("\n\n")
    assert re.search(
        r"edge.yaml:15 +nat +forward .* now tcp 198.51.100.7:40000 > 192.168.1.3:25", there
    )
    assert re.search(r"edge.yaml:23 +firewall +allow to dmz", there) and "Leaves by dmz" in there
    assert "Leaves by wan as tcp 203.0.113.1:25 > 198.51.100.7:40000" in back
    assert "Dropped (firewall)" in succeed(
        "explain", EDGE, "--from", "dmz", "icmp 192.168.1.3 > 10.0.0.5"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "missing.yaml"], "missing.yaml: cannot read"),
        (["check", CAPTURE], "not a text file"),
        (["explain", EDGE, "--from", "lna", "tcp 10.0.0.5:1 > 10.0.0.6:2"], "no port 'lna'"),
        (["explain", EDGE, "--from", "lan", "hello"], "not a packet"),
        (["replay", EDGE, "--in", CAPTURE], "not PORT=CAPTURE"),
        (["replay", EDGE, "--in", f"lan={EDGE}"], "not a pcap"),
        (["replay", EDGE, "--in", "lan=cut.pcap", "--out", "new/folder"], "cut.pcap: packet"),
        (["replay", EDGE, "--in", "lan=cut.pcap", "--out", "."], "cut.pcap: packet"),
        (["replay", EDGE, "--in", "lan=lan.pcap", "--out", "."], "would overwrite"),
        (["replay", EDGE, "--in", "lan=lan.pcap", "--cores", "0"], "--cores"),
        (["run", "chains.yaml"], "chains.yaml:2: port lan has no device"),
        (["run", "chains.yaml", "--target", "model"], "can only replay"),
    ],
)
@pytest.mark.long
def test_wrong_input_exits_with_2_and_changes_nothing(tmp_path, arguments, message):
    files = {
        "lan.pcap": CAPTURE.read_bytes(),
        "cut.pcap": CAPTURE.read_bytes()[:-9],
        "chains.yaml": wire().encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = p4chain(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
