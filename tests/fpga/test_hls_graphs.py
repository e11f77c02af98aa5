"""Graph files: their errors, the checks of element code, the simulator, and what is built."""

import json
import os

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.ipsec import ESP, SecurityAssociation
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap, wrpcap

from p4chain.base.errors import InputError
from p4chain.cli.hls_project import Project
from p4chain_hls.compiler import library_of
from p4chain_hls.generate import CARDS
from p4chain_hls.graph import read_graph
from p4chain_hls.restrictions import check_restrictions
from p4chain_hls.simulator import Simulator
from tests.support.bench import graph_in
from tests.support.docs import page
from tests.support.packets import ends, has_right_checksums, network_of, tcp, udp
from tests.support.shared import ROOT, output_of, p4chain

GRAPHS, EDGE = ROOT / "examples/graphs", ROOT / "examples/edge.pcap"


def saved(folder, text):
    (folder / "g.graph").write_text(text)
    return folder / "g.graph"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("From(a) -> Counter\n  -> Countr -> To(b)", 2, "no element 'Countr'|Counter"),
        ("From(a) -> To(b)\n\nc :: Counter", 3, "c's input in is not connected"),
        ("\nFrom(a) -> Parser -> To(b)", 2, "output headers is not connected|Discard"),
        ("From(a) -> p :: Parser -> To(b)\np[headers] -> To(c)", 2, "widths differ|Headers|Flit"),
        ("From(a) -> p :: Parser\np[header] -> Discard", 2, "no output 'header'|headers"),
        ("From(a) -> c :: Counter -> To(b)\nc -> To(c)", 2, "joined on line 1 already|Tee"),
        ("From(a) -> d :: Demux\nd[1] -> To(b)", 1, "output 0 is not connected"),
        ("c :: Counter\nC :: Tee", 2, "line 1 declares C already"),
        ("From(a) -> To(b)\nFrom(c) -> To(b)", 2, "two of To(b)|Mux"),
        ("From(control) -> To(b)", 1, "the host uses that one"),
        ("From(a) -> 0 -> To(b)", 1, "depth is from 1 to 4096"),
        ("From(a) -> Mark(\n value -1) -> To(b)", 2, "not a valid value"),
        ('From(a) -> Discard(type "x>; int y<")', 1, "not a valid value"),
        ("From(a) -> Pacer(\nrate 1Mpps,\nrat 2) -> To(b)", 3, "no option 'rat'"),
        ("From(a) -> Pacer(\nrate fast) -> To(b)", 2, "fast"),
        ("From(a) -> Pacer -> To(b)", 1, "rate"),
        ("\nFrom(a) -> Pacer(rate 1pps -> To(b)", 2, "not closed"),
        ("From(a) => To(b)", 1, "unexpected '='"),
        ("From(a) -> To(b)\n/* no end", 2, "comment is not closed"),
        ("From(a) -> Counter @cpu -> To(b)", 1, "'host'"),
        ('use "absent.hpp"\nFrom(a) -> To(b)', 1, "no header"),
        ("version 2", 1, "reads version 1"),
        ("From(a)" + "\n-> Counter" * 300, 257, "more than 256 elements"),
        ("// nothing", 0, "no elements"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, line, words):
    with pytest.raises(InputError) as caught:
        Project(saved(tmp_path, text))
    assert caught.value.where.line == line
    assert all(word in str(caught.value) for word in words.split("|"))


def test_a_graph_as_windows_saves_it_reads_like_a_clean_one(tmp_path):
    def meaning(path):
        project = Project(path)
        return [*map(str, project.graph.channels)], [setup.signals for setup in project.setups]

    clean = GRAPHS / "firewall.graph"
    for encoding in ("utf-8-sig", "utf-16"):
        text = clean.read_text().replace("\n", " \r\n").replace("  ", "\t")
        (tmp_path / "g.graph").write_bytes(text.encode(encoding))
        assert meaning(tmp_path / "g.graph") == meaning(clean)


@pytest.mark.long
def test_a_size_that_an_element_refuses_is_traced_to_its_line(tmp_path):
    text = "From(a) -> p :: Parser -> To(b)\np[headers] -> SessionTable(entries 100) -> Discard(type Headers)"
    result = p4chain("hls", "check", saved(tmp_path, text))
    assert (
        result.returncode == 2 and "g.graph:2" in result.stderr and "power of two" in result.stderr
    )


