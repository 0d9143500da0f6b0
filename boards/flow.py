"""A core's way through the tools: the files of its project, and its synthesis."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from boards.constraints import clocks_lpf, clocks_xdc, crossing_xdc
from boards.device import ECP5, Board
from boards.ecp5 import nextpnr_options
from boards.mapped_verilog import write_mapped_verilog
from boards.netlist import Netlist, Synthesis
from boards.templating import tcl_word, tcl_words, template
from boards.tools import check_name
from boards.yosys import run_yosys, synthesis_script

VIDEO_CLOCK = "video_aclk"


def project_files(
    board: Board,
    *,
    top: str,
    clock_mhz: float,
    layers: Sequence[str],
    video_clock_mhz: float | None = None,
) -> dict[str, str]:
    """Scripts and constraints, by file name, that place and route `<top>.v` out of context.

    `layers` are the instances directly under the top module, whose clock port is `aclk`.
    """
    check_name(top)
    clocks = {"aclk": clock_mhz} | ({VIDEO_CLOCK: video_clock_mhz} if video_clock_mhz else {})
    if board.family == ECP5:
        return _ecp5_files(board, top, clocks)
    return _vivado_files(board, top, clocks, layers)


def crossing_files(top: str) -> tuple[str, str]:
    """The names of the crossing's constraints, and of the script that scopes them to the core."""
    return f"{top}_crossing.xdc", f"{top}_crossing.tcl"


def _ecp5_files(board: Board, top: str, clocks: dict[str, float]) -> dict[str, str]:
    files = {f"{top}.ys": synthesis_script(board, top)}
    # Any clock that nextpnr fails to find by name is held to the faster frequency.
    timing = ["--freq", f"{max(clocks.values()):g}"]
    if VIDEO_CLOCK in clocks:
        files[f"{top}.lpf"] = clocks_lpf(clocks)
        timing += ["--lpf", f"{top}.lpf", "--lpf-allow-unconstrained"]
    device = shlex.join(nextpnr_options(board.part))
    script = template("nextpnr.sh", top=top, device=device, timing=shlex.join(timing))
    return files | {f"{top}.sh": script}


def _vivado_files(
    board: Board, top: str, clocks: dict[str, float], layers: Sequence[str]
) -> dict[str, str]:
    constraints, scoping = crossing_files(top)
    files = {
        f"{top}.xdc": clocks_xdc(clocks),
        f"{top}.tcl": template(
            "vivado.tcl",
            top=top,
            part=tcl_word(board.part),
            layers=tcl_words(layers),
            crossing=constraints if VIDEO_CLOCK in clocks else "",
        ),
    }
    if VIDEO_CLOCK in clocks:
        files |= {constraints: crossing_xdc(top), scoping: template("crossing.tcl", top=top)}
    return files


def synthesise(board: Board, folder: Path, top: str, *, write_netlist: bool = False) -> Synthesis:
    """Map `folder/<top>.v` with Yosys, leaving the script and the log beside it.

    `write_netlist` adds `<top>.mapped.v`, which simulates in place of `<top>.v`.
    """
    check_name(top)
    run_yosys(synthesis_script(board, top), folder, top)
    netlist = folder / f"{top}.json"
    module = json.loads(netlist.read_bytes())["modules"][top]
    netlist.unlink()  # hundreds of megabytes for a large core
    if write_netlist:
        write_mapped_verilog(module, board, folder, top)
    return Netlist(module).measure()
