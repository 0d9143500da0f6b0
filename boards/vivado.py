"""A bitstream for an AMD board, through its platform and Vivado."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth.lib import wiring

from boards.device import Board
from boards.on_board import OnBoard, open_platform
from boards.templating import template
from boards.tools import check_name, run_tool


def write_sources(
    design: wiring.Component, *, board: Board, clock_mhz: float, folder: Path, name: str
) -> list[str]:
    """Write the Verilog, the pins and `<name>.tcl`, which makes `<name>.bit`. Returns the names."""
    check_name(name)
    platform = open_platform(board, clock_mhz)
    plan = platform.prepare(
        OnBoard(design, board, clock_mhz),
        name,
        script_before_bitstream=template("demo_timing.tcl", report=_timing_report(name)),
    )
    sources = [*platform.extra_files, *(f"{name}.{suffix}" for suffix in ("v", "xdc", "tcl"))]
    for source in sources:
        (folder / source).write_text(plan.files[source], newline="\n")
    return sources


def run_vivado(folder: Path, name: str, sources: Sequence[str]) -> None:
    """Leaves Vivado's log and timing report in `folder`, and the bitstream if timing is met."""
    log = str(folder.resolve() / f"{name}.vivado.log")
    options = "-mode", "batch", "-nojournal", "-log", log, "-source", f"{name}.tcl"
    with TemporaryDirectory(prefix="flarenet-vivado-") as scratch:  # for the project that it makes
        for source in sources:
            shutil.copy(folder / source, scratch)
        try:
            run_tool("vivado", *options, folder=Path(scratch), log=log)
        finally:
            if (report := Path(scratch, _timing_report(name))).exists():
                shutil.copy(report, folder)
        shutil.copy(Path(scratch, f"{name}.bit"), folder)


def _timing_report(name: str) -> str:
    return f"{name}_timing.rpt"  # as Amaranth's script names it
