"""Window arithmetic that the float graph and the integer model share.

Tensors here are planes, `[channel, row, column]`, so that NumPy's inner loops run along rows.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from weights.geometry import Axis, Edge, Tap

Planes = NDArray[Any]
Elements = tuple[tuple[int, ...], tuple[int, ...]]  # the kernel's rows and columns in one phase

STRIP_VALUES = 1 << 17  # a strip of this many values stays in the cache
PAD_MODES: dict[Edge, Any] = {"zero": "constant", "replicate": "edge", "reflect": "reflect"}


class Kernel(Protocol):
    """What a float and an integer convolution have in common."""

    @property
    def rows(self) -> Axis: ...
    @property
    def columns(self) -> Axis: ...
    @property
    def weights(self) -> NDArray[Any]: ...
    @property
    def groups(self) -> int: ...
    @property
    def edge(self) -> Edge: ...


class Strip(NamedTuple):
    """The windows of a few rows in one phase, and where in the output their results go."""

    elements: Elements
    windows: NDArray[Any]  # [group, term, position]
    place: tuple[slice, slice, slice]


def matrices(weights: NDArray[Any], elements: Elements, groups: int) -> NDArray[Any]:
    """One phase's weights as `[group, output, term]`, ready to multiply `Strip.windows`."""
    terms = weights[np.ix_(*elements)].transpose(3, 2, 0, 1)
    return terms.reshape(groups, len(terms) // groups, -1)


def by_weight(kernel: Kernel, by_input: NDArray[Any]) -> NDArray[Any]:
    """A value for each input channel, as `[input, output]` to match the kernel's weights."""
    outputs = kernel.weights.shape[3] // kernel.groups
    return by_input.reshape(kernel.groups, -1).T.repeat(outputs, axis=1)


def strips(kernel: Kernel, planes: Planes, dtype: DTypeLike) -> Iterator[Strip]:
    """Every window of a convolution, without the zeros that upsampling would insert."""
    channels, height, width = planes.shape
    rows, columns = kernel.rows.settled(height), kernel.columns.settled(width)
    planes = _padded(planes, rows, columns, kernel.edge)
    height, width = rows.positions(height), columns.positions(width)
    terms = channels * len(rows.phases[0]) * len(columns.phases[0])
    step = max(1, STRIP_VALUES // (width * max(terms, kernel.weights.shape[3])))
    phases = list(product(enumerate(rows.phases), enumerate(columns.phases)))
    for top, ((row, down), (column, across)) in product(range(0, height, step), phases):
        count = min(step, height - top)
        windows = np.empty((channels, len(down), len(across), count, width), dtype)
        for (i, vertical), (j, horizontal) in product(enumerate(down), enumerate(across)):
            windows[:, i, j] = planes[
                :, _reach(rows, vertical, top, count), _reach(columns, horizontal, 0, width)
            ]
        yield Strip(
            (tuple(tap.element for tap in down), tuple(tap.element for tap in across)),
            windows.reshape(kernel.groups, -1, count * width),
            np.s_[
                :,
                top * rows.upsample + row : (top + count) * rows.upsample : rows.upsample,
                column :: columns.upsample,
            ],
        )


def convolve(
    kernel: Kernel,
    planes: Planes,
    weights: NDArray[Any],
    *,
    multiply: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]] = np.matmul,
    finish: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
    dtype: DTypeLike = np.float64,
) -> Planes:
    """Sum in the type of `weights`, `finish` each `[output, position]`, and store as `dtype`."""
    height = kernel.rows.output_length(planes.shape[1])
    width = kernel.columns.output_length(planes.shape[2])
    result = np.empty((weights.shape[3], height, width), dtype)
    by_phase: dict[Elements, NDArray[Any]] = {}
    for elements, windows, place in strips(kernel, planes, weights.dtype):
        if elements not in by_phase:
            by_phase[elements] = matrices(weights, elements, kernel.groups)
        totals = multiply(by_phase[elements], windows).reshape(len(result), -1)
        result[place] = finish(totals).reshape(result[place].shape)
    return result


