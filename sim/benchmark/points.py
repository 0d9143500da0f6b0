"""The builds that are measured, each simulated in Verilator and synthesised or routed."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boards.catalogue import find_board
from boards.flow import synthesise
from rtl.report import synthesis_report
from sim.benchmark.timing import run_module, timed
from sim.check import run_checked
from sim.core import Core
from sim.verilator import VerilatorEngine
from weights.images import read_image, resize
from weights.load import SAMPLE

Measured = dict[str, Any]


class Point(NamedTuple):
    options: str
    shipped: str | None = None  # a model to use in place of the thesis's network
    routed: bool = False


POINTS = {
    "1080p60": Point("--board zcu --size 1920x1080 --fps 60"),
    "1080p135": Point("--board zcu --size 1920x1080 --fps 135"),
    "4k30": Point("--board zcu --size 3840x2160 --fps 30"),
    "4k60": Point("--board zeus --size 3840x2160 --fps 60 --pixels-per-clock 2"),
    "kv260": Point("--board kv260 --size 1920x1080 --fps 60"),
    "256": Point("--board zcu --size 256x256"),
    "thesis-budget": Point("--board zeus --size 256x256 --max-dsp 55 --max-lut 29972"),
    "ecp5": Point("--board ecpix5 --size 256x256 --fps 65", routed=True),
    "default": Point("--board zcu", shipped="flarenet"),
}


def measure(
    point: Point,
    model: Path,
    folder: Path,
    known: Measured,
    *,
    synthesis: bool,
    announce: Callable[[str], None],
) -> Measured:
    """Build `point`. Figures that are `known` for the very same Verilog are not measured again."""
    arguments: list[str | Path] = [
        *point.options.split(),
        "--model",
        point.shipped or model,
        "--out",
        folder,
    ]
    announce("building")
    build = run_module("rtl.build", *arguments)
    core = Core.from_build(folder)
    verilog = (folder / f"{core.top}.v").read_text()
    digest = hashlib.sha256(verilog.encode()).hexdigest()
    plan = {key: value for key, value in core.report.items() if key not in ("layers", "files")}
    measured = (known if known.get("verilog") == digest else {}) | {
        "verilog": digest,
        "build": build,
        "plan": plan,
    }

    if "simulated" not in measured:
        announce("simulating")
        measured["simulated"] = simulate(core, verilog)
    if synthesis and point.routed and "routed" not in measured:
        announce("placing and routing")
        cost = run_module("rtl.build", *arguments, "--bitstream")
        measured["routed"] = Core.from_build(folder).report["routed"] | cost
    elif synthesis and not point.routed and "synthesis" not in measured:
        announce("synthesising")
        seconds: dict[str, float] = {}
        with timed(seconds, "seconds"):
            result = synthesise(find_board(core.report["board"]), folder, core.top)
        measured["synthesis"] = synthesis_report(result) | seconds
    return measured


def simulate(core: Core, verilog: str) -> Measured:
    """Two different frames back to back, checked bit for bit against the integer model."""
    picture = resize(read_image(SAMPLE), core.size)
    measured: Measured = {}
    with timed(measured, "compile_seconds"):
        engine = VerilatorEngine(core, f"{verilog}// Not from the cache: {time.time()}\n")
    with timed(measured, "run_seconds"):
        result = run_checked(core, engine, [picture, picture[::-1, ::-1]])

    line = result.cycles_per_frame / core.size.height
    delays = result.recording.output.cycles - result.recording.accepted
    return measured | {
        "cycles_per_frame": result.cycles_per_frame,
        "latency_cycles": result.latency,
        "first_pixel_lines": round(result.latency / line, 1),
        "slowest_pixel_lines": round(float(np.max(delays)) / line, 1),
    }
