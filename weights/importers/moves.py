"""Operations that only move values: reshaping, transposing, tiling, slicing and the like.

Exporters spell depth-to-space, nearest upsampling, cropping and a choice of channels in many ways.
So the moves are done on an array of positions, and the pattern that results becomes convolutions
whose weights are 0 and 1.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from weights.geometry import Axis, meeting
from weights.importers.builder import (
    LAYOUTS,
    Builder,
    Moved,
    Padding,
    Picture,
    Streamed,
    UnsupportedError,
    require,
)
from weights.names import plain_name

MAX_BLOCK = 8  # pixels a side, of the pattern that repeats
MAX_POSITIONS = 1 << 29

Index = NDArray[Any]


class Pattern(NamedTuple):
    rows: Axis
    columns: Axis
    # For each `[output channel, row phase, column phase]`: its kernel row and column, and channel.
    taps: tuple[Index, Index, Index]


def positions(x: Streamed) -> Index:
    if isinstance(x, Moved):
        return x.index
    require(prod(x.shape) <= MAX_POSITIONS, f"it rearranges more than {MAX_POSITIONS} values")
    index = np.arange(prod(x.shape), dtype=np.int32).reshape(x.batch, x.channels, *x.size[::-1])
    return index.transpose(["nchw".index(axis) for axis in x.axes])


def source_of(x: Streamed) -> Picture:
    return x.source if isinstance(x, Moved) else x


def moved(b: Builder, x: Streamed, index: Index) -> Moved:
    b.reads_size = True
    return Moved(source=source_of(x), index=index, layer=b.layer)


def move(b: Builder, x: Streamed, how: Callable[[Index], Index]) -> Moved:
    return moved(b, x, how(positions(x)))


def transpose(b: Builder, x: Streamed, order: Sequence[int] | None = None) -> Streamed:
    order = order or range(len(x.shape))[::-1]
    if isinstance(x, Moved):
        return moved(b, x, x.index.transpose(order))
    return replace(x, axes="".join(x.axes[axis] for axis in order))


def depth_to_space(index: Index, block: int) -> Index:
    """In TensorFlow's order, channels last."""
    batch, height, width, _ = index.shape
    blocks = index.reshape(batch, height, width, block, block, -1)
    return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, -1)


