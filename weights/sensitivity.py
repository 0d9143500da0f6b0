"""How much the picture suffers when a channel is rounded, and when it is clipped.

A few channels matter a hundred times more than the rest, and their rare large values often matter
little. Sending random signs back from the output gives a gradient at every value, whose square is,
on average, the output's squared error for a unit of error in that value.
"""

from collections.abc import Iterator, Mapping
from math import inf

import numpy as np

from weights.graph import (
    Add,
    ArgMax,
    Concat,
    Conv,
    Dpcm,
    Floats,
    Function,
    Graph,
    Leak,
    MaxPool,
    Multiply,
    Node,
    Recurrence,
    Sum,
)
from weights.planes import convolve_back, max_pool_back

BINS_PER_OCTAVE = 8
OCTAVES = 6  # below a channel's extreme; a range is never cut further

_LEAST_EXPONENT, _BINS = -30, 60 * BINS_PER_OCTAVE


class Sensitivity:
    """Each channel's squared gradients, summed by the sign and the size of their values."""

    def __init__(self, channels: int) -> None:
        self.histogram = np.zeros((2, channels, _BINS))  # negative values, then positive ones

    def add(self, values: Floats, gradient: Floats) -> None:
        channel, row, column = np.nonzero(values)  # zero is always exact
        kept = values[channel, row, column]
        index = ((kept > 0) * len(values) + channel) * _BINS + _bin(np.abs(kept))
        sums = np.bincount(index, gradient[channel, row, column] ** 2, self.histogram.size)
        self.histogram += sums.reshape(self.histogram.shape)

    @property
    def weight(self) -> Floats:
        """The output's squared error for a unit of squared error throughout each channel."""
        return self.histogram.sum(axis=(0, 2)) + 1e-30

    def rounding_cost(self, step: Floats) -> Floats:
        return self.weight * step**2 / 12

    def clipping_costs(
        self, extreme: Floats, unseen: float, *, positive: bool
    ) -> tuple[Floats, Floats]:
        """Limits for one side of each channel, and the cost of each, as `[limit, channel]`.

        `unseen` is the share of values taken to lie at twice the extreme, which buys headroom.
        """
        steps = np.arange(BINS_PER_OCTAVE, -OCTAVES * BINS_PER_OCTAVE, -1) / BINS_PER_OCTAVE
        limits = 2 ** steps[:, None] * extreme
        sizes = 2 ** ((np.arange(_BINS) + 0.5) / BINS_PER_OCTAVE + _LEAST_EXPONENT)
        excess = (np.minimum(sizes, extreme[:, None]) - limits[..., None]).clip(min=0)
        seen = (excess**2 * self.histogram[int(positive)]).sum(axis=2)
        return limits, seen + unseen * self.weight * (2 * extreme - limits) ** 2


def gradients(
    graph: Graph, values: Mapping[str, Floats], random: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    """At each node but the input, the gradient of the outputs summed with random signs."""
    last = graph.nodes[-1].name
    pending = {last: random.choice([-1.0, 1.0], values[last].shape)}
    for node in graph.nodes[:0:-1]:
        gradient = pending.pop(node.name)
        yield node.name, gradient
        if node.inputs == (graph.nodes[0].name,):
            continue
        shares = _back(node, [values[name] for name in node.inputs], values[node.name], gradient)
        for name, share in zip(node.inputs, shares, strict=True):
            pending[name] = pending[name] + share if name in pending else share


def _back(node: Node, inputs: list[Floats], y: Floats, gradient: Floats) -> list[Floats]:
    """The gradient at each input."""
    x = inputs[0]
    if isinstance(node, Sum) and node.relu:
        gradient = gradient * (y > 0)
    match node:
        case Conv():
            return [convolve_back(node, gradient, x.shape)]
        case Add():
            return [gradient] * (len(inputs) - 1) + [-gradient if node.subtracts else gradient]
        case Multiply():
            return [gradient * inputs[1], (gradient * x).reshape(-1, *inputs[1].shape).sum(axis=0)]
        case Leak():
            return [gradient * np.where(x < 0, node.slopes[:, None, None], 1)]
        case Recurrence():  # the same filter, up each column
            return [node(gradient[:, ::-1])[:, ::-1]]
        case Dpcm():
            return [gradient]
        case ArgMax():  # as for the winner's share of a softmax
            shares = np.exp(x - x.max(axis=0))
            shares /= shares.sum(axis=0)
            return [gradient * ((np.arange(len(x))[:, None, None] == y) - shares)]
        case Concat():
            return np.split(gradient, np.cumsum([len(each) for each in inputs[:-1]]))
        case MaxPool():
            return [max_pool_back(x, node.rows, node.columns, gradient)]
        case Function():  # a chord, so that a saturated output still counts
            half = (node.domain if node.domain < inf else np.abs(x).max() or 1) / 8
            return [gradient * (node(x + half) - node(x - half)) / (2 * half)]
    raise TypeError(f"there is no gradient through a {type(node).__name__}")


def _bin(sizes: Floats) -> np.ndarray:
    bins = (np.log2(sizes) - _LEAST_EXPONENT) * BINS_PER_OCTAVE
    return bins.clip(0, _BINS - 1).astype(np.intp)
