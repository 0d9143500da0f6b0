"""The integer model: what the hardware must compute, bit for bit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weights import dpcm
from weights.detection.arithmetic import compute
from weights.detection.nodes import VisionNode
from weights.errors import UserError
from weights.framing import framed
from weights.geometry import Size
from weights.images import Frame
from weights.network import (
    FULL_STRENGTH,
    LIGHT_SHIFT,
    MEAN_FRACTION_BITS,
    RATE_BITS,
    STRENGTH_BITS,
    Add,
    ArgMax,
    Blend,
    Concat,
    Conv,
    Crop,
    Decode,
    Dpcm,
    Encode,
    Input,
    Integers,
    Leak,
    MaxPool,
    Multiply,
    Network,
    Node,
    Pad,
    Previous,
    Recurrence,
    Requantised,
    Table,
    flow,
)
from weights.planes import Planes, convolve, max_pool, to_frame, to_planes


@dataclass
class State:
    """What a frame's result depends on, beside the frame."""

    strength: int = FULL_STRENGTH
    earlier: dict[str, Planes] = field(default_factory=dict)  # by `Previous` node


def run(
    network: Network, frames: Iterable[NDArray[np.integer]], strengths: Iterable[int] | None = None
) -> Iterator[Frame]:
    """The output for each RGB frame, `[row, column, channel]`, of any size.

    The frames are one video. Each has its strength, if the network has been wrapped to take one.
    """
    state = State()
    for frame, state.strength in zip(frames, strengths or repeat(FULL_STRENGTH), strict=False):
        sized = framed(network, Size(frame.shape[1], frame.shape[0]))
        (output,) = sized.outputs
        result = next(x for name, x in evaluate(sized, frame, state) if name == output)
        yield to_frame(result, network.metadata.channel_order)


def trace(
    network: Network, frame: NDArray[np.integer], state: State | None = None
) -> dict[str, Integers]:
    """Every node's output, `[row, column, channel]` in the network's own channel order.

    `frame` is RGB, and `network` is already `framed` for its size.
    """
    return {name: to_frame(x).astype(np.int64) for name, x in evaluate(network, frame, state)}


def traces(
    network: Network, frames: Iterable[NDArray[np.integer]]
) -> Iterator[dict[str, Integers]]:
    """`trace` for each frame of a video."""
    state = State()
    return (trace(network, frame, state) for frame in frames)


def evaluate(
    network: Network, frame: NDArray[np.integer], state: State | None = None
) -> Iterator[tuple[str, Planes]]:
    """Each node's name and planes, stored as narrowly as their range allows."""
    state = state or State()
    (tensor,) = (network.by_name[name].tensor for name in network.inputs)
    if frame.shape[2:] != (tensor.channels,):
        raise UserError(f"the model takes frames of {tensor.channels} channels, not {frame.shape}")
    if frame.dtype.kind not in "iu" or frame.min() < tensor.low or frame.max() > tensor.high:
        raise UserError(f"the model takes frames of integers in {tensor.low}..{tensor.high}")

    def step(node: Node, planes: list[Planes]) -> Planes:
        result = _compute(network, node, planes, state)
        return np.ascontiguousarray(result, _storage(node.tensor.low, node.tensor.high))

    return flow(network.nodes, to_planes(frame, network.metadata.channel_order), step)


def _compute(network: Network, node: Node, planes: list[Planes], state: State) -> Planes:
    x = planes[0]
    match node:
        case Input():
            return x
        case Conv():
            return _conv(network, node, x)
        case Add():
            return _add(network, node, planes)
        case Multiply():
            return _requantised(node, x.astype(np.int64) * planes[1])
        case Leak():
            slopes, ones = node.slopes[:, None, None], 1 << node.shift[:, None, None]
            return _requantised(node, x * np.where(x < 0, slopes, ones))
        case Recurrence():
            return recurrence(node, x)
        case Encode():
            return dpcm.encode(x, node.steps)
        case Decode() | Dpcm():
            codes = dpcm.encode(x, node.steps) if isinstance(node, Dpcm) else x
            return dpcm.decode(codes, node.steps).clip(*node.limits)
        case ArgMax():
            return x.argmax(axis=0, keepdims=True)
        case Concat():
            return np.concatenate(planes)
        case MaxPool():
            return max_pool(x, node.rows, node.columns)
        case Table():
            entries = node.entries.astype(_storage(node.tensor.low, node.tensor.high))
            return np.stack([entries.take(p.astype(np.int64) - node.first, mode="clip") for p in x])
        case Previous():
            result, state.earlier[node.name] = state.earlier.get(node.name, 0 * x), x
            return result
        case Blend():
            return _blend(node, planes, state.strength)
        case Pad():
            below, beside = node.size.height - x.shape[1], node.size.width - x.shape[2]
            return np.pad(x, [(0, 0), (0, below), (0, beside)], "edge")
        case Crop():
            return x[:, : node.size.height, : node.size.width]
        case VisionNode():
            return compute(node, planes)
    raise TypeError(f"the integer model has no {type(node).__name__}")


