"""Puts measured results into the performance page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rtl.report import memory_bits
from sim.benchmark.points import POINTS, Measured
from weights.files import write_whole

THESIS_PIXELS = 256 * 256
# The thesis's Tables 16, 17, 20 and 21.
THESIS_CYCLES, THESIS_SECONDS, THESIS_DSPS = 154_750_481, 0.512, 55
THESIS_ROW = [
    "The thesis's HLS design, as it reports",
    f"{THESIS_CYCLES:,}",
    f"{1 / THESIS_SECONDS:.1f}",
    "55",
    "29,972",
    "199",
    "0",
]
THESIS_GPU_SECONDS = {"RTX 3060": 0.031, "Jetson Nano": 0.165}


def write_page(results: dict[str, Any], docs: Path) -> None:
    """Replace what lies between `<!-- name -->` and `<!-- end -->` for each table."""
    measured = {name: results[name] for name in POINTS if name in results}
    saving = {name: point for name, point in measured.items() if POINTS[name].saves_lines}
    others = {name: point for name, point in measured.items() if name not in saving}
    points = {name: point for name, point in others.items() if not POINTS[name].camera_fps}
    simulated = {name: point for name, point in measured.items() if "simulated" in point}
    tables = {
        "cameras": _table(
            [
                "build",
                "scale",
                "longest wait, cycles",
                "delay, lines",
                "input FIFO, beats",
                "DSP",
                "LUT",
                "BRAM18",
                "URAM",
                "LUT levels",
            ],
            (_camera(name, point) for name, point in others.items() if name not in points),
        ),
        "lines": _table(
            ["build", "frames/s", "first pixel, lines", "DSP", "LUT", "BRAM18", "LUT levels"],
            _lines(saving, results.get("stored-skip")),
        ),
        "tasks": _table(
            ["words", "pause, cycles", "RCC frame, dB", "restored, dB"],
            (
                [
                    f"{each['words']:,}",
                    f"{each['pause_cycles']:,}",
                    f"{each['rcc_psnr']:.1f}",
                    f"{each['restored_psnr']:.1f}",
                ]
                for each in filter(None, [results.get("two-tasks")])
            ),
        ),
        "motion": _table(
            ["clip", "estimate", "PSNR, dB", "flicker", "trail"],
            (
                [
                    clip,
                    estimate,
                    *(
                        f"{scores[key]:.1f}" if key in scores else ""
                        for key in ("psnr", "flicker", "trail")
                    ),
                ]
                for clip, by_estimate in results.get("motion", {}).items()
                for estimate, scores in by_estimate.items()
            ),
        ),
        "cores": _table(
            ["build", "cycles a frame", "frames/s", "DSP", "LUT", "BRAM18", "URAM"],
            _cores(points, results.get("software")),
        ),
        "details": _table(
            [
                "build",
                "multipliers busy",
                "first pixel, lines",
                "slowest pixel, lines",
                "LUT levels",
                "carry bits",
                "loads across layers",
                "plan: cycles",
                "DSP",
                "LUT",
                "memory",
            ],
            (_details(name, point) for name, point in simulated.items() if name in points),
        ),
        "tools": _table(
            ["build", "Verilog, s", "MB", "Verilator compile, s", "a frame, s", "synthesis, s"],
            map(_tools, simulated.items()),
        ),
        "commands": _table(
            ["`python -m ...`", "s", "MB"],
            (
                [f"`{command}`", f"{cost['seconds']:.1f}", f"{cost['megabytes']:,}"]
                for command, cost in results.get("commands", {}).items()
            ),
        ),
    }
    page = docs / "performance.md"
    text = re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: match[1] + tables[match[2]] + match[3],
        page.read_text("utf-8"),
    )
    write_whole(page, text.encode())
    _plot(points, docs / "performance.png")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "".join(
        f"| {' | '.join([*row, *[''] * (len(headings) - len(row))])} |\n"
        for row in [headings, rule, *rows]
    )


def _cycles(point: Measured) -> int:
    return point["simulated" if "simulated" in point else "plan"]["cycles_per_frame"]


def _fps(point: Measured) -> float:
    return point["plan"]["clock_mhz"] * 1e6 / _cycles(point)


def _used(point: Measured) -> Measured | None:
    return point.get("routed") or point.get("synthesis")


def _title(name: str, point: Measured) -> str:
    return f"**{name}** `{POINTS[name].options}`, `{point['model']}`"


def _resources(point: Measured) -> list[str]:
    used, mark = _used(point) or point["plan"]["estimate"], "" if _used(point) else " planned"
    return [f"{used[kind]:,}{mark}" for kind in ("dsp", "lut", "bram18", "uram")]


def _camera(name: str, point: Measured) -> list[str]:
    plan, simulated = point["plan"], point["simulated"]
    return [
        f"{_title(name, point)}, {plan['clock_mhz']:g} MHz assumed",
        str(plan["scale"]),
        f"{simulated['longest_wait_cycles']:,}",
        str(simulated["slowest_pixel_lines"]),
        f"{plan['input_fifo_beats']:,}",
        *_resources(point),
        str(point.get("synthesis", {}).get("logic_levels", "")),
    ]


def _rate(point: Measured) -> str:
    clock = f"{point['plan']['clock_mhz']:g} MHz"
    clock += f", routed for {point['routed']['fmax_mhz']:.0f}" if "routed" in point else " assumed"
    return f"{_fps(point):,.1f} ({clock})"


def _lines(points: dict[str, Measured], stored: Measured | None) -> Iterator[list[str]]:
    for name, point in points.items():
        simulated = point.get("simulated", {})
        how = "" if simulated else ", planned"
        if wait := simulated.get("longest_wait_cycles"):
            how = f", after waits of up to {wait:,} cycles"
        yield [
            _title(name, point),
            _rate(point) + how,
            str(simulated.get("first_pixel_lines", "")),
            *_resources(point)[:3],
            str(point.get("synthesis", {}).get("logic_levels", "")),
        ]
    if stored:
        title = "Listing 1 at 1080p30 on the ZCU102, with its skips stored and no blend"
        yield [title, "", "", "", "", f"{stored['bram18']:,} planned"]


def _cores(points: dict[str, Measured], software: dict[str, float] | None) -> Iterator[list[str]]:
    for name, point in points.items():
        yield [
            _title(name, point),
            f"{_cycles(point):,}{'' if 'simulated' in point else ' planned'}",
            _rate(point),
            *_resources(point),
        ]
    yield THESIS_ROW
    for gpu, seconds in THESIS_GPU_SECONDS.items():
        yield [f"ONNX Runtime on the thesis's {gpu}, as it reports", "", f"{1 / seconds:.1f}"]
    if software:
        yield ["ONNX Runtime on this machine, float", "", f"{software['onnxruntime']:.1f}"]
        yield ["The integer model on this machine", "", f"{software['integer_model']:.1f}"]


def _details(name: str, point: Measured) -> list[str]:
    plan, simulated, synthesis = point["plan"], point["simulated"], point.get("synthesis", {})
    busy = plan["multipliers_busy"] * plan["cycles_per_frame"] / simulated["cycles_per_frame"]
    row = [
        name,
        f"{busy:.0%}",
        f"{simulated['first_pixel_lines']}",
        f"{simulated['slowest_pixel_lines']}",
    ]
    row += [str(synthesis.get(key, "")) for key in ("logic_levels", "longest_carry_chain_bits")]
    shared = synthesis.get("most_loaded_net_across_layers")
    row.append(f"{shared['loads']:,}" if shared else "")
    row.append(f"{plan['cycles_per_frame'] / simulated['cycles_per_frame'] - 1:+.1%}")
    if used := _used(point):
        estimate = plan["estimate"]
        memory = estimate["memory_bits"] / memory_bits(used["bram18"], used["uram"]) - 1
        row += [
            f"{estimate['dsp'] - used['dsp']:+}",
            f"{estimate['lut'] / used['lut'] - 1:+.0%}",
            f"{memory:+.0%}",
        ]
    return row


def _tools(item: tuple[str, Measured]) -> list[str]:
    name, point = item
    simulated, used = point["simulated"], _used(point)
    return [
        name,
        f"{point['build']['seconds']:.0f}",
        f"{point['build']['megabytes']:,}",
        f"{simulated['compile_seconds']:.0f}",
        f"{simulated['run_seconds'] / 2:.1f}",
        f"{used['seconds']:.0f}" if used else "",
    ]


def _plot(points: dict[str, Measured], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    marks = {"the thesis": (THESIS_DSPS, 1 / THESIS_SECONDS)}
    for name, point in points.items():
        frames = point["plan"]["width"] * point["plan"]["height"] / THESIS_PIXELS
        marks[name] = (_used(point) or point["plan"]["estimate"])["dsp"], _fps(point) * frames
    for name, mark in marks.items():
        axes.loglog(*mark, "o", label=name)
    axes.set(xlabel="DSPs", ylabel="frames/s, scaled to 256×256")
    axes.grid(which="both", alpha=0.2)
    axes.legend(ncols=2, loc="lower right")
    figure.savefig(path)
