"""What a build tells its user: `report.json`, and the same as a table."""

import zlib
from dataclasses import asdict
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from boards.device import Board, Resources
from boards.netlist import Synthesis
from rtl.control.image import image_of, key_of
from rtl.layers.base import Stage
from rtl.layers.convolution.stage import ConvolutionStage
from rtl.parts.memory import BRAM18_BITS, URAM_BITS
from rtl.planner.buffers import first_pixel_latency
from rtl.planner.plan import Plan
from weights.detection.nodes import SCORE_UNIT, Suppress, WindowSum
from weights.wrapping import BARE, Wrapping

Report = dict[str, Any]
COLUMNS = {"dsp": "DSP", "lut": "LUT", "ff": "FF", "bram18": "BRAM18", "uram": "URAM"}


def memory_bits(bram18: int, uram: int) -> int:
    """The size of the block memories taken, whether full or not."""
    return bram18 * BRAM18_BITS + uram * URAM_BITS


def report_of(plan: Plan, board: Board, *, top: str, clock_mhz: float) -> Report:
    convolutions = [stage for stage in plan.stages if isinstance(stage, ConvolutionStage)]
    # A layer with no weight ROM is all shift-add logic, and has no multipliers to keep busy.
    folded = [
        stage
        for stage in convolutions
        if stage.array_size.products and (stage.schedule.steps > 1 or stage.stores)
    ]
    multipliers = sum(stage.array_size.products for stage in folded)
    done = sum(stage.node.macs(stage.size) for stage in folded)
    useful = sum(
        round(stage.node.useful * stage.node.macs(stage.size))
        for stage in convolutions
        if stage.name not in plan.recomputed
    )
    wrapping = plan.shell.wrapping
    return {
        "top": top,
        "board": board.name,
        "precision": plan.network.metadata.precision,
        "width": plan.size.width,
        "height": plan.size.height,
        "output_width": plan.output_size.width,
        "output_height": plan.output_size.height,
        "pixels_per_clock": plan.port.pixels,
        "scale": wrapping.scale,
        "estimate_from": "previous" if wrapping.previous else "same",
        "bits": wrapping.bits,
        "linear": wrapping.linear,
        "blend": wrapping.blend,
        "reloadable": _reloading(plan) if plan.is_reloadable else None,
        "input_fifo_beats": plan.input_depth,
        "video_clock_mhz": plan.shell.video_clock_mhz,
        "clock_mhz": clock_mhz,
        "cycles_per_frame": plan.cycles,
        "fps": round(clock_mhz * 1e6 / plan.cycles, 3),
        "latency_cycles": first_pixel_latency(plan),
        "macs_per_frame": useful,
        "multipliers": multipliers,
        "multipliers_busy": round(min(1, done / (multipliers * plan.cycles)), 4)
        if multipliers
        else None,
        "estimate": _resources(plan.cost),
        "available": asdict(board.resources),
        "layers": [_layer(plan, stage) for stage in plan.stages],
    } | _detector(plan)


def _detector(plan: Plan) -> Report:
    last = plan.stages[-1].node
    if not isinstance(last, Suppress):
        return {}
    lists = plan.by_name[last.inputs[0]].node
    scored = [stage for stage in plan.stages if isinstance(stage.node, WindowSum)]
    return {
        "detector": {
            "scales": len(scored),
            "windows": sum(stage.output_size.pixels for stage in scored),
            "threshold": lists.threshold * SCORE_UNIT,
            "max_detections": last.capacity,
        }
    }


def wrapping_of(report: Report) -> Wrapping:
    """A report with no `blend` is of a core that had none of these choices."""
    if "blend" not in report:
        return BARE
    choices = {key: report[key] for key in ("scale", "bits", "linear", "blend")}
    return Wrapping(previous=report["estimate_from"] == "previous", **choices)


def scale_line(wrapping: Wrapping) -> str:
    frame = "previous" if wrapping.previous else "same"
    how = "at the frame's own resolution" if wrapping.scale == 1 else "on the shrunk frame"
    corrects = f", and corrects from the {frame} frame" * wrapping.blend
    return f"Scale {wrapping.scale}: the network runs {how}{corrects}"