def _conv(network: Network, node: Conv, x: Planes) -> Planes:
    """Sums in floating point, for BLAS's speed, in a type that holds every partial sum exactly."""
    exact = np.float32 if node.magnitude(network.by_name[node.inputs[0]].tensor) < 2**24 else float
    unit = 0.5**node.shift
    offset = ((node.bias + (1 << node.shift >> 1)) * unit).astype(exact)[:, None]

    def requantise(totals: NDArray[Any]) -> NDArray[Any]:
        totals += offset
        return np.floor(totals, out=totals).clip(*node.limits, out=totals)

    def floored_products(weights: NDArray[Any], windows: NDArray[Any]) -> NDArray[Any]:
        totals = np.zeros((*weights.shape[:2], windows.shape[2]), np.int64)
        for term in range(weights.shape[2]):
            totals += weights[:, :, term, None] * windows[:, None, term] >> node.product_shift
        return totals.reshape(len(unit), -1) * unit[:, None]

    stored = _storage(node.tensor.low, node.tensor.high)
    if node.product_shift:
        return convolve(
            node, x, node.weights, multiply=floored_products, finish=requantise, dtype=stored
        )
    return convolve(node, x, (node.weights * unit).astype(exact), finish=requantise, dtype=stored)


def _add(network: Network, node: Add, planes: list[Planes]) -> Planes:
    tensors = [node.tensor, *(network.by_name[name].tensor for name in node.inputs)]
    bound = sum(tensor.magnitude for tensor in tensors) + (1 << int(node.shift.max()))
    result = np.empty(planes[0].shape, _storage(node.tensor.low, node.tensor.high))
    for channel, shift in enumerate(node.shift.tolist()):
        total = np.full(result.shape[1:], 1 << shift >> 1, _storage(-bound, bound))
        for x, sign in zip(planes, node.signs, strict=True):
            (np.add if sign > 0 else np.subtract)(total, x[channel], out=total)
        result[channel] = (total >> shift).clip(*node.limits)
    return result


def recurrence(node: Recurrence, planes: Planes) -> Planes:
    result = np.empty(planes.shape, _storage(node.tensor.low, node.tensor.high))
    rate, direct, gain = (each[:, None, None] for each in (node.rate, node.direct, node.gain))
    mean = np.zeros((), np.int64)
    for row in range(planes.shape[1]):
        x = planes[:, row : row + 1].astype(np.int64) << MEAN_FRACTION_BITS
        result[:, row : row + 1] = _requantised(node, direct * x + gain * mean)
        mean = mean + ((x - mean) * rate + (1 << RATE_BITS - 1) >> RATE_BITS)
    return result


def _blend(node: Blend, planes: list[Planes], strength: int) -> Planes:
    result, white = np.empty_like(planes[0]), node.tensor.high
    for channel, (pixels, other) in enumerate(zip(*planes, strict=True)):
        x = pixels.astype(np.int32)
        flare = other.astype(np.int32) if node.takes_estimate else x - other
        if node.keeps_lights:
            flare = np.minimum(flare, white - x << LIGHT_SHIFT)
        if strength != FULL_STRENGTH:
            flare = flare * strength + FULL_STRENGTH // 2 >> STRENGTH_BITS
        result[channel] = (x - flare).clip(0, white)
    return result


def _requantised(node: Requantised, total: Integers) -> Planes:
    shift = node.shift[:, None, None]
    return (total + (1 << shift >> 1) >> shift).clip(*node.limits)


def _storage(low: int, high: int) -> np.dtype[Any]:
    return np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
