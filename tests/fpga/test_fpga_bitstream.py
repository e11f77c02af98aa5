"""`fpga bitstream` with the elements. Stand-ins take the places of Vitis HLS and Vivado."""

import re
import sys

import pytest

from p4chain.cli import fpga_bitstream
from p4chain.cli.fpga_project import Project
from p4chain_fpga.boards import OPENNIC, SUME
from p4chain_fpga.simulation.model import LINT
from tests.support.fpga import build_of
from tests.support.shared import output_of, p4chain
from tests.support.tcl import commands_of

pytestmark = pytest.mark.long

# It gives the top function the ports that Vitis would, and returns each frame with the time in it.
VITIS = r"""
import pathlib, re, sys
script = pathlib.Path(sys.argv[2]).read_text()
top = re.search(r"set_top (\w+)", script)[1]
size, user = (int(re.search(name + r"=(\d+)", script)[1]) for name in ("BYTES", "BITS"))
arguments = re.search(rf"void {top}\((.*?)\)", pathlib.Path("top.cpp").read_text(), re.S)[1]
widths = dict(DATA=8 * size, KEEP=size, STRB=size, USER=user, LAST=1, VALID=1, READY=1)
ports, wires = ["input ap_clk", "input ap_rst_n", "input [63:0] now"], []
for stream in re.findall(r"Stream<Beat>& (\w+)", arguments):
    for pin, bits in widths.items():
        is_input = stream.startswith("from") != (pin == "READY")
        ports.append(f"{'input' if is_input else 'output'} [{bits - 1}:0] {stream}_T{pin}")
        if not is_input:
            source = "to_core_TREADY" if pin == "READY" else f"from_core_T{pin}"
            source = f"{{{source}[{bits - 1}:64], now}}" if pin == "DATA" else source
            wires.append(f"assign {stream}_T{pin} = {source};")
folder = pathlib.Path(re.search(r"open_project -reset (\w+)", script)[1], "solution/syn/verilog")
folder.mkdir(parents=True, exist_ok=True)
(folder / f"{top}.v").write_text(f"module {top}({', '.join(ports)}); {' '.join(wires)} endmodule\n")
(folder / f"{top}_rom.dat").touch()
"""
# A frame of 99 bytes waits for 4,000 cycles, through a reset.
BENCH = """
module bench;
  reg clk = 0;
  wire [255:0] data;
  wire [15:0] length;
  wire valid, ready;
  p4chain_elements #(.PICOSECONDS(6250)) elements (
      .clk(clk), .resetn(1'b0), .s_axis_length(16'd99), .s_axis_tvalid(1'b1), .s_axis_tready(ready),
      .m_axis_tdata(data), .m_axis_length(length), .m_axis_tvalid(valid), .m_axis_tready(1'b0));
  initial begin
    repeat (2 * 4001) #1 clk = !clk;
    $display("%0d %0d %0d %0d", data[63:0], length, valid, ready);
    $finish;
  end
endmodule
"""
# What OpenNIC's box has of its own around the included file.
BOX = """
module generic_reset #(parameter NUM_INPUT_CLK = 1, RESET_DURATION = 1) (
    input mod_rstn, output mod_rst_done, input clk, output rstn);
  assign {{mod_rst_done, rstn}} = {{2{{mod_rstn}}}};
endmodule
module box #(parameter NUM_CMAC_PORT = 2, USE_PHYS_FUNC = 1, NUM_PHYS_FUNC = 4, NUM_QDMA = 1) (
    {ports}, input [15:0] mod_rstn, output [15:0] mod_rst_done);
  `include "p4chain/box_250mhz/user_plugin_250mhz_inst.vh"
endmodule
"""


