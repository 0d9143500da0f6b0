"""What each ONNX node becomes. A new kind is one entry in `LOWERINGS`.

A lowering's keyword parameters are the attributes that it honours. Any other is refused.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import ceil, floor
from pathlib import Path
from typing import Any

import numpy as np

from weights.geometry import Axis
from weights.importers import arithmetic, moves, windows
from weights.importers.builder import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    Builder,
    Picture,
    Streamed,
    one_of,
    require,
)
from weights.importers.moves import picture
from weights.importers.program import Operation, Program
from weights.keras_file import snake_case
from weights.resampling import HALF, Placement, Rounding, half_pixel
from weights.trees import Output

FLOAT_TYPES = 1, 10, 11, 16  # float32, float16, float64 and bfloat16
FITS = {"NOTSET": "floor", "VALID": "floor", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
PLACEMENTS: dict[str, Placement] = {
    "asymmetric": lambda output, scale: output / scale,
    "half_pixel": half_pixel,
    "pytorch_half_pixel": half_pixel,
    "tf_half_pixel_for_nn": lambda output, scale: (output + HALF) / scale,
}
ROUNDINGS: dict[str, Rounding] = {
    "ceil": ceil,
    "floor": floor,
    "round_prefer_ceil": lambda at: floor(at + HALF),
    "round_prefer_floor": lambda at: ceil(at - HALF),
}
# Nodes that only move the values of their first input.
MOVES = {
    *("DepthToSpace", "SpaceToDepth", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Expand", "Tile", "Slice", "Split", "Gather"),
}
# Nodes that may also work on constants alone, as they do on shapes.
FOLDED = {
    "Constant",
    "ConstantOfShape",
    "Range",
    "Equal",
    "Floor",
    "Ceil",
    "Mod",
    "ReduceProd",
    "Not",
}


def program(path: Path) -> Program:
    from weights.importers import onnx_file  # ONNX takes a third of a second to import

    model = onnx_file.read(path)
    constant, operations = set(model.constants), []
    for node in model.nodes:
        lowering, attributes = LOWERINGS.get(node.kind), node.attributes
        known = lowering or node.kind in MOVES | FOLDED
        if known and constant.issuperset(filter(None, node.inputs)) and node.kind != "Shape":
            lowering, attributes = partial(_fold, node.run), {}
            constant.update(node.outputs)
        elif node.kind in MOVES:
            lowering, attributes = partial(_move, node.run), {}
        elif node.kind == "Shape":
            constant.update(node.outputs)
        elif node.kind == "Upsample" or (node.kind == "Resize" and model.opset < 11):
            lowering = _upsample
        operations.append(
            Operation(
                name=node.name,
                kind=node.kind,
                lowering=lowering,
                arguments=[Output(name) if name else None for name in node.inputs],
                attributes=attributes,
                outputs=node.outputs,
            )
        )
    return Program(
        path=path,
        input=model.input,
        shape=model.shape,
        # Only a frame of six rows or columns at most can be read both ways.
        layouts=(CHANNELS_FIRST, CHANNELS_LAST)[:: -1 if "tf2" in model.producer else 1],
        operations=operations,
        output=model.output,
        constants=model.constants,
    )


def _fold(run: Callable[..., list[Any]], b: Builder, *constants: Any) -> list[Any]:
    return run(*constants)


def _move(run: Callable[..., list[Any]], b: Builder, x: Any, *settings: Any) -> list[Streamed]:
    require(not any(isinstance(each, Streamed) for each in settings), "a picture steers it")
    return [moves.moved(b, x, index) for index in run(moves.positions(x), *settings)]


def _shape(b: Builder, x: Any, *, start: int = 0, end: int | None = None) -> Any:
    b.reads_size = b.needs_multiples = True
    return np.array(x.shape[start:end], np.int64)


def _constants(*values: Any) -> None:
    require(not any(isinstance(each, Streamed) for each in values), "its weights are not constant")


def _axes(
    kernel: Any, strides: Any, dilations: Any, pads: Any, auto_pad: str, ceil_mode: int = 0
) -> list[Axis]:
    one_of("auto_pad", auto_pad, *FITS)
    require(min(pads) >= 0, f"pads={pads} is negative, which ONNX does not allow")
    fit = "ceil" if ceil_mode and FITS[auto_pad] == "floor" else FITS[auto_pad]
    return windows.axes_of(kernel, strides, dilations, pads, fit)


def _convolution(
    b: Builder,
    x: Streamed,
    weights: Any,
    bias: Any = None,
    *,
    kernel_shape: Any = None,
    strides: Any = (1, 1),
    dilations: Any = (1, 1),
    pads: Any = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Picture:
    _constants(weights, bias)
    axes = _axes(kernel_shape or weights.shape[2:], strides, dilations, pads, auto_pad)
    y, kernel = picture(b, x, CHANNELS_FIRST), weights.transpose(2, 3, 1, 0)
    return windows.convolution(b, y, kernel, 0 if bias is None else bias, axes, groups=group)


def _transposed(
    b: Builder,
    x: Streamed,
    weights: Any,
    bias: Any = None,
    *,
    kernel_shape: Any = None,
    strides: Any = (1, 1),
    dilations: Any = (1, 1),
    pads: Any = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Any = (0, 0),
    output_shape: Any = None,
) -> Picture:
    _constants(weights, bias)
    one_of("auto_pad", auto_pad, *FITS)
    axes = _axes(kernel_shape or weights.shape[2:], strides, dilations, pads, "NOTSET")
    y, lengths = picture(b, x, CHANNELS_FIRST), []
    for n, (axis, inputs) in enumerate(zip(axes, y.size[::-1], strict=True)):
        full = axis.span + output_padding[n]
        length = full - axis.before - axis.after
        if output_shape or auto_pad.startswith("SAME"):
            b.reads_size |= bool(output_shape)
            length = (
                output_shape[n - 2] - (inputs - 1) * axis.stride if output_shape else axis.stride
            )
            axes[n] = replace(
                axis, before=(max(full - length, 0) + (auto_pad != "SAME_UPPER")) // 2
            )
        lengths.append(length)
    # From [group, input, output, row, column].
    grouped = weights.reshape(group, -1, *weights.shape[1:]).transpose(3, 4, 1, 0, 2)
    kernel = grouped.reshape(*grouped.shape[:3], -1)
    return windows.transposed(b, y, kernel, 0 if bias is None else bias, axes, lengths, group)


def _pool(
    greatest: bool,
    b: Builder,
    x: Streamed,
    *,
    kernel_shape: Any,
    strides: Any = (1, 1),
    dilations: Any = (1, 1),
    pads: Any = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    storage_order: int = 0,  # of the indices, which nothing can read
) -> Picture:
    axes = _axes(kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    y = picture(b, x, CHANNELS_FIRST)
    if greatest:
        return windows.max_pool(b, y, axes)
    if count_include_pad and ceil_mode:  # the stated padding counts, and the overhang does not
        rows, columns = ((axis.before, axis.after) for axis in axes)
        y = windows.pad(b, y, rows, columns, part="pad")
        require(
            all(axis.kernel >= axis.after + axis.stride for axis in axes),
            "ceil_mode with count_include_pad is not supported for so much padding",
        )
        axes, count_include_pad = [replace(axis, before=0, after=0) for axis in axes], 0
    return windows.average_pool(b, y, axes, counts_padding=bool(count_include_pad))


def _resize(
    b: Builder,
    x: Streamed,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    antialias: int = 0,
    axes: Any = range(4),
    keep_aspect_ratio_policy: str = "stretch",
    # These three matter only with a mode that is refused, or give what the edge does anyway.
    cubic_coeff_a: float = 0,
    extrapolation_value: float = 0,
    exclude_outside: int = 0,
) -> Picture:
    require(
        coordinate_transformation_mode != "align_corners",
        "align_corners gives every pixel its own weights; export with align_corners=False",
    )
    one_of("mode", mode, "nearest", "linear")
    one_of("coordinate_transformation_mode", coordinate_transformation_mode, *PLACEMENTS)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    _constants(scales, sizes)
    y = picture(b, x)
    if sizes is not None and sizes.size:
        b.reads_size = True
        ratios = [Fraction(int(size), y.shape[n]) for n, size in zip(axes, sizes, strict=True)]
    else:
        ratios = [Fraction(float(scale)).limit_denominator(10_000) for scale in scales]
    by_axis = dict.fromkeys("nchw", Fraction(1))
    by_axis |= {y.axes[n]: ratio for n, ratio in zip(axes, ratios, strict=True)}
    require(by_axis["n"] == by_axis["c"] == 1, "it resizes the batch or the channels")
    one_of("antialias", antialias, 0, int(min(ratios) >= 1))
    nearest = ROUNDINGS[nearest_mode] if mode == "nearest" else None
    place = PLACEMENTS[coordinate_transformation_mode]
    return windows.resize(b, y, [by_axis["h"], by_axis["w"]], place, nearest)


def _upsample(b: Builder, x: Streamed, scales: Any, *, mode: str = "nearest") -> Picture:
    old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(b, x, None, scales, mode=mode, **old)  # type: ignore[arg-type]


def _pad(
    b: Builder,
    x: Streamed,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
) -> Picture:
    _constants(pads, value)
    widths = np.zeros((4, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    return windows.pad_axes(b, picture(b, x), widths, mode, value)


def _batch_normalisation(
    b: Builder,
    x: Streamed,
    *statistics: Any,
    epsilon: float = 1e-5,
    momentum: float = 0,
    spatial: int = 1,
    training_mode: int = 0,
) -> Picture:
    _constants(*statistics)
    one_of("spatial", spatial, 1)
    one_of("training_mode", training_mode, 0)
    gamma, beta, mean, variance = (each.astype(float) for each in statistics)
    return arithmetic.normalise(
        b, picture(b, x, CHANNELS_FIRST), gamma, beta, mean, variance, epsilon
    )


def _dropout(b: Builder, x: Any, ratio: Any = None, training: Any = None, *, seed: int = 0) -> Any:
    one_of("training_mode", bool(training), False)
    return x


def _cast(b: Builder, x: Any, *, to: int, saturate: int = 1) -> Any:
    require(to in FLOAT_TYPES, "it leaves floating point")
    return x


def _variadic(operation: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    return lambda b, *operands: operation(*first, b, *operands)


LOWERINGS: dict[str, Callable[..., Any]] = {
    **{
        kind: partial(arithmetic.named, snake_case(kind))
        for kind in (
            *(
                "Abs",
                "Celu",
                "Cos",
                "Elu",
                "Erf",
                "Erfc",
                "Exp",
                "Gelu",
                "HardSwish",
                "Log",
                "Mish",
            ),
            *("Reciprocal", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Softplus", "Softsign"),
            *("Sqrt", "Swish", "Tanh", "ThresholdedRelu"),
        )
    },
    **{
        kind: _variadic(arithmetic.pointwise, getattr(np, snake_case(kind).replace("_or", "")))
        for kind in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Pow", "Where")
    },
    "Add": arithmetic.add,
    "AveragePool": partial(_pool, False),
    "BatchNormalization": _batch_normalisation,
    "Cast": _cast,
    "CastLike": lambda b, x, like: x,
    "Clip": lambda b, x, min=None, max=None: arithmetic.clip(b, x, min, max),
    "Concat": lambda b, *parts, axis: arithmetic.concatenate(b, parts, axis),
    "Conv": _convolution,
    "ConvTranspose": _transposed,
    "Div": arithmetic.divide,
    "Dropout": _dropout,
    "HardSigmoid": partial(arithmetic.named, "hard_sigmoid", alpha=0.2),
    "Identity": lambda b, x: x,
    "LeakyRelu": lambda b, x, *, alpha=0.01: arithmetic.leak(b, x, alpha),
    "Max": _variadic(arithmetic.extreme, 1),
    "MaxPool": partial(_pool, True),
    "Mean": arithmetic.average,
    "Min": _variadic(arithmetic.extreme, -1),
    "Mul": arithmetic.multiply,
    "Neg": lambda b, x: arithmetic.multiply(b, x, -1),
    "PRelu": lambda b, x, slopes: arithmetic.leak(b, x, slopes),
    "Pad": _pad,
    "Relu": lambda b, x: arithmetic.clip(b, x, 0),
    "Resize": _resize,
    "Shape": _shape,
    "Sub": arithmetic.subtract,
    "Sum": arithmetic.add,
    "Transpose": lambda b, x, *, perm=None: moves.transpose(b, x, perm),
}
