"""Runs hardware beside the integer model, and finds where the two part ways."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtl.planner.plan import OUTPUT
from sim.beats import pack_video, unpack, unpack_video
from sim.core import Core, Watched
from sim.loading import Reload
from sim.recording import Engine, Host, Job, Recording, Traffic
from sim.waveform import save_waveform
from weights import model
from weights.images import Frame
from weights.network import Integers

CYCLES_BEFORE_FAULT, CYCLES_AFTER_FAULT = 200, 50


class HardwareError(Exception):
    """The hardware differs from the integer model, or hangs."""


@dataclass(frozen=True)
class Result:
    """The hardware's frames, and how long it took over them."""

    frames: Sequence[Frame]
    recording: Recording
    longest_wait: int  # the most cycles from a beat's being due to its being accepted

    @property
    def cycles(self) -> int:
        """From the first pixel in to the last pixel out."""
        return int(self.recording.output.cycles[-1] - self.recording.accepted[0]) + 1

    @property
    def latency(self) -> int:
        return int(self.recording.output.cycles[0] - self.recording.accepted[0])

    @property
    def cycles_per_frame(self) -> int:
        """Between the last two frames' ends, or from a lone frame's first pixel out to its last."""
        ends = self.recording.output.cycles.reshape(len(self.frames), -1)[:, -1]
        return int(ends[-1] - ends[-2]) if len(ends) > 1 else self.cycles - self.latency


def run_checked(
    core: Core,
    engine: Engine,
    frames: Sequence[Frame],
    *,
    traffic: Traffic | None = None,
    reload: Reload | None = None,
    capture: bool = False,
    watch: range = range(0),
    fault_vcd: Path | None = None,
    progress: Callable[[int], None] = lambda cycle: None,
) -> Result:
    """Play `frames` back to back. Raises `HardwareError` unless every bit out is the model's."""
    port_in, port_out = core.ports
    videos = [(core.framed, frames)]
    if reload:
        reloaded = replace(core, loaded=reload.network).framed
        videos = [(core.framed, frames[: reload.after]), (reloaded, frames[reload.after :])]
    expected = [frame for video in videos for frame in model.run(*video)]
    beats = pack_video(expected, port_out)
    job = Job(
        inputs=[pack_video(frames, port_in)],
        expected_beats=len(beats),
        traffic=traffic or Traffic(),
        host=reload.host(core) if reload else Host(),
        capture=capture,
        watch=watch,
        progress=progress,
    )
    recording = engine(job)
    if np.array_equal(recording.output.beats, beats):
        pixels = unpack_video(recording.output.beats, port_out).astype(expected[0].dtype)
        due = job.traffic.due(job.inputs[0])[: len(recording.accepted)]
        waits = recording.accepted - due
        return Result(
            list(pixels.reshape(len(frames), *expected[0].shape)), recording, int(waits.max())
        )

    # The run is repeatable, so what was too costly to keep the first time is fetched now.
    if not recording.captured:
        recording = engine(replace(job, capture=True))
    traces = (trace for video in videos for trace in model.traces(*video))
    message, cycle = (
        first_difference(core.layers, recording, traces)
        or _port_difference(core, recording, expected)
        or describe_hang(core.layers, recording)
    )
    if fault_vcd:
        around = range(max(0, cycle - CYCLES_BEFORE_FAULT), cycle + CYCLES_AFTER_FAULT)
        watched = engine(replace(job, watch=around, stop=around.stop)).watched
        clock = core.report["clock_mhz"]
        save_waveform(
            fault_vcd,
            core.layers,
            watched,
            first_cycle=around.start,
            clock_mhz=clock,
            marked_cycle=cycle,
        )
        message += f"\nThe waveform around it: gtkwave {fault_vcd.with_suffix('.gtkw')}"
    raise HardwareError(message)


def first_difference(
    layers: Mapping[str, Watched], recording: Recording, traces: Iterable[Mapping[str, Integers]]
) -> tuple[str, int] | None:
    """In the first frame that goes wrong, the first layer to give a wrong value, and its cycle."""
    for frame, trace in enumerate(traces):
        for name, layer in layers.items():
            expected, (cycles, beats) = trace[layer.computes], recording.captured[name]
            count = expected.size // layer.output.values
            own = slice(frame * count, (frame + 1) * count)
            if wrong := _difference(name, frame, unpack(beats[own], layer.output), expected):
                return wrong[0], int(cycles[own][wrong[1] // layer.output.values])
    return None


def _difference(
    name: str, frame: int, values: NDArray[Any], expected: NDArray[Any]
) -> tuple[str, int] | None:
    """`values` are a frame's, or as many of them as came."""
    differing = np.flatnonzero(values != expected.ravel()[: len(values)])
    if not len(differing):
        return None
    row, column, channel = np.unravel_index(differing[0], expected.shape)
    place = f"frame {frame}, row {row}, column {column}, channel {channel}"
    given, wanted = values[differing[0]], expected[row, column, channel]
    both = f"the hardware gave {given} and the integer model {wanted}"
    return f"Mismatch in layer {name} at {place}: {both}.", int(differing[0])


def _port_difference(
    core: Core, recording: Recording, expected: Sequence[Frame]
) -> tuple[str, int] | None:
    port, (cycles, beats) = core.ports[1], recording.output
    values = unpack_video(beats, port).ravel()
    for frame, pixels in enumerate(expected):
        start = frame * pixels.size
        if wrong := _difference(OUTPUT, frame, values[start : start + pixels.size], pixels):
            return wrong[0], int(cycles[(start + wrong[1]) // port.values])
    for index in np.flatnonzero(beats[:, -1] != pack_video(expected, port)[: len(beats), -1])[:1]:
        frame, row, column = np.unravel_index(
            index * port.pixels, (len(expected), *expected[0].shape[:2])
        )
        return (
            f"Wrong tuser or tlast from {OUTPUT} at frame {frame}, row {row}, column {column}.",
            int(cycles[index]),
        )
    return None


def describe_hang(layers: Mapping[str, Watched], recording: Recording) -> tuple[str, int]:
    """Where the jam starts: the blocked stream furthest downstream, and what its consumer lacks."""
    cycle = max(
        (int(cycles[-1]) for cycles, _ in recording.captured.values() if len(cycles)), default=0
    )
    for name, layer in reversed(list(layers.items())):
        probes = recording.activity[name].at_end
        offered = [
            source for bit, source in enumerate(layer.inputs) if probes["i_valid"] >> bit & 1
        ]
        if probes["o_valid"]:
            takers = " and ".join(other for other, each in layers.items() if name in each.inputs)
            cause = f"the stream {name} -> {takers or OUTPUT} is blocked"
        elif offered:
            cause = f"the stream {offered[0]} -> {name} is blocked"
            if missing := [source for source in layer.inputs if source not in offered]:
                cause += f", while {name} waits for {' and '.join(missing)}"
        else:
            continue
        return f"Hang after cycle {cycle:,}: {cause}.", cycle
    counts = ", ".join(f"{name} {activity.beats}" for name, activity in recording.activity.items())
    return (
        f"Hang after cycle {cycle:,}: no stream is blocked, so beats were lost. Given: {counts}.",
        cycle,
    )
