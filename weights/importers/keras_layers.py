"""What each Keras layer becomes. A new kind is one entry in `LAYERS`.

A lowering's keyword parameters are the settings that it honours. Any other that is set is refused.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import floor
from typing import Any

import numpy as np

from weights import dpcm, graph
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
from weights.importers.functions import FUNCTIONS
from weights.importers.moves import picture
from weights.resampling import HALF, half_pixel
from weights.trees import leaves

# Settings that do not change what a trained layer computes.
IDLE = re.compile(
    r".*(initializer|regularizer|constraint)|(batch_)?input_shape|name|trainable|autocast|seed"
    r"|(renorm_)?momentum|synchronized|fused|rate|noise_shape|stddev|filters|function"
)
FLOAT_TYPE = re.compile(
    r"(^|'|mixed_)b?float(16|32|64)"
)  # and not a policy such as int8_from_float32


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    """Those that are in force. Every lowering's defaults are None or False, or else are stated."""
    return {
        key: value
        for key, value in config.items()
        if not (IDLE.fullmatch(key) or (key == "dtype" and FLOAT_TYPE.search(str(value))))
        and (any(each is not None for each in leaves(value)))
        and (value is not False or key == "approximate")
    }


def _laid_out(b: Builder, x: Streamed, data_format: str) -> Picture:
    return picture(
        b, x, CHANNELS_FIRST if data_format in ("channels_first", "NCHW") else CHANNELS_LAST
    )


def _axes(kernel: Any, strides: Any, padding: str, dilation: Any = (1, 1)) -> list[Any]:
    one_of("padding", padding, "same", "valid")
    return windows.axes_of(kernel, strides, dilation, fit="same" if padding == "same" else "floor")


def _activation(b: Builder, x: Any, *, activation: Any = "linear", inside: bool = False) -> Any:
    if isinstance(activation, dict):  # a function or a layer, where its name would have done
        kind, config = activation["class_name"], activation["config"]
        if kind in ("ReLU", "LeakyReLU", "ELU"):
            return LAYERS[kind](b, x, **settings_of(config))
        is_built_in = kind == "function" and str(activation.get("registered_name")) in (
            config,
            kind,
        )
        activation = config if is_built_in else activation.get("registered_name") or kind
    one_of("activation", activation, *ACTIVATIONS)
    return ACTIVATIONS[activation](b, x, part=activation if inside else "")


def _convolution(
    kind: str,
    b: Builder,
    x: Streamed,
    *,
    weights: list[Any],
    kernel_size: Any,
    strides: Any,
    padding: str,
    dilation_rate: Any = (1, 1),
    output_padding: Any = None,
    groups: int = 1,
    depth_multiplier: int = 1,
    use_bias: bool = False,
    activation: Any = "linear",
    data_format: str = "",
) -> Picture:
    axes = _axes(kernel_size, strides, padding, dilation_rate)
    _activation_is_known(activation)
    kernel, *rest = weights
    bias = rest.pop() if use_bias else 0
    y = _laid_out(b, x, data_format)
    if len(rest) != (kind == "separable"):
        raise ValueError("weights are missing")
    if kind == "transposed":
        forward, lengths = [], []
        for axis, extra in zip(axes, np.broadcast_to(output_padding, 2), strict=True):
            length = axis.stride if padding == "same" else max(axis.span, axis.stride)
            if extra is not None:
                length = (axis.span % 2 if padding == "same" else axis.span) + int(extra)
            before = max(axis.span - length, 0) // 2
            forward.append(replace(axis, fit="floor", before=before))
            lengths.append(length)
        y = windows.transposed(b, y, kernel.swapaxes(2, 3), bias, forward, lengths)
    elif kind == "dense":
        y = windows.convolution(b, y, kernel, bias, axes, groups=groups)
    else:
        each = kernel.reshape(*kernel.shape[:2], 1, y.channels * depth_multiplier)
        first = {"part": "depthwise", "bias": 0} if rest else {"bias": bias}
        y = windows.convolution(b, y, each, axes=axes, groups=y.channels, **first)
        y = b.conv(y, rest[0], bias) if rest else y
    return _activation(b, y, activation=activation, inside=True)


