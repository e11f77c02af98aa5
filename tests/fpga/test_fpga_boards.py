"""The core inside each board's module, and the tools around it."""

import os
import random
import re
import shutil
import struct
import subprocess

import pytest

from harness.client import MODIFY, OK
from p4chain.base.errors import Failure
from p4chain.pipeline.fabric_profile import COPIER_INDEX, COPIER_PORT
from p4chain_fpga import boards
from p4chain_fpga.boards import ELEMENT_PORT, OPENNIC, SUME
from p4chain_fpga.driver.buses import open_bus
from p4chain_fpga.driver.device import Device
from p4chain_fpga.registers import MAGIC, Register
from p4chain_hls.generate import CARDS
from tests.support.fpga import build_of, running
from tests.support.shared import ROOT, output_of, p4chain
from tests.support.tcl import commands_of

both = pytest.mark.parametrize("board", [SUME, OPENNIC], ids=lambda board: board.name)
PANEL = f"--program={build_of('panel').binary}"
LABEL = 38


def connect(tables, cables, action="plain"):
    updates = [tables.update("cables", {"port": a}, action, b) for a, b in cables.items()]
    assert set(tables.write(*updates)) == {OK}


@both
@pytest.mark.long
def test_every_port_reaches_the_next_under_back_pressure(board):
    ports, chance = board.shape.ports, random.Random(2)
    cables = dict(zip(ports, [*ports[1:], ports[0]], strict=True))
    with running("panel", board) as (fpga, tables):
        connect(tables, cables)
        fpga.pace(3, 20, 30)
        frames = [(chance.choice(ports), chance.randbytes(size)) for size in range(60, 1519)]
        assert fpga.pass_through(frames) == [(cables[port], frame) for port, frame in frames]


def test_sume_has_one_bit_of_tuser_for_each_mac_and_queue():
    with running("panel", SUME) as (fpga, tables):
        connect(tables, {0: 256, 3: 259, 257: 2, 1: 4, 2: 260}, "labelled")
        for port in (0, 3, 257, 1, 2):
            fpga.send(port, bytes(100), mark=2**96 - 5)
        entered, left = fpga.drain()
        assert [frame.user >> 16 & 0xFF for frame in entered] == [0x01, 0x40, 0x08, 0x04, 0x10]
        assert [frame.user for frame in left] == [
            2**96 - 5 << 32 | ports << 16 | 100 + LABEL for ports in (0x0201, 0x8040, 0x1008)
        ]
        assert fpga.read(Register.DROPPED) == 2


def test_opennic_gets_its_destination_bits_and_no_runt():
    with running("panel", OPENNIC) as (fpga, tables):
        connect(tables, {256: 0, 257: 1, 0: 256, 1: 259}, "unlabelled")
        for port in (256, 257, 0, 1):
            fpga.send(port, b"\xff" * (LABEL + 42))
        left = {frame.port: frame for frame in fpga.drain()[1]}
        assert {port: frame.user >> 32 for port, frame in left.items()} == {
            0: 0x40,
            1: 0x80,
            256: 1,
            259: 8,
        }
        assert {frame.data for frame in left.values()} == {b"\xff" * 42 + bytes(18)}


@both
def test_two_inputs_share_the_core_with_no_idle_cycle(board):
    with running("panel", board) as (fpga, tables):
        connect(tables, {0: 1, ELEMENT_PORT: 1})
        for number in range(1200):
            fpga.send(ELEMENT_PORT if number % 3 else 0, bytes(64))
        left = fpga.drain()[1]
        assert left[-1].last_cycle - left[0].first_cycle + 1 == 1200 * 64 // board.beat_bytes
        sources = [frame.user >> 16 & 0xFF for frame in left[:100]]
        assert board == OPENNIC or sources.count(1) == 50


def test_a_command_gets_through_a_packet_in_every_clock():
    with running("panel", OPENNIC) as (fpga, tables):
        connect(tables, {0: 1})
        for _ in range(3000):
            fpga.send(0, bytes(64))
        fpga.run(500)
        tables.add("cables", {"port": 0}, "plain", 256, kind=MODIFY)
        ports = [frame.port for frame in sorted(fpga.drain()[1], key=lambda f: f.first_cycle)]
        assert ports == sorted(ports) and len(ports) == 3000 and set(ports) == {1, 256}