def own_element(folder, body, members=""):
    """The body is on line 7, and the members on line 9."""
    (folder / "own.hpp").write_text(f"""#include <cstdlib>
#include <vector>
#include "p4chain/element.hpp"
namespace elements {{
struct Own : Element {{
  void handle(In<Flit> in, Out<Flit> out) {{
    {body}
  }}
  {members}
  unsigned count;
}};
}}
""")
    return read_graph(saved(folder, 'use "own.hpp"\nFrom(a) -> Own -> To(b)'))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("body", "members", "line", "cause"),
    [
        slow("count = *new unsigned;", "", 7, "heap"),
        slow("std::vector<int> items(count);", "", 7, "heap"),
        slow("free(malloc(count));", "", 7, "heap"),
        slow(
            "odd();", "void odd() { even(); } void even() { if (count--) odd(); }", 9, "recursive"
        ),
        slow("call();", "void (*call)();", 7, "pointer"),
        ("while (!in.empty()) in.read();", "", 7, "'while' has no constant bound"),
        slow("for (;;) {}", "", 7, "'for' has no constant bound"),
        slow("again: if (count--) goto again;", "", 7, "'goto' has no constant bound"),
        ("for (unsigned n = 0; n < count; ++n) {}", "", 7, "count is not a constant"),
        slow("for (unsigned n = 0; n < 9; ++n) { n -= count; }", "", 7, "count is not a constant"),
        slow("for (uint8_t n = 0; n < 256; ++n) {}", "", 7, "count is not a constant"),
        slow("for (unsigned n = 0; n < 9; n += 0) {}", "", 7, "count is not a constant"),
        slow("count = absent;", "", 7, "'absent' was not declared"),
    ],
)
def test_code_that_no_fpga_can_run_is_refused(tmp_path, body, members, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        check_restrictions(own_element(tmp_path, body, members))
    assert tuple(caught.value.where)[:2] == (str(tmp_path / "own.hpp"), line)


@pytest.mark.long
def test_the_whole_library_passes_that_check(tmp_path):
    for graph in (graph_in(tmp_path), read_graph(ROOT / "fpga/p4chain_hls/chain.graph")):
        assert check_restrictions(graph) is None


@pytest.mark.long
def test_a_handler_that_would_block_is_stopped(tmp_path):
    graph = own_element(tmp_path, "out.write(in.read());")
    with (
        Simulator(graph, library_of(graph, CARDS["sume"])) as simulator,
        pytest.raises(InputError, match="read while it was empty"),
    ):
        simulator.run()


def run(graph, *options):
    result = p4chain("hls", "run", graph, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def frames(path):
    return [bytes(packet) for packet in rdpcap(str(path))]


@pytest.mark.long
def test_a_channel_that_is_too_shallow_shows_as_a_deadlock(tmp_path):
    text = "From(a) -> p :: Parser -> 2 -> r :: Rewriter -> To(b)\np[headers] -> [headers]r"
    result = p4chain("hls", "run", saved(tmp_path, text), f"--in=a={EDGE}", f"--out={tmp_path}/out")
    assert result.returncode == 2 and "deadlock" in result.stderr
    assert "p[out] -> [in]r holds 2 of 2" in result.stderr and not [*tmp_path.glob("out/*")]


@pytest.mark.long
def test_the_manuals_element_is_short_and_runs_on_either_side(tmp_path):
    files = page("elements.md").files()
    assert files["drop_short.hpp"].count("\n") < 40
    files["split.graph"] = files["mine.graph"].replace("70)", "70) @host")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    kept, cycles = [frame for frame in frames(EDGE) if len(frame) >= 70], []
    for name, board in (("mine", "sume"), ("split", "alveo")):
        options = f"--in=lan={EDGE}", f"--out={tmp_path}/{name}", f"--board={board}"
        record = run(tmp_path / f"{name}.graph", *options)
        assert frames(tmp_path / name / "wan.pcap") == kept
        assert record["elements"]["short"]["dropped"] == len(frames(EDGE)) - len(kept) > 0
        cycles.append(record["cycles"])
    assert cycles[1] > cycles[0] + 400


@pytest.mark.long
def test_synthesis_runs_vitis_where_there_is_one_and_else_says_so(tmp_path):
    graph = saved(tmp_path, "From(a) -> Pacer(rate 1Gbit/s) -> Counter @host -> To(b)")
    command = "hls", "synth", graph, f"--out={(out := tmp_path / 'out')}", "--board=alveo"
    result = p4chain(*command, env=os.environ | {"PATH": "/usr/bin:/bin"})
    assert result.returncode == 1 and "neither vitis_hls nor vitis-run" in result.stderr
    (tmp_path / "vitis_hls").write_text('#!/bin/sh\n[ "$1" = -f ] && cp "$2" ran\n')
    (tmp_path / "vitis_hls").chmod(0o755)
    assert p4chain(*command, env=os.environ | {"PATH": f"{tmp_path}:/usr/bin"}).returncode == 0
    assert "set_part xcu250" in (out / "ran").read_text()
    assert "set_part xc7vx690t" in (out / "sume.tcl").read_text()
    top, host = ((out / name).read_text() for name in ("top.cpp", "host.cpp"))
    assert "HLS dataflow" in top and "static Counter" in host and "static Counter" not in top
    assert (out / "settings.bin").stat().st_size == 96 and (
        out / "settings.bin"
    ).stat().st_mode & 0o77 == 0


@pytest.mark.long
def test_the_firewall_passes_what_tcpdump_selects(tmp_path):
    denied = [tcp("10.0.0.5:9", "192.168.1.1:80"), udp("10.0.0.5:9", "198.51.100.7:69")]
    packets = rdpcap(str(EDGE))
    for packet in denied:
        packet.time = packets[-1].time
    wrpcap(str(tmp_path / "in.pcap"), [*packets, *denied])
    run(
        GRAPHS / "firewall.graph", f"--in=lan={tmp_path}/in.pcap", f"--out={tmp_path}", "--stall=30"
    )
    wanted = "not dst net 192.168.0.0/16 and (tcp port (80 or 443) or udp port 53 or icmp or icmp6)"
    output_of(
        "tcpdump", "-Zroot", "-r", tmp_path / "in.pcap", "-w", tmp_path / "theirs.pcap", wanted
    )
    assert frames(tmp_path / "wan.pcap") == frames(tmp_path / "theirs.pcap") != []


@pytest.mark.long
def test_the_generator_and_capture_example(tmp_path):
    record = run(GRAPHS / "generator.graph", f"--out={tmp_path}")
    made, kept = (rdpcap(str(tmp_path / name)) for name in ("wire.pcap", "sink.kept.pcap"))
    assert len(made) == len(kept) == record["elements"]["sink"]["probes"] == 1000
    assert float(made[-1].time - made[0].time) == pytest.approx(999 * 256e-9, rel=0.001)
    assert all(map(has_right_checksums, made[:16])) and len(set(map(ends, made))) == 16


@pytest.mark.long
def test_the_balancer_example(tmp_path):
    service = "198.51.100.7:80"
    requests = [tcp(f"10.0.0.5:{2000 + n % 30}", service) for n in range(60)]
    wrpcap(str(tmp_path / "in.pcap"), [*requests, tcp("192.168.1.10:8080", "10.0.0.5:2000")])
    run(GRAPHS / "balancer.graph", f"--in=lan={tmp_path}/in.pcap", f"--out={tmp_path}")
    chosen = [ends(Ether(frame))[1] for frame in frames(tmp_path / "backends.pcap")]
    assert chosen[:30] == chosen[30:] and set(chosen) == {"192.168.1.10:8080", "192.168.1.11:8080"}
    assert frames(tmp_path / "clients.pcap") == [bytes(tcp(service, "10.0.0.5:2000"))]


@pytest.mark.long
def test_the_scheduler_example_finishes_the_short_flow_first(tmp_path):
    run(GRAPHS / "scheduler.graph", f"--out={tmp_path}")
    ports = [packet.sport for packet in rdpcap(str(tmp_path / "wan.pcap"))]
    assert ports[:24].count(2000) == 20 and ports.count(1000) == 100


@pytest.mark.long
def test_the_ipsec_example_talks_to_scapy(tmp_path):
    def association(line):
        _, spi, _, key = line.split()
        header = IP(src="192.0.2.1", dst="203.0.113.1")
        return SecurityAssociation(
            ESP, int(spi, 16), 1, "AES-GCM", bytes.fromhex(key), tunnel_header=header
        )

    opener, sealer = map(association, (ROOT / "examples/tunnel.keys").read_text().splitlines()[1:])
    answers = [tcp(f"198.51.{net}.7:80", "10.0.0.5:9") for net in (100, 101)]
    sealed = [answer.copy() for answer in answers]
    for packet in sealed:
        packet.payload = sealer.encrypt(packet[IP])
    wrpcap(str(tmp_path / "in.pcap"), [*sealed, answers[0]])
    run(
        GRAPHS / "ipsec.graph",
        f"--in=lan={EDGE}",
        f"--in=wan={tmp_path}/in.pcap",
        f"--out={tmp_path}",
    )
    wanted = [p for p in rdpcap(str(EDGE)) if IP in p and p[IP].dst.startswith("198.51.100.")]
    opened = [opener.decrypt(packet[IP]) for packet in rdpcap(str(tmp_path / "wan.pcap"))]
    assert list(map(bytes, opened)) == [bytes(network_of(packet)) for packet in wanted]
    assert frames(tmp_path / "lan.pcap") == [bytes(answers[0])] and TCP in opened[0]
