"""What each operation on tensors becomes: `keras.ops` in Keras 3, and TensorFlow's in Keras 2."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from weights.importers import arithmetic, moves, windows
from weights.importers.builder import Builder, Picture, Streamed, one_of
from weights.importers.keras_layers import ACTIVATIONS
from weights.importers.moves import picture


def _blocks(
    how: Callable[[Any, int], Any], b: Builder, x: Streamed, block_size: int, data_format: str = ""
) -> Streamed:
    one_of("data_format", data_format, "", "NHWC", "channels_last")
    return moves.move(b, x, lambda index: how(index, block_size))


def _pad(
    b: Builder,
    x: Streamed,
    paddings: Any = None,
    mode: str = "constant",
    constant_values: Any = None,
    *,
    pad_width: Any = None,
) -> Picture:
    widths = pad_width if paddings is None else paddings
    return windows.pad_axes(b, picture(b, x), widths, mode.lower(), constant_values)


def _clip(
    b: Builder,
    x: Streamed,
    clip_value_min: Any = None,
    clip_value_max: Any = None,
    *,
    x_min: Any = None,
    x_max: Any = None,
) -> Picture:
    limits = (x_min, x_max) if clip_value_min is None else (clip_value_min, clip_value_max)
    return arithmetic.clip(b, x, *limits)


def _slice(b: Builder, x: Streamed, key: Any = None, *, slice_spec: Any = None) -> Streamed:
    def part(each: Any) -> Any:
        return slice(each["start"], each["stop"], each["step"]) if isinstance(each, dict) else each

    key = slice_spec if key is None else key
    return moves.move(
        b, x, lambda index: index[tuple(map(part, key if isinstance(key, list) else [key]))]
    )


def _binary(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, x, y: operation(b, x, y)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **ACTIVATIONS,
    **dict.fromkeys(["clip", "clip_by_value"], _clip),
    **dict.fromkeys(["concat", "concatenate"], arithmetic.concatenate),
    **dict.fromkeys(["divide", "true_divide", "truediv"], arithmetic.divide),
    **dict.fromkeys(["get_item", "getitem"], _slice),
    **dict.fromkeys(["pow", "power"], _binary(partial(arithmetic.pointwise, np.power))),
    "add": _binary(arithmetic.add),
    "argmax": arithmetic.argmax,
    "cast": ACTIVATIONS["linear"],
    "depth_to_space": partial(_blocks, moves.depth_to_space),
    "identity": ACTIVATIONS["linear"],
    "maximum": _binary(partial(arithmetic.extreme, 1)),
    "minimum": _binary(partial(arithmetic.extreme, -1)),
    "multiply": _binary(arithmetic.multiply),
    "negative": lambda b, x: arithmetic.multiply(b, x, -1),
    "pad": _pad,
    "repeat": lambda b, x, repeats, axis: moves.move(
        b, x, lambda index: index.repeat(repeats, axis)
    ),
    "space_to_depth": partial(_blocks, moves.space_to_depth),
    "subtract": arithmetic.subtract,
    "transpose": lambda b, x, perm=None, axes=None: moves.transpose(b, x, perm or axes),
}