@both
def test_slow_elements_lose_whole_frames_and_never_hold_up_the_core(board):
    with running("panel", board) as (fpga, tables):
        connect(tables, {0: ELEMENT_PORT})
        fpga.pace(0, stall_percent=100)
        for number in range(300):
            fpga.send(0, bytes([number % 256]) * 200, number)
        fpga.run(4000)
        fpga.pace(0)
        assert fpga.read(Register.SENT) == 300
        fpga.run(600)
        left = fpga.take()[1]
        assert len(left) + fpga.read(Register.ELEMENT_DROPS) == 300 > len(left) > 50
        assert all(frame.data == bytes([frame.mark % 256]) * 200 for frame in left)


@both
@pytest.mark.long
def test_a_flood_is_copied_to_all_its_ports_or_to_none(board):
    ports, head = [0, 1, 256, 257], b"\xff" * 6 + b"\2" * 6 + b"\x88\xb5"
    with running("fabric", board) as (fpga, tables):
        for index, port in enumerate(ports, start=1):
            tables.add("exits", {"port": index}, "to_host", port, 1)
        tables.add("exits", {"port": COPIER_INDEX}, "send", COPIER_PORT)
        tables.add("ports", {"ingress_port": 0}, "admit_host", 1, 1, 1, 9, 0)
        tables.add("vlans", {"port": 1, "vlan": 0}, "set_vlan", 1)
        tables.add("floods", {"tree": 1, "vlan": 1}, "flood", 0b11110)
        fpga.pace(3, 20, 30)
        frames = [head + random.Random(size).randbytes(size) for size in range(46, 1500, 7)]
        for frame in frames:
            fpga.send(0, frame)
        left = fpga.drain()[1]
        first, *others = ([f.data for f in left if f.port == port] for port in ports[1:])
        assert others == [first, first] and first == [frame for frame in frames if frame in first]
        assert len(first) + fpga.read(Register.COPIER_DROPS) == len(frames) > len(first) > 20


def test_the_core_and_the_elements_have_the_clocks_of_the_boards_designs():
    assert (SUME.megahertz, OPENNIC.megahertz) == (160, 250)
    assert [1000 / CARDS[name].nanoseconds for name in ("sume", "alveo")] == [160, 250]


def test_sume_has_the_ports_of_the_core_that_it_replaces():
    stream = ["tdata", "tkeep", "tuser", "tvalid", "tlast"]
    inputs = ["axis_aclk", "axis_resetn", "m_axis_tready", *(f"s_axis_{name}" for name in stream)]
    inputs += [
        f"S_AXI_{n}"
        for n in [
            "ACLK",
            "ARESETN",
            "AWADDR",
            "AWVALID",
            "WDATA",
            "WSTRB",
            "WVALID",
            "BREADY",
            "ARADDR",
            "ARVALID",
            "RREADY",
        ]
    ]
    outputs = ["s_axis_tready", *(f"m_axis_{name}" for name in stream)]
    outputs += [
        f"S_AXI_{n}"
        for n in ["ARREADY", "RDATA", "RRESP", "RVALID", "WREADY", "BRESP", "BVALID", "AWREADY"]
    ]
    text = (boards.FOLDER / "sume" / SUME.wrapper).read_text()
    found = re.findall(r"^    (input|output) (?:\[.*\] )?(\w+)", text, re.MULTILINE)
    assert {name: way for way, name in found if "element" not in name} == (
        dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output")
    )


