"""What every engine is asked to do, and what it reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.beats import LAST, USER, Bytes

# A design is hung once nothing in it has moved for this many cycles, with both ports willing.
PATIENCE = 1000

Probes = Mapping[str, int]  # one layer's, on one cycle


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """How the bench behaves. By default it sends and takes a beat whenever it may."""

    input_stall: float = 0  # the chance of holding a beat back for one more cycle
    output_stall: float = 0
    pace: float = 0  # the fewest cycles from each input beat to the next, on average
    # As from a camera: the cycles from one line's start to the next's, and likewise for frames.
    raster: tuple[float, float] | None = None
    start: int = 0  # the cycle of the first beat
    seed: int = 0

    def due(self, beats: Bytes) -> NDArray[np.int64]:
        """The first cycle on which each of these beats may be offered."""
        index = np.arange(len(beats))
        cycles = index * self.pace
        if self.raster:
            line = int(np.argmax(beats[:, -1] & LAST)) + 1
            frame = len(beats) // np.count_nonzero(beats[:, -1] & USER)
            rows, frames = index % frame // line, index // frame
            cycles = index % line * self.pace + rows * self.raster[0] + frames * self.raster[1]
        return self.start + np.ceil(cycles).astype(np.int64)


class BusStep(NamedTuple):
    """An AXI4-Lite write; or, with a `mask`, reads until those bits are `value`'s."""

    address: int
    value: int
    mask: int = 0


class Host(NamedTuple):
    """A processor that acts once `after_output` beats have left.

    The input waits for its first step after `after_input` beats, and then presses on.
    """

    steps: Sequence[BusStep] = ()
    after_input: int = 0
    after_output: int = 0


@dataclass(frozen=True, kw_only=True)
class Job:
    inputs: Sequence[Bytes]  # the beats for each input port
    expected_beats: int
    traffic: Traffic = field(default_factory=Traffic)
    host: Host = field(default_factory=Host)  # only in Verilator
    capture: bool = False  # keep every layer's output
    watch: range = range(0)  # the cycles on which to keep every probe
    stop: int = 2**63
    progress: Callable[[int], None] = lambda cycle: None


class Transfers(NamedTuple):
    cycles: NDArray[np.int64]
    beats: Bytes


class Activity(NamedTuple):
    busy: int
    stalled: int
    beats: int
    at_end: Probes


@dataclass(frozen=True, kw_only=True)
class Recording:
    accepted: NDArray[np.int64]  # the cycle of each beat of the first input
    output: Transfers
    activity: Mapping[str, Activity]
    captured: Mapping[str, Transfers]
    watched: Sequence[Mapping[str, Probes]]  # for each cycle of `Job.watch`, by layer


Engine = Callable[[Job], Recording]
