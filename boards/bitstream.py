"""A bitstream for an ECP5 board, through its platform, Yosys and nextpnr."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amaranth.lib import wiring

from boards.device import Board, Resources
from boards.on_board import OnBoard, open_platform
from boards.tools import check_name, run_tool
from weights.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Routed:
    """Routed figures, from nextpnr."""

    fmax_mhz: float
    resources: Resources
    bitstream: Path


def build_bitstream(
    design: wiring.Component, *, board: Board, clock_mhz: float, folder: Path, name: str, seed: int
) -> Routed:
    """Clock `design` at `clock_mhz`, with its `rx` and `tx` on the board's UART."""
    check_name(name)
    bitstream, report = folder / f"{name}.bit", folder / f"{name}.routed.json"
    plan = open_platform(board, clock_mhz).prepare(
        OnBoard(design, board, clock_mhz),
        name,
        synth_opts="-run :check",  # the last step only renames cells, and slowly
        script_after_synth="blackbox =A:whitebox",
        nextpnr_opts=f"--seed {seed:d} --timing-allow-fail --report {report.name}",
    )
    plan.extract(folder)
    bitstream.unlink(missing_ok=True)
    yosys_log, nextpnr_log = f"{name}.yosys.log", f"{name}.nextpnr.log"
    logs = {f"{name}.rpt": yosys_log, f"{name}.tim": nextpnr_log}  # named as the core's are
    synthesise, route, pack = (
        [logs.get(word, word) for word in command]
        for command in json.loads(plan.files[f"build_{name}.json"])["commands"]
    )

    run_tool(*synthesise, folder=folder, log=yosys_log)
    run_tool(*route, folder=folder, log=nextpnr_log)
    routed = json.loads(report.read_bytes())
    fmax_mhz = min(clock["achieved"] for clock in routed["fmax"].values())
    if fmax_mhz < clock_mhz:
        raise UserError(
            f"the routed design reaches {fmax_mhz:.1f} MHz, not {clock_mhz:g}; lower --clock, "
            f"or see the critical path in {folder / nextpnr_log}"
        )
    run_tool(*pack, folder=folder, log=f"{name}.ecppack.log")
    return Routed(fmax_mhz=fmax_mhz, resources=_used(routed["utilization"]), bitstream=bitstream)


def _used(utilisation: dict[str, Any]) -> Resources:
    used = {cell: counts["used"] for cell, counts in utilisation.items()}
    return Resources(
        dsp=used["MULT18X18D"],
        lut=used["TRELLIS_COMB"],
        ff=used["TRELLIS_FF"],
        bram18=used["DP16KD"],
    )