@pytest.mark.parametrize(
    ("board", "parameter"),
    [(SUME, "C_M_AXIS_DATA_WIDTH=64"), (OPENNIC, "NUM_QDMA=2")],
    ids=["sume", "opennic"],
)
@pytest.mark.long
def test_an_illegal_parameter_fails_at_elaboration(tmp_path, board, parameter):
    assert (
        p4chain("fpga", "build", PANEL, f"--board={board.name}", f"--out={tmp_path}").returncode
        == 0
    )
    files = [tmp_path / name for name in (board.wrapper, f"{board.module}.v", "p4chain_elements.v")]
    lint = ["--lint-only", "--timescale", "1ns/1ps", "--top-module", board.top, *files]
    output_of("verilator", *lint)
    with pytest.raises(subprocess.CalledProcessError) as caught:
        output_of("verilator", *lint, f"-G{parameter}")
    assert "p4chain_does_not_support_these_parameters" in caught.value.stderr


def test_a_bar_is_read_and_written_a_word_at_a_time(tmp_path):
    bar = tmp_path / "resource2"
    bar.write_bytes(bytes(0x100000) + struct.pack("<3I", MAGIC, 2, 1) + bytes(0x1000))
    device = Device(open_bus("opennic", str(bar), None))
    assert device.digest == 1 << 32 | 2 and not device.is_enabled
    device.enable()
    assert bar.read_bytes()[0x10000C:][:8] == b"\1" + bytes(7)
    with pytest.raises(Failure, match="no p4chain core"):
        Device(open_bus("opennic", str(bar), 0x1000))
    with pytest.raises(Failure, match="too small"):
        open_bus("opennic", str(bar), 0x200000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "not clear what to serve"),
        ("--device nf0", "not clear what to serve"),
        ("--board sume --device lo", "not an interface of the sume_riffa driver"),
        ("--board opennic --device 3b", "not a PCI address"),
        ("--board opennic --device 3b --base x", "is no address"),
        ("--board opennic --device 3b --base 0x10", "multiple of 4 KiB"),
        ("--board opennic --port 2=lo", "opennic has no port 2"),
        ("--port 1=no-such-name", "there is no interface"),
    ],
)
@pytest.mark.long
def test_the_server_says_what_is_wrong_with_its_arguments(arguments, message):
    result = p4chain("fpga", "switch", PANEL, *arguments.split())
    assert result.returncode == 2 and message in result.stderr


