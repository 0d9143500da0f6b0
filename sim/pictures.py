"""Filters picture files with one of the engines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from boards.device import Board
from rtl.mode import Mode, plan_core
from rtl.project import DEFAULT_TOP
from rtl.report import report_of
from sim.builds import cached_build, suited
from sim.check import Result, run_checked
from sim.core import Core
from sim.progress import Progress
from sim.pysim import AmaranthEngine, core_design
from sim.recording import Engine
from sim.verilator import VerilatorEngine
from sim.waveform import save_waveform
from weights import model
from weights.errors import UserError
from weights.geometry import Size
from weights.images import ARRAY, MODES, Frame, read_frame, resize, write_image
from weights.network import Network

EngineName = Literal["verilator", "amaranth", "model"]

MOST_PIXELS_BY_DEFAULT = 1920 * 1080  # in Verilator; larger pictures go to the integer model
MOST_PIXELS_IN_AMARANTH = 128 * 128
PIXELS_A_RUN = 4 * 1920 * 1080  # pictures of one size go back to back, up to this many pixels
# A lone picture is played twice, to measure the interval, if a frame takes no longer than this.
REPEATED_CYCLES = 300_000
WAVEFORM_CYCLES = 200_000


class Run(NamedTuple):
    engine: EngineName
    written: Sequence[Path]
    core: Core | None = None
    result: Result | None = None


@dataclass(frozen=True, kw_only=True)
class Simulation:
    network: Network
    board: Board
    mode: Mode = field(default_factory=Mode)
    build: Path | None = None  # run exactly this build, whose network and size the above must be
    engine: EngineName | None = None
    vcd: Path | None = None  # of the first run
    progress: Progress = field(default_factory=Progress)

    @property
    def channels(self) -> int:
        return self.network.nodes[0].tensor.channels

    def filter(self, pictures: Sequence[Path], folder: Path) -> Iterator[Run]:
        """Write `folder/<stem>.png` and `folder/compare/<stem>.png` for each picture."""
        _check_names(pictures, folder, self.vcd)
        by_size = defaultdict(list)
        for path in pictures:  # all are read now, so that a bad one stops the work before it starts
            height, width, _ = read_frame(path, self.channels).shape
            by_size[self.mode.size or Size(width, height)].append(path)
        engines = {size: self._engine_for(size) for size in by_size}

        vcd = self.vcd
        for size, paths in by_size.items():
            together = max(1, PIXELS_A_RUN // size.pixels)
            for batch in (paths[n : n + together] for n in range(0, len(paths), together)):
                frames = [resize(read_frame(path, self.channels), size) for path in batch]
                if engines[size] == "model":
                    self.progress.announce("Running the integer model")
                    core, result, filtered = None, None, list(model.run(self.network, frames))
                else:
                    core, result = self._run_hardware(engines[size], size, frames, vcd, folder)
                    filtered, vcd = list(result.frames[: len(frames)]), None
                for path, before, after in zip(batch, frames, filtered, strict=True):
                    _save(_results(path, folder), before, after)
                yield Run(
                    engines[size], [_results(path, folder)[0] for path in batch], core, result
                )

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
        played = frames * (
            2 if name == "verilator" and len(frames) == 1 and cycles <= REPEATED_CYCLES else 1
        )
        result = run_checked(
            core,
            engine,
            played,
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


def _results(picture: Path, folder: Path) -> tuple[Path, Path]:
    return folder / f"{picture.stem}.png", folder / "compare" / f"{picture.stem}.png"


def _save(paths: tuple[Path, Path], before: Frame, after: Frame) -> None:
    write_image(paths[0], after)
    if after.shape[2] not in MODES:
        write_image(paths[0].with_suffix(ARRAY), after)
    if before.shape[2] == after.shape[2]:
        write_image(
            paths[1], np.hstack([resize(before, Size(after.shape[1], after.shape[0])), after])
        )


def _check_names(pictures: Sequence[Path], folder: Path, vcd: Path | None) -> None:
    stems: dict[str, Path] = {}
    for picture in pictures:
        # Many file systems ignore case.
        if (other := stems.setdefault(picture.stem.casefold(), picture)) is not picture:
            raise UserError(
                f"{other} and {picture} would both be saved as {picture.stem}.png; "
                "rename one, or run them with different --out folders"
            )
    written = [path for picture in pictures for path in _results(picture, folder)]
    written += [folder / f"{picture.stem}{ARRAY}" for picture in pictures]
    for path in filter(Path.exists, [*written, *([vcd] if vcd else [])]):
        if any(map(path.samefile, pictures)):
            raise UserError(
                f"a result would overwrite the input {path}; choose another --out or --vcd"
            )
