"""Operations on a window of pixels: convolutions, pools, resizing and padding."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from weights.geometry import Axis, Edge
from weights.graph import Floats, Function, MaxPool, Multiply
from weights.importers.builder import Builder, Padding, Picture, require
from weights.importers.moves import MAX_BLOCK
from weights.network import reflects
from weights.resampling import Placement, Rounding, resampling


def axes_of(
    kernels: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    fit: Any = "floor",
) -> list[Axis]:
    """The rows' and the columns'. `pads` are top, left, bottom and right."""
    require(len(kernels) == 2, "it is not two-dimensional")
    axes = [
        Axis(
            kernel=int(kernels[n]),
            stride=int(strides[n]),
            dilation=int(dilations[n]),
            before=int(pads[n]),
            after=int(pads[n + 2]),
            fit=fit,
        )
        for n in range(2)
    ]
    # Without a stride, the padding is the same for every frame.
    return [axis.settled(2 * axis.span) if axis.stride == 1 else axis for axis in axes]


def convolution(
    b: Builder,
    x: Picture,
    weights: Floats,
    bias: Floats | float,
    axes: Sequence[Axis],
    **fields: Any,
) -> Picture:
    """`weights` is `[row, column, input, output]`. It absorbs the padding of `x` where it can."""
    if x.padding and all(axis.fit == "floor" and axis.upsample == 1 for axis in axes):
        margins = x.padding.rows, x.padding.columns
        merged = [
            replace(axis, before=axis.before + before, after=axis.after + after)
            for axis, (before, after) in zip(axes, margins, strict=True)
        ]
        adds_up = np.min(margins) >= 0 and x.padding.edge == fields.get("edge", "zero")
        if (adds_up or not any(axis.is_padded for axis in axes)) and (
            x.padding.edge != "reflect" or all(map(reflects, merged))
        ):
            fields["edge"] = x.padding.edge
            x, axes = replace(x, padding=None), merged
    return b.conv(x, weights, bias, *axes, **fields)


def transposed(
    b: Builder,
    x: Picture,
    weights: Floats,
    bias: Floats | float,
    forward: Sequence[Axis],
    lengths: Sequence[int],
    groups: int = 1,
) -> Picture:
    """Each pixel adds `weights` to the output, `stride` apart. The first `before` outputs are
    dropped, and `(n - 1) * stride + length` are kept."""
    real, axes, surplus = weights.size, [], []
    for along, (axis, length) in enumerate(zip(forward, lengths, strict=True)):
        if len({tap * axis.dilation % axis.stride for tap in range(axis.kernel)}) < axis.stride:
            # Some outputs meet no tap and are just the bias, so they get one of zero.
            full = np.zeros((max(axis.span, axis.stride), *weights.swapaxes(0, along).shape[1:]))
            full[: axis.span : axis.dilation] = weights.swapaxes(0, along)
            weights, axis = full.swapaxes(0, along), replace(axis, kernel=len(full), dilation=1)
        spread = replace(axis, stride=1, upsample=axis.stride, before=axis.span - 1 - axis.before)
        axes.append(spread.with_positions((length - 1) // axis.stride))
        surplus.append(-length % axis.stride)
    useful = real / weights.size
    y = b.conv(x, weights[::-1, ::-1], bias, *axes, groups=groups, useful=useful)
    return pad(b, y, (0, -surplus[0]), (0, -surplus[1]), part="crop")


def pad(
    b: Builder,
    x: Picture,
    rows: Sequence[int],
    columns: Sequence[int],
    edge: Edge = "zero",
    part: str = "",
) -> Picture:
    (top, bottom), (left, right) = map(int, rows), map(int, columns)
    if not any((top, bottom, left, right)):
        return x
    layer = f"{b.layer}_{part}" if part else b.layer
    return replace(b.padded(x), padding=Padding((top, bottom), (left, right), edge, layer))


def pad_axes(b: Builder, x: Picture, widths: Any, mode: str, value: Any = None) -> Picture:
    """`widths` has a pair for each axis of `x`, and `mode` is NumPy's name for the edge."""
    by_axis = dict(zip(x.axes, np.broadcast_to(widths, (4, 2)).tolist(), strict=True))
    require(not any(by_axis["n"] + by_axis["c"]), "it pads the batch or the channels")
    require(not np.any(value), "it pads with a constant other than zero")
    edges: dict[str, Edge] = {"constant": "zero", "edge": "replicate", "reflect": "reflect"}
    if np.max(widths) <= 1:  # one mirrored pixel is the edge itself
        edges["symmetric"] = "replicate"
    require(mode in edges, f"mode={mode!r} is not supported")
    return pad(b, x, by_axis["h"], by_axis["w"], edges[mode])


def max_pool(b: Builder, x: Picture, axes: Sequence[Axis]) -> Picture:
    _check_pool(axes)
    require(max(axis.kernel for axis in axes) <= 32, "its window is over 32 pixels a side")
    return b.add(MaxPool, [x], rows=axes[0], columns=axes[1])


def average_pool(b: Builder, x: Picture, axes: Sequence[Axis], *, counts_padding: bool) -> Picture:
    _check_pool(axes)
    rows, columns = axes
    area = rows.kernel * columns.kernel

    def mean(x: Picture, **fields: Any) -> Picture:
        weights = np.full((rows.kernel, columns.kernel, 1, x.channels), 1 / area)
        return convolution(b, x, weights, 0, axes, groups=x.channels, denominator=area, **fields)

    padded = [axis for axis in axes if axis.is_padded]
    if counts_padding or not padded:
        return mean(x)
    if all(axis.kernel <= 2 for axis in padded):  # the mean of one pixel is that of it twice over
        return mean(x, edge="replicate")
    # Pooling a frame of ones tells how much of each window is inside the frame.
    x = b.padded(x)
    ones = b.conv(x, np.zeros((1, 1, x.channels, 1)), 1, part="ones", relu=True, useful=0)
    gain = b.add(
        Function,
        [mean(ones, part="inside", useful=0)],
        "gain",
        function=lambda inside: area / np.rint(inside * area).clip(1, area),
        domain=1.0,
        bound=area,
    )
    return b.add(Multiply, [mean(x, part="padded"), gain])


def _check_pool(axes: Sequence[Axis]) -> None:
    require(all(axis.dilation == 1 for axis in axes), "a dilated pool is not supported")
    require(
        all(max(axis.before, axis.after) < axis.kernel for axis in axes),
        "some of its windows hold only padding",
    )


def resize(
    b: Builder,
    x: Picture,
    scales: Sequence[Fraction],
    place: Placement,
    nearest: Rounding | None,
) -> Picture:
    """Bilinear, unless `nearest` says how to round a place to a pixel."""
    require(
        all(0 < scale.numerator <= 2 * MAX_BLOCK >= scale.denominator for scale in scales),
        f"its scales are not ratios of whole numbers up to {2 * MAX_BLOCK}",
    )
    down, across = (resampling(scale, place, nearest) for scale in scales)
    b.needs_multiples |= any(min(scale.numerator, scale.denominator) > 1 for scale in scales)
    axes = [down.axis, across.axis]
    if axes == [Axis(), Axis()]:
        return x
    return b.conv(
        x,
        np.tile(np.outer(down.kernel, across.kernel)[:, :, None, None], x.channels),
        0,
        *axes,
        groups=x.channels,
        edge="replicate" if any(axis.is_padded for axis in axes) else "zero",
        denominator=down.denominator * across.denominator,
        useful=float(not nearest),
    )
