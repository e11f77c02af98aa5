"""Writes the files that a board's design, a simulator or a synthesizer reads."""

from __future__ import annotations

import shutil
from pathlib import Path

from p4chain_fpga import boards
from p4chain_fpga.backend.design import Design
from p4chain_fpga.boards import Board

# What stands at the element port, and the folder of its parts, as the boards' scripts name them.
ELEMENTS_MODULE, ELEMENTS_FOLDER = "p4chain_elements.v", "elements"


def export(design: Design, board: Board, folder: Path) -> list[Path]:
    """Gives the Verilog files among them."""
    from p4chain_fpga.rtl.verilog import MATCH_RAM, verilog_of  # Amaranth is slow to load

    text = verilog_of(design, board)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{board.module}.v").write_text(text)
    for path in (MATCH_RAM, boards.FOLDER / "p4chain.xdc"):
        shutil.copyfile(path, folder / path.name)
    files = [f"{board.module}.v", MATCH_RAM.name]
    if board.wrapper:
        files = [board.wrapper, *files, ELEMENTS_MODULE]
        shutil.copyfile(boards.FOLDER / ELEMENTS_MODULE, folder / ELEMENTS_MODULE)
        own = boards.FOLDER / board.name
        shutil.copytree(own, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return [folder / name for name in files]
