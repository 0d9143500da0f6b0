"""Filters picture and video files with one of the engines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from boards.device import Board
from rtl.mode import Mode, plan_core
from rtl.project import DEFAULT_TOP
from rtl.report import report_of
from sim.builds import cached_build, suited
from sim.check import Result, run_checked
from sim.core import Core
from sim.inputs import check_names, files_in, is_video, results_of
from sim.loading import Reload
from sim.progress import Progress
from sim.pysim import AmaranthEngine, core_design
from sim.recording import Engine
from sim.verilator import VerilatorEngine
from sim.videos import Shot, frame_rate, read_video, video_writer
from sim.waveform import save_waveform
from weights import model
from weights.detection.nodes import pyramid_of
from weights.errors import UserError
from weights.geometry import Size
from weights.images import MODES, Frame, read_frame, resize, write_image
from weights.levels import from_model, to_model
from weights.network import Network
from weights.wrapping import Wrapping, wrapped

EngineName = Literal["verilator", "amaranth", "model"]

Item = TypeVar("Item")

MOST_PIXELS_BY_DEFAULT = 1920 * 1080  # in Verilator; larger pictures go to the integer model
MOST_PIXELS_IN_AMARANTH = 128 * 128
PIXELS_A_RUN = 4 * 1920 * 1080  # pictures of one size go back to back, up to this many pixels
FRAMES_A_RUN = 64
# A lone picture is played twice, to measure the interval, if a frame takes no longer than this.
REPEATED_CYCLES = 300_000
WAVEFORM_CYCLES = 200_000


class Run(NamedTuple):
    engine: EngineName
    wrapping: Wrapping
    frames: Sequence[Frame]
    written: Sequence[Path] = ()
    core: Core | None = None
    result: Result | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Simulation:
    network: Network
    board: Board
    mode: Mode = field(default_factory=Mode)
    build: Path | None = None  # run exactly this build, whose network and size the above must be
    reload: Network | None = None  # to load into that build first
    engine: EngineName | None = None
    vcd: Path | None = None  # of the first run
    progress: Progress = field(default_factory=Progress)

    @property
    def channels(self) -> int:
        return self.network.nodes[0].tensor.channels

    def filter(self, inputs: Sequence[Path], folder: Path) -> Iterator[Run]:
        """Filter pictures, videos and folders of them into `folder`: see `results_of`."""
        sources = files_in(inputs)
        check_names(sources, folder, self.vcd)
        pictures, videos = defaultdict(list), {}
        for (
            path
        ) in sources:  # all are opened now, so that a bad one stops the work before it starts
            height, width, _ = self.first_frame(path).shape
            size = self.mode.size or Size(width, height)
            self._engine_for(size)
            self.mode.wrapping.settled(self.network, size)
            if is_video(path):
                videos[path] = size
            else:
                pictures[size].append(path)

        simulation = self
        for size, paths in pictures.items():
            for batch in _batches(paths, size):
                yield simulation._filter_pictures(batch, size, folder)
                simulation = replace(self, vcd=None)
        for path, size in videos.items():
            yield simulation._filter_video(path, size, folder)
            simulation = replace(simulation, vcd=None)

    def first_frame(self, path: Path) -> Frame:
        if is_video(path):
            return next(read_video(path, self.channels)).frame
        return read_frame(path, self.channels)

    def _shown(self, path: Path, before: Frame, after: Frame) -> Frame:
        """The picture to save for a frame of `path`, from what the core took and gave."""
        return after

    def _filter_pictures(self, paths: list[Path], size: Size, folder: Path) -> Run:
        frames = [resize(self.first_frame(path), size) for path in paths]
        # A still picture is its own previous frame.
        copies = 2 if self.mode.wrapping.previous else 1
        run = self._run([frame for frame in frames for _ in range(copies)], size, folder)
        for path, before, after in zip(
            paths, frames, run.frames[copies - 1 :: copies], strict=True
        ):
            _save(results_of(path, folder), before, self._shown(path, before, after))
        return run._replace(written=[results_of(path, folder)[0] for path in paths])

    def _filter_video(self, path: Path, size: Size, folder: Path) -> Run:
        (result,), simulation, count = results_of(path, folder), self, 0
        lead: list[Frame] = []  # each run starts from a reset, so it replays the frame before it
        with video_writer(result, frame_rate(path)) as write:
            for shots in _batches(read_video(path, self.channels), size):
                frames = [resize(shot.frame, size) for shot in shots]
                run = simulation._run(lead + frames, size, folder)
                for shot, before, after in zip(shots, frames, run.frames[len(lead) :], strict=True):
                    write(Shot(self._shown(path, before, after), shot.seconds))
                lead, count = frames[-1:] if run.wrapping.previous else [], count + len(shots)
                simulation = replace(self, vcd=None, engine=run.engine)
                self.progress.announce(f"{path.name}: {count} frames")
        return run._replace(written=[result])

    def _run(self, frames: list[Frame], size: Size, folder: Path) -> Run:
        """Files have 8 bits of sRGB, whatever the ports carry."""
        engine, wrapping = self._engine_for(size), self.mode.wrapping.settled(self.network, size)
        if wrapping.converts:
            levels: NDArray[Any] = from_model(wrapping.white, wrapping.linear).astype(np.uint16)
            frames = [levels[frame] for frame in frames]
        if engine == "model":
            self.progress.announce("Running the integer model")
            core, result = None, None
            filtered = list(model.run(wrapped(self.reload or self.network, wrapping, size), frames))
        else:
            core, result = self._run_hardware(engine, size, frames, self.vcd, folder)
            filtered = list(result.frames[: len(frames)])
        if wrapping.converts:
            codes = to_model(wrapping.white, wrapping.linear).astype(np.uint8)
            filtered = [codes[frame] for frame in filtered]
        return Run(engine, wrapping, filtered, core=core, result=result)

    def _engine_for(self, size: Size) -> EngineName:
        needs_hardware = self.build or self.vcd or size.pixels <= MOST_PIXELS_BY_DEFAULT
        engine = self.engine or ("verilator" if needs_hardware else "model")
        if self.build and engine == "amaranth":
            raise UserError("--build runs Verilog, which Amaranth cannot; use --engine verilator")
        if self.vcd and engine == "model":
            raise UserError(
                "the integer model has no waveform; drop --vcd or choose another --engine"
            )
        if engine == "amaranth" and size.pixels > MOST_PIXELS_IN_AMARANTH:
            raise UserError(
                f"{size} would take Amaranth's simulator hours; give --size 128x128 or less, "
                "or use --engine verilator"
            )
        return engine

    def _run_hardware(
        self, name: EngineName, size: Size, frames: list[Frame], vcd: Path | None, folder: Path
    ) -> tuple[Core, Result]:
        board, mode = suited(self.network, self.board, self.mode, size)
        engine: Engine
        if name == "amaranth":
            plan, clock_mhz = (
                plan_core(self.network, board, mode),
                mode.clock_mhz or board.clock_mhz,
            )
            core = Core(self.network, report_of(plan, board, top=DEFAULT_TOP, clock_mhz=clock_mhz))
            engine, vcd = AmaranthEngine(partial(core_design, plan), clock_mhz, vcd), None
        else:
            build = self.build or cached_build(self.network, board, mode, self.progress.announce)
            core = Core.from_build(build)
            self.progress.announce("Compiling with Verilator")
            engine = VerilatorEngine(core, (build / f"{core.top}.v").read_text())

        cycles = core.report["cycles_per_frame"]
        # One list of detections says nothing of the rate.
        repeats = cycles <= REPEATED_CYCLES or pyramid_of(self.network)
        played = frames * (2 if name == "verilator" and len(frames) == 1 and repeats else 1)
        result = run_checked(
            core,
            engine,
            played,
            reload=Reload(self.reload) if self.reload else None,
            watch=range(WAVEFORM_CYCLES if vcd else 0),
            fault_vcd=folder / "fault.vcd",
            progress=self.progress.counter(
                "Simulating", len(played) * cycles + core.report["latency_cycles"]
            ),
        )
        if vcd:
            self.progress.announce("Saving the waveform")
            save_waveform(
                vcd,
                core.layers,
                result.recording.watched,
                first_cycle=0,
                clock_mhz=core.report["clock_mhz"],
            )
        return core, result


def _batches(items: Iterable[Item], size: Size) -> Iterator[list[Item]]:
    remaining, together = iter(items), min(max(1, PIXELS_A_RUN // size.pixels), FRAMES_A_RUN)
    while batch := list(islice(remaining, together)):
        yield batch


def _save(paths: list[Path], before: Frame, after: Frame) -> None:
    picture, comparison, array = paths
    write_image(picture, after)
    if after.shape[2] not in MODES:
        write_image(array, after)
    if before.shape[2] == after.shape[2]:
        alike = resize(before, Size(after.shape[1], after.shape[0]))
        write_image(comparison, np.hstack([alike, after]))
