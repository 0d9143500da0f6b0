"""The builds that are measured, each simulated in Verilator and synthesised or routed."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boards.catalogue import find_board
from boards.flow import synthesise
from rtl.mode import TOTAL_LINES
from rtl.report import synthesis_report
from sim.benchmark.timing import run_module, timed
from sim.check import run_checked
from sim.core import Core
from sim.recording import Traffic
from sim.verilator import VerilatorEngine
from weights.images import read_image, resize
from weights.load import SAMPLE

Measured = dict[str, Any]
AWAKE = 10  # cycles after a reset


class Point(NamedTuple):
    options: str
    model: str | None = None  # in place of the thesis's network: shipped, or a file's name
    routed: bool = False
    camera_fps: float | None = None  # feed it a standard raster, rather than all that it takes
    saves_lines: bool = False  # it goes in the table of line memory


HD, UHD = "--size 1920x1080 --fps", "--size 3840x2160 --fps"
POINTS = {
    "1080p60": Point(f"--board zcu {HD} 60 --scale 1"),
    "1080p135": Point(f"--board zcu {HD} 135 --scale 1"),
    "4k30": Point(f"--board zcu {UHD} 30 --scale 1"),
    "4k60": Point(f"--board zeus {UHD} 60 --pixels-per-clock 2 --scale 1"),
    "kv260": Point(f"--board kv260 {HD} 60 --scale 1"),
    "256": Point("--board zcu --size 256x256"),
    "thesis-budget": Point(
        "--board zeus --size 256x256 --max-dsp 55 --max-lut 29972 --max-bram 199 --max-uram 0"
    ),
    "ecp5": Point("--board ecpix5 --size 256x256 --fps 65", routed=True),
    "transfer": Point(
        "--board zcu --size 256x256 --fps 1100 --max-dsp 1300 --bgr", "FlareNet_TL.h5"
    ),
    "video-kv260": Point(f"--board kv260 {HD} 60 --max-dsp 64", "flarenet", camera_fps=60),
    "video-720p": Point("--board kv260 --size 1280x720 --fps 60", "flarenet", camera_fps=60),
    "video-zynq": Point(f"--board zedboard {HD} 60 --estimate previous", "flarenet", camera_fps=60),
    "video-4k60": Point(
        f"--board zcu {UHD} 60 --pixels-per-clock 2 --estimate previous", "flarenet", camera_fps=60
    ),
    "magic": Point(f"--board zcu102 {HD} 30", "magic.flarenet", saves_lines=True),
    "magic-separable": Point(
        f"--board zcu102 {HD} 30", "magic-separable.flarenet", saves_lines=True
    ),
    "magic-shift-sum": Point(
        f"--board zcu102 {HD} 30 --shift-sum", "magic.flarenet", saves_lines=True
    ),
    "lite-zynq": Point(
        f"--board zedboard {HD} 30 --scale 1", "flarenet-lite", camera_fps=30, saves_lines=True
    ),
    "lite-ecp5": Point(
        "--board ecpix5 --size 640x480 --fps 30 --scale 1 --clock 90 --extra-registers 1",
        "flarenet-lite",
        routed=True,
        camera_fps=30,
        saves_lines=True,
    ),
    "lite-reloadable": Point(
        f"--board zedboard {HD} 30 --scale 1 --reloadable", "flarenet-lite", saves_lines=True
    ),
}


def measure(
    point: Point,
    model: str | Path,
    folder: Path,
    known: Measured,
    *,
    simulation: bool,
    synthesis: bool,
    announce: Callable[[str], None],
) -> Measured:
    """Build `point`. Figures that are `known` for the very same Verilog are not measured again."""
    arguments: list[str | Path] = [
        *point.options.split(),
        "--model",
        model,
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

    if (simulation or point.camera_fps) and "simulated" not in measured:
        announce("simulating")
        measured["simulated"] = simulate(core, verilog, point.camera_fps)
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


def simulate(core: Core, verilog: str, camera_fps: float | None) -> Measured:
    """Two different frames back to back, checked bit for bit against the integer model."""
    picture = resize(read_image(SAMPLE), core.size)
    measured: Measured = {}
    with timed(measured, "compile_seconds"):
        engine = VerilatorEngine(core, f"{verilog}// Not from the cache: {time.time()}\n")
    traffic = Traffic()
    if camera_fps:  # each line in one burst, which is harder than any horizontal blanking
        frame = core.report["clock_mhz"] * 1e6 / camera_fps
        traffic = Traffic(pace=1, raster=(frame / TOTAL_LINES[core.size], frame), start=AWAKE)
    with timed(measured, "run_seconds"):
        result = run_checked(core, engine, [picture, picture[::-1, ::-1]], traffic=traffic)
    if camera_fps:
        measured["longest_wait_cycles"] = result.longest_wait

    line = traffic.raster[0] if traffic.raster else result.cycles_per_frame / core.size.height
    delays = result.recording.output.cycles - result.recording.accepted
    return measured | {
        "cycles_per_frame": round(traffic.raster[1]) if traffic.raster else result.cycles_per_frame,
        "latency_cycles": result.latency,
        "first_pixel_lines": round(result.latency / line, 1),
        "slowest_pixel_lines": round(float(np.max(delays)) / line, 1),
    }