def _activation_is_known(activation: Any) -> None:
    """Checked first, so that it is named even where the shapes before it are only guesses."""
    if isinstance(activation, str):
        one_of("activation", activation, *ACTIVATIONS)


def _dense(
    b: Builder,
    x: Streamed,
    *,
    weights: list[Any],
    units: int,
    use_bias: bool = False,
    activation: Any = "linear",
) -> Picture:
    require(len(x.shape) == 4, "it is supported only on each pixel of a picture")
    y = picture(b, x, CHANNELS_LAST)
    kernel, bias = weights if use_bias else [*weights, np.zeros(units)]
    y = b.conv(y, kernel.reshape(1, 1, y.channels, units), bias)
    return _activation(b, y, activation=activation, inside=True)


def _pool(
    pool: Callable[..., Picture],
    b: Builder,
    x: Streamed,
    *,
    pool_size: Any,
    padding: str,
    strides: Any = None,
    data_format: str = "",
) -> Picture:
    axes = _axes(pool_size, strides or pool_size, padding)
    return pool(b, _laid_out(b, x, data_format), axes)


def _scaled(b: Builder, x: Picture, scales: list[Fraction], interpolation: str) -> Picture:
    one_of("interpolation", interpolation, "nearest", "bilinear")
    nearest = (lambda at: floor(at + HALF)) if interpolation == "nearest" else None
    return windows.resize(b, x, scales, half_pixel, nearest)


def _upsampling(
    b: Builder, x: Streamed, *, size: Any, interpolation: str = "nearest", data_format: str = ""
) -> Picture:
    return _scaled(b, _laid_out(b, x, data_format), list(map(Fraction, size)), interpolation)


def _resizing(
    b: Builder,
    x: Streamed,
    *,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    data_format: str = "",
    fill_mode: str = "",  # these two matter only with an option that is refused
    fill_value: float = 0,
) -> Picture:
    y, b.reads_size = _laid_out(b, x, data_format), True
    return _scaled(
        b, y, [Fraction(height, y.size.height), Fraction(width, y.size.width)], interpolation
    )


def _zero_padding(b: Builder, x: Streamed, *, padding: Any, data_format: str = "") -> Picture:
    return windows.pad(b, _laid_out(b, x, data_format), *padding)


def _cropping(b: Builder, x: Streamed, *, cropping: Any, data_format: str = "") -> Picture:
    return _zero_padding(b, x, padding=np.negative(cropping), data_format=data_format)


def _on_channels(b: Builder, x: Streamed, axis: Any) -> Picture:
    y = picture(b, x)
    require([y.axes[n] for n in np.ravel(axis)] == ["c"], f"axis={axis} is not the channels'")
    return y


def _batch_normalisation(
    b: Builder,
    x: Streamed,
    *,
    weights: list[Any],
    axis: Any,
    epsilon: float,
    center: bool = False,
    scale: bool = False,
) -> Picture:
    *learnt, mean, variance = weights
    gamma, beta = learnt.pop(0) if scale else 1.0, learnt.pop(0) if center else 0.0
    return arithmetic.normalise(b, _on_channels(b, x, axis), gamma, beta, mean, variance, epsilon)


def _normalisation(
    b: Builder,
    x: Streamed,
    *,
    axis: Any = None,
    weights: Any = None,
    mean: Any = None,
    variance: Any = None,
    invert: bool = False,
) -> Picture:
    y = picture(b, x) if axis is None else _on_channels(b, x, axis)
    mean, variance = map(np.ravel, weights[:2] if mean is None else (mean, variance))
    deviation = np.maximum(np.sqrt(variance), 1e-7)
    return arithmetic.gain(
        b, y, *((deviation, mean) if invert else (1 / deviation, -mean / deviation))
    )


def _rescaling(b: Builder, x: Streamed, *, scale: Any, offset: Any = 0) -> Picture:
    return arithmetic.gain(b, picture(b, x), scale, offset)


