"""The kinds of node that the detector and the stereo matcher add to those of a filter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from weights.geometry import Size
from weights.graph import WHITE
from weights.network import MAX_INPUTS, Integers, Network, Node, Tensor

WINDOW = Size(64, 128)
CELL, BINS, BLOCK_CELLS = 8, 9, 4
SHARE_BITS = 9
STEP_BITS, BLEND_BITS = 12, 4  # the fractions of a place between pixels, and of its weight
SCORE_UNIT = 1 / 256
MOST_DETECTIONS, MOST_DISPARITIES = 1024, 256

Magnitude = Literal["euclidean", "sum", "difference"]


def integers(low: int, high: int, channels: int = 1, unit: float = 1) -> Tensor:
    return Tensor(low=low, high=high, scale=np.full(channels, float(unit)))


GREY = integers(0, WHITE)
HISTOGRAMS = integers(0, CELL**2 * 2 * WHITE, 1 + BINS)
SHARES = integers(0, (1 << SHARE_BITS) - 1, BINS * BLOCK_CELLS)
LOWEST, HIGHEST = -(1 << 15), (1 << 15) - 1  # of a record's fields; no window scores `LOWEST`
CANDIDATES, DETECTIONS = integers(LOWEST, HIGHEST, 3), integers(LOWEST, HIGHEST, 5)


def is_like(tensor: Tensor, other: Tensor) -> bool:
    return (tensor.low, tensor.high, tensor.channels) == (other.low, other.high, other.channels)


@dataclass(frozen=True, kw_only=True, eq=False)
class VisionNode(Node):
    """Its input and its output have fixed forms, where `TAKES` and `GIVES` state them."""

    TAKES: ClassVar[Tensor | None] = None
    GIVES: ClassVar[Tensor | None] = None

    def suits(self, channels: list[int]) -> bool:
        return True

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        for tensor, form in (sources[0], self.TAKES), (self.tensor, self.GIVES):
            if form and not is_like(tensor, form):
                yield f"needs {form.channels} channels in {form.low}..{form.high}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Pyramid(VisionNode):
    """Passes its input on, and says how to search it with the nodes that follow.

    `weights.detection.pyramid` puts a copy of those at each scale, once the frame's size is known.
    """

    TAKES = GIVES = GREY

    scales: int = 12
    ratio: float = 1.1
    threshold: float | None = None  # the least score that counts; None suits it to the frame
    capacity: int = 64  # detections a frame

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if not 1 <= self.scales <= MAX_INPUTS:
            yield f"needs 1 to {MAX_INPUTS} scales"
        if not 1.01 <= self.ratio <= 2:
            yield "needs a ratio of 1.01 to 2 between scales"
        if not abs(self.threshold or 0) <= 100:
            yield "needs a threshold between -100 and 100"
        if not 1 <= self.capacity <= MOST_DETECTIONS:
            yield f"needs room for 1 to {MOST_DETECTIONS} detections"


@dataclass(frozen=True, kw_only=True, eq=False)
class Shrink(VisionNode):
    """Bilinear samples `step / 2**STEP_BITS` pixels apart: across first, rounded, and then down."""

    step: int

    @property
    def first(self) -> int:
        """The first sample's place, which keeps the frame's corner where it is."""
        return (self.step - (1 << STEP_BITS)) // 2

    def places(self, length: int) -> Integers:
        return np.arange(self.first, length - 1 << STEP_BITS, self.step)

    def output_size(self, size: Size) -> Size:
        return Size(*(len(self.places(length)) for length in size))


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells(VisionNode):
    """For each whole cell, the total of its gradients' magnitudes and then their `BINS` bins.

    A pixel brings the gradient of the one above and to its left, so that nothing waits for the
    frame's end. The first two rows and columns bring none.
    """

    TAKES, GIVES = GREY, HISTOGRAMS

    magnitude: Magnitude = "euclidean"
    interpolates: bool = True  # a gradient within 5° of two bins' border votes half for each
    skips_columns: bool = False

    def output_size(self, size: Size) -> Size:
        return Size(size.width // CELL, size.height // CELL)

    @property
    def rises(self) -> Integers:
        """`[|gx|, border]`: a greater `|gy|` lies past that border between sectors of 0..90°."""
        borders = np.arange(5, 90, 10) if self.interpolates else np.arange(20, 90, 20)
        rises = np.outer(np.arange(WHITE + 1), np.tan(np.radians(borders)))
        return np.minimum(rises + 1e-9, WHITE).astype(np.int64)  # tan 45° falls just short of 1

    @property
    def halves(self) -> Integers:
        """`[whether gx and gy differ in sign, sector, bin]`: the halves of a vote in each bin."""
        middles = np.arange(0, 91, 10) if self.interpolates else np.arange(10, 91, 20)
        apart = np.stack([middles, -middles])[..., None] - np.arange(10, 180, 20)
        return np.maximum(2 - np.abs((apart + 90) % 180 - 90) // 10, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Blocks(VisionNode):
    """For each 2×2 cells, every bin's share of `floor` plus their totals, rounded down.

    The channels go bin by bin, and within a bin in the cells' own order.
    """

    TAKES, GIVES = HISTOGRAMS, SHARES

    floor: int = 256  # keeps the noise of a flat block small

    def output_size(self, size: Size) -> Size:
        return Size(size.width - 1, size.height - 1)

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if not 1 <= self.floor <= HISTOGRAMS.high:
            yield f"needs a floor in 1..{HISTOGRAMS.high}"


@dataclass(frozen=True, kw_only=True, eq=False)
class WindowSum(VisionNode):
    """`y[row] = sum(x[row + k * spacing, k])`: channel `k` is the score of a window's row `k`."""

    terms: int
    spacing: int = 1

    @property
    def reach(self) -> int:
        return (self.terms - 1) * self.spacing

    def output_size(self, size: Size) -> Size:
        return Size(size.width, size.height - self.reach)

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        (rows,) = sources
        if rows.channels != self.terms or not 1 <= self.reach < WINDOW.height // CELL:
            yield "needs a channel for each of a window's rows"
        sums = integers(self.terms * rows.low, self.terms * rows.high)
        if not is_like(self.tensor, sums) or sums.magnitude > HIGHEST:
            yield "needs the range of its sums, within 16 bits"


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidates(VisionNode):
    """`(x, y, score)` of the first `capacity` windows that reach `threshold`, then blanks.

    A blank is `(0, 0, LOWEST)`. One more ends the list, with the count of those left out as its x.
    """

    threshold: int
    capacity: int
    step: int  # between windows, in the frame's pixels, with `STEP_BITS` of fraction

    def output_size(self, size: Size) -> Size:
        return Size(self.capacity + 1, 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Suppress(VisionNode):
    """`(x, y, width, height, score)` of the best `capacity` candidates, then zeros.

    Each winner removes those that share more than half of the smaller box with it. Ties go to the
    earlier place in a list, and then to the earlier list. The last record is
    `(winners, candidates left over, whether any was, 0, 0)`.
    """

    INPUTS = range(1, MAX_INPUTS + 1)

    boxes: tuple[Size, ...]  # of each input's candidates
    capacity: int

    def output_size(self, size: Size) -> Size:
        return Size(self.capacity + 1, 1)

    def macs(self, size: Size) -> int:
        """An overlap for each candidate and round, with a bound on the cycles between rounds."""
        return (len(self.boxes) * size.pixels + 32) * (self.capacity + 2)


@dataclass(frozen=True, kw_only=True, eq=False)
class Zsad(VisionNode):
    """The least disparity with the least sum of absolute differences between zero-mean windows.

    A pixel's channels are the left picture's window and then the right's. Means are rounded.
    """

    MEAN_BITS: ClassVar = 10

    disparities: int = 64

    @classmethod
    def reciprocal(cls, taps: int) -> int:
        """`mean = sum * reciprocal / 2**MEAN_BITS`"""
        return round((1 << cls.MEAN_BITS) / taps)

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if sources[0].channels % 2 or (sources[0].low, sources[0].high) != (0, WHITE):
            yield "needs two windows of 8-bit pixels"
        if not 2 <= self.disparities <= MOST_DISPARITIES:
            yield f"needs 2 to {MOST_DISPARITIES} disparities"
        if not is_like(self.tensor, integers(0, self.disparities - 1)):
            yield "needs the range of its disparities"


# Those that a file may hold. The others come from `weights.detection.pyramid`.
VISION_KINDS = {kind.__name__: kind for kind in (Pyramid, Cells, Blocks, WindowSum, Zsad)}


def pyramid_of(network: Network) -> Pyramid | None:
    """Only a detector has one."""
    return next((node for node in network.nodes if isinstance(node, Pyramid)), None)


def is_matcher(network: Network) -> bool:
    return isinstance(network.nodes[-1], Zsad)


def gives_pictures(network: Network) -> bool:
    return not isinstance(network.nodes[-1], VisionNode)
