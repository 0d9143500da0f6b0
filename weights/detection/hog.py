"""A HOG descriptor and a linear SVM as a network::

    frame ─▶ grey ─▶ pyramid ─▶ cells ─▶ blocks ─▶ features ─▶ rows ─▶ scores
             Conv    Pyramid    Cells    Blocks     Table      Conv    WindowSum

`rows` multiplies each row of blocks by every row of the SVM at once, so that one partial score
waits for each window, and no row of features is stored.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from weights.detection.arithmetic import compute
from weights.detection.nodes import (
    CELL,
    GREY,
    HISTOGRAMS,
    SCORE_UNIT,
    SHARES,
    WINDOW,
    Blocks,
    Cells,
    Magnitude,
    Pyramid,
    WindowSum,
    integers,
)
from weights.geometry import Axis
from weights.graph import WHITE
from weights.images import Frame
from weights.network import Conv, Input, Integers, Metadata, Network, Table

Normalisation = Literal["l1-sqrt", "quantised"]
Floats = NDArray[np.floating[Any]]

LUMA, LUMA_BITS = (77, 150, 29), 8  # BT.601
FEATURE_UNIT, LARGEST_FEATURE, LARGEST_WEIGHT = 1 / 64, 63, 127
LARGEST_ROW_SCORE = 2047  # so that a window's sum fits 16 bits


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """The defaults are the most exact. The others are the approximations of the Zynq thesis."""

    magnitude: Magnitude = "euclidean"
    interpolates: bool = True
    overlaps: bool = True
    skips_columns: bool = False
    normalisation: Normalisation = "l1-sqrt"

    @property
    def spacing(self) -> int:
        """The cells between a window's blocks."""
        return 1 if self.overlaps else 2

    @property
    def shape(self) -> tuple[int, int, int]:
        """The rows and columns of a window's blocks, and the features of each."""
        columns, rows = (len(range(0, side // CELL - 1, self.spacing)) for side in WINDOW)
        return rows, columns, SHARES.channels

    @cached_property
    def nodes(self) -> tuple[Cells, Blocks, Table]:
        cells = Cells(
            name="hog_cells",
            inputs=("hog_pyramid",),
            tensor=HISTOGRAMS,
            magnitude=self.magnitude,
            interpolates=self.interpolates,
            skips_columns=self.skips_columns,
        )
        blocks = Blocks(name="hog_blocks", inputs=(cells.name,), tensor=SHARES)
        entries = self._entries()
        tensor = integers(0, int(entries.max()), SHARES.channels, FEATURE_UNIT)
        table = Table(
            name="hog_features", inputs=(blocks.name,), tensor=tensor, first=0, entries=entries
        )
        return cells, blocks, table

    def _entries(self) -> Integers:
        """The feature for each share of a block's total."""
        shares = np.arange(SHARES.high + 1) / (SHARES.high + 1)
        if self.normalisation == "quantised":  # a step of about 0.05 for each quarter of the mean
            return 3 * np.minimum(4 * SHARES.channels * shares, 8).astype(np.int64)
        return np.rint(np.sqrt(shares) / FEATURE_UNIT).clip(0, LARGEST_FEATURE).astype(np.int64)

    def features(self, crops: Iterable[Frame]) -> Floats:
        """A row for each grey `[row, column]` window: exactly what the hardware's SVM sees."""
        cells, blocks, table = self.nodes
        shares = (compute(blocks, [compute(cells, [crop[None]])]) for crop in crops)
        levels = (table.entries * FEATURE_UNIT).astype(np.float32)
        used = slice(None), slice(None, None, self.spacing), slice(None, None, self.spacing)
        rows = [levels[each[used]].transpose(1, 2, 0).ravel() for each in shares]
        return np.array(rows, np.float32).reshape(-1, np.prod(self.shape))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train."""

    descriptor: Descriptor = field(default_factory=Descriptor)
    cost: float = 0.005  # scikit-learn's C
    cost_ratio: float = 1.0  # of missing a person to a false alarm
    jitters: int = 2  # copies of each positive
    rounds: int = 2  # of mining
    seed: int = 0


def detector(descriptor: Descriptor, weights: Floats, bias: float) -> Network:
    """The network that scores each window `features @ weights + bias`, with 8-bit weights."""
    frame = Input(name="frame", tensor=integers(0, WHITE, 3))
    grey = Conv(
        name="hog_grey",
        inputs=(frame.name,),
        tensor=GREY,
        rows=Axis(),
        columns=Axis(),
        weights=np.reshape(LUMA, (1, 1, 3, 1)),
        bias=np.zeros(1, np.int64),
        shift=np.array([LUMA_BITS]),
        useful=0,
    )
    pyramid = Pyramid(name="hog_pyramid", inputs=(grey.name,), tensor=GREY)

    terms, columns, _ = descriptor.shape
    kernel = weights.reshape(descriptor.shape).transpose(1, 2, 0)[None] * FEATURE_UNIT / SCORE_UNIT
    shift = int(np.log2(LARGEST_WEIGHT / max(np.abs(kernel).max(), 1e-3)).clip(0))
    rows = Conv(
        name="hog_rows",
        inputs=(descriptor.nodes[-1].name,),
        tensor=integers(-LARGEST_ROW_SCORE, LARGEST_ROW_SCORE, terms, SCORE_UNIT),
        rows=Axis(),
        columns=Axis(kernel=columns, dilation=descriptor.spacing),
        weights=np.rint(kernel * 2**shift).astype(np.int64),
        bias=np.full(terms, round(bias / SCORE_UNIT / terms * 2**shift)),
        shift=np.full(terms, shift),
    )
    scores = WindowSum(
        name="hog_scores",
        inputs=(rows.name,),
        tensor=integers(-terms * LARGEST_ROW_SCORE, terms * LARGEST_ROW_SCORE, 1, SCORE_UNIT),
        terms=terms,
        spacing=descriptor.spacing,
    )
    return Network(
        nodes=(frame, grey, pyramid, *descriptor.nodes, rows, scores),
        outputs=(scores.name,),
        metadata=Metadata(precision="w8a6"),
    )
