"""Quantisation-aware training, on the integer network itself.

The forward pass is the hardware's: the same integers, shifts, rounding, saturation and tables.
Gradients pass straight through each rounding. What is exported is therefore what was trained,
biases included. Sums are float32, and so are exact while they stay under 2**24.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from weights import dpcm
from weights.geometry import Edge
from weights.graph import WHITE
from weights.model import recurrence
from weights.network import (
    MEAN_FRACTION_BITS,
    RATE_BITS,
    Add,
    Concat,
    Conv,
    Dpcm,
    Input,
    Leak,
    MaxPool,
    Multiply,
    Network,
    Node,
    Recurrence,
    Requantised,
    Table,
    Tensor,
    flow,
)
from weights.planes import PAD_MODES, Planes
from weights.precision import Precision
from weights.training.layers import down_columns
from weights.training.twin import ungrouped

SLOPE_SPAN = 9  # a table is a staircase, so its slope is averaged over this many entries


class TrainableNetwork:
    """`network`, with real-valued shadows of the weights and biases of all but `fixed` nodes.

    A weight's shadow counts in weight steps, and a bias's in steps of its node's output.
    """

    def __init__(self, network: Network, fixed: Collection[str] = ()) -> None:
        self.network = network
        self.limit = Precision.parse(network.metadata.precision).weight_limit
        self.shadows = {
            node.name: tuple(
                keras.Variable(values.astype(np.float32), trainable=node.name not in fixed)
                for values in (node.weights, node.bias * 0.5**node.shift)
            )
            for node in network.nodes
            if isinstance(node, Conv)
        }

    @property
    def variables(self) -> list[keras.Variable]:
        return [variable for pair in self.shadows.values() for variable in pair]

    def __call__(self, pictures: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Takes and gives batches in 0..1, in the network's own channel order, in either mode."""
        (output,) = self.network.outputs
        return (
            dict(flow(self.network.nodes, tf.round(pictures * WHITE), self._step))[output] / WHITE
        )

    def export(self) -> Network:
        def trained(node: Conv) -> Conv:
            weights, bias = (np.asarray(x).astype(np.int64) for x in self._parameters(node))
            return replace(node, weights=weights, bias=bias)

        nodes = (trained(node) if isinstance(node, Conv) else node for node in self.network.nodes)
        return replace(self.network, nodes=tuple(nodes))

    def _parameters(self, node: Conv) -> tuple[tf.Tensor, tf.Tensor]:
        weights, bias = map(tf.convert_to_tensor, self.shadows[node.name])
        whole_bias = _rounded(bias * 2.0**node.shift, -np.inf, np.inf)
        return _rounded(weights, -self.limit, self.limit), whole_bias

    def _step(self, node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
        x = inputs[0]
        match node:
            case Input():
                return x
            case Conv():
                weights, bias = self._parameters(node)
                unit = 0.5**node.shift
                total = tf.nn.bias_add(_convolve(node, x, weights * unit), bias * unit)
                return _saturated(total, node.tensor)
            case Add():
                terms = [x if sign > 0 else -x for x, sign in zip(inputs, node.signs, strict=True)]
                return _requantised(node, tf.add_n(terms))
            case Multiply():
                return _requantised(node, x * inputs[1])
            case Leak():
                ones, slopes = (n.astype(np.float32) for n in (1 << node.shift, node.slopes))
                return _requantised(node, x * tf.where(x < 0, slopes, ones))
            case Recurrence():
                return _recurred(node, x)
            case Dpcm():
                return _coded(node, x)
            case Concat():
                return tf.concat(inputs, axis=3)
            case MaxPool():
                x = _padded(x, _padding(node, x), "replicate")
                strides = node.rows.stride, node.columns.stride
                return tf.nn.max_pool2d(x, node.tile[::-1], strides, "VALID")
            case Table():
                return _look_up(node, x)
        raise TypeError(f"cannot train through a {type(node).__name__}")


def _requantised(node: Requantised, total: tf.Tensor) -> tf.Tensor:
    return _saturated(total * 0.5**node.shift if node.shift.any() else total, node.tensor)


def _saturated(x: tf.Tensor, tensor: Tensor) -> tf.Tensor:
    return _rounded(x, tensor.low, tensor.high)


def _rounded(x: tf.Tensor, low: float, high: float) -> tf.Tensor:
    """Rounds halves up and clips. The gradient passes wherever it does not clip."""

    @tf.custom_gradient
    def apply(x: tf.Tensor) -> tuple[tf.Tensor, object]:
        whole = tf.floor(x + 0.5)
        clipped = tf.minimum(tf.maximum(whole, float(low)), float(high))
        return clipped, lambda upstream: upstream * tf.cast(whole == clipped, tf.float32)

    return apply(x)


def _recurred(node: Recurrence, x: tf.Tensor) -> tf.Tensor:
    unit = 2.0 ** (MEAN_FRACTION_BITS - node.shift)
    parameters = np.log1p(-node.rate / 2**RATE_BITS), node.direct * unit, node.gain * unit
    nearly = _saturated(down_columns(x, *np.array(parameters, np.float32)), node.tensor)
    return _exactly(lambda planes: recurrence(node, planes), x, nearly)


def _coded(node: Dpcm, x: tf.Tensor) -> tf.Tensor:
    def decoded(planes: Planes) -> Planes:
        codes = dpcm.encode(planes, node.steps)
        return dpcm.decode(codes, node.steps).clip(node.tensor.low, node.tensor.high)

    return _exactly(decoded, x, x)


def _exactly(compute: Callable[[Planes], Planes], x: tf.Tensor, nearly: tf.Tensor) -> tf.Tensor:
    """The integer model's result for each picture of `x`, with the gradient of `nearly`."""

    def each(batch: NDArray[np.float32]) -> NDArray[np.float32]:
        results = [compute(planes) for planes in np.moveaxis(batch, 3, 1).astype(np.int32)]
        return np.moveaxis(np.array(results, np.float32), 1, 3)

    exact = tf.ensure_shape(tf.numpy_function(each, [tf.stop_gradient(x)], tf.float32), x.shape)
    return exact + (nearly - tf.stop_gradient(nearly))


def _look_up(node: Table, x: tf.Tensor) -> tf.Tensor:
    entries = node.entries.astype(np.float32)
    padded = np.pad(entries, SLOPE_SPAN, "edge")
    slopes = (padded[2 * SLOPE_SPAN :] - padded[: -2 * SLOPE_SPAN]) / (2 * SLOPE_SPAN)
    index = tf.clip_by_value(tf.cast(x, tf.int32) - node.first, 0, len(entries) - 1)
    return tf.gather(entries, index) + tf.gather(slopes, index) * (x - tf.stop_gradient(x))


def _convolve(node: Conv, x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    if node.groups > 1:  # TensorFlow has no transposed convolution with groups
        weights = ungrouped(weights, node.groups)
    axes, weights = (node.rows, node.columns), _undilated(node, weights)
    if all(axis.upsample == 1 for axis in axes):
        x = _padded(x, _padding(node, x), node.edge)
        return tf.nn.conv2d(x, weights, [axis.stride for axis in axes], "VALID")

    # The full transposed convolution of a padded frame, cut back to the frame's own outputs.
    margins, kept, full = [], [], []
    for axis, length in zip(axes, x.shape[1:3], strict=True):
        margins.append(axis.margins(length))
        first = axis.span - 1 - axis.before + margins[-1][0] * axis.upsample
        position, phase = np.divmod(np.arange(axis.output_length(length)), axis.upsample)
        kept.append(first + position * axis.stride * axis.upsample + phase)
        full.append((length + sum(margins[-1]) - 1) * axis.upsample + axis.span)
    y = tf.nn.conv2d_transpose(
        _padded(x, margins, node.edge),
        tf.transpose(weights[::-1, ::-1], (0, 1, 3, 2)),
        (x.shape[0], *full, node.tensor.channels),
        [axis.upsample for axis in axes],
        "VALID",
    )
    return _picked(y, kept)


def _undilated(node: Conv, weights: tf.Tensor) -> tf.Tensor:
    """With zeros between the taps, since not every CPU build has a dilated kernel's gradient."""
    if node.rows.dilation == node.columns.dilation == 1:
        return weights
    rows, columns = (
        np.eye(axis.span, dtype=np.float32)[:: axis.dilation] for axis in (node.rows, node.columns)
    )
    return tf.einsum("ra,cb,rcio->abio", rows, columns, weights)


def _padding(node: Conv | MaxPool, x: tf.Tensor) -> list[tuple[int, int]]:
    axes = node.rows.settled(x.shape[1]), node.columns.settled(x.shape[2])
    return [(axis.before, axis.after) for axis in axes]


def _padded(x: tf.Tensor, margins: list[tuple[int, int]], edge: Edge) -> tf.Tensor:
    """Negative margins crop."""
    added, cut = np.maximum(margins, 0), np.maximum(np.negative(margins), 0)
    if edge == "zero":
        x, added = tf.pad(x, [(0, 0), *added, (0, 0)]), 0 * added
    sources = (
        np.pad(np.arange(n), more, PAD_MODES[edge])
        for n, more in zip(x.shape[1:3], added, strict=True)
    )
    return _picked(
        x,
        [each[first : len(each) - last] for each, (first, last) in zip(sources, cut, strict=True)],
    )


def _picked(x: tf.Tensor, indices: list[NDArray[np.int64]]) -> tf.Tensor:
    """These rows and columns, as slices wherever they run on, since a gather's gradient is slow."""
    for axis, wanted in enumerate(indices, start=1):
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
        x = tf.concat(
            [x[(slice(None),) * axis + (slice(run[0], run[-1] + 1),)] for run in runs], axis
        )
    return x