@pytest.fixture
def built(tmp_path, monkeypatch):
    """Gives the folder that Vivado would get. The small program stands for the chain pipeline."""
    (tmp_path / "vitis_hls").write_text(f"#!{sys.executable}\n{VITIS}")
    (tmp_path / "vivado").touch()
    for name in ("vitis_hls", "vivado"):
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    shell = tmp_path / "shell"
    for name in (
        *(file for _, file in fpga_bitstream._SHELLS.values()),
        "script/board_settings/c.tcl",
    ):
        (shell / name).parent.mkdir(parents=True, exist_ok=True)
        (shell / name).touch()
    for vivado in ("_sume", "_opennic"):
        monkeypatch.setattr(fpga_bitstream, vivado, lambda core, *_: core / "p4chain.xdc")

    def build(board, *, elements=True):
        project = Project(board.name, None, build_of("panel").binary, None)
        project.is_chain = True
        fpga_bitstream.make_bitstream(project, tmp_path / "out", str(shell), "c", elements=elements)
        return tmp_path / "out/p4chain"

    return build


def lint_what_vivado_reads(folder, board):
    """Gives those files."""
    script = "nic_output_port_lookup.tcl" if board == SUME else "build_box_250mhz.tcl"
    commands = (c for c in commands_of(folder / script) if c[0] in ("add_files", "read_verilog"))
    files = [name for command in commands for name in command[-1].split()]
    assert all((folder / name).is_file() for name in files)
    sources, top = [name for name in files if name.endswith((".v", ".sv"))], board.top
    if board == OPENNIC:
        ports = re.findall(
            r"^    ((?:in|out)put [^,\n]*)", (folder / board.wrapper).read_text(), re.M
        )
        own = (port for port in ports if not re.search("element|resetn", port))
        (folder / "box.sv").write_text(BOX.format(ports=", ".join(own)))
        sources, top = [*sources, "box.sv"], "box"
    # In another folder, Verilator finds only the files that the script names.
    sources = [folder / name for name in sources]
    output_of("verilator", "--lint-only", *LINT, "--top-module", top, *sources, cwd=folder.parent)
    return files


@pytest.mark.parametrize("board", [SUME, OPENNIC], ids=lambda board: board.name)
def test_vivado_gets_the_elements_wired_to_the_core_unless_they_are_left_out(built, board):
    folder = built(board)
    made = ["elements/p4chain_chain.v", "elements/p4chain_chain_rom.dat"]
    assert set(made) < set(lint_what_vivado_reads(folder, board))
    assert (folder / "p4chain_elements.v").read_text().startswith("`define P4CHAIN_GRAPH\n")
    wrapper = folder / (board.wrapper if board == SUME else "box_250mhz/user_plugin_250mhz_inst.vh")
    assert f".PICOSECONDS({10**6 // board.megahertz})" in wrapper.read_text()
    project = commands_of(folder.parent / "hls" / ("sume.tcl" if board == SUME else "alveo.tcl"))
    assert ["create_clock", "-period", f"{1000 / board.megahertz:g}"] in project
    assert not set(made) & set(lint_what_vivado_reads(built(board, elements=False), board))


def test_the_elements_get_frames_and_nanoseconds(built):
    folder = built(SUME)
    (folder / "bench.v").write_text(BENCH)
    sources = "bench.v", "p4chain_elements.v", "elements/p4chain_chain.v"
    output_of("verilator", "--binary", "-Wno-PINMISSING", *sources, cwd=folder)
    shown = output_of(folder / "obj_dir/Vbench").splitlines()[0]
    assert shown == f"{int(4001 * 6.25)} 99 1 0"


def test_without_vitis_the_way_to_do_without_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    project = Project("sume", None, build_of("panel").binary, None)
    project.is_chain = True
    with pytest.raises(fpga_bitstream.Failure) as caught:
        fpga_bitstream.make_bitstream(project, tmp_path, "", "", elements=True)
    assert "vitis_hls" in caught.value.cause and "ELEMENTS=no" in caught.value.fix
    assert "--no-elements" in p4chain("fpga", "bitstream", "--help").stdout
