"""One layer of a core, run on a picture and compared with the integer model and with Keras."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtl.mode import plan_core
from rtl.planner.plan import Plan
from sim.beats import unpack
from sim.builds import suited
from sim.check import HardwareError
from sim.layer import run_layer, stages_of
from sim.pictures import Simulation
from sim.recording import Recording
from weights import keras_file, model
from weights.detection.nodes import CELL, WINDOW, pyramid_of
from weights.framing import losses, padded_size, period, steps
from weights.geometry import Size
from weights.images import Frame, resize
from weights.levels import from_model
from weights.network import Integers
from weights.reference import Reference

LEAST_SIDE = 4  # of the layer's own frames, so that they have an inside as well as edges


class LayerRun(NamedTuple):
    name: str
    size: Size  # of the layer's input
    recording: Recording
    keras_excess: float | None  # the worst error as a share of its tolerance, if Keras was run


def probe_layer(simulation: Simulation, name: str, picture: Frame, source: Path | None) -> LayerRun:
    """Play the picture, then its mirror image. Frames are tiny unless the mode gives a size."""
    network = simulation.network
    size = simulation.mode.size or _small_size(simulation, name)
    simulation.progress.announce("Planning")
    board, mode = suited(network, simulation.board, simulation.mode, size)
    plan = plan_core(network, board, mode)
    stages = stages_of(plan, name)

    frame = resize(picture, size)
    wrapping = plan.shell.wrapping
    levels = from_model(wrapping.white, wrapping.linear)[frame]
    traces = list(model.traces(plan.network, [levels, levels[:, ::-1]]))
    simulation.progress.announce(f"Simulating {name}")
    recording = run_layer(
        plan, name, traces, clock_mhz=mode.clock_mhz or board.clock_mhz, vcd=simulation.vcd
    )

    excess = None
    is_keras = source and source.suffix.lower() in keras_file.SUFFIXES
    if source and is_keras and wrapping.feeds_pixels and find_spec("tensorflow"):
        simulation.progress.announce("Running Keras")
        reference = Reference(source, network)
        if name in reference.names:
            excess = against_keras(reference, plan, name, traces, recording)
    return LayerRun(name, stages[0].size, recording, excess)


def against_keras(
    reference: Reference,
    plan: Plan,
    name: str,
    traces: Sequence[Mapping[str, Integers]],
    recording: Recording,
) -> float:
    """The hardware's worst error as a share of its tolerance. Raises `HardwareError` past 1."""
    outputs = unpack(recording.output.beats, plan.by_name[name].output).astype(np.int64)
    worst = 0.0
    for frame, (trace, output) in enumerate(
        zip(traces, np.split(outputs, len(traces)), strict=True)
    ):
        expected, output = reference.layer(name, trace), output.reshape(trace[name].shape)
        if mismatch := expected.mismatch(output):
            raise HardwareError(f"Layer {name} differs from Keras in frame {frame}: {mismatch}.")
        worst = max(worst, float(expected.excess(output).max()))
    return worst


def _small_size(simulation: Simulation, name: str) -> Size:
    network = simulation.network
    if pyramid_of(network):
        return Size(WINDOW.width + 2 * CELL, WINDOW.height + 2 * CELL)  # two scales
    stride, lost = period(network), losses(network)
    own = stride.height / steps(network, "rows").get(name, Fraction(1))
    repeats = -(-LEAST_SIDE // own)
    width = (stride.width * repeats + lost.width) * simulation.mode.pixels_per_clock
    return padded_size(network, Size(width, stride.height * repeats + lost.height))