def convolve_back(kernel: Kernel, gradient: Planes, shape: tuple[int, ...]) -> Planes:
    """The gradient at a convolution's input, of `shape`, taking its padding as constant."""
    rows, columns = kernel.rows.settled(shape[1]), kernel.columns.settled(shape[2])
    padded = _padded(np.zeros(shape), rows, columns, "zero")
    for (row, down), (column, across) in product(enumerate(rows.phases), enumerate(columns.phases)):
        part = np.ascontiguousarray(gradient[:, row :: rows.upsample, column :: columns.upsample])
        _, height, width = part.shape
        for vertical, horizontal in product(down, across):
            elements = (vertical.element,), (horizontal.element,)
            back = matrices(kernel.weights, elements, kernel.groups).swapaxes(1, 2)
            multiply = np.multiply if back.shape[2] == 1 else np.matmul  # the same, but quicker
            share = multiply(back, part.reshape(kernel.groups, -1, height * width))
            place = _reach(rows, vertical, 0, height), _reach(columns, horizontal, 0, width)
            padded[:, *place] += share.reshape(-1, height, width)
    return _unpadded(padded, rows, columns, shape)


def max_pool(planes: Planes, rows: Axis, columns: Axis) -> Planes:
    """A repeated edge never changes a window's greatest value, so it serves as the padding."""
    _, height, width = planes.shape
    rows, columns = rows.settled(height), columns.settled(width)
    planes = _padded(planes, rows, columns, "replicate")
    planes = reduce(np.maximum, (planes[:, each] for each in _reaches(rows, height)))
    return reduce(np.maximum, (planes[:, :, each] for each in _reaches(columns, width)))


def max_pool_back(planes: Planes, rows: Axis, columns: Axis, gradient: Planes) -> Planes:
    """The gradient at a pool's input, which goes to the first greatest value of each window."""
    _, height, width = planes.shape
    greatest = max_pool(planes, rows, columns)
    rows, columns = rows.settled(height), columns.settled(width)
    padded = _padded(planes, rows, columns, "replicate")
    result = np.zeros_like(padded)
    for place in product(_reaches(rows, height), _reaches(columns, width)):
        claimed = gradient * (padded[:, *place] == greatest)
        result[:, *place] += claimed
        gradient = gradient - claimed
    return _unpadded(result, rows, columns, planes.shape)


def to_planes(frame: NDArray[Any], channel_order: str = "rgb") -> Planes:
    """An RGB frame as planes in `channel_order`. Only three channels are taken for colours."""
    return _ordered(np.moveaxis(frame, -1, 0), channel_order)


def to_frame(planes: Planes, channel_order: str = "rgb") -> NDArray[Any]:
    """Planes in `channel_order` as an RGB frame."""
    return np.stack(list(_ordered(planes, channel_order)), axis=-1)


def _ordered(planes: Planes, channel_order: str) -> Planes:
    return planes[::-1] if channel_order == "bgr" and len(planes) == 3 else planes


def _padded(planes: Planes, rows: Axis, columns: Axis, edge: Edge) -> Planes:
    margins = [(0, 0), rows.margins(planes.shape[1]), columns.margins(planes.shape[2])]
    return np.pad(planes, margins, PAD_MODES[edge]) if np.any(margins) else planes


def _unpadded(padded: Planes, rows: Axis, columns: Axis, shape: tuple[int, ...]) -> Planes:
    return padded[:, _lead(rows) :, _lead(columns) :][:, : shape[1], : shape[2]]


def _lead(axis: Axis) -> int:
    """The margin before the frame."""
    return max(axis.before // axis.upsample, 0)


def _reach(axis: Axis, tap: Tap, first: int, count: int) -> slice:
    """The padded pixels that `tap` meets at `count` positions from `first`."""
    start = first * axis.stride + tap.offset + _lead(axis)
    return slice(start, start + count * axis.stride, axis.stride)


def _reaches(axis: Axis, length: int) -> list[slice]:
    return [_reach(axis, tap, 0, axis.positions(length)) for tap in axis.phases[0]]