def space_to_depth(index: Index, block: int) -> Index:
    batch, height, width, _ = index.shape
    blocks = index.reshape(batch, height // block, block, width // block, block, -1)
    return blocks.swapaxes(2, 3).reshape(batch, height // block, width // block, -1)


def picture(b: Builder, x: Any, axes: str | None = None) -> Picture:
    """`x` as a node's output: in the layout `axes`, or else in whichever makes it simplest."""
    require(isinstance(x, Streamed), "it has a constant where a picture should be")
    if isinstance(x, Picture):
        if axes in (None, x.axes):
            return x
        x = moved(b, x, positions(x))
    patterns = {}
    for layout in [axes] if axes else LAYOUTS:
        with suppress(ValueError):
            patterns[layout] = _pattern(x, layout)
    if not patterns:
        reason = f"it moves values in no pattern that repeats within {MAX_BLOCK} pixels"
        raise UnsupportedError(reason, x.layer)
    layout = min(patterns, key=lambda each: patterns[each].taps[0].size)
    if layout not in x.lowered:
        whole = _convolutions(b, x, patterns[layout])
        height, width = (x.shape[layout.index(axis)] for axis in "hw")
        rows, columns = (0, height - whole.size.height), (0, width - whole.size.width)
        crop = Padding(rows, columns, "zero", f"{x.layer}_crop")  # of a last, partial block
        x.lowered[layout] = replace(
            whole, axes=layout, padding=crop if any(rows + columns) else whole.padding
        )
    return x.lowered[layout]


def _pattern(x: Moved, layout: str) -> Pattern:
    (width, height), channels = x.source.size, x.source.channels
    index = x.index.transpose([layout.index(axis) for axis in "nchw"])
    if len(index) != x.source.batch or not index.size:
        raise ValueError("it is not a batch of pictures")
    index = index[0]
    row_phases, down = _repeat(index[0, :, 0] // width % height, height)
    column_phases, across = _repeat(index[0, 0] % width, width)

    block = index[:, :row_phases, :column_phases]
    channel, row, column = np.unravel_index(block, (channels, height, width))
    top, row_phase = np.divmod(np.arange(index.shape[1]), row_phases)
    left, column_phase = np.divmod(np.arange(index.shape[2]), column_phases)
    top, left = top * down, left * across
    starts = top[:, None] * width + left
    inside = (row.max(axis=(0, 2))[row_phase] + top).max() < height
    inside &= (column.max(axis=(0, 1))[column_phase] + left).max() < width
    if not inside or not all(
        (plane - starts == first[row_phase][:, column_phase]).all()
        for plane, first in zip(index, block, strict=True)
    ):
        raise ValueError("the blocks differ")
    if max(np.ptp(row), np.ptp(column)) >= MAX_BLOCK:
        raise ValueError("a block is scattered")

    rows, row_taps = meeting(row, np.arange(row_phases)[:, None], stride=down)
    columns, column_taps = meeting(column, np.arange(column_phases), stride=across)
    return Pattern(
        rows.with_positions(int(top[-1]) + 1 - height),
        columns.with_positions(int(left[-1]) + 1 - width),
        (row_taps, column_taps, channel),
    )


def _repeat(sources: Index, length: int) -> tuple[int, int]:
    """After how many outputs the pattern along an axis repeats, and how many inputs further on."""
    for phases in range(1, MAX_BLOCK + 1):
        strides = set((sources[phases:] - sources[:-phases]).tolist()) or {min(length, MAX_BLOCK)}
        if len(strides) == 1 and 0 < min(strides) <= MAX_BLOCK:
            return phases, min(strides)
    raise ValueError("it does not repeat")


def _convolutions(b: Builder, moved: Moved, pattern: Pattern) -> Picture:
    """A grouped convolution moves the pixels. A choice of channels goes before or after it, and
    usually folds into a neighbour."""
    rows, columns, (row, column, channel) = pattern
    x, outputs = moved.source, len(channel)
    b.needs_multiples |= any(axis.stride > axis.kernel for axis in (rows, columns))

    def chosen(x: Picture, channels: Index) -> Picture:
        if np.array_equal(channels, range(x.channels)):
            return x
        name = plain_name(f"{moved.layer}_channels", b.nodes)
        return b.conv(x, np.eye(x.channels)[None, None, :, channels], name=name, useful=0)

    if rows == columns == Axis():
        return chosen(x, channel.ravel())
    channel, row, column = (each.reshape(outputs, -1) for each in (channel, row, column))
    order = np.arange(outputs)
    uses = np.bincount(channel[:, 0], minlength=x.channels)
    if np.ptp(channel, axis=1).any():  # each output draws on a channel for each of its phases
        x, groups, inputs = chosen(x, channel.ravel()), outputs, np.arange(channel.shape[1])
    elif uses.min() == uses.max() > 1:  # each input feeds several outputs
        order, groups, inputs = np.argsort(channel[:, 0], kind="stable"), x.channels, np.arange(1)
    else:
        x, groups, inputs = chosen(x, channel[:, 0]), outputs, np.arange(1)

    weights = np.zeros((rows.kernel, columns.kernel, len(inputs), outputs))
    weights[row[order], column[order], inputs, np.arange(outputs)[:, None]] = 1
    x = b.conv(
        x,
        weights,
        rows=rows,
        columns=columns,
        name=plain_name(moved.layer, b.nodes),
        groups=groups,
        denominator=1 if x.channels == outputs else None,
        useful=0,
    )
    return chosen(x, np.argsort(order))
