"""Operations on one pixel at a time. Any operand may be a constant."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from inspect import signature
from math import inf
from typing import Any

import numpy as np

from weights.graph import WHITE, Add, ArgMax, Concat, Floats, Function, Leak, Multiply, Node
from weights.importers.builder import Builder, Curve, Moved, Picture, Streamed, one_of, require
from weights.importers.functions import DOMAINS, FUNCTIONS
from weights.importers.moves import moved, picture, positions, source_of
from weights.network import MAX_INPUTS


def by_channel(x: Picture, constant: Any) -> Floats:
    """A constant that broadcasts against `x`, as a value for each channel."""
    values = np.asarray(constant, float)
    values = values.reshape((1,) * (4 - values.ndim) + values.shape)
    values = np.moveaxis(values, x.axes.index("c"), 0)
    values = values.reshape(len(values), -1)
    require((values == values[:, :1]).all(), "its constant differs from pixel to pixel")
    require(len(values) in (1, x.channels), "its constant has more channels than its input")
    return np.broadcast_to(values[:, 0], x.channels)


def gain(b: Builder, x: Picture, scale: Any = 1.0, offset: Any = 0.0) -> Picture:
    """`scale` and `offset` are numbers, or have one for each channel."""
    scale, offset = (np.broadcast_to(np.ravel(each), x.channels) for each in (scale, offset))
    if not (np.isfinite(scale).all() and np.isfinite(offset).all()):
        raise ValueError("it divides by zero")
    if (scale == 1).all() and not offset.any():
        return x
    uniform = not (np.ptp(scale) or np.ptp(offset))
    return _each(
        b,
        x,
        lambda x: b.conv(x, scale.reshape(1, 1, 1, -1), offset, groups=x.channels),
        (lambda values: values * scale[0] + offset[0]) if uniform else None,
    )


def normalise(
    b: Builder, x: Picture, gamma: Any, beta: Any, mean: Any, variance: Any, epsilon: float
) -> Picture:
    scale = gamma / np.sqrt(variance + epsilon)
    return gain(b, x, scale, beta - mean * scale)


def argmax(b: Builder, x: Streamed, axis: int | None = None, keepdims: bool = False) -> Picture:
    y = picture(b, x)
    require(axis is not None and y.axes[axis] == "c", f"axis={axis} is not the channels'")
    require(keepdims, "it drops the channels' axis; set keepdims")
    require(y.channels <= WHITE + 1, f"it has more than {WHITE + 1} classes")
    return b.add(ArgMax, [y], channels=1)


def clip(b: Builder, x: Streamed, low: Any = None, high: Any = None, part: str = "") -> Picture:
    require(not any(isinstance(end, Streamed) for end in (low, high)), "its limits vary")
    low, high = (
        np.asarray(e if end is None else end, float).item() for end, e in ((low, -inf), (high, inf))
    )
    # Exporters write the largest float for no limit.
    low, high = (end if abs(end) < 65504 else end * inf for end in (low, high))
    if low == 0 < high:
        relu = partial(b.add, Add, part=part, relu=True, ceiling=high)
        return _each(b, picture(b, x), lambda x: relu([x]), lambda values: values.clip(0, high))
    return table(b, x, lambda values: values.clip(low, high), max(abs(low), abs(high)), part)


def leak(b: Builder, x: Streamed, slopes: Any, part: str = "") -> Picture:
    x = picture(b, x)
    require(not isinstance(slopes, Streamed), "its slopes are not constant")
    slopes = by_channel(x, slopes)
    if not slopes.any():
        return clip(b, x, 0, part=part)
    curve = None if np.ptp(slopes) else lambda values: np.where(values < 0, slopes[0], 1) * values
    return _each(b, x, lambda x: b.add(Leak, [x], part, slopes=slopes), curve)


def table(b: Builder, x: Streamed, curve: Curve, domain: float = inf, part: str = "") -> Picture:
    function = partial(b.add, Function, part=part, function=curve, domain=domain or inf)
    return _each(b, picture(b, x), lambda x: function([x]), curve)


def named(
    name: str, b: Builder, x: Streamed, *settings: Any, part: str = "", **more: Any
) -> Picture:
    """One of `FUNCTIONS`."""
    function = FUNCTIONS[name]
    for attribute in more.keys() - signature(function).parameters:
        one_of(attribute, more[attribute])
    return table(b, x, lambda v: function(v, *settings, **more), DOMAINS.get(name, inf), part)


def add(b: Builder, *terms: Any) -> Picture:
    pictures, constants = _operands(b, terms)
    require(len(pictures) <= MAX_INPUTS, f"it has more than {MAX_INPUTS} inputs")
    total = b.add(Add, _widened(b, pictures)) if len(pictures) > 1 else pictures[0]
    return gain(b, total, offset=sum(by_channel(total, each) for each in constants))


def average(b: Builder, *terms: Any) -> Picture:
    return gain(b, add(b, *terms), 1 / len(terms))


def subtract(b: Builder, x: Any, y: Any) -> Picture:
    pictures, constants = _operands(b, [x, y])
    if not constants:
        return b.add(Add, _widened(b, pictures), subtracts=True)
    sign = 1 if isinstance(x, Streamed) else -1
    return gain(b, pictures[0], sign, -sign * by_channel(pictures[0], constants[0]))


def multiply(b: Builder, *factors: Any) -> Picture:
    def product(x: Picture, y: Picture) -> Picture:
        wide, narrow = sorted([x, y], key=lambda each: -each.channels)
        if narrow.channels not in (1, wide.channels):
            raise ValueError("the channels differ")
        return _of_one_source(b, np.multiply, [x, y]) or b.add(Multiply, [wide, narrow])

    pictures, constants = _operands(b, factors)
    result = reduce(product, pictures)
    return gain(b, result, np.prod([by_channel(result, each) for each in constants], axis=0))


def divide(b: Builder, x: Any, y: Any) -> Picture:
    if isinstance(y, Streamed):
        return pointwise(np.divide, b, x, y)
    return multiply(b, x, 1 / np.asarray(y, float))


def extreme(sign: int, b: Builder, *operands: Any) -> Picture:
    """The greatest of the operands, or with a `sign` of -1 the least."""
    function = np.maximum if sign > 0 else np.minimum

    def pair(x: Picture, y: Picture) -> Picture:
        if curve := _of_one_source(b, function, [x, y]):
            return curve
        excess = clip(b, subtract(b, x, y), 0)
        return add(b, y, excess) if sign > 0 else subtract(b, x, excess)

    pictures, constants = _operands(b, operands)
    result = reduce(pair, pictures)
    for constant in constants:
        limit = by_channel(result, constant)
        require(not np.ptp(limit), "its limit differs from channel to channel")
        result = clip(b, result, limit[0]) if sign > 0 else clip(b, result, None, limit[0])
    return result


def pointwise(function: Callable[..., Any], b: Builder, *operands: Any) -> Picture:
    """Any function, so long as its operands are numbers or curves of one and the same picture."""
    result = _of_one_source(b, function, operands)
    require(result, "it is supported only on functions of one picture, and single numbers")
    assert result
    return result


def concatenate(b: Builder, parts: Sequence[Any], axis: int) -> Streamed:
    require(all(isinstance(x, Streamed) for x in parts), "it joins a constant to a picture")
    plain = all(isinstance(x, Picture) for x in parts) and parts[0].axes[axis] == "c"
    sources = {(source_of(x).node, source_of(x).padding) for x in parts}
    if not plain and len(sources) == 1:
        return moved(b, parts[0], np.concatenate([positions(x) for x in parts], axis))
    pictures, _ = _operands(b, parts)
    require(pictures[0].axes[axis] == "c", "it joins pictures along another axis than the channels")
    require(len(pictures) <= MAX_INPUTS, f"it has more than {MAX_INPUTS} inputs")
    if len(pictures) == 1:
        return pictures[0]
    return b.add(Concat, pictures, channels=sum(x.channels for x in pictures))


def _operands(b: Builder, operands: Sequence[Any]) -> tuple[list[Picture], list[Any]]:
    """The pictures, all in one layout, and the constants."""
    streamed = [x for x in operands if isinstance(x, Streamed)]
    axes = picture(b, min(streamed, key=lambda x: isinstance(x, Moved))).axes
    constants = [x for x in operands if not isinstance(x, Streamed)]
    return [picture(b, x, axes) for x in streamed], constants


def _widened(b: Builder, pictures: list[Picture]) -> list[Picture]:
    """A picture of one channel is repeated, to have as many as the others."""
    channels = max(x.channels for x in pictures)
    ones = np.ones((1, 1, 1, channels))
    return [
        x if x.channels == channels else b.conv(x, ones, part="wide", useful=0) for x in pictures
    ]


def _each(
    b: Builder, x: Picture, make: Callable[[Picture], Picture], curve: Curve | None
) -> Picture:
    """`make(x)`, ahead of any padding that only drops or copies pixels."""
    waits = x.padding and (x.padding.edge != "zero" or np.max(x.padding[:2]) <= 0)
    result = make(replace(x, padding=None) if waits else x)
    if curve:
        b.curves[result.node.name] = curve
    return replace(result, padding=x.padding) if waits else result


def _of_one_source(
    b: Builder, function: Callable[..., Any], operands: Sequence[Any]
) -> Picture | None:
    """One table for `function`, if it can be. Exporters spell SiLU, GELU and others this way."""
    pictures, constants = _operands(b, operands)
    if any(np.size(each) != 1 for each in constants) or len({x.padding for x in pictures}) > 1:
        return None
    pictures = [b.padded(x) for x in pictures]
    lineages = [_lineage(b, x.node) for x in pictures]
    shared = [name for name in lineages[0] if all(name in each for each in lineages)]
    if not shared:
        return None
    paths = iter(lineage[shared[0]] for lineage in lineages)
    arguments = [next(paths) if isinstance(x, Streamed) else np.asarray(x).item() for x in operands]

    def curve(values: Floats) -> Floats:
        given = (
            reduce(lambda v, step: step(v), each, values) if isinstance(each, list) else each
            for each in arguments
        )
        return np.asarray(function(*given), float)

    return table(b, replace(pictures[0], node=b.nodes[shared[0]]), curve)


def _lineage(b: Builder, node: Node) -> dict[str, list[Curve]]:
    """The nodes that `node` is a curve of, the nearest first, and the steps from each."""
    lineage: dict[str, list[Curve]] = {node.name: []}
    while node.name in b.curves:
        lineage[node.inputs[0]] = [b.curves[node.name], *lineage[node.name]]
        node = b.nodes[node.inputs[0]]
    return lineage
