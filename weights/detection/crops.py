"""Windows with and without a pedestrian, and their division by source photograph."""

import re
from pathlib import Path
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from weights.detection.nodes import WINDOW
from weights.errors import UserError
from weights.images import Frame, list_images, read_image

FOLDS = 4


class Crops(NamedTuple):
    pixels: Frame  # [crop, row, column]
    is_person: NDArray[np.bool_]
    fold: NDArray[np.int64]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """From `folder/positive` and `folder/negative`."""
        paths = [path for kind in ("positive", "negative") for path in list_images(folder / kind)]
        crops = cls(
            np.stack([_window(path) for path in paths]),
            np.array([path.is_relative_to(folder / "positive") for path in paths]),
            np.array([fold_of(path) for path in paths]),
        )
        if len(set(zip(crops.fold, crops.is_person, strict=True))) < 2 * FOLDS:
            raise UserError(
                f"{folder} has too few photographs to put both kinds of crop in each of {FOLDS} "
                "folds; add more. Names that differ only in a last letter or _N count as one"
            )
        return crops

    def where(self, chosen: NDArray[Any]) -> "Crops":
        return Crops(*(each[chosen] for each in self))

    def split(self, fold: int = 0) -> tuple["Crops", "Crops"]:
        """Those to train on, and those of the photographs in `fold`."""
        return self.where(self.fold != fold), self.where(self.fold == fold)


def fold_of(path: Path) -> int:
    """Names that differ only in a last letter or in `_N` come from one photograph."""
    return crc32(re.sub(r"(_\d+|[a-z])$", "", path.stem).encode(errors="replace")) % FOLDS


def _window(path: Path) -> Frame:
    crop = read_image(path, "L")
    if crop.shape[::-1] != WINDOW:
        raise UserError(f"{path} is not {WINDOW}; crop it to that, or take it out of the folder")
    return crop
