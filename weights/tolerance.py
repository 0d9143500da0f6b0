"""How far an integer node may be from the float model, given how it was quantised.

The weights' errors and saturation move each value by an amount that can be computed, and each
rounding moves it by up to half a step more. For one layer that gives a strict bound. Over many
layers the strict bound outgrows the signal, so there the roundings are tried at random instead.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from weights import dpcm
from weights import graph as floats
from weights.accuracy import real, real_step, restated
from weights.graph import Floats, Graph
from weights.images import Frame
from weights.network import (
    MEAN_FRACTION_BITS,
    RATE_BITS,
    Conv,
    Dpcm,
    Leak,
    Network,
    Node,
    Recurrence,
    Requantised,
    Table,
    Tensor,
    flow,
)
from weights.planes import by_weight, convolve
from weights.rounding import MAX_DRIFT

FLOAT32 = 2.0**-23  # Keras's own relative error in one operation
# The network's own rounding is one more trial. Even where a frame's error is a single Gaussian
# draw, it passes twice the worst of 24 others less than once in a thousand frames.
TRIALS, MARGIN = 24, 2


class Tolerance(NamedTuple):
    """Limits in steps of the node's tensor."""

    each: Floats  # on each value's error; it broadcasts to the node's planes
    rms: float  # on their root mean square


class Interval(NamedTuple):
    exact: Floats  # the float graph's value
    low: Floats
    high: Floats


def saturated(values: Floats, tensor: Tensor) -> Floats:
    return values.clip(real(np.array(tensor.low), tensor), real(np.array(tensor.high), tensor))


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


