"""What a hardware run measured, for the terminal."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from rtl.report import scale_line
from sim.check import Result
from sim.core import Core
from sim.pictures import Run
from sim.probe import LayerRun
from sim.recording import Recording


def activity_table(recording: Recording) -> Table:
    """Each layer's share of the run spent working, and held up by its consumer."""
    cycles = int(recording.output.cycles[-1]) + 1
    table = Table("layer", box=None, pad_edge=False)
    for heading in ("busy", "stalled"):
        table.add_column(heading, justify="right")
    for name, activity in recording.activity.items():
        table.add_row(name, f"{activity.busy / cycles:.0%}", f"{activity.stalled / cycles:.0%}")
    return table


def run_summary(run: Run) -> Group:
    measured = [_measured(run.core, run.result)] if run.core and run.result else []
    written = (
        f"Wrote {path}"
        + f", with before and after in {path.parent / 'compare'}"
        * (path.parent / "compare" / path.name).exists()
        for path in run.written
    )
    heading = Text(f"Engine: {run.engine}\n{scale_line(run.wrapping)}")
    return Group(heading, *measured, *map(Text, (*written, *run.notes)))


def _measured(core: Core, result: Result) -> Group:
    clock_mhz, frames = core.report["clock_mhz"], len(result.frames)
    fps = clock_mhz * 1e6 / result.cycles_per_frame
    how = "between frames" if frames > 1 else "from first to last pixel out"
    lines = (
        f"Simulated {frames} x {core.size} in {result.cycles:,} cycles",
        "Every bit equals the integer model",
        f"{result.cycles_per_frame:,} cycles {how} ({core.report['cycles_per_frame']:,} planned), "
        f"latency {result.latency:,}",
        f"{fps:,.1f} frames/s at an assumed {clock_mhz:g} MHz",
    )
    has_rate = frames > 1 or "detector" not in core.report
    shown = lines if has_rate else lines[:2]
    return Group(activity_table(result.recording), Text("\n".join(["", *shown])))


def layer_summary(run: LayerRun) -> Group:
    keras = "Not compared with Keras, which needs TensorFlow, a Keras model and a layer of it"
    if run.keras_excess is not None:
        keras = f"Against Keras, the worst error is {run.keras_excess:.0%} of the tolerance"
    cycles = run.recording.output.cycles
    lines = (
        f"Simulated {run.name} on 2 x {run.size} in {cycles[-1] + 1:,} cycles, "
        f"latency {cycles[0] - run.recording.accepted[0]:,}",
        "Every bit equals the integer model",
        keras,
    )
    return Group(
        Text("Engine: amaranth"), activity_table(run.recording), Text("\n".join(["", *lines]))
    )