def _relu(
    b: Builder,
    x: Streamed,
    *,
    max_value: Any = None,
    negative_slope: Any = 0,
    threshold: Any = 0,
    part: str = "",
) -> Picture:
    if not (threshold or negative_slope):
        return arithmetic.clip(b, x, 0, max_value, part)
    if not threshold and max_value is None:
        return arithmetic.leak(b, x, negative_slope, part)

    def curve(v: Any) -> Any:
        return np.where(v > threshold, v, negative_slope * (v - threshold)).clip(None, max_value)

    return arithmetic.table(b, x, curve, part=part)


def _leaky_relu(
    b: Builder, x: Streamed, alpha: Any = 0.2, *, negative_slope: Any = None, part: str = ""
) -> Picture:
    return arithmetic.leak(b, x, alpha if negative_slope is None else negative_slope, part)


def _column_recurrence(b: Builder, x: Streamed, *, weights: list[Any]) -> Picture:
    y = picture(b, x, CHANNELS_LAST)
    logit, direct, gain = (each.reshape(y.channels) for each in weights)
    rate = graph.LEAST_RATE + (1 - graph.LEAST_RATE) * FUNCTIONS["sigmoid"](logit)
    return b.add(graph.Recurrence, [y], rate=rate, direct=direct, gain=gain)


def _dpcm(b: Builder, x: Streamed, *, bits: int) -> Picture:
    one_of("bits", bits, *dpcm.CODE_BITS)
    return b.add(graph.Dpcm, [picture(b, x, CHANNELS_LAST)], bits=bits)


def _same(b: Builder, x: Any, *, part: str = "", data_format: str = "") -> Any:
    return x


def _merge(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, inputs: operation(b, *inputs)


ACTIVATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(arithmetic.named, name) for name in FUNCTIONS},
    "hard_sigmoid_2": partial(arithmetic.named, "hard_sigmoid", alpha=0.2),  # as Keras 2 has it
    "leaky_relu": _leaky_relu,
    "linear": _same,
    "relu": _relu,
    "relu6": partial(_relu, max_value=6),
}

LAYERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Dropout", "SpatialDropout2D", "AlphaDropout", "GaussianDropout"], _same),
    **dict.fromkeys(["GaussianNoise", "Identity"], _same),
    "Activation": _activation,
    "Add": _merge(arithmetic.add),
    "Average": _merge(arithmetic.average),
    "AveragePooling2D": partial(_pool, partial(windows.average_pool, counts_padding=False)),
    "BatchNormalization": _batch_normalisation,
    "Concatenate": arithmetic.concatenate,
    "Conv2D": partial(_convolution, "dense"),
    "Conv2DTranspose": partial(_convolution, "transposed"),
    "Cropping2D": _cropping,
    "Dense": _dense,
    "DepthwiseConv2D": partial(_convolution, "depthwise"),
    "ELU": ACTIVATIONS["elu"],
    "FlareNet>ColumnRecurrence": _column_recurrence,
    "FlareNet>Dpcm": _dpcm,
    "LeakyReLU": _leaky_relu,
    "MaxPooling2D": partial(_pool, windows.max_pool),
    "Maximum": _merge(partial(arithmetic.extreme, 1)),
    "Minimum": _merge(partial(arithmetic.extreme, -1)),
    "Multiply": _merge(arithmetic.multiply),
    "Normalization": _normalisation,
    "PReLU": lambda b, x, *, weights, shared_axes=None: arithmetic.leak(b, x, weights[0]),
    "Permute": lambda b, x, *, dims: moves.transpose(b, x, [0, *dims]),
    "ReLU": _relu,
    "Rescaling": _rescaling,
    "Reshape": lambda b, x, *, target_shape: moves.move(
        b, x, lambda index: index.reshape(len(index), *target_shape)
    ),
    "Resizing": _resizing,
    "SeparableConv2D": partial(_convolution, "separable"),
    "Subtract": _merge(arithmetic.subtract),
    "ThresholdedReLU": lambda b, x, *, theta: _relu(b, x, threshold=theta),
    "UpSampling2D": _upsampling,
    "ZeroPadding2D": _zero_padding,
}