def with_tools(folder, **scripts):
    """Stand-ins, which note how they were called."""
    (folder / "bin").mkdir()
    for name, script in scripts.items():
        (folder / "bin" / name).write_text(
            f'#!/bin/sh\necho "$PWD {name} $*" >> {folder}/calls\n{script}\n'
        )
        (folder / "bin" / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.long
def test_without_vivado_the_files_are_written_and_what_is_missing_is_named(tmp_path):
    if shutil.which("vivado"):
        pytest.skip("Vivado is installed")
    result = p4chain("fpga", "bitstream", PANEL, "--board=sume", f"--out={tmp_path}")
    assert result.returncode == 1 and (tmp_path / "p4chain/p4chain_sume.v").exists()
    assert "vivado is not on the PATH" in result.stderr and "NetFPGA-SUME-live" in result.stderr
    result = p4chain("fpga", "load", tmp_path / "p4chain.bit", cwd=ROOT)
    assert result.returncode == 1
    assert "vivado is not on the PATH" in result.stderr and "no bitstream" in result.stderr


@pytest.mark.long
def test_vivado_gets_a_copy_of_opennic_with_the_plugin(tmp_path):
    touch(
        tmp_path / "shell",
        "script/build.tcl",
        *(f"script/board_settings/{n}.tcl" for n in ("au250", "au45n")),
    )
    runs = "../build/au250_p4chain/open_nic_shell/open_nic_shell.runs/impl_1"
    environment = with_tools(
        tmp_path,
        vivado=f'case "$*" in *build.tcl*) mkdir -p {runs}; echo bits > {runs}/open_nic_shell.bit; esac',
    )
    arguments = ["fpga", "bitstream", PANEL, "--board=opennic", "--out=out", "--shell=shell"]
    assert (
        "did you mean 'au250'"
        in p4chain(*arguments, "--card=au25", env=environment, cwd=tmp_path).stderr
    )
    refused = p4chain(*arguments, "--card=au45n", env=environment, cwd=tmp_path)
    assert refused.returncode == 2 and "two DMA engines" in refused.stderr
    assert p4chain(*arguments, env=environment, cwd=tmp_path).returncode == 0
    assert p4chain("fpga", "load", "out/p4chain.bit", env=environment, cwd=tmp_path).returncode == 0
    build, load = (tmp_path / "calls").read_text().splitlines()
    assert (
        build.startswith(f"{tmp_path}/out/design/script ")
        and f"-user_plugin {tmp_path}/out/p4chain " in build
    )
    assert load.endswith(f"load.tcl -tclargs {tmp_path}/out/p4chain.bit")
    assert (tmp_path / "out/p4chain/box_250mhz/user_plugin_250mhz_inst.vh").exists()
    assert not (tmp_path / "shell/build").exists()
    assert " -max_pkt_len 3236 " in build
    report = tmp_path / "out/design/script" / runs / "open_nic_shell_timing_summary_routed.rpt"
    report.write_text("Timing constraints are not met.")
    late = p4chain(*arguments, env=environment, cwd=tmp_path)
    assert late.returncode == 1 and "does not meet its timing" in late.stderr
    assert not (tmp_path / "out/p4chain.bit").exists()


@pytest.mark.long
def test_sumes_make_gets_our_core_and_a_failure_is_told(tmp_path):
    core = "lib/hw/std/cores/nic_output_port_lookup_v1_0_0"
    touch(
        tmp_path / "shell",
        f"{core}/Makefile",
        f"{core}/hdl/theirs.v",
        "projects/reference_nic/Makefile",
    )
    macs = [f"nf_10ge_interface{n}_v1_0_0/hdl/nf_10g_interface{n}.v" for n in ("", "_shared")]
    vectors = "mac_rx_config_vector = 'd{0}; mac_tx_config_vector = 'd{0};"
    touch(cores := (tmp_path / "shell" / core).parent, *macs)
    for name in macs:
        (cores / name).write_text(vectors.format(2))
    make = f'test -f "$SUME_FOLDER/{core}/p4chain_sume.v" -a -x "$XILINX_PATH/bin/vivado"'
    environment = with_tools(tmp_path, vivado="", make=make)
    arguments = ["fpga", "bitstream", PANEL, "--board=sume", "--out=out", "--shell=shell"]
    result = p4chain(*arguments, env=environment, cwd=tmp_path)
    assert result.returncode == 1 and "did not write" in result.stderr
    assert len((tmp_path / "calls").read_text().splitlines()) == 2
    assert (tmp_path / "shell" / core / "hdl").exists() and not (
        tmp_path / "out/design" / core / "hdl"
    ).exists()
    copied = (tmp_path / "out/design" / core).parent
    assert all((copied / name).read_text().startswith(vectors.format(6)) for name in macs)


@both
@pytest.mark.long
def test_the_constraints_name_each_register_that_crosses_and_bound_only_its_crossing(
    tmp_path, board
):
    p4chain("fpga", "build", PANEL, f"--board={board.name}", f"--out={tmp_path}")
    script = "nic_output_port_lookup.tcl" if board == SUME else "build_box_250mhz.tcl"
    late = ["set_property", "PROCESSING_ORDER", "LATE", "<get_files p4chain.xdc>"]
    assert late in commands_of(tmp_path / script)
    verilog = (tmp_path / f"{board.module}.v").read_text()
    written = re.findall(
        r"always @\(posedge (\w+)\)\s+(?:if .*\s+else )?(crossing_\w+) <=", verilog
    )
    assert len(written) == len(re.findall(r"reg .*crossing_", verilog)) == 6
    bounds = [
        words for words in commands_of(tmp_path / "p4chain.xdc") if words[0] == "set_max_delay"
    ]
    for clock, name in written:
        [(*_, sink, delay)] = [
            words
            for words in bounds
            if re.fullmatch(re.search(r"-regexp ([^>]+)", words[3])[1], f"a/{name}_reg[0]")
        ]
        assert ("axis_aclk" if clock == "bus_clk" else "axil_aclk") in sink
        assert "PERIOD" in delay and "axis_aclk" in delay