def synthesis_report(synthesis: Synthesis) -> Report:
    shared = synthesis.shared_net
    return _resources(synthesis.resources) | {
        "logic_levels": synthesis.logic_levels,
        "longest_carry_chain_bits": synthesis.carry_bits,
        "most_loaded_net_across_layers": shared and {"name": shared.name, "loads": shared.fanout},
        "deepest_paths": [
            {"luts": path.depth.luts, "from": path.start, "to": path.end}
            for path in synthesis.worst_paths[:5]
        ],
    }


def _reloading(plan: Plan) -> Report:
    image = image_of(plan.stages, key := key_of(plan))
    family = plan.target.family.name
    return {"key": key, "words": len(image) // 4, "image_crc": zlib.crc32(image), "family": family}


def _resources(used: Resources) -> Report:
    return asdict(used) | {"memory_bits": memory_bits(used.bram18, used.uram)}


def _layer(plan: Plan, stage: Stage[Any]) -> Report:
    layer = {
        "name": stage.name,
        "computes": plan.recomputed.get(stage.name, stage.name),
        "inputs": list(stage.node.inputs),
        "output_beat": {"pixels": stage.output.pixels, "lanes": stage.output.lanes},
        "cycles": stage.cycles,
        "estimate": _resources(plan.cost_of(stage)),
    }
    if stage.stores:
        layer["choices"] = stage.choices
    if isinstance(stage, ConvolutionStage):
        layer["folding"] = stage.folding._asdict()
        layer["multipliers"] = stage.array_size.products
        layer["built_from"] = stage.multiplier if stage.array_size.products else "shift-add"
    return layer


def summary(report: Report) -> Group:
    table = Table("layer", "multipliers", box=None, pad_edge=False)
    for heading in ("busy", *COLUMNS.values()):
        table.add_column(heading, justify="right")

    def counts(used: dict[str, int]) -> list[str]:
        return [f"{used[kind]:,}" if used[kind] else "" for kind in COLUMNS]

    for layer in report["layers"]:
        made_of = f"{layer.get('multipliers') or ''} {layer.get('built_from', '')}".strip()
        table.add_row(
            layer["name"],
            made_of,
            f"{layer['cycles'] / report['cycles_per_frame']:.0%}",
            *counts(layer["estimate"]),
        )
    busy = f"{report['multipliers_busy']:.0%}" if report["multipliers"] else ""
    table.add_row(
        "total, estimated",
        str(report["multipliers"]),
        busy,
        *counts(report["estimate"]),
        style="bold",
    )
    if "synthesis" in report:
        table.add_row("total, by Yosys", "", "", *counts(report["synthesis"]), style="bold")
    table.add_row(Text(f"on {report['board']}"), "", "", *counts(report["available"]))

    clock = "a clock that is assumed until the core is routed"
    if "routed" in report:
        clock = f"which nextpnr met with {report['routed']['fmax_mhz']:.1f} MHz"
    sizes = [f"{report[f'{end}width']}x{report[f'{end}height']}" for end in ("", "output_")]
    lines = [
        f"Planned for {' to '.join(dict.fromkeys(sizes))} at {report['precision']}: "
        f"{report['cycles_per_frame']:,} cycles a frame, latency {report['latency_cycles']:,}",
        f"{report['fps']:,.1f} frames/s at {report['clock_mhz']:g} MHz, {clock}",
        scale_line(wrapping_of(report)),
    ]
    if detector := report.get("detector"):
        lines.append(
            f"It scores {detector['windows']:,} windows at {detector['scales']} scales, "
            f"and gives a line of up to {detector['max_detections']} boxes"
        )
    if synthesis := report.get("synthesis"):
        lines.append(
            f"By Yosys: at most {synthesis['logic_levels']} LUTs between registers, "
            f"and carry chains of up to {synthesis['longest_carry_chain_bits']} bits"
        )
    return Group(table, Text("\n".join(["", *lines])))
