"""The Verilog that Bambu makes of the elements, against their C++."""

import json
import os
import random
import shutil

import pytest

from p4chain.captures.writers import PcapWriter
from tests.support.box import START
from tests.support.packets import ping, tcp, udp
from tests.support.scenarios import scenario
from tests.support.shared import ROOT, p4chain

GRAPH = ROOT / "tests/elements/cosim.graph"
OUTSIDE = {"10.0.0.5": "203.0.113.1", "[fd00::5]": "[2001:db8::1]"}
SERVERS = {"10.0.0.5": "198.51.100.7", "[fd00::5]": "[2001:db8:9::7]"}
# It marks every frame, and its Verilog goes wrong at the frame of 77 bytes, by FAULT.
FAULTY = """#include "p4chain/element.hpp"
namespace elements {
class Faulty : public Element {
 public:
  void handle(In<Flit> in, Out<Flit> out) {
    if (in.empty() || out.full()) return;
    Flit flit = in.read();
    flit.mark = 5;
#ifdef P4CHAIN_BAMBU
    if (flit.length == 77) { FAULT }
#endif
    out.write(flit);
  }
};
}
"""


def needs_bambu(what):
    if not shutil.which("bambu"):
        pytest.skip(f"bambu is not on the PATH, so no Verilog of {what} is checked")


def capture(path, bursts):
    """Each burst comes 0.8 seconds after the one before."""
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for number, burst in enumerate(bursts):
            for frame in burst:
                writer.write(START + number * 800_000_000, bytes(frame))
    return path


def traffic(folder, seed):
    """It fills the tables, lets them age, and has every sort of header, sound or not."""
    chance, mixed = random.Random(seed), [f.data for f in scenario(seed)[1] if f.data]

    def outbound():
        host, kind = chance.choice(list(SERVERS)), chance.choice([tcp, udp, udp, ping])
        if kind is ping:
            return ping(host.strip("[]"), SERVERS[host].strip("[]"), chance.randrange(9))
        ends = [f"{host}:{chance.randint(1, 30)}", f"{SERVERS[host]}:53"]
        return kind(*ends[:: chance.choice([1, 1, -1])]) / chance.randbytes(chance.randrange(60))

    def inbound():
        host, port = chance.choice(list(SERVERS)), chance.randint(1020, 1092)
        return chance.choice([tcp, udp])(f"{SERVERS[host]}:53", f"{OUTSIDE[host]}:{port}")

    sizes = (20, 90, 20, 0, 0, 0, 40, 20)
    lan = [
        [outbound() for _ in range(size)] + [f[:400] for f in chance.sample(mixed, size)]
        for size in sizes
    ]
    wan = [[inbound() for _ in range(60)] for _ in sizes]
    ports = {"lan": lan, "wan": wan}
    return [f"--in={port}={capture(folder / port, bursts)}" for port, bursts in ports.items()]


@pytest.mark.long
@pytest.mark.parametrize("name", ["parse", "sessions", "nat", "aes"])
def test_the_verilog_does_what_the_cxx_does(tmp_path, name):
    needs_bambu(name)
    for seed, stall in ((1, 0), (2, 30)):
        options = [f"--only={name}", f"--stall={stall}", f"--out={tmp_path}", "--json"]
        result = p4chain("hls", "cosim", GRAPH, *options, *traffic(tmp_path, seed), timeout=3600)
        assert result.returncode == 0, result.stderr
        assert ("Bambu is compiling" in result.stderr) == (seed == 1)
        record = json.loads(result.stdout)
        print(name, seed, calls := record["elements"][name])
        assert calls["items"]["calls"] > 500 and calls["signals"]["calls"] > 3
        figures = record["run"]["elements"]
        assert figures["parse"]["malformed"] > 5
        assert figures["sessions"]["full"] > 0 and figures["sessions"]["opened"] > 64
        assert all(figures["nat"][figure] for figure in ("full", "unmapped", "untranslatable"))
        assert figures["nat"]["unmapped"] < record["run"]["in"]["wan"] - 10


@pytest.mark.long
def test_a_difference_is_named(tmp_path):
    needs_bambu("a faulty element")
    (graph := tmp_path / "my.graph").write_text('use "my.hpp"\nFrom(a) -> my :: Faulty -> To(b)')
    frames = capture(tmp_path / "a", [[bytes(size) for size in range(70, 80)]])
    for fault, status, words in (
        ("", 0, "The Verilog did what the C++ did"),
        ("flit.mark = 6;", 1, "byte 44 of out is 6 in the Verilog and 5 in the C++"),
        ("return;", 1, "only the C++ writes out"),
    ):
        (tmp_path / "my.hpp").write_text(FAULTY.replace("FAULT", fault))
        result = p4chain("hls", "cosim", graph, f"--in=a={frames}", "--out", tmp_path, timeout=900)
        assert result.returncode == status and words in result.stdout + result.stderr, result.stderr


def test_a_missing_compiler_and_a_wrong_name_are_explained(tmp_path):
    command = "hls", "cosim", GRAPH, "--out", tmp_path
    result = p4chain(*command, env=os.environ | {"PATH": str(tmp_path)})
    assert result.returncode == 1 and "bambu is not on the PATH" in result.stderr
    result = p4chain(*command, "--only", "prase")
    assert result.returncode == 2 and "'parse'" in result.stderr