class Tolerances:
    def __init__(self, graph: Graph, network: Network) -> None:
        self.graph, self.network = restated(graph, network), network

    def layer(self, name: str, sources: Mapping[str, Floats]) -> Tolerance:
        """A strict bound for the nodes from `sources`, whose values are known, up to `name`."""

        def interval(name: str) -> Interval:
            if name in sources:
                return Interval(*[sources[name]] * 3)
            node = self.network.by_name[name]
            return self._bounded(node, [interval(source) for source in node.inputs])

        tensor, (exact, low, high) = self.network.by_name[name].tensor, interval(name)
        each = np.maximum(*(_steps(end, exact, tensor) for end in (low, high)))
        return Tolerance(each, rms(each))

    def whole(self, frame: Frame) -> dict[str, Tolerance]:
        """For every node, with the errors of all the nodes before it."""
        nodes, source = self.network.nodes, self.graph.input_planes(frame)
        exact = dict(flow(nodes, source, lambda node, planes: self._original(node)(*planes)))
        worst = dict.fromkeys(exact, np.zeros(2))
        random = np.random.default_rng(0)
        for _ in range(TRIALS):
            for name, tried in flow(nodes, source, partial(self._tried, random)):
                errors = _steps(tried, exact[name], self.network.by_name[name].tensor)
                worst[name] = np.maximum(worst[name], [errors.max(), rms(errors)])
        return {
            name: Tolerance(np.full((1, 1, 1), MARGIN * peak), MARGIN * typical)
            for name, (peak, typical) in worst.items()
        }

    def _bounded(self, node: Node, inputs: list[Interval]) -> Interval:
        exact, lows, highs = zip(*inputs, strict=True)
        if isinstance(node, Conv):
            weights, bias = self._dequantised(node)
            centre = convolve(node, (lows[0] + highs[0]) / 2, weights) + bias
            spread = convolve(node, (highs[0] - lows[0]) / 2, np.abs(weights))
            size = convolve(node, np.abs(exact[0]), np.abs(weights)) + np.abs(bias)
            spread += size * FLOAT32 * weights[..., 0].size
            floors = _floored_products(node, np.abs(lows[0]) + np.abs(highs[0]))
            low, high = centre - spread - floors * real_step(node)[:, None, None], centre + spread
        elif isinstance(node, Recurrence):
            rounded = self._dequantised_recurrence(node)
            centre = rounded((lows[0] + highs[0]) / 2)
            positive = replace(rounded, direct=np.abs(rounded.direct), gain=np.abs(rounded.gain))
            spread = positive((highs[0] - lows[0]) / 2) + self._mean_error(node)
            low, high = centre - spread, centre + spread
        elif isinstance(node, Dpcm):
            low = high = _coded(node, exact[0])
        else:  # a long sum rises with its inputs; the rest hardly bend within a step or two
            corners = product(*inputs) if len(inputs) <= 2 else (lows, highs)
            tried = [self._original(node)(*corner) for corner in corners]
            low, high = np.min(tried, axis=0), np.max(tried, axis=0)
        # A slope has a rounding of its own, and the thesis's converters floor.
        is_coarse = isinstance(node, Leak) or self._is_converter(node)
        half = _rounding_step(node) * (1 if is_coarse else 0.5)
        low, high = (saturated(end, node.tensor) for end in (low - half, high + half))
        return Interval(self._original(node)(*exact), low, high)

    def _tried(self, random: np.random.Generator, node: Node, planes: list[Floats]) -> Floats:
        """The node with each channel's grid moved at random, so that flat areas round alike."""
        phase = random.uniform(-0.5, 0.5, (node.tensor.channels, 1, 1))
        if isinstance(node, Conv):
            weights, bias = self._dequantised(node)
            floors = _floored_products(node, planes[0])
            lost = (floors / 2 + phase * np.sqrt(floors)) * real_step(node)[:, None, None]
            values = convolve(node, planes[0], weights) + bias - lost
        elif isinstance(node, Recurrence):
            values = self._dequantised_recurrence(node)(*planes)
            values += 2 * phase * self._mean_error(node)
        elif isinstance(node, Dpcm):
            values = _coded(node, planes[0])
        else:
            values = self._original(node)(*planes)
        scale = node.tensor.scale[:, None, None]
        if self._is_converter(node):
            values = values - scale / 2
        rounded = (np.rint(values / scale + phase) - phase) * scale
        return saturated(np.where(_rounding_step(node) > 0, rounded, values), node.tensor)

    def _is_converter(self, node: Node) -> bool:
        return isinstance(node, Table) and node.name not in self.graph.by_name

    def _original(self, node: Node) -> floats.Node:
        """A node that the quantiser added only changes the scale."""
        return self.graph.by_name.get(node.name) or floats.Node(name="", inputs=(), channels=0)

    def _dequantised(self, node: Conv) -> tuple[Floats, Floats]:
        original, step = self._original(node), real_step(node)
        assert isinstance(original, floats.Conv)
        scale = self.network.by_name[node.inputs[0]].tensor.scale
        unit = step * 0.5**node.product_shift / by_weight(node, scale)
        # An error that the quantiser never makes is a fault, and earns no tolerance.
        error = (node.weights * unit - original.weights).clip(-MAX_DRIFT * unit, MAX_DRIFT * unit)
        return original.weights + error, (node.bias * step)[:, None, None]

    def _dequantised_recurrence(self, node: Recurrence) -> floats.Recurrence:
        original, source = self._original(node), self.network.by_name[node.inputs[0]].tensor
        assert isinstance(original, floats.Recurrence)
        unit = node.tensor.scale / source.scale * 2.0 ** (MEAN_FRACTION_BITS - node.shift)
        units = {"rate": 0.5**RATE_BITS, "direct": unit, "gain": unit}
        return replace(
            original,
            **{
                name: np.clip(getattr(node, name) * unit, exact - unit, exact + unit)
                for name, unit in units.items()
                for exact in [getattr(original, name)]
            },
        )

    @staticmethod
    def _mean_error(node: Recurrence) -> Floats:
        """Each row's mean is rounded, and those errors fade only at its rate."""
        stuck = 2 ** (RATE_BITS - 1) / node.rate
        return (np.abs(node.gain) * stuck * node.tensor.scale * 0.5**node.shift)[:, None, None]


def _coded(node: Dpcm, values: Floats) -> Floats:
    whole = np.rint(saturated(values, node.tensor) / node.tensor.scale[:, None, None])
    return real(dpcm.decode(dpcm.encode(whole, node.steps), node.steps), node.tensor)


def _rounding_step(node: Node) -> Floats:
    rounds = node.shift > 0 if isinstance(node, Requantised) else isinstance(node, Table)
    return (node.tensor.scale * rounds)[:, None, None]


def _floored_products(node: Conv, x: Floats) -> Floats:
    """How many products in each total can lose a fraction of a step to `product_shift`."""
    if not node.product_shift:
        return np.zeros(())
    return convolve(node, x != 0, (node.weights != 0).astype(float))


def _steps(values: Floats, exact: Floats, tensor: Tensor) -> Floats:
    """The distance in steps, with what float32 may add to Keras's side of it."""
    distance = np.abs(values - saturated(exact, tensor)) / tensor.scale[:, None, None]
    return distance + 8 * FLOAT32 * tensor.magnitude
