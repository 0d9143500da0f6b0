"""Runs the stereo matcher on pairs of picture files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim.inputs import check_names, files_in, is_video
from sim.pictures import Run, Simulation
from weights.errors import UserError
from weights.graph import WHITE
from weights.images import Frame, read_frame


def paired(lefts: Sequence[Path], rights: Sequence[Path]) -> dict[Path, Path]:
    """Each left picture's right one, in the order given. Folders are in order of name."""
    lefts, rights = files_in(lefts), files_in(rights)
    if len(lefts) != len(rights):
        raise UserError(
            f"there are {len(lefts)} left pictures and {len(rights)} right ones; "
            "give --right one for each"
        )
    for path in filter(is_video, [*lefts, *rights]):
        raise UserError(f"stereo takes pictures, and {path} is a video; save its frames first")
    return dict(zip(lefts, rights, strict=True))


@dataclass(frozen=True, kw_only=True)
class Matching(Simulation):
    """Its pictures show the disparities stretched over all the greys: 4 a pixel, for 64."""

    rights: Mapping[Path, Path]
    disparities: dict[Path, Frame] | None = None  # to be filled with the results

    def filter(self, inputs: Sequence[Path], folder: Path) -> Iterator[Run]:
        check_names(files_in(inputs), folder, self.vcd, also_read=list(self.rights.values()))
        return super().filter(inputs, folder)

    def first_frame(self, path: Path) -> Frame:
        left, right = (read_frame(each, 1) for each in (path, self.rights[path]))
        if left.shape != right.shape:
            sizes = [f"{each.shape[1]}x{each.shape[0]}" for each in (left, right)]
            raise UserError(
                f"{path} is {sizes[0]} and {self.rights[path]} is {sizes[1]}; "
                "give a rectified pair of one size"
            )
        return np.dstack([left, right])

    def _shown(self, path: Path, before: Frame, after: Frame) -> Frame:
        if self.disparities is not None:
            self.disparities[path] = after
        return after * ((WHITE + 1) // (self.network.nodes[-1].tensor.high + 1))
